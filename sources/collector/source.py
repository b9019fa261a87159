import re
import time
from urllib.parse import quote

from aiohttp import web

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.connectors.incoming_requests import ListeningSource
from snowbridge_py.plugin import MIB, Message, Oversized
from snowbridge_py.snowplow.payload import SCHEMA, Payload, encode_payload
from snowbridge_py.snowplow.requests import parse_query

from .settings import TRACKING_PATH, CollectorSettings
from .visitor import Visitor

_MAX_PAYLOAD_BYTES, _MAX_BODY_BYTES = MIB, 2 * MIB
_PIXEL = bytes.fromhex("47494638396101000100800000ffffff00000021f90401000000002c00000000010001000002024401003b")
_NO_CACHE = {"Cache-Control": "no-cache, no-store, must-revalidate"}
_PREFLIGHT = {"Access-Control-Allow-Headers": "Content-Type, SP-Anonymous", "Access-Control-Max-Age": "3600"}
# So plain a start that no browser can read another host in it.
_DESTINATION = re.compile(r"https?://([\w.-]+)(:\d+)?([/?#].*)?", re.ASCII | re.IGNORECASE)


class CollectorSource(ListeningSource[CollectorSettings]):
    """Serves the endpoints of Snowplow's trackers. Each request becomes one Thrift collector payload."""

    settings_class = CollectorSettings

    async def answer(self, http: web.BaseRequest) -> web.Response:
        # Browsers send credentials, so they need their own origin back; on errors too, or they hide the status.
        origin = http.headers.get("Origin", "")
        cors = {
            "Access-Control-Allow-Origin": origin if re.fullmatch("[!-~]+", origin) else "*",
            "Access-Control-Allow-Credentials": "true",
        }
        try:
            response = await self._route(http)
        except web.HTTPException as refusal:
            refusal.headers.update(cors)
            raise
        response.headers.update(cors)
        return response

    async def _route(self, http: web.BaseRequest) -> web.Response:
        if http.method == "OPTIONS":
            return web.Response(headers=_PREFLIGHT)
        path = self.settings.paths.get(http.path, http.path)
        if path in ("/health", "/sink-health"):
            down = path == "/sink-health" and not (self.has_room() and self.flow.is_flowing())
            return web.Response(status=503, text="the output is down") if down else web.Response(text="ok")
        if not TRACKING_PATH.fullmatch(path):
            raise web.HTTPNotFound
        querystring = http.raw_path.partition("?")[2]
        query = parse_query(querystring)
        if path.startswith("/r/"):
            response = web.Response(status=302, headers={"Location": self._destination(query), **_NO_CACHE})
        elif http.method in ("GET", "HEAD"):
            response = web.Response(body=_PIXEL, content_type="image/gif", headers=_NO_CACHE)
        elif http.method == "POST" and path.count("/") > 1:
            response = web.Response(text="ok")
        else:
            raise web.HTTPMethodNotAllowed(http.method, ["GET", "HEAD", "OPTIONS"] + ["POST"] * (path.count("/") > 1))
        visitor = Visitor(http, self.settings, query.get("nuid", ""))
        if not visitor.opted_out:
            await self._record(http, path, querystring, visitor)
        visitor.set_cookie(response)
        return response

    def _destination(self, query: dict[str, str]) -> str:
        if not self.settings.redirect_hosts:
            raise web.HTTPNotFound
        match = _DESTINATION.fullmatch(query.get("u", ""))
        if not match or match[1].lower() not in map(str.lower, self.settings.redirect_hosts):
            raise web.HTTPBadRequest(text="u is missing, or leads to a host that is not allowed")
        return quote(match[0], safe="!#$%&'()*+,/:;=?@[]", errors="replace")

    async def _record(self, http: web.BaseRequest, path: str, querystring: str, visitor: Visitor) -> None:
        with self.taking() as request:
            body = await self.read_body(http, request, _MAX_BODY_BYTES)
            content_type = http.headers.get("Content-Type", "").lower() or None
            now = time.time_ns()
            payload = Payload(
                ip_address=visitor.address(),
                timestamp=now // 10**6,
                encoding="UTF-8",
                collector=f"{PRODUCT}-{__version__}",
                user_agent=http.headers.get("User-Agent"),
                referer_uri=http.headers.get("Referer"),
                path=path,
                querystring=querystring or None,
                body=body.decode(errors="surrogateescape") or None,
                headers=visitor.headers() + ([content_type] if content_type else []),
                content_type=content_type,
                hostname=re.sub(r":\d+$", "", http.headers.get("Host", "")) or None,
                network_user_id=visitor.id,
                schema=SCHEMA,
            )
            message = Message(encode_payload(payload), now, now, request)
            if len(message.data) > _MAX_PAYLOAD_BYTES:
                note = "the request is too large for the collector"
                request.oversized.append((message, Oversized(_MAX_PAYLOAD_BYTES, len(message.data), note)))
            else:
                request.messages.append(message)
        await self.deliver(request)
