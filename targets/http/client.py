"""One POST, with the manners of Go's HTTP client, on whose error texts users' response rules match."""

import asyncio
import base64
import contextlib
import errno
import ipaddress
import os
import re
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.plugin import MIB, HttpUrl

MAX_RESPONSE_BYTES = MIB
_MOST_REDIRECTS = 10
_SOCKET_ERRORS = {errno.ECONNREFUSED: "connection refused", errno.ECONNRESET: "connection reset by peer"}


@dataclass(frozen=True)
class Response:
    """With status 0 there was none, and the body is the client's error, which holds no secret."""

    status: int
    code: str
    body: str
    retry_after_seconds: float = 0

    @classmethod
    def missing(cls, url: HttpUrl, cause: str, code: str = "Client failed to complete request") -> "Response":
        return cls(0, code, f'Post "{url}": {cause}')


def basic_credentials(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Client:
    def __init__(self, tls: ssl.SSLContext, timeout_millis: int) -> None:
        self._timeout = timeout_millis / 1000 or None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": f"{PRODUCT}/{__version__}"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def post(self, url: HttpUrl, body: bytes, headers: Mapping[str, str]) -> Response:
        answered = False
        try:
            async with asyncio.timeout(self._timeout):
                location = _location(url.full)
                for redirects in range(_MOST_REDIRECTS + 1):
                    async with self._session.post(
                        location, data=body, headers=headers, allow_redirects=False, proxy=proxy_for(location.origin())
                    ) as response:
                        if redirects == _MOST_REDIRECTS or not (moved := _same_origin_redirect(response)):
                            answered = True
                            return await _read(response)
                    location = moved
        except TimeoutError:
            stage = "or context cancellation while reading body" if answered else "exceeded while awaiting headers"
            cause = f"context deadline exceeded (Client.Timeout {stage})"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = _in_go_words(error)
        return Response.missing(url, cause, "Error reading response body") if answered else Response.missing(url, cause)


@cache
def _location(url: str) -> URL:
    # A URL that is already encoded is sent as written: a signature may cover its query.
    return URL(url, encoded=re.fullmatch(r"[!-~]+", url) is not None).with_user(None)


def _same_origin_redirect(response: aiohttp.ClientResponse) -> URL | None:
    """Other redirects would drop the body, or take it and our credentials elsewhere."""
    if response.status not in (307, 308) or "Location" not in response.headers:
        return None
    here = response.url
    there = here.join(URL(response.headers["Location"])).with_user(None)
    return there if (there.scheme, there.host, there.port) == (here.scheme, here.host, here.port) else None


async def _read(response: aiohttp.ClientResponse) -> Response:
    body = b""
    while len(body) < MAX_RESPONSE_BYTES and (chunk := await response.content.read(MAX_RESPONSE_BYTES - len(body))):
        body += chunk
    # The code is logged, so a phrase that could be an echo of data is left out.
    phrase = response.reason if re.fullmatch(r"[A-Za-z '-]{1,40}", response.reason or "") else ""
    wait = _retry_after(response.headers.get("Retry-After", ""))
    return Response(response.status, f"{response.status} {phrase}".strip(), body.decode(errors="replace"), wait)


def _retry_after(value: str) -> float:
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
        return float(value)
    with contextlib.suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0) if value else 0
    return 0


def _in_go_words(error: Exception) -> str:
    """Never the error's own text, which may hold the URL or a piece of the response."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"x509: {getattr(error.certificate_error, 'verify_message', 'bad certificate')}"
        case aiohttp.ClientConnectorDNSError() | aiohttp.InvalidURL() | UnicodeError():
            return "no such host"
        case aiohttp.ClientHttpProxyError():
            return f"proxyconnect: status {error.status}"
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
            return "unexpected EOF"
        case aiohttp.ClientResponseError():
            return "malformed HTTP response"
        case OSError() if isinstance(error.__cause__, ssl.SSLError):
            return f"tls: {error.__cause__.reason}"
        case OSError(errno=int(number)):
            proxy = "proxyconnect: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            return proxy + _SOCKET_ERRORS.get(number, os.strerror(number).lower())
        case ConnectionError() | aiohttp.ClientConnectionError():
            return "connection reset by peer"
    return type(error).__name__


@cache
def proxy_for(origin: URL) -> str | None:
    """By HTTP_PROXY, HTTPS_PROXY and NO_PROXY. aiohttp's own support would also send credentials from ~/.netrc."""
    proxies = getproxies_environment()
    proxy = proxies.get(origin.scheme)
    if not proxy or origin.host == "localhost" or proxy_bypass_environment(f"{origin.host}:{origin.port}", proxies):
        return None
    for network in ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(origin.host or "") in ipaddress.ip_network(network.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"
