"""The base of the sources that are HTTP servers. A request is answered only after its messages are acknowledged."""

import asyncio
import contextlib
import gzip
import io
import math
import re
import time
import zlib
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from snowbridge_py.connectors.access import check_port
from snowbridge_py.connectors.http.connection import is_probe
from snowbridge_py.connectors.http.listener import Listener
from snowbridge_py.connectors.http.listener_settings import ListenerSettings
from snowbridge_py.connectors.http.plain_requests import PlainRequest
from snowbridge_py.plugin import MIB, AccessReport, Batch, Message, Oversized, PushSource
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.request_counts import RequestCounts

# All arriving bodies share this limit, unless `max_body_bytes` lets a single body be larger.
_MAX_BUFFERED_BYTES = 64 * MIB
_LARGE_BODY_BYTES = MIB
_TICK_SECONDS = 0.05
_SHARE_FOR_A_RECORD = 0.25
NOT_WRITTEN = "the messages are not all written; sending them again may duplicate some"
_LATE = "Requests get 503, since their messages were not stored in time. Their senders must retry."
_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]+)?", re.ASCII)

SettingsT = TypeVar("SettingsT", bound=ListenerSettings)


@dataclass(eq=False, slots=True)
class IncomingRequest:
    """A request is the receipt of each of its messages."""

    messages: list[Message] = field(default_factory=list)
    oversized: list[tuple[Message, Oversized]] = field(default_factory=list)
    body_bytes: int = 0
    unacknowledged: int = 0
    deadline: float = 0
    on_end: Callable[[bool], object] | None = None


class ListeningSource(PushSource[SettingsT]):
    # `dev` sets this before `open` to serve its own pages. The function gives None for a request that is the source's.
    other_pages: Callable[[web.BaseRequest], Awaitable[web.Response | None]] | None = None

    def __init__(self, settings: SettingsT) -> None:
        super().__init__(settings)
        # Prometheus misses the first rise of a counter that it has not seen at 0.
        self._counts = RequestCounts(dict.fromkeys((200, 400, 413, 503), 0))

    def request_counts(self) -> RequestCounts:
        return self._counts

    @abstractmethod
    async def answer(self, http: web.BaseRequest) -> web.Response:
        """Fills a request inside `taking`, and then calls `deliver`. Both raise the HTTP answer when they fail."""

    def short_cut(self, plain: PlainRequest, reply: Callable[[bytes], None]) -> bool:
        """A subclass may `submit` a plain request and return True. Its reply must be the same as that of `answer`."""
        return False

    async def check_access(self, report: AccessReport) -> None:
        url, tls = self.settings.url, self.settings.tls
        for address in filter(None, [url, tls.url if tls else None]):
            await check_port(address, report)

    async def open(self) -> None:
        self._unread: list[IncomingRequest] = []
        self._awaiting_acks: set[IncomingRequest] = set()
        self._arriving: dict[IncomingRequest, asyncio.Timeout] = {}
        self._arrived = asyncio.Event()
        self._arriving_bytes = self._unread_messages = self._unread_bytes = 0
        self.is_leaving = self._is_stopping = False
        self._warnings = RareWarnings()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        tls = self.settings.tls
        short_cut = None if self.other_pages or (tls and tls.redirect) else self.short_cut
        self._listener = Listener(self._answer_or_redirect, "source", self.settings, short_cut, self._counts)
        await self._listener.start()

    async def read(self) -> Batch:
        await self._arrived.wait()
        return self._take_unread()

    def announce_stop(self) -> float:
        self.is_leaving = True
        return self.settings.pre_termination_seconds

    async def stop(self) -> Batch:
        self.is_leaving = self._is_stopping = True
        self._listener.stop_accepting()
        return self._take_unread()

    def ack(self, receipts: list[IncomingRequest]) -> None:
        for request in receipts:
            request.unacknowledged -= 1
            if not request.unacknowledged:
                self._end(request)

    def deadline(self, receipt: IncomingRequest) -> float:
        """The rest of the request's time is for writing a failure record."""
        if not receipt.on_end:  # The request has had its answer.
            return math.inf
        return receipt.deadline - self.settings.ack_timeout_ms / 1000 * _SHARE_FOR_A_RECORD

    def turn_away(self, receipts: list[IncomingRequest]) -> None:
        for request in receipts:
            self._end(request)

    async def close(self) -> None:
        self._is_stopping = True
        self.turn_away(list(self._awaiting_acks))
        await self._listener.close()

    def has_room(self) -> bool:
        """Requests that wait to be read count too, or a stalled chain would let them pile up."""
        return self.flow.has_room(self._unread_messages, self._unread_bytes)

    @contextlib.contextmanager
    def taking(self) -> Iterator[IncomingRequest]:
        """Inside this context, the request's body counts among those that are arriving."""
        self._need_room()
        request = IncomingRequest()
        try:
            yield request
        finally:
            self._arriving_bytes -= request.body_bytes

    async def read_body(self, http: web.BaseRequest, request: IncomingRequest, limit: int) -> bytes:
        encoding = http.headers.get("Content-Encoding", "").lower()  # Some senders put a character set there.
        if encoding in ("br", "deflate", "zstd", "compress"):
            raise web.HTTPUnsupportedMediaType(text="the only Content-Encoding is gzip")
        try:
            # Most bodies come with their head, and need no timer.
            data = http.content.read_nowait() if http.content.is_eof() else await self._arrival(http, request, limit)
            if encoding in ("gzip", "x-gzip"):  # aiohttp would take a truncated stream for a whole one.
                data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
        except TimeoutError:
            raise web.HTTPRequestTimeout(text="the body did not arrive in time") from None
        except (web.RequestPayloadError, HttpProcessingError, OSError, EOFError, zlib.error):
            raise web.HTTPBadRequest(text="the body cannot be read") from None
        self._hold(request, len(data), limit)
        return data

    async def deliver(self, request: IncomingRequest) -> None:
        if request.messages or request.oversized:
            ended: asyncio.Future[bool] = self._loop.create_future()
            self.submit(request, lambda is_written: None if ended.done() else ended.set_result(is_written))
            if not await ended:
                raise _unavailable(NOT_WRITTEN)

    def submit(self, request: IncomingRequest, on_end: Callable[[bool], object]) -> None:
        """`on_end` is told, once, whether the messages were written in time."""
        request.on_end, request.unacknowledged = on_end, len(request.messages) + len(request.oversized)
        request.deadline = time.monotonic() + self._seconds(self.settings.ack_timeout_ms, request.body_bytes)
        self._unread_messages += request.unacknowledged
        self._unread_bytes += sum([len(message.data) for message in request.messages])
        for message, _ in request.oversized:
            self._unread_bytes += len(message.data)
        self._unread.append(request)
        self._arrived.set()
        self._awaiting_acks.add(request)
        self._timer = self._timer or self._loop.call_later(_TICK_SECONDS, self._answer_the_late)

    def _end(self, request: IncomingRequest) -> None:
        if on_end := request.on_end:
            self._awaiting_acks.remove(request)
            request.on_end = None
            on_end(not request.unacknowledged)

    def _answer_the_late(self) -> None:
        """One timer for all requests costs less than a timer for each."""
        now = time.monotonic()
        for request in list(self._awaiting_acks):
            if request.deadline <= now:
                self._warnings.warn(_LATE, ack_timeout_ms=self.settings.ack_timeout_ms)
                self._end(request)
        self._timer = self._loop.call_later(_TICK_SECONDS, self._answer_the_late) if self._awaiting_acks else None

    async def _answer_or_redirect(self, http: web.BaseRequest) -> web.Response:
        if self.other_pages and (page := await self.other_pages(http)) is not None:
            return page
        tls = self.settings.tls
        if tls and tls.redirect and tls.url and not http.secure and not is_probe(http):
            if not (host := _HOST.fullmatch(http.headers.get("Host", ""))):
                raise web.HTTPBadRequest(text="the Host header is missing")
            port = "" if tls.url.port == 443 else f":{tls.url.port}"
            # After a 301, a client would send a POST again as a GET, without its body.
            location = {"Location": f"https://{host[1]}{port}{http.rel_url.raw_path_qs}"}
            return web.Response(status=301 if http.method in ("GET", "HEAD") else 308, headers=location)
        response = await self.answer(http)
        if self.is_leaving:
            response.force_close()  # The client's next request then goes to another replica.
        return response

    async def _arrival(self, http: web.BaseRequest, request: IncomingRequest, limit: int) -> bytes:
        self._check_size(http.content_length or 0, limit)
        body, began = io.BytesIO(), asyncio.get_running_loop().time()
        async with asyncio.timeout(self._seconds(self.settings.read_timeout_ms, http.content_length or 0)) as timeout:
            if http.headers.get("Expect", "").lower() == "100-continue":
                await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                http.writer.output_size = 0  # Otherwise aiohttp takes the answer to have begun.
            self._arriving[request] = timeout
            try:
                async for chunk in http.content.iter_any():
                    if request not in self._arriving:
                        raise TimeoutError
                    self._hold(request, body.tell() + len(chunk), limit)
                    body.write(chunk)
                    if not http.content_length:
                        timeout.reschedule(began + self._seconds(self.settings.read_timeout_ms, body.tell()))
            finally:
                self._arriving.pop(request, None)
        self._need_room()  # Other requests may have taken the room while this body arrived.
        return body.getvalue()

    def _seconds(self, usual_ms: int, body_bytes: int) -> float:
        least_ms = self.settings.large_body_timeout_ms if body_bytes > _LARGE_BODY_BYTES else 0
        return max(usual_ms, least_ms) / 1000

    def _hold(self, request: IncomingRequest, size: int, limit: int) -> None:
        """When memory is short the largest body gives way, so that a few stalled uploads cannot shut the others out."""
        self._arriving_bytes += size - request.body_bytes
        request.body_bytes = size
        self._check_size(size, limit)
        if self._arriving_bytes > max(_MAX_BUFFERED_BYTES, limit + _LARGE_BODY_BYTES):
            largest = max(self._arriving, key=lambda one: one.body_bytes, default=request)
            if largest.body_bytes <= size:
                raise _unavailable("too many bodies are arriving")
            if not (timeout := self._arriving.pop(largest)).expired():
                timeout.reschedule(self._loop.time())
            self._arriving_bytes, largest.body_bytes = self._arriving_bytes - largest.body_bytes, 0

    def _check_size(self, size: int, limit: int) -> None:
        if size > limit:
            self._warnings.warn(f"A body over max_body_bytes ({limit}) was refused")
            raise web.HTTPRequestEntityTooLarge(limit, size)

    def _take_unread(self) -> Batch:
        batch = Batch(
            [message for request in self._unread for message in request.messages],
            [refused for request in self._unread for refused in request.oversized],
        )
        for request in self._unread:
            request.messages, request.oversized = [], []
        self._unread.clear()
        self._unread_messages = self._unread_bytes = 0
        self._arrived.clear()
        return batch

    def _need_room(self) -> None:
        if self._is_stopping:
            raise _unavailable("shutting down")
        if not self.has_room():
            self._warnings.warn("Requests get 503, since too many messages are in flight. Their senders must retry.")
            raise _unavailable("too many messages are in flight")


def _unavailable(reason: str) -> web.HTTPException:
    return web.HTTPServiceUnavailable(text=reason, headers={"Retry-After": "1"})
