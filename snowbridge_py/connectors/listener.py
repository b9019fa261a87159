"""A plain HTTP server, with deadlines for clients that connect and then say nothing."""

import asyncio
import os
from collections.abc import Awaitable, Callable

from aiohttp import web

from snowbridge_py.plugin import Address, FatalError
from snowbridge_py.support.logs import log

_IDLE_SECONDS = 75  # longer than load balancers keep a connection, or they would race our close
_LONGEST_LINE, _LONGEST_HEADER = 65536, 16384  # a tracker's GET has its whole event in the first
_LINGER_SECONDS = 1
_ANSWER_SECONDS = 1


class Listener:
    def __init__(
        self, answer: Callable[[web.BaseRequest], Awaitable[web.Response]], first_request_seconds: float, name: str
    ):
        self._name = name
        self._answer = answer
        self._first_request_seconds = first_request_seconds
        self._silent: dict[web.RequestHandler, asyncio.TimerHandle] = {}
        self._http = web.Server(
            self._handle,
            keepalive_timeout=_IDLE_SECONDS,
            lingering_time=_LINGER_SECONDS,
            access_log=None,
            auto_decompress=False,
            max_line_size=_LONGEST_LINE,
            max_field_size=_LONGEST_HEADER,
        )

    async def start(self, address: Address) -> None:
        try:
            loop = asyncio.get_running_loop()
            self._server = await loop.create_server(self._connect, address.host, address.port, backlog=1024)
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            reason = os.strerror(number) if number > 0 else "no such host"
            raise FatalError(f"cannot listen on {address.host or ''}:{address.port}: {reason}") from None
        log.info("Listening", extra={"fields": {"name": self._name, "port": self._server.sockets[0].getsockname()[1]}})

    def stop_accepting(self) -> None:
        self._server.close()

    async def close(self) -> None:
        self.stop_accepting()
        self._http.pre_shutdown()
        await self._http.shutdown(_ANSWER_SECONDS)

    def _connect(self) -> asyncio.Protocol:
        connection = self._http()

        def hang_up() -> None:
            del self._silent[connection]
            connection.force_close()

        self._silent[connection] = asyncio.get_running_loop().call_later(self._first_request_seconds, hang_up)
        return connection

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if timer := self._silent.pop(request.protocol, None):
            timer.cancel()
        return await self._answer(request)
