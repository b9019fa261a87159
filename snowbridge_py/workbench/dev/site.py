"""Everything below /micro/, and who may have it.

Any page in the developer's browser can send requests to this port. It can also make its own host name lead here (DNS
rebinding), and would then count as the same site.
"""

import asyncio
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from snowbridge_py.monitoring.pages import PAGE_HEADERS, SHARED_FILES, file_response
from snowbridge_py.snowplow.requests import bare_address
from snowbridge_py.workbench.dev.micro_api import MicroApi
from snowbridge_py.workbench.dev.origins import sharing_headers
from snowbridge_py.workbench.dev.page_api import PageApi

_FOLDER = Path(__file__).with_name("page")
_FILES = {f"ui/{path.name}": path for path in (*SHARED_FILES.values(), *_FOLDER.iterdir())}
_FILES |= dict.fromkeys(("ui", "ui/"), _FOLDER / "index.html")
_BODY_SECONDS = 10


class Site:
    def __init__(
        self, micro: MicroApi, page: PageApi, hosts: Collection[str], origins: Collection[str], *, keeps_events: bool
    ) -> None:
        self._micro, self._page, self._keeps_events = micro, page, keeps_events
        self._hosts, self._origins = {host.lower() for host in hosts}, origins
        self._answers = micro.answers | page.answers

    async def answer(self, http: web.BaseRequest) -> web.Response | None:
        if http.path == "/" and http.method == "GET" and self._keeps_events:
            return web.Response(status=302, headers={"Location": "/micro/ui"})
        if not f"{http.path}/".startswith("/micro/"):
            return None
        sharing = sharing_headers(http, self._origins)
        try:
            response = await self._answer(http, http.path.removeprefix("/micro/"), is_shared=bool(sharing))
        except web.HTTPException as refusal:
            refusal.headers.update(PAGE_HEADERS | sharing)
            raise
        response.headers.update(PAGE_HEADERS | sharing)
        return response

    async def _answer(self, http: web.BaseRequest, path: str, *, is_shared: bool) -> web.Response:
        if not self._keeps_events:
            raise web.HTTPNotFound
        self._check_host(http.headers.get("Host", ""))
        if http.method == "GET" and path in _FILES:
            return file_response(_FILES[path])
        if is_shared and http.method == "OPTIONS":
            return web.Response(status=204)
        if not is_shared and _is_from_another_site(http, changes_something=path == "reset"):
            raise web.HTTPForbidden(text="A page of another origin may use this only if --allow-origin names it.")
        if http.method == "GET" and path.startswith("iglu/"):
            return _json(http, *await self._micro.schema(path.removeprefix("iglu/")))
        if http.method == "GET" and path.startswith("ui/event/"):
            return _json(http, 200, await self._page.event(path.removeprefix("ui/event/")))
        if not (answer := self._answers.get((http.method, path))):
            raise web.HTTPNotFound
        try:
            return _json(http, 200, answer(await asyncio.wait_for(http.read(), _BODY_SECONDS)))
        except msgspec.ValidationError as error:
            raise web.HTTPUnprocessableEntity(text=str(error)) from None
        except (ValueError, RecursionError):
            raise web.HTTPBadRequest(text="The body is not JSON.") from None
        except TimeoutError:
            raise web.HTTPRequestTimeout from None

    def _check_host(self, header: str) -> None:
        """No stranger owns an address, `localhost`, or a name without a dot, as a container has."""
        host = re.sub(r":[0-9]*$", "", header.lower())
        if not (bare_address(host) or "." not in host or host.endswith(".localhost") or host in self._hosts):
            raise web.HTTPForbidden(text="To use this host name, start dev with --allow-host and that name.")


def _is_from_another_site(http: web.BaseRequest, *, changes_something: bool) -> bool:
    headers = http.headers
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    if origin := headers.get("Origin") or headers.get("Referer"):
        return urlsplit(origin).netloc.lower() != headers.get("Host", "").lower()
    # Over plain HTTP to another machine, an image in a hostile page sends none of those. Test tools name no language.
    is_a_browser = headers.get("User-Agent", "").startswith("Mozilla/") and headers.get("Accept-Language", "*") != "*"
    return changes_something and is_a_browser


def _json(http: web.BaseRequest, status: int, value: Any) -> web.Response:
    response = web.Response(status=status, body=msgspec.json.encode(value), content_type="application/json")
    if "gzip" in http.headers.get("Accept-Encoding", ""):
        response.enable_compression(web.ContentCoding.gzip)
    return response
