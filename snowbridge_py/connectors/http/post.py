"""A small POST beside the flow of messages, whose failure is only worth a warning."""

import socket

from aiohttp.abc import AbstractResolver, ResolveResult

from snowbridge_py.connectors.http.client import SUCCESSES, HttpClient, Response
from snowbridge_py.connectors.http.name_lookups import look_up
from snowbridge_py.support.network import system_tls
from snowbridge_py.support.settings import HttpUrl


class _NameResolver(AbstractResolver):
    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=address[0], port=port, family=found, proto=0, flags=socket.AI_NUMERICHOST)
            for found, _, _, _, address in await look_up(host, port, socket.SOCK_STREAM)
        ]

    async def close(self) -> None:
        pass


async def post_once(url: HttpUrl, body: bytes, content_type: str, seconds: float) -> Response:
    client = HttpClient(system_tls(), seconds, _NameResolver())
    try:
        return await client.post(url, body, {"Content-Type": content_type})
    finally:
        await client.close()


async def post_json(url: HttpUrl, body: bytes, seconds: float) -> str | None:
    """Returns None for a 2xx status, and otherwise what went wrong, in words that quote nothing of the response."""
    response = await post_once(url, body, "application/json", seconds)
    if response.status in SUCCESSES:
        return None
    # The URL is left out, since a webhook's path often holds its secret.
    return f"status {response.status}" if response.status else response.body.removeprefix(f'Post "{url.origin}": ')
