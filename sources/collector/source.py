import re
import time
from collections.abc import Callable
from urllib.parse import quote

from aiohttp import web

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.connectors.http.incoming_requests import NOT_WRITTEN, IncomingRequest, ListeningSource
from snowbridge_py.connectors.http.plain_requests import PlainRequest, encode_answer, header_lines, without_body
from snowbridge_py.plugin import Effects, Message, Oversized
from snowbridge_py.snowplow.payload import Envelope
from snowbridge_py.snowplow.requests import parse_query
from snowbridge_py.support.memo import memoized

from .firehose import FIREHOSE_PATHS, confirmation, request_id
from .settings import TRACKING_PATH, CollectorSettings
from .splitting import encode_in_runs
from .visitor import Visitor, Visitors

_NAME = f"{PRODUCT}-{__version__}".encode()
_PIXEL = bytes.fromhex("47494638396101000100800000ffffff00000021f90401000000002c00000000010001000002024401003b")
_NO_CACHE = {"Cache-Control": "no-cache, no-store, must-revalidate"}
_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_WITH_PIXEL = ({"Content-Type": "image/gif", **_NO_CACHE}, _PIXEL)
_ANSWERS = {"GET": _WITH_PIXEL, "HEAD": _WITH_PIXEL, "POST": (_TEXT, b"ok")}
_ACCESS_KEY = b"x-amz-firehose-access-key"
_PLAIN_ANSWERS = {method: (header_lines(headers.items()), body) for method, (headers, body) in _ANSWERS.items()}
_ROBOTS = "\n".join(f"User-agent: {agent}\nDisallow: /\n" for agent in ("*", "Googlebot", "AdsBot-Google"))
_ORIGIN, _PORT = re.compile("[!-~]{1,300}"), re.compile(rb":\d+$")
# So plain a start that no browser can read another host in it.
_DESTINATION = re.compile(r"https?://([\w.-]+)(:\d+)?([/?#].*)?", re.ASCII | re.IGNORECASE)
# Some targets count a key and framing against their limit.
_TARGET_MARGIN_BYTES = 256


class CollectorSource(ListeningSource[CollectorSettings]):
    """Serves the endpoints of Snowplow's trackers. Each request becomes a Thrift collector payload."""

    settings_class = CollectorSettings
    is_divisible = True

    def __init__(self, settings: CollectorSettings) -> None:
        super().__init__(settings)
        self._visitors = Visitors(settings)
        self._usual_lines = memoized(256)(lambda origin: header_lines(self._on_every_answer(origin)))
        self._limit, self._limit_second = 0, 0

    @classmethod
    def describe(cls, settings: CollectorSettings) -> Effects:
        return Effects(gives="a collector payload")

    async def answer(self, http: web.BaseRequest) -> web.Response:
        origin = _origin(http.headers.get("Origin", ""))
        try:
            response = await self._route(http, origin)
        except web.HTTPException as refusal:
            refusal.headers.update(self._on_every_answer(origin))
            raise
        response.headers.update(self._on_every_answer(origin))
        return response

    def short_cut(self, plain: PlainRequest, reply: Callable[[bytes], None]) -> bool:
        plain.path = path = self.settings.paths.get(plain.path, plain.path)
        is_tracking = TRACKING_PATH.fullmatch(path) and not path.startswith("/r/") and plain.method in _methods(path)
        if not is_tracking or len(plain.body) > self.settings.max_body_bytes or self.is_leaving or not self.has_room():
            return False
        if path in FIREHOSE_PATHS or (visitor := Visitor(self._visitors, plain)).opted_out:
            return False
        request = IncomingRequest()
        self._fill(request, plain, visitor)
        origin, (own_lines, body) = _origin(plain.values.get(b"origin", b"").decode()), _PLAIN_ANSWERS[plain.method]
        usual_lines = self._usual_lines(origin)
        lines = usual_lines + own_lines + header_lines(visitor.cookies(origin))
        self.submit(
            request,
            lambda is_written: reply(encode_answer(200, lines, body) if is_written else _not_written(usual_lines)),
        )
        return True

    def _on_every_answer(self, origin: str) -> list[tuple[str, str]]:
        """Browsers send credentials, so they need their own origin back; on errors too, or they hide the status."""
        headers = [("Access-Control-Allow-Origin", origin), ("Access-Control-Allow-Credentials", "true")]
        if hsts := self.settings.hsts:
            headers.append(("Strict-Transport-Security", f"max-age={hsts.max_age_days * 86400}; includeSubDomains"))
        return headers

    async def _route(self, http: web.BaseRequest, origin: str) -> web.Response:
        path, method = self.settings.paths.get(http.path, http.path), http.method
        if method == "OPTIONS" or not TRACKING_PATH.fullmatch(path):
            return self._without_recording(method, path)
        visitor = Visitor(self._visitors, plain := without_body(http, path))
        if is_redirect := path.startswith("/r/"):
            location = self._destination(parse_query(plain.query), visitor)
            response = web.Response(status=302, headers={"Location": location, **_NO_CACHE})
        elif method in _methods(path):
            headers, body = _ANSWERS[method]
            response = web.Response(body=body, headers=headers)
        else:
            raise web.HTTPMethodNotAllowed(method, [*_methods(path), "OPTIONS"])
        firehose_id = None
        if not visitor.opted_out:
            try:
                with self.taking() as request:
                    plain.body = await self.read_body(http, request, self.settings.max_body_bytes)
                    self._fill(request, plain, visitor)
                    if method == "POST" and path in FIREHOSE_PATHS:
                        firehose_id = request_id(plain)
                    plain.body = b""  # the wait may be long
                await self.deliver(request)
            except web.HTTPServiceUnavailable:
                if not is_redirect:  # there, a person is waiting and nothing will try again
                    raise
        if firehose_id is not None:
            return web.Response(body=confirmation(firehose_id), content_type="application/json")
        response.headers.extend(visitor.cookies(origin))
        return response

    def _without_recording(self, method: str, path: str) -> web.Response:
        if method == "OPTIONS":
            allowed = {"Access-Control-Allow-Headers": "Content-Type, SP-Anonymous"}
            return web.Response(headers=allowed | {"Access-Control-Max-Age": str(self.settings.cors_max_age_seconds)})
        if path in ("/health", "/sink-health"):
            is_down = self.is_leaving or (path == "/sink-health" and not (self.has_room() and self.flow.is_flowing()))
            reason = "shutting down" if self.is_leaving else "the output is down"
            return web.Response(status=503, text=reason) if is_down else web.Response(text="ok")
        if path == "/robots.txt":
            return web.Response(text=_ROBOTS)
        if path == "/" and method in ("GET", "HEAD") and (root := self.settings.root_response):
            response = web.Response(status=root.status, text=root.body)
            response.headers.update(root.headers)
            return response
        raise web.HTTPNotFound

    def _destination(self, query: dict[str, str], visitor: Visitor) -> str:
        if not self.settings.redirect_hosts:
            raise web.HTTPNotFound
        url, placeholder = query.get("u", ""), self.settings.redirect_placeholder
        match = _DESTINATION.fullmatch(url.replace(placeholder, visitor.id) if placeholder else url)
        if not match or match[1].lower() not in map(str.lower, self.settings.redirect_hosts):
            raise web.HTTPBadRequest(text="u is missing, or leads to a host that is not allowed")
        return quote(match[0], safe="!#$%&'()*+,/:;=?@[]", errors="replace")

    def _fill(self, request: IncomingRequest, plain: PlainRequest, visitor: Visitor) -> None:
        now, largest = time.time_ns(), self.settings.max_payload_bytes
        if now // 10**9 != self._limit_second:  # a target may learn its limit when it opens, which may be later
            self._limit_second = now // 10**9
            self._limit = min(largest, self.flow.largest_message() - _TARGET_MARGIN_BYTES)
        for data in encode_in_runs(_envelope(plain, visitor, now), plain.body, self._limit, plain.path):
            if len(data) <= largest:
                request.messages.append(Message(data, now, now, request))
            else:
                reason = Oversized(largest, len(data), "the request is too large for the collector")
                request.oversized.append((Message(data, now, now, request), reason))


def _envelope(plain: PlainRequest, visitor: Visitor, now_ns: int) -> Envelope:
    address, value_of = visitor.address().encode(), plain.values.get
    lines, content_type = visitor.headers(address), value_of(b"content-type", b"").lower()
    if _ACCESS_KEY in plain.values:  # Nothing reads it, and a failure record may hold the whole payload.
        lines = [line for line in lines if line.partition(b":")[0].lower() != _ACCESS_KEY]
    texts = (
        *(address, _NAME, value_of(b"user-agent"), value_of(b"referer")),
        *(plain.path.encode(errors="surrogateescape"), plain.query.encode(errors="surrogateescape")),
        *(content_type, _PORT.sub(b"", value_of(b"host", b"")), visitor.id.encode()),
    )
    return Envelope(now_ns // 10**6, [*lines, content_type] if content_type else lines, texts)


def _methods(path: str) -> tuple[str, ...]:
    return ("GET", "HEAD", "POST") if path.count("/") > 1 else ("GET", "HEAD")


def _origin(header: str) -> str:
    return header if _ORIGIN.fullmatch(header) else "*"


def _not_written(usual_lines: str) -> bytes:
    return encode_answer(503, usual_lines + header_lines([*_TEXT.items(), ("Retry-After", "1")]), NOT_WRITTEN.encode())
