"""Serves the probes, metrics and status page on the flow's event loop, so that a hung daemon gives no answer."""

import time
from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from snowbridge_py.connectors.http.listener import Listener
from snowbridge_py.connectors.http.listener_settings import ListenerSettings
from snowbridge_py.monitoring.overview import overview_of
from snowbridge_py.monitoring.pages import PAGE_FOLDER, PAGE_HEADERS, file_response
from snowbridge_py.monitoring.prometheus import metrics_text
from snowbridge_py.monitoring.snapshot import Snapshot
from snowbridge_py.monitoring.wording import readiness
from snowbridge_py.plugin import Address

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_FILES = {f"/{path.name}": path for path in PAGE_FOLDER.iterdir()} | {"/": PAGE_FOLDER / "status.html"}


async def serve_probes(address: Address, snapshot: Callable[[], Awaitable[Snapshot]]) -> Listener:
    """Each answer comes from a new snapshot. Raises FatalError if the address cannot be used."""

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        match request.path:
            case "/health":
                problem = (await snapshot()).hung
                return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")
            case "/ready":
                latest = await snapshot()
                return web.Response(status=200 if latest.verdict.is_ready else 503, text=f"{readiness(latest)}\n")
            case "/status":
                body = msgspec.json.encode(overview_of(await snapshot(), time.time()))
                return web.Response(body=body, content_type="application/json", headers=PAGE_HEADERS)
            case path if path in _FILES:
                return file_response(_FILES[path])
            case "/metrics":
                return web.Response(body=metrics_text(await snapshot()), headers={"Content-Type": _METRICS_TYPE})
        raise web.HTTPNotFound

    settings = ListenerSettings(url=address, max_connections=64, max_request_line_bytes=8192, max_header_bytes=65_536)
    listener = Listener(answer, "monitoring", settings)
    await listener.start()
    return listener
