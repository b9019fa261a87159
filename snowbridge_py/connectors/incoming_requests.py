"""For sources that are HTTP servers: a request is answered only after its messages are acknowledged."""

import asyncio
import contextlib
import gzip
import io
import zlib
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from snowbridge_py.connectors.listener import Listener
from snowbridge_py.plugin import MIB, Address, Batch, Message, Oversized, PushSource, Settings, option

# For all bodies that are arriving.
_MAX_BUFFERED_BYTES = 64 * MIB


class ListenerSettings(Settings):
    url: Address = option("Where to listen: `localhost:9000`, or `:9000` for every interface.")
    read_timeout_ms: int = option("Time in which a request's body must arrive.", default=10_000, minimum=1)
    ack_timeout_ms: int = option("Time in which its messages must be written.", default=10_000, minimum=1)


SettingsT = TypeVar("SettingsT", bound=ListenerSettings)


@dataclass(eq=False)
class Request:
    """The receipt of its messages."""

    messages: list[Message] = field(default_factory=list)
    oversized: list[tuple[Message, Oversized]] = field(default_factory=list)
    buffered_bytes: int = 0
    unacknowledged: int = 0
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class ListeningSource(PushSource[SettingsT]):
    @abstractmethod
    async def answer(self, http: web.BaseRequest) -> web.Response:
        """Fill a request inside `taking`, and then `deliver` it. Those raise the answer for what goes wrong."""

    async def open(self) -> None:
        self._unread: list[Request] = []
        self._awaiting_acks: set[Request] = set()
        self._arrived = asyncio.Event()
        self._buffered_bytes = self._unread_messages = self._unread_bytes = 0
        self.stopping = False
        self._listener = Listener(self.answer, self.settings.read_timeout_ms / 1000, "source")
        await self._listener.start(self.settings.url)

    async def read(self) -> Batch:
        await self._arrived.wait()
        return self._take_unread()

    async def stop(self) -> Batch:
        self.stopping = True
        self._listener.stop_accepting()
        return self._take_unread()

    def ack(self, receipts: list[Request]) -> None:
        for request in receipts:
            request.unacknowledged -= 1
            if not request.unacknowledged:
                request.settled.set()

    async def close(self) -> None:
        self.stopping = True
        for request in self._awaiting_acks:
            request.settled.set()
        await self._listener.close()

    def has_room(self) -> bool:
        """Requests that wait to be read count too, or a stalled chain would let them pile up."""
        return self.flow.has_room(self._unread_messages, self._unread_bytes)

    @contextlib.contextmanager
    def taking(self) -> Iterator[Request]:
        self._need_room()
        request = Request()
        try:
            yield request
        finally:
            self._buffered_bytes -= request.buffered_bytes

    async def read_body(self, http: web.BaseRequest, request: Request, limit: int) -> bytes:
        def hold(size: int) -> None:
            self._buffered_bytes += size - request.buffered_bytes
            request.buffered_bytes = size
            if size > limit:
                raise web.HTTPRequestEntityTooLarge(limit, size)
            if self.stopping or self._buffered_bytes > _MAX_BUFFERED_BYTES:
                raise _unavailable("shutting down" if self.stopping else "too many bodies are arriving")

        encoding = http.headers.get("Content-Encoding", "identity").lower()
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
                    hold(body.tell() + len(chunk))
                    body.write(chunk)
            # Not left to aiohttp, which takes a truncated stream for a whole one.
            body.seek(0)
            data = body.getvalue() if encoding == "identity" else gzip.GzipFile(fileobj=body).read(limit + 1)
        except TimeoutError:
            raise web.HTTPRequestTimeout(text="the body did not arrive in time") from None
        except (web.RequestPayloadError, HttpProcessingError, OSError, EOFError, zlib.error):
            raise web.HTTPBadRequest(text="the body cannot be read") from None
        hold(len(data))
        return data

    async def deliver(self, request: Request) -> None:
        request.unacknowledged = len(request.messages) + len(request.oversized)
        if not request.unacknowledged:
            return
        self._need_room()  # other requests may have taken it while this body arrived
        messages = [*request.messages, *(message for message, _ in request.oversized)]
        self._unread_messages += len(messages)
        self._unread_bytes += sum([len(message.data) for message in messages])
        del messages  # the wait below may be long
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
        if not self.has_room():
            raise _unavailable("too many messages are in flight")


def _unavailable(reason: str) -> web.HTTPException:
    return web.HTTPServiceUnavailable(text=reason, headers={"Retry-After": "1"})
