import asyncio
import contextlib
import gzip
import io
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.http import HttpProcessingError

from snowbridge_py.listener import Listener
from snowbridge_py.plugin import MIB, Address, Batch, ConfigError, Message, Settings, Source, option

from .lines import MAX_LINE_BYTES, LineSplitter

# For all bodies that are arriving or waiting for the engine.
_MAX_BUFFERED_BYTES = 64 * MIB
_PIECE_BYTES = 64 * 1024


class HttpSourceSettings(Settings):
    url: Address = option("Where to listen: `localhost:9000`, or `:9000` for every interface.")
    path: str = option("One that ends in `/` also matches everything below it.", default="/")
    request_batch_limit: int = option("Most messages in a request.", default=50, minimum=1)
    max_body_bytes: int = option("Longest body.", default=MAX_LINE_BYTES, minimum=1, maximum=MAX_LINE_BYTES)
    read_timeout_ms: int = option("Time in which a request's body must arrive.", default=10_000, minimum=1)
    ack_timeout_ms: int = option("Time in which its messages must be written.", default=10_000, minimum=1)

    def check(self) -> Iterable[ConfigError]:
        if not self.path.startswith("/"):
            yield ConfigError("path must start with /", "path")


@dataclass(eq=False)
class _Request:
    messages: list[Message] = field(default_factory=list)
    buffered_bytes: int = 0
    unacknowledged: int = 0
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class HttpSource(Source[HttpSourceSettings]):
    """Takes one message from each line of a POST, and answers 202 once they are all written."""

    settings_class = HttpSourceSettings
    must_stay_up = True

    async def open(self) -> None:
        self._unread: list[_Request] = []
        self._awaiting_acks: set[_Request] = set()
        self._arrived = asyncio.Event()
        self._buffered_bytes = 0
        self._stopping = False
        self._listener = Listener(self._answer, self.settings.read_timeout_ms / 1000, "source")
        await self._listener.start(self.settings.url)

    async def read(self) -> Batch:
        await self._arrived.wait()
        return self._take_unread()

    async def stop(self) -> Batch:
        self._stopping = True
        self._listener.stop_accepting()
        return self._take_unread()

    def ack(self, receipts: list[_Request]) -> None:
        for request in receipts:
            request.unacknowledged -= 1
            if not request.unacknowledged:
                request.settled.set()

    async def close(self) -> None:
        self._stopping = True
        for request in self._awaiting_acks:
            request.settled.set()
        await self._listener.close()

    def _take_unread(self) -> Batch:
        batch = Batch([message for request in self._unread for message in request.messages])
        for request in self._unread:
            self._release(request)
        self._unread.clear()
        self._arrived.clear()
        return batch

    def _release(self, request: _Request) -> None:
        self._buffered_bytes -= request.buffered_bytes
        request.messages, request.buffered_bytes = [], 0

    async def _answer(self, http: web.BaseRequest) -> web.Response:
        path = self.settings.path
        if http.path != path and not (path.endswith("/") and http.path.startswith(path)):
            raise web.HTTPNotFound
        if http.method != "POST":
            raise web.HTTPMethodNotAllowed(http.method, ["POST"])
        if not self.has_room():
            raise _unavailable("too many messages are in flight")
        request = _Request()
        try:
            self._split(await self._read_body(http, request), request)
        except BaseException:
            self._release(request)
            raise
        if request.messages:
            await self._deliver(request)
        else:
            self._release(request)
        return web.Response(status=202)

    async def _read_body(self, http: web.BaseRequest, request: _Request) -> bytes:
        limit, encoding = self.settings.max_body_bytes, http.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "x-gzip"):
            raise web.HTTPUnsupportedMediaType(text="the only Content-Encoding is gzip")
        if (http.content_length or 0) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, http.content_length or 0)
        body = io.BytesIO()
        try:
            async with asyncio.timeout(self.settings.read_timeout_ms / 1000):
                if http.headers.get("Expect", "").lower() == "100-continue":
                    await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                    http.writer.output_size = 0  # or aiohttp takes the answer to have begun
                async for chunk in http.content.iter_any():
                    self._hold(request, body.tell() + len(chunk))
                    body.write(chunk)
            # Not left to aiohttp, which takes a truncated stream for a whole one.
            body.seek(0)
            data = body.getvalue() if encoding == "identity" else gzip.GzipFile(fileobj=body).read(limit + 1)
        except TimeoutError:
            raise web.HTTPRequestTimeout(text="the body did not arrive in time") from None
        except (web.RequestPayloadError, HttpProcessingError, OSError, EOFError, zlib.error):
            raise web.HTTPBadRequest(text="the body cannot be read") from None
        self._hold(request, len(data))
        return data

    def _hold(self, request: _Request, size: int) -> None:
        self._buffered_bytes += size - request.buffered_bytes
        request.buffered_bytes = size
        if size > self.settings.max_body_bytes:
            raise web.HTTPRequestEntityTooLarge(self.settings.max_body_bytes, size)
        if self._stopping or self._buffered_bytes > _MAX_BUFFERED_BYTES:
            raise _unavailable("shutting down" if self._stopping else "too many bodies are arriving")

    def _split(self, body: bytes, request: _Request) -> None:
        lines = LineSplitter(request)
        # In pieces, so that a body of a million lines is refused early.
        for piece in [*(body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES)), b"\n"]:
            request.messages += lines.feed(piece).messages
            if len(request.messages) > self.settings.request_batch_limit:
                raise web.HTTPBadRequest(text="request batch limit is reached")

    async def _deliver(self, request: _Request) -> None:
        request.unacknowledged = len(request.messages)
        self._unread.append(request)
        self._arrived.set()
        self._awaiting_acks.add(request)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.settings.ack_timeout_ms / 1000):
                    await request.settled.wait()
        finally:
            self._awaiting_acks.remove(request)
        if request.unacknowledged:
            raise _unavailable("the messages are not all written; sending them again may duplicate some")


def _unavailable(reason: str) -> web.HTTPException:
    return web.HTTPServiceUnavailable(text=reason, headers={"Retry-After": "1"})
