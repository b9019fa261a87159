"""Gives each kind of request on the private socket its handler."""

import asyncio

from snowbridge_py.engine.control.card import card_of
from snowbridge_py.engine.control.presence import Presence
from snowbridge_py.engine.control.private_socket import Handler, PrivateSocket
from snowbridge_py.engine.control.status_requests import serve_status
from snowbridge_py.engine.control.tap_requests import TapRequests
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plan.model import Plan
from snowbridge_py.support.share import share


class Requests:
    def __init__(self, pipeline: Pipeline, config_path: str | None, socket_name: str) -> None:
        self._pipeline, self._config_path, self._taps = pipeline, config_path, TapRequests(pipeline.taps)
        self._presence = Presence(socket_name)
        handlers: dict[str, Handler] = {"tap": self._taps.serve, "erase": self._erase, "status": self._status}
        self._socket = PrivateSocket(socket_name, handlers)

    async def adopt(self, plan: Plan) -> None:
        self._taps.adopt(plan)
        self._card = card_of(plan, self._config_path, share.index)
        await self._socket.adopt(plan.settings.tap, self._card)
        self._presence.adopt(self._card)

    def close(self) -> None:
        self._socket.close()
        self._presence.close()

    async def _status(self, line: bytes, _reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await serve_status(self._pipeline, line, writer)

    async def _erase(self, _line: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from snowbridge_py.engine.control.erase_requests import serve_erase  # Most runs never need this module.

        await serve_erase(self._pipeline, lambda: self._card, reader, writer)
