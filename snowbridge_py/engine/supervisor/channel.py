"""The words that the supervisor and a pipeline's process exchange over a socket."""

import asyncio
import contextlib
import enum
import socket
from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct

from snowbridge_py.monitoring.snapshot import Snapshot
from snowbridge_py.support import framing
from snowbridge_py.support.logs import LogFormat, LogLevel

# Plugins keep the addresses of what the pipelines share, such as the JVM, in variables with this prefix.
SHARED_VARIABLES = "SNOWBRIDGE_PY_"


class Cue(enum.Enum):
    ANSWER = enum.auto()  # The supervisor wants a snapshot.
    LEAD = enum.auto()  # The pipeline that gets this cue watches the config's files from then on.
    RELOAD = enum.auto()  # The supervisor orders a reload, or the leading pipeline asks for one.
    ALL_HAVE_DRAINED = enum.auto()


class StopOrder(Struct, tag=True):
    signal: int


class Adopt(Struct, tag=True):
    variables: dict[str, str]


class Proceed(Struct, tag=True):
    """The supervisor replies to `StageDone`. A problem tells the pipeline to undo the reload."""

    problem: str | None = None


class Answer(Struct, tag=True):
    snapshot: Snapshot


class Opened(Struct, tag=True):
    variables: dict[str, str]


class StageDone(Struct, tag=True):
    """A pipeline has finished a stage of a reload, and can still undo that stage."""

    variables: dict[str, str]
    stamp: str


class Reloaded(Struct, tag=True):
    problem: str | None
    variables: dict[str, str]
    log_level: LogLevel
    log_format: LogFormat


class Drained(Struct, tag=True):
    is_well: bool
    was_stopped: bool


class FinalTotals(Struct, tag=True):
    totals: dict[str, int]


Word = Cue | StopOrder | Adopt | Proceed | Answer | Opened | StageDone | Reloaded | Drained | FinalTotals
_decode = msgspec.msgpack.Decoder(Word).decode


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def on(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_unix_connection(sock=end))

    def send(self, word: Word) -> None:
        framing.send_to_stream(self._writer, msgspec.msgpack.encode(word))

    async def words(self) -> AsyncIterator[Word]:
        """Yield each word that arrives, until the other side is gone."""
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                yield _decode(await framing.receive_from_stream(self._reader))
        self._writer.close()
