"""What the supervisor and a pipeline's process say to each other, over a socket."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct

from snowbridge_py.monitoring.status import Report
from snowbridge_py.support.logs import LogFormat, LogLevel

_LENGTH = struct.Struct("!I")
# Plugins keep the addresses of what the pipelines share, such as the JVM, in variables that start so.
SHARED_VARIABLES = "SNOWBRIDGE_PY_"


class StopOrder(Struct, tag=True):
    signal: int


class Ask(Struct, tag=True):
    number: int
    with_metrics: bool


class Lead(Struct, tag=True):
    """From now on, this pipeline watches the files."""


class Adopt(Struct, tag=True):
    variables: dict[str, str]


class ReloadOrder(Struct, tag=True):
    """The supervisor orders one. A pipeline asks for one."""


class Proceed(Struct, tag=True):
    """The reply to `Ready`."""

    problem: str | None = None


class AllHaveDrained(Struct, tag=True):
    pass


class Answer(Struct, tag=True):
    number: int
    report: Report


class Opened(Struct, tag=True):
    variables: dict[str, str]


class StageDone(Struct, tag=True):
    """It has finished a stage of a reload, which it can still undo."""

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
    totals: dict[str, int]


Word = (
    StopOrder
    | Ask
    | Lead
    | Adopt
    | ReloadOrder
    | Proceed
    | AllHaveDrained
    | Answer
    | Opened
    | StageDone
    | Reloaded
    | Drained
)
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
