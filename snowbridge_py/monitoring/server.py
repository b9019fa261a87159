"""`/health`, `/ready` and `/metrics`. They share the flow's event loop, so a hung daemon gives no answer."""

import time

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

from snowbridge_py.connectors.listener import Listener, ListenerLimits
from snowbridge_py.monitoring.status import Status

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def make_server(status: Status, registry: CollectorRegistry) -> Listener:
    async def answer(request: web.BaseRequest) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        match request.path:
            case "/health":
                problem = status.hung(time.monotonic())
                return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")
            case "/ready":
                verdict = status.verdict(time.monotonic())
                return web.Response(
                    status=200 if verdict.is_ready else 503, text=": ".join(filter(None, verdict)) + "\n"
                )
            case "/metrics":
                return web.Response(body=generate_latest(registry), headers={"Content-Type": _METRICS_TYPE})
        raise web.HTTPNotFound

    return Listener(answer, "monitoring", ListenerLimits())
