"""The other origins whose pages may use /micro/, and the headers that tell a browser so."""

import re
from collections.abc import Collection

from aiohttp import web

_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?/?")
_USUAL_PORTS = {"http": 80, "https": 443}


def origin_from_text(text: str) -> str:
    """Returns the origin as a browser writes it. Raises ValueError, also for `*` and `null`, which any page can be."""
    if not (match := _ORIGIN.fullmatch(text.lower())):
        raise ValueError("name one origin, with no wildcard and no path, such as http://localhost:3000")
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" + (f":{int(port)}" if port and int(port) != _USUAL_PORTS[scheme] else "")


def sharing_headers(http: web.BaseRequest, origins: Collection[str]) -> dict[str, str]:
    """Returns nothing unless the request comes from one of the origins."""
    if (origin := http.headers.get("Origin", "")) not in origins:
        return {}
    return {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Allow-Headers": "Content-Type",
        "Access-Control-Allow-Private-Network": "true",
        "Vary": "Origin",
    }
