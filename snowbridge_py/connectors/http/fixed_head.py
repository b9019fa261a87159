"""A client for many small POSTs that differ only in their bodies."""

import asyncio
import ssl
from collections.abc import Mapping

import aiohttp
from yarl import URL

from snowbridge_py.connectors.http.client import (
    HEADER_LIMITS,
    KEEPING_THE_BODY,
    Exchange,
    HttpClient,
    Response,
    answer_of,
    location_of,
    proxy_of,
    read_body,
)
from snowbridge_py.support.network import USER_AGENT
from snowbridge_py.support.settings import HttpUrl


class FixedHeadClient(HttpClient):
    """Writes a head that is made once to aiohttp's pooled connections, and reads the answer with aiohttp's parser.

    The objects that aiohttp makes for each request and response cost more than all else that a small request needs.
    """

    def __init__(self, tls: ssl.SSLContext, seconds: float, url: HttpUrl, headers: Mapping[str, str]) -> None:
        super().__init__(tls, seconds)
        self._location, self._headers = location_of(url.full), headers
        self._request = request = aiohttp.ClientRequest(
            "POST", self._location, headers={"User-Agent": USER_AGENT, **headers}, loop=asyncio.get_running_loop()
        )
        request.headers.popall("Content-Length", None)
        lines = [f"POST {self._location.raw_path_qs} HTTP/1.1", *map(": ".join, request.headers.items())]
        self._head = "\r\n".join([*lines, "Content-Length: "]).encode()
        # A proxy, a redirect and the refusal of a line break in a header are left to aiohttp.
        self._is_direct = not proxy_of(self._location) and all(map(str.isprintable, lines))

    async def _follow(self, location: URL, body: bytes, headers: Mapping[str, str], exchange: Exchange) -> Response:
        if self._is_direct and location == self._location and headers is self._headers:
            if response := await self._post_directly(body, exchange):
                return response
            self._is_direct = False
        return await super()._follow(location, body, headers, exchange)

    async def _post_directly(self, body: bytes, exchange: Exchange) -> Response | None:
        """Returns None after a redirect."""
        connection = await self._connector.connect(self._request, [], self._session.timeout)
        try:
            if (protocol := connection.protocol) is None or (transport := protocol.transport) is None:
                raise ConnectionResetError
            protocol.set_response_params(read_until_eof=True, **HEADER_LIMITS)
            transport.write(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))
            head, payload = await protocol.read()
            while head.code < 200 and head.code != 101:
                head, payload = await protocol.read()
            if head.code in KEEPING_THE_BODY:
                return None
            exchange.status, exchange.reading_body = head.code, True
            content = await read_body(payload, self._longest_body) if exchange.reads_body else b""
            if not transport.get_write_buffer_size():
                connection.release()
            return answer_of(head.code, head.reason, head.headers, content)
        finally:
            connection.close()  # It does nothing to a connection that is back in the pool.
