"""One client's connection to a listener."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Any

from aiohttp import web

from snowbridge_py.connectors.http.plain_requests import ShortCut, plain_request
from snowbridge_py.connectors.http.request_heads import HeadTooLargeError, RequestHeads
from snowbridge_py.support.request_counts import RequestCounts

_ORIGIN = re.compile(rb"\r\norigin:[ \t]*([!-~]{1,2000})\r\n", re.IGNORECASE)
# A tracker repeats a request for ever after any status but 400. A browser hides a status without CORS headers.
_TOO_LARGE = (
    b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nAccess-Control-Allow-Origin: %b\r\n"
    b"Access-Control-Allow-Credentials: true\r\nContent-Length: 33\r\n\r\nthe URL or headers are too large\n"
)
_LINGER_SECONDS = 1
_STATUS = slice(len("HTTP/1.1 "), len("HTTP/1.1 200"))


def is_probe(request: web.BaseRequest) -> bool:
    """A load balancer's probe and a browser's preflight carry no event, and follow no redirect."""
    return request.method == "OPTIONS" or request.path.endswith("health")


class ClientConnection(web.RequestHandler):
    """Adds the short cut to aiohttp's protocol, and what the listener needs to choose a connection to close."""

    def __init__(
        self,
        server: web.Server,
        heads: RequestHeads,
        on_change: Callable[["ClientConnection"], None],
        short_cut: ShortCut | None,
        counts: RequestCounts,
        **options: Any,
    ) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self._heads, self._on_change, self._short_cut = heads, on_change, short_cut
        self._counts = counts
        self._remote: str | None = None
        # Bytes that arrive while the short cut has a request wait here, so that answers keep their order.
        self._held_back: bytearray | None = None
        self.active_at = self.head_began_at = time.monotonic()
        self.handshake: asyncio.Task[Any] | None = None
        self.is_closed = self._is_refused = False
        # The listener keeps here the share of its total that it has counted for this connection.
        self.counted_bytes = 0

    @property
    def head_bytes(self) -> int:
        """Counts the heads of the requests that are arriving or waiting for their answer."""
        return self._heads.partial_bytes + sum(self._heads.sizes)

    @property
    def is_in_head(self) -> bool:
        return bool(self._heads.partial_bytes)

    @property
    def awaits_answer(self) -> bool:
        if self.transport and self.transport.get_write_buffer_size():  # The client is not reading its answers.
            return False
        return self._held_back is not None or (bool(self._heads.sizes) and not self._heads.is_in_request)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._remote = peer[0] if (peer := transport.get_extra_info("peername")) else None

    def data_received(self, data: bytes) -> None:
        if not data:  # aiohttp passes no data when it resumes parsing what it already holds.
            super().data_received(data)
        elif self._held_back is not None and self.transport:
            self._held_back += data
            self.transport.pause_reading()
        elif not self._is_refused:
            self.active_at = time.monotonic()
            if not self._takes_short_cut(data):
                self._give_to_parser(data)
            self._on_change(self)

    def saw_answer(self, request: web.BaseRequest) -> None:
        self.active_at = time.monotonic()
        del self._heads.sizes[:1]
        if request.content.is_eof():
            self._heads.end_chunked_body()
        self._on_change(self)

    def log_access(self, request: web.BaseRequest, response: web.StreamResponse, _: float | None) -> None:
        """aiohttp calls this after each of its answers, also to a request that it could not parse."""
        if not is_probe(request):
            self._counts.add(response.status, time.monotonic() - self.head_began_at)

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.abort()

    def abort(self) -> None:
        self.is_closed = True
        self._on_change(self)
        if self.transport:
            self.transport.abort()
        elif self.handshake:
            self.handshake.cancel()

    def _takes_short_cut(self, data: bytes) -> bool:
        """The short cut is open only while aiohttp has nothing to answer and the client is reading its answers."""
        if not self._short_cut or self._heads.sizes or self._heads.is_in_request:
            return False
        if not self.transport or self.transport.get_write_buffer_size():
            return False
        plain = plain_request(data, self._heads.safe_bytes, self._remote)
        if plain and self._short_cut(plain, self._reply):
            self._held_back = bytearray()
        return self._held_back is not None

    def _reply(self, answer: bytes) -> None:
        self._counts.add(int(answer[_STATUS]), time.monotonic() - self.active_at)
        later, self._held_back = self._held_back, None
        if self.transport and not self.transport.is_closing():
            self.transport.write(answer)
            if later:
                self.transport.resume_reading()
                self._give_to_parser(bytes(later))
                self._on_change(self)

    def _give_to_parser(self, data: bytes) -> None:
        if not self._heads.partial_bytes:
            self.head_began_at = time.monotonic()
        try:
            super().data_received(self._heads.feed(data))
        except HeadTooLargeError as error:
            self._refuse(error.args[0])

    def _refuse(self, head: bytes) -> None:
        """Closing at once, with bytes unread, would reset the connection before the client has the answer."""
        self._is_refused = True
        self._counts.add(400, time.monotonic() - self.head_began_at)
        if self.transport and not self._heads.sizes:
            self.transport.write(_TOO_LARGE % (origin[1] if (origin := _ORIGIN.search(head)) else b"*"))
        self._heads = RequestHeads(0, 0)
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.abort)
