"""Reads a response's status as it arrives, since aiohttp gives a status only if all the headers are well-formed."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection

_STATUS = re.compile(rb"[\r\n]*HTTP/1\.[01] ([0-9]{3})[ \r\n]")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_MOST_INTERIM_BYTES = 64 * 1024

# A WatchingConnector calls this function with the final status of each request that the current task makes.
on_status: ContextVar[Callable[[int], None]] = ContextVar("on_status")


class StatusReader:
    def __init__(self, report: Callable[[int], None]) -> None:
        self._report = report
        self._unread: bytes | None = b""

    def feed(self, data: bytes) -> None:
        if self._unread is None:
            return
        self._unread += data
        while line := _STATUS.match(self._unread):
            if (status := int(line[1])) >= 200 or status == 101:
                self._unread = None
                self._report(status)
                return
            if not (end := _END_OF_HEADERS.search(self._unread, line.end(1))):
                break
            self._unread = self._unread[end.end() :]  # An interim response, such as 100 Continue, is skipped.
        if len(self._unread) > _MOST_INTERIM_BYTES:
            self._unread = None


class WatchingConnector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **options: Any) -> Connection:
        """Watching begins after a proxy's answer to CONNECT, so that its status is not taken for the receiver's."""
        connection = await super().connect(*args, **options)
        protocol: Any = connection.protocol
        reader = StatusReader(on_status.get())

        def data_received(data: bytes) -> None:
            reader.feed(data)
            type(protocol).data_received(protocol, data)

        protocol.data_received = data_received
        return connection
