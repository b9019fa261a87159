"""The Unix socket through which commands reach a daemon. Only the daemon's user can open the socket.

A connection begins with a line of JSON that names its request. The rest is up to that request's handler.
"""

import asyncio
import contextlib
import os
import socket
import stat
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import msgspec

from snowbridge_py import PRODUCT
from snowbridge_py.config.top_level import TapSettings
from snowbridge_py.engine.control.card import Card
from snowbridge_py.support.logs import log

_REQUEST_SECONDS = 5

# A handler is given the first line, which may have more members than `request`.
Handler = Callable[[bytes, asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class FirstLine(msgspec.Struct):
    request: str = "tap"


def socket_folder(given: str) -> Path:
    return Path(given or Path(os.environ.get("TMPDIR") or "/tmp", f"{PRODUCT}-{os.geteuid()}")).expanduser()


def is_private(folder: Path) -> bool:
    """The owner and the mode matter because anybody can make a folder in /tmp first. Raises OSError."""
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o022


def connect(path: Path) -> socket.socket | None:
    """Return None if no daemon listens at the path, and remove the socket that a killed daemon has left there."""
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(1)
    try:
        client.connect(str(path))
    except OSError as error:
        client.close()
        if isinstance(error, ConnectionRefusedError) and path.is_socket():
            _remove(path)
        return None
    return client


def card_path(socket_path: Path) -> Path:
    return socket_path.with_suffix(".card")


class PrivateSocket:
    def __init__(self, name: str, handlers: Mapping[str, Handler]) -> None:
        self._name, self._handlers = name, handlers
        self._server: asyncio.Server | None = None
        self._path: Path | None = None

    async def adopt(self, settings: TapSettings, card: Card) -> None:
        path = socket_folder(settings.folder) / f"{self._name}.tap" if settings.enabled else None
        if path != self._path:
            self.close()
        try:
            if path and not self._server:
                self._server, self._path = await asyncio.start_unix_server(self._serve, sock=_bound(path)), path
            if path:
                _put_card(card, card_path(path))
        except OSError as error:
            cause = error.strerror or error
            log.warning(f"tap cannot attach, since {path} cannot be made ({cause}); nor can erase; see tap.folder")

    def close(self) -> None:
        if self._server and self._path:
            self._server.close()
            with contextlib.suppress(OSError):
                _remove(self._path)
        self._server = self._path = None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ValueError, OSError, EOFError):
            line = await asyncio.wait_for(reader.readline(), _REQUEST_SECONDS)
            if handler := self._handlers.get(msgspec.json.decode(line, type=FirstLine).request):
                await handler(line, reader, writer)


def _remove(path: Path) -> None:
    card_path(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _put_card(card: Card, path: Path) -> None:
    (new := path.with_suffix(".new")).touch(0o600)
    new.write_bytes(msgspec.json.encode(card))
    new.replace(path)


def _bound(path: Path) -> socket.socket:
    path.parent.mkdir(0o700, exist_ok=True)
    if not is_private(path.parent):
        raise PermissionError("its folder belongs to another user, or others can write to it")
    for other in path.parent.glob("*.tap"):
        if client := connect(other):
            client.close()
    server = socket.socket(socket.AF_UNIX)
    try:
        server.bind(str(path))
        path.chmod(0o600)  # Nobody can connect before `listen`, so the mode is set in time.
        server.listen()
    except OSError:
        server.close()
        raise
    return server
