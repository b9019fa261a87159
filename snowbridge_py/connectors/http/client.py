"""The event loop's HTTP client. Its error texts are those of Go's client, because users' response rules match them."""

import asyncio
import base64
import contextlib
import errno
import os
import re
import ssl
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.http import HttpProcessingError
from yarl import URL

from snowbridge_py.connectors.http.status_line import WatchingConnector, on_status
from snowbridge_py.support.network import USER_AGENT, proxy_for
from snowbridge_py.support.settings import HttpUrl

SUCCESSES = range(200, 300)
# A request keeps its body after these redirects.
KEEPING_THE_BODY = (307, 308)
HEADER_LIMITS: dict[str, Any] = {"max_line_size": 64 * 1024, "max_field_size": 64 * 1024, "max_headers": 1000}

_MAX_RESPONSE_BYTES = 1024 * 1024
_MOST_REDIRECTS = 10
_MOST_URLS = 64
_UNNEEDED_BODY_SECONDS = 5
# No response, a timeout, an overload, a refused key and a throttle say nothing about the messages.
_NOT_AN_ANSWER = (0, 408, 503, 504, 401, 429)
_AWAITING_HEADERS = "exceeded while awaiting headers"
_PLAIN_PHRASE = re.compile(r"[A-Za-z '-]{1,40}")
_SOCKET_ERRORS = {errno.ECONNREFUSED: "connection refused", errno.ECONNRESET: "connection reset by peer"}


@dataclass(frozen=True)
class Response:
    """Status 0 means that no response came. The body is then the client's error, which holds no secret."""

    status: int
    code: str
    body: str
    retry_after_seconds: float = 0
    headers: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def may_be_about_a_message(self) -> bool:
        return self.status not in _NOT_AN_ANSWER and not self.retry_after_seconds

    @classmethod
    def missing(cls, url: HttpUrl, cause: str, code: str = "Client failed to complete request") -> "Response":
        return cls(0, code, f'Post "{url.origin}": {cause}')


def basic_credentials(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Exchange:
    """Keeps the status of one POST, so that a success outlasts an error in the rest of the response."""

    def __init__(self, timeout: float | None, needs_body: Container[int], reads_body: bool) -> None:
        self.deadline = asyncio.timeout(timeout)
        self.status = 0
        self.reads_body = reads_body
        self.reading_body = False
        self._needs_body = needs_body
        self._over = False

    @property
    def succeeded(self) -> bool:
        return self.status in SUCCESSES and self.status not in self._needs_body

    def take_status(self, status: int) -> None:
        self.status = status
        if self.succeeded and not self._over and not self.deadline.expired():
            soon = asyncio.get_running_loop().time() + _UNNEEDED_BODY_SECONDS
            self.deadline.reschedule(min(self.deadline.when() or soon, soon))

    def end(self) -> None:
        self._over = True


class HttpClient:
    def __init__(
        self,
        tls: ssl.SSLContext,
        seconds: float,
        resolver: AbstractResolver | None = None,
        longest_body: int = _MAX_RESPONSE_BYTES,
    ) -> None:
        """Each POST may take `seconds`; 0 is no limit. A response is cut after `longest_body` bytes."""
        self._timeout, self._longest_body = seconds or None, longest_body
        self._connector = WatchingConnector(ssl=tls, limit=0, resolver=resolver)
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": USER_AGENT},
            **HEADER_LIMITS,
        )

    async def close(self) -> None:
        await self._session.close()

    async def post(
        self,
        url: HttpUrl,
        body: bytes,
        headers: Mapping[str, str],
        needs_body: Container[int] = (),
        *,
        reads_body: bool = True,
    ) -> Response:
        """A 2xx status stands even if the rest of the response is broken, unless the status is in `needs_body`."""
        exchange = Exchange(self._timeout, needs_body, reads_body)
        watching = on_status.set(exchange.take_status)
        try:
            async with exchange.deadline:
                return await self._follow(location_of(url.full), body, headers, exchange)
        except TimeoutError:
            phase = "or context cancellation while reading body" if exchange.reading_body else _AWAITING_HEADERS
            cause = f"context deadline exceeded (Client.Timeout {phase})"
        except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
            cause = in_go_words(error)
        finally:
            exchange.end()
            on_status.reset(watching)
        if exchange.succeeded:
            return Response(exchange.status, str(exchange.status), "")
        if exchange.reading_body:
            return Response.missing(url, cause, "Error reading response body")
        return Response.missing(url, cause)

    async def _follow(self, location: URL, body: bytes, headers: Mapping[str, str], exchange: Exchange) -> Response:
        proxy, redirects = proxy_of(location), 0
        while True:
            async with self._session.post(
                location, data=body, headers=headers, allow_redirects=False, proxy=proxy
            ) as response:
                if redirects == _MOST_REDIRECTS or not (moved := _same_origin_redirect(response)):
                    exchange.status, exchange.reading_body = response.status, True
                    content = await read_body(response.content, self._longest_body) if exchange.reads_body else b""
                    return answer_of(response.status, response.reason or "", response.headers, content)
            location, redirects = moved, redirects + 1


@lru_cache(_MOST_URLS)
def proxy_of(location: URL) -> str | None:
    return proxy_for(str(location))


@lru_cache(_MOST_URLS)
def location_of(url: str) -> URL:
    # A URL that is already encoded is sent as written: a signature may cover its query.
    return URL(url, encoded=re.fullmatch(r"[!-~]+", url) is not None).with_user(None)


def _same_origin_redirect(response: aiohttp.ClientResponse) -> URL | None:
    """Any redirect but a 307 or 308 within the origin would drop the body, or take our credentials elsewhere."""
    if response.status not in KEEPING_THE_BODY or "Location" not in response.headers:
        return None
    here = response.url
    there = here.join(URL(response.headers["Location"])).with_user(None)
    return there if (there.scheme, there.host, there.port) == (here.scheme, here.host, here.port) else None


async def read_body(content: aiohttp.StreamReader, longest: int) -> bytes:
    body = bytearray()
    while len(body) < longest and (chunk := await content.read(longest - len(body))):
        body += chunk
    return bytes(body)


def answer_of(status: int, reason: str, headers: Mapping[str, str], body: bytes) -> Response:
    # The code is logged, so a phrase that could be an echo of data is left out.
    phrase = reason if _PLAIN_PHRASE.fullmatch(reason) else ""
    wait = _retry_after(headers["Retry-After"]) if "Retry-After" in headers else 0
    return Response(status, f"{status} {phrase}".strip(), body.decode(errors="replace"), wait, headers)


def _retry_after(value: str) -> float:
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
        return float(value)
    with contextlib.suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return 0


def in_go_words(error: Exception) -> str:
    """Describes an error without its own text, which may hold the URL or a piece of the response."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"x509: {getattr(error.certificate_error, 'verify_message', 'bad certificate')}"
        case aiohttp.ClientConnectorDNSError() | aiohttp.InvalidURL() | UnicodeError():
            return "no such host"
        case aiohttp.ClientHttpProxyError():
            return f"proxyconnect: status {error.status}"
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
            return "unexpected EOF"
        case aiohttp.ClientResponseError() | HttpProcessingError():
            return "malformed HTTP response"
        case OSError() if isinstance(error.__cause__, ssl.SSLError):
            return f"tls: {error.__cause__.reason}"
        case OSError(errno=int(number)):
            proxy = "proxyconnect: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            return proxy + _SOCKET_ERRORS.get(number, os.strerror(number).lower())
        case ConnectionError() | aiohttp.ClientConnectionError():
            return "connection reset by peer"
    return type(error).__name__
