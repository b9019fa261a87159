"""The Unix socket through which `tap` attaches. Only the daemon's user can open the socket."""

import asyncio
import contextlib
import os
import socket
import stat
from pathlib import Path

import msgspec

from snowbridge_py import PRODUCT
from snowbridge_py.engine.flow.tapping import Attached, Sample, Taps, Wish
from snowbridge_py.plan.model import Plan
from snowbridge_py.support.logs import log
from snowbridge_py.support.spelling import did_you_mean

_WISH_SECONDS = 5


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
            path.unlink(missing_ok=True)
        return None
    return client


class TapSocket:
    def __init__(self, taps: Taps, name: str) -> None:
        self._taps, self._name = taps, name
        self._server: asyncio.Server | None = None
        self._path: Path | None = None

    async def adopt(self, plan: Plan) -> None:
        self._plan, settings = plan, plan.settings.tap
        path = socket_folder(settings.folder) / f"{self._name}.tap" if settings.enabled else None
        for one in self._taps.attached:
            if not path or self._refusal(one.wish):
                one.stream.transport.abort()
        if path == self._path:
            return
        self.close()
        try:
            if path:
                self._server, self._path = await asyncio.start_unix_server(self._serve, sock=_bound(path)), path
        except OSError as error:
            log.warning(f"tap cannot attach, since {path} cannot be made ({error.strerror or error}); see tap.folder")

    def close(self) -> None:
        if self._server and self._path:
            self._server.close()
            with contextlib.suppress(OSError):
                self._path.unlink()
        self._server = self._path = None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ValueError, OSError):
            wish = msgspec.json.decode(await asyncio.wait_for(reader.readline(), _WISH_SECONDS), type=Wish)
            refusal = self._refusal(wish)
            Sample(refusal=refusal).send_to(writer)
            if refusal:
                return
            log.info("A tap is attached", extra={"fields": {"point": wish.point, "unmasked": wish.is_unmasked}})
            self._taps.attached.add(attached := Attached(wish, writer))
            try:
                await reader.read(1)
            finally:
                self._taps.attached.remove(attached)
                writer.transport.abort()

    def _refusal(self, wish: Wish) -> str:
        if wish.is_unmasked and not self._plan.settings.tap.allow_unmasked:
            return "this shows messages unmasked, so the daemon's config must have: tap { allow_unmasked = true }"
        names = [route.name for route in self._plan.routes]
        if wish.route and wish.route not in names:
            hint = did_you_mean(wish.route, names) or f"; the routes are {', '.join(names)}"
            return f'there is no route "{wish.route}"{hint}'
        return ""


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
