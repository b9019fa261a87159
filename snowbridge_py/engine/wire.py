"""What the main process and a worker say to each other. Each frame is a length and a body."""

import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any

import msgspec
from msgspec import Struct

from snowbridge_py.engine.shelf import Stowed
from snowbridge_py.monitoring.counters import Tally
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import Failure
from snowbridge_py.snowplow.formats import Format

_LENGTH = struct.Struct("!Q")

# A place in the chain: the step's index, and the number of a message among those that reach it.
Place = tuple[int, int]


class Extras(Struct, array_like=True, gc=False):
    """What few messages have beside their data."""

    key_bytes: bytes = b""  # a key that a source preserved need not be UTF-8
    headers: Mapping[str, str] | None = None
    attributes: Mapping[str, str] | None = None
    is_piece: bool = False  # of an input that a step split
    split_as: bytes | None = None  # the data with which it left that step, if a later one changed it

    @property
    def key(self) -> str | None:
        return self.key_bytes.decode(errors="surrogateescape") or None


class Parcel(Struct):
    """Messages as columns, which cost less to make and read than an object for each."""

    origins: list[int] = []  # the index of the input that each was made from
    data: Stowed = []  # None if it is that input's
    extras: dict[int, Extras] = {}  # by position
    formats: set[Format] = set()  # those that occur


class Request(Struct):
    data: Stowed
    extras: dict[int, Extras] = {}
    # Announce each place before running it, so that a crash can be pinned on one.
    careful: bool = False
    # Places that crashed earlier workers, with the cause. They fail without being run.
    condemned: list[tuple[Place, str]] = []


class Ready(Struct, tag=True):
    pass


class CannotStart(Struct, tag=True):
    reason: str


class Entering(Struct, tag=True):
    place: Place


class ServiceDown(Struct, tag=True):
    reason: str


class Result(Struct, tag=True):
    kept: Parcel
    filtered: Parcel
    failed: Parcel
    failures: list[Failure] = []
    # For each step: what it did, its own counters, and its report.
    reports: list[tuple[Tally, dict[str, int], Any]] = []


Reply = Ready | CannotStart | Entering | ServiceDown | Result

encode = msgspec.msgpack.Encoder().encode
decode_request = msgspec.msgpack.Decoder(Request).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode


def extras_of(messages: Sequence[Message], start: int = 0) -> dict[int, Extras]:
    return {
        position: Extras(
            (m.key or "").encode(errors="surrogateescape"),
            m.headers,
            m.attributes,
            m.original is not None,
            None if m.original is m.data else m.original,
        )
        for position, m in enumerate(messages, start)
        if m.key or m.headers or m.attributes or m.original is not None
    }


def send(pipe: IO[bytes], body: bytes) -> None:
    pipe.write(_LENGTH.pack(len(body)))
    pipe.write(body)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Raises EOFError if the other side is gone."""
    header = pipe.read(_LENGTH.size)
    if len(header) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if len(body := pipe.read(length)) == length:
            return body
    raise EOFError
