"""One request for JSON, whose failures are sorted into the key's and the service's."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from snowbridge_py.connectors.http.client import in_go_words
from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.entities import check_depth, decode_exactly, without_half_pairs
from snowbridge_py.support.memo import memoized
from snowbridge_py.support.network import USER_AGENT, proxy_for, system_tls

from ..tracker_json import MAX_DEPTH
from .asking import KeyFailedError, UnansweredError

_proxy_for = memoized(256)(proxy_for)


class JsonClient:
    def __init__(self, seconds: float, headers: Mapping[str, str]) -> None:
        self._seconds, self._headers = seconds, {"User-Agent": USER_AGENT, "Accept": "*/*", **headers}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=system_tls(), limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(self._seconds),
        )

    async def ask(self, method: str, url: str, body: bytes | None = None) -> Any:
        """The URL is sent as it is. Numbers with a fraction are `Raw`."""
        try:
            location = URL(url, encoded=True)
            proxy = _proxy_for(str(location.origin()))
            # A session's headers would go to the proxy too, with the password.
            options: dict[str, Any] = {"headers": self._headers, "proxy": proxy, "allow_redirects": False}
            async with self._session.request(method, location, data=body, **options) as answer:
                status, content = answer.status, bytearray()
                while len(content) <= MIB and (chunk := await answer.content.readany()):
                    content += chunk
        except TimeoutError:
            raise UnansweredError(f"no answer in {self._seconds:g} s", is_silence=True) from None
        except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
            raise UnansweredError(in_go_words(error)) from None
        if status >= 500 or status in (408, 429):
            raise UnansweredError(f"status {status}", is_throttle=status == 429)
        if status >= 300:
            raise KeyFailedError(f"status {status}")
        if len(content) > MIB:
            raise KeyFailedError(f"the answer is longer than {MIB} bytes")
        try:
            value = decode_exactly(json := without_half_pairs(content.decode("utf-8-sig")).encode())
            check_depth(json, MAX_DEPTH)
        except (ValueError, RecursionError):
            raise KeyFailedError(f"the answer is not JSON of at most {MAX_DEPTH} levels") from None
        return value
