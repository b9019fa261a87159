"""What the supervisor and a pipeline's process say to each other, over a socket."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct

from snowbridge_py.monitoring.status import Report

_LENGTH = struct.Struct("!I")
# Plugins keep the addresses of what the pipelines share, such as the JVM, in variables that start so.
SHARED_VARIABLES = "SNOWBRIDGE_PY_"


class Stop(Struct, tag=True):
    signal: int


class Reload(Struct, tag=True):
    variables: dict[str, str] | None = None


class Ask(Struct, tag=True):
    number: int
    with_metrics: bool


class YouAreTheLast(Struct, tag=True):
    pass


class Answer(Struct, tag=True):
    number: int
    report: Report


class Opened(Struct, tag=True):
    """At the start, and after each reload."""

    variables: dict[str, str]


class Drained(Struct, tag=True):
    is_well: bool
    totals: dict[str, int]


Word = Stop | Reload | Ask | YouAreTheLast | Answer | Opened | Drained
_decode = msgspec.msgpack.Decoder(Word).decode


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def on(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_unix_connection(sock=end))

    def send(self, word: Word) -> None:
        if not self._writer.is_closing():
            self._writer.write(_LENGTH.pack(len(body := msgspec.msgpack.encode(word))) + body)

    async def words(self) -> AsyncIterator[Word]:
        """Until the other side is gone."""
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
                yield _decode(await self._reader.readexactly(length))
        self._writer.close()
