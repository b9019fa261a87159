from collections.abc import Iterable

from aiohttp import web
from msgspec.structs import replace

from snowbridge_py.connectors.files.lines import MAX_LINE_BYTES, LineSplitter
from snowbridge_py.connectors.http.incoming_requests import IncomingRequest, ListeningSource
from snowbridge_py.connectors.http.listener_settings import ListenerSettings
from snowbridge_py.plugin import ConfigError, option

_PIECE_BYTES = 64 * 1024


class HttpSourceSettings(ListenerSettings):
    path: str = option("One that ends in `/` also matches everything below it.", default="/")
    request_batch_limit: int = option("Most messages in a request.", default=50, minimum=1)
    max_body_bytes: int = option("Longest body.", default=MAX_LINE_BYTES, minimum=1, maximum=MAX_LINE_BYTES)

    def check(self) -> Iterable[ConfigError]:
        if not self.path.startswith("/"):
            yield ConfigError("path must start with /", "path")


class HttpSource(ListeningSource[HttpSourceSettings]):
    """Takes one message from each line of a POST, and answers 202 once they are all written."""

    settings_class = HttpSourceSettings
    is_divisible = True

    async def answer(self, http: web.BaseRequest) -> web.Response:
        path = self.settings.path
        if http.path != path and not (path.endswith("/") and http.path.startswith(path)):
            raise web.HTTPNotFound
        if http.method != "POST":
            raise web.HTTPMethodNotAllowed(http.method, ["POST"])
        with self.taking() as request:
            self._split(await self.read_body(http, request, self.settings.max_body_bytes), request)
        await self.deliver(request)
        return web.Response(status=202)

    def _split(self, body: bytes, request: IncomingRequest) -> None:
        lines = LineSplitter()
        # In pieces, so that a body of a million lines is refused early.
        for piece in [*(body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES)), b"\n"]:
            request.messages += [replace(message, receipt=request) for message in lines.feed(piece).messages]
            if len(request.messages) > self.settings.request_batch_limit:
                raise web.HTTPBadRequest(text="request batch limit is reached")
