import re
import time
from urllib.parse import quote

from aiohttp import web

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.connectors.incoming_requests import ListeningSource, Request
from snowbridge_py.connectors.lines import KEPT_OF_LONG_LINE
from snowbridge_py.plugin import MIB, Message, Oversized
from snowbridge_py.snowplow.payload import SCHEMA, Payload
from snowbridge_py.snowplow.requests import parse_query

from .settings import TRACKING_PATH, CollectorSettings
from .splitting import encode_in_runs
from .visitor import Visitor, Visitors

_NAME = f"{PRODUCT}-{__version__}"
_PIXEL = bytes.fromhex("47494638396101000100800000ffffff00000021f90401000000002c00000000010001000002024401003b")
_NO_CACHE = {"Cache-Control": "no-cache, no-store, must-revalidate"}
_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_ROBOTS = "\n".join(f"User-agent: {agent}\nDisallow: /\n" for agent in ("*", "Googlebot", "AdsBot-Google"))
_ORIGIN, _PORT = re.compile("[!-~]+"), re.compile(r":\d+$")
# So plain a start that no browser can read another host in it.
_DESTINATION = re.compile(r"https?://([\w.-]+)(:\d+)?([/?#].*)?", re.ASCII | re.IGNORECASE)
# Some targets count a key and framing against their limit.
_TARGET_MARGIN_BYTES = 256
# A few KB of gzip could otherwise put the largest body into the failure target.
_LONGEST_WHOLE_VIOLATION = 2 * MIB


class CollectorSource(ListeningSource[CollectorSettings]):
    """Serves the endpoints of Snowplow's trackers. Each request becomes a Thrift collector payload."""

    settings_class = CollectorSettings

    def __init__(self, settings: CollectorSettings) -> None:
        super().__init__(settings)
        self._visitors = Visitors(settings)
        self._on_every_answer = {"Access-Control-Allow-Credentials": "true"}
        if settings.hsts:
            seconds = settings.hsts.max_age_days * 86400
            self._on_every_answer["Strict-Transport-Security"] = f"max-age={seconds}; includeSubDomains"
        self._limit, self._limit_second = 0, 0

    async def answer(self, http: web.BaseRequest) -> web.Response:
        try:
            response = await self._route(http)
        except web.HTTPException as refusal:
            self._add_headers(http, refusal)
            raise
        self._add_headers(http, response)
        return response

    def _add_headers(self, http: web.BaseRequest, response: web.Response) -> None:
        """Browsers send credentials, so they need their own origin back; on errors too, or they hide the status."""
        origin = http.headers.get("Origin")
        response.headers["Access-Control-Allow-Origin"] = origin if origin and _ORIGIN.fullmatch(origin) else "*"
        response.headers.update(self._on_every_answer)

    async def _route(self, http: web.BaseRequest) -> web.Response:
        path, method = self.settings.paths.get(http.path, http.path), http.method
        if method == "OPTIONS" or not TRACKING_PATH.fullmatch(path):
            return self._without_recording(method, path)
        querystring = http.raw_path.partition("?")[2]
        is_redirect = path.startswith("/r/")
        query = parse_query(querystring) if is_redirect or "nuid" in querystring else {}
        visitor = Visitor(http, self._visitors, query.get("nuid", ""))
        if is_redirect:
            response = web.Response(status=302, headers={"Location": self._destination(query, visitor), **_NO_CACHE})
        elif method in ("GET", "HEAD"):
            response = web.Response(body=_PIXEL, content_type="image/gif", headers=_NO_CACHE)
        elif method == "POST" and path.count("/") > 1:
            response = web.Response(body=b"ok", headers=_TEXT)
        else:
            raise web.HTTPMethodNotAllowed(method, ["GET", "HEAD", "OPTIONS"] + ["POST"] * (path.count("/") > 1))
        if not visitor.opted_out:
            try:
                with self.taking() as request:
                    body = await self.read_body(http, request, self.settings.max_body_bytes)
                    self._fill(request, self._payload(http, path, querystring, visitor, body), body)
                    del body  # the wait may be long
                await self.deliver(request)
            except web.HTTPServiceUnavailable:
                if not is_redirect:  # there, a person is waiting and nothing will try again
                    raise
        visitor.set_cookies(response)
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

    def _payload(self, http: web.BaseRequest, path: str, querystring: str, visitor: Visitor, body: bytes) -> Payload:
        headers, address = http.headers, visitor.address()
        content_type = headers.get("Content-Type", "").lower() or None
        return Payload(
            ip_address=address,
            timestamp=time.time_ns() // 10**6,
            encoding="UTF-8",
            collector=_NAME,
            user_agent=headers.get("User-Agent"),
            referer_uri=headers.get("Referer"),
            path=path,
            querystring=querystring or None,
            body=body.decode(errors="surrogateescape") or None,
            headers=visitor.headers(address) + ([content_type] if content_type else []),
            content_type=content_type,
            hostname=_PORT.sub("", headers.get("Host", "")) or None,
            network_user_id=visitor.id,
            schema=SCHEMA,
        )

    def _fill(self, request: Request, payload: Payload, body: bytes) -> None:
        now, largest = time.time_ns(), self.settings.max_payload_bytes
        if now // 10**9 != self._limit_second:  # a target may learn its limit when it opens, which may be later
            self._limit_second = now // 10**9
            self._limit = min(largest, self.flow.largest_message() - _TARGET_MARGIN_BYTES)
        for data in encode_in_runs(payload, body, self._limit):
            if len(data) <= largest:
                request.messages.append(Message(data, now, now, request))
                continue
            is_cut = len(data) > max(_LONGEST_WHOLE_VIOLATION, 2 * largest)
            reason = Oversized(largest, len(data), "the request is too large for the collector", is_cut)
            request.oversized.append((Message(data[:KEPT_OF_LONG_LINE] if is_cut else data, now, now, request), reason))
