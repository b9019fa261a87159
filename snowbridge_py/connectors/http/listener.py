"""An HTTP server that clients cannot exhaust, however many connect and however slowly they send."""

import asyncio
import contextlib
import os
import resource
import socket
import ssl
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

from aiohttp import web

from snowbridge_py.connectors.http.connection import ClientConnection
from snowbridge_py.connectors.http.listener_settings import ListenerSettings
from snowbridge_py.connectors.http.plain_requests import ShortCut
from snowbridge_py.connectors.http.request_heads import RequestHeads
from snowbridge_py.plugin import MIB, Address, FatalError
from snowbridge_py.support.logs import RareWarnings, log
from snowbridge_py.support.request_counts import RequestCounts
from snowbridge_py.support.share import share

_BACKLOG = 4096
# The heads of all connections share this limit. A parsed head takes about four times its size.
_MOST_HEAD_BYTES = 32 * MIB
_MOST_HEADERS = 1000
_LINGER_SECONDS = 1
_ANSWER_SECONDS = 1
_SWEEP_SECONDS = 0.5
_NEVER_SECONDS = 10**9
_PAUSE_SECONDS = 0.02

_shared_addresses: set[Address] = set()


class Listener:
    def __init__(
        self,
        answer: Callable[[web.BaseRequest], Awaitable[web.Response]],
        name: str,
        settings: ListenerSettings,
        short_cut: ShortCut | None = None,
        counts: RequestCounts | None = None,
    ):
        self._short_cut, self._counts = short_cut, counts or RequestCounts()
        self._answer, self._name, self._settings = answer, name, settings
        # The workers, the targets and the buffer need descriptors too.
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        spare_files = settings.max_connections if files < 0 else max(files // 2, files - 384)
        self._most_connections = min(settings.max_connections, spare_files)
        self._connections: OrderedDict[ClientConnection, None] = OrderedDict()  # The idlest comes first.
        self._head_bytes = 0
        self._accepting: list[asyncio.Task[None]] = []
        self._warnings = RareWarnings()
        self._http = web.Server(self._handle)
        self._sweep_timer: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        """Raises FatalError."""
        url, tls = self._settings.url, self._settings.tls
        if not tls or tls.url:
            await self._listen(url, None)
        if tls:
            await self._listen(tls.url or url, tls.context())

    async def _listen(self, address: Address, tls: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()
        try:
            # asyncio's server only binds, because it would accept a whole backlog before we could count it.
            bind = partial(loop.create_server, asyncio.Protocol, address.host, address.port, start_serving=False)
            if share.count > 1 and not share.index and address not in _shared_addresses:
                (await bind()).close()  # A bind without `reuse_port` fails if another program has the port.
                _shared_addresses.add(address)
            with contextlib.closing(await bind(reuse_port=share.count > 1)) as server:
                sockets = [bound.dup() for bound in server.sockets]
            for one in sockets:
                one.listen(_BACKLOG)
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            reason = os.strerror(number) if number > 0 else "no such host"
            raise FatalError(f"cannot listen on {address.host or ''}:{address.port}: {reason}") from None
        self._accepting += [asyncio.create_task(self._accept(one, tls)) for one in sockets]
        self._sweep_timer = self._sweep_timer or loop.call_later(_SWEEP_SECONDS, self._sweep)
        log.info("Listening", extra={"fields": {"name": self._name, "port": sockets[0].getsockname()[1]}})

    def stop_accepting(self) -> None:
        for task in self._accepting:
            task.cancel()

    async def close(self) -> None:
        self.stop_accepting()
        if self._sweep_timer:
            self._sweep_timer.cancel()
        self._http.pre_shutdown()
        await self._http.shutdown(_ANSWER_SECONDS)

    async def _accept(self, listening: socket.socket, tls: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()
        with listening:
            while True:
                try:
                    client, _ = await loop.sock_accept(listening)
                except OSError as error:
                    self._warnings.warn(f"A connection could not be accepted: {error.strerror}")
                    self._close_idlest()
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
                while len(self._connections) >= self._most_connections:
                    self._warnings.warn(f"There are {self._most_connections} connections, so the idlest are closed")
                    await asyncio.sleep(0 if self._close_idlest() else _PAUSE_SECONDS)
                self._connect(client, tls)
                if len(self._connections) % 16 == 0:  # A flood of new connections must not starve the open ones.
                    await asyncio.sleep(0)

    def _connect(self, client: socket.socket, tls: ssl.SSLContext | None) -> None:
        settings = self._settings
        connection = ClientConnection(
            self._http,
            RequestHeads(settings.max_request_line_bytes, settings.max_header_bytes),
            self._on_change,
            self._short_cut,
            self._counts,
            keepalive_timeout=_NEVER_SECONDS,  # aiohttp does not see the short cut's requests.
            lingering_time=_LINGER_SECONDS,
            access_log=None,
            auto_decompress=False,
            max_line_size=3 * settings.max_request_line_bytes,  # Percent-encoding can make a line three times as long.
            max_field_size=settings.max_header_bytes,
            max_headers=_MOST_HEADERS,
        )
        self._connections[connection] = None
        handshake_seconds = settings.read_timeout_ms / 1000 if tls else None
        connecting = asyncio.get_running_loop().connect_accepted_socket(
            lambda: connection, client, ssl=tls, ssl_handshake_timeout=handshake_seconds
        )
        connection.handshake = asyncio.create_task(connecting)
        connection.handshake.add_done_callback(partial(_end_handshake, connection))

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            return await self._answer(request)
        finally:
            cast(ClientConnection, request.protocol).saw_answer(request)

    def _on_change(self, connection: ClientConnection) -> None:
        size = 0 if connection.is_closed else connection.head_bytes
        self._head_bytes += size - connection.counted_bytes
        connection.counted_bytes = size
        if connection.is_closed:
            self._connections.pop(connection, None)
            return
        self._connections.move_to_end(connection)
        if self._head_bytes > _MOST_HEAD_BYTES:
            self._warnings.warn("Too many large headers are arriving, so their connections are closed")
            max(self._connections, key=lambda one: one.counted_bytes).abort()

    def _close_idlest(self) -> bool:
        if idlest := next((one for one in self._connections if not one.awaits_answer), None):
            idlest.abort()
        return idlest is not None

    def _sweep(self) -> None:
        now, settings = time.monotonic(), self._settings
        for one in list(self._connections):
            is_late = one.is_in_head and now - one.head_began_at > settings.read_timeout_ms / 1000
            if is_late or (now - one.active_at > settings.idle_timeout_seconds and not one.awaits_answer):
                one.abort()
        self._sweep_timer = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)


def _end_handshake(connection: ClientConnection, task: asyncio.Task[Any]) -> None:
    connection.handshake = None
    if task.cancelled() or task.exception():
        connection.abort()
