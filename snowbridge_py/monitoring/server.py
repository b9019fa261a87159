"""Serves `/health`, `/ready` and `/metrics` on the flow's event loop, so that a hung daemon gives no answer."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from snowbridge_py.connectors.http.listener import Listener
from snowbridge_py.connectors.http.listener_settings import ListenerSettings
from snowbridge_py.monitoring.prometheus import metrics_text
from snowbridge_py.monitoring.snapshot import Snapshot
from snowbridge_py.plugin import Address

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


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
                verdict = (await snapshot()).verdict
                text = ": ".join(filter(None, verdict))
                return web.Response(status=200 if verdict.is_ready else 503, text=f"{text}\n")
            case "/metrics":
                return web.Response(body=metrics_text(await snapshot()), headers={"Content-Type": _METRICS_TYPE})
        raise web.HTTPNotFound

    settings = ListenerSettings(url=address, max_connections=64, max_request_line_bytes=8192, max_header_bytes=65_536)
    listener = Listener(answer, "monitoring", settings)
    await listener.start()
    return listener
