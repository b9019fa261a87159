"""A small POST beside the flow of messages, whose failure is only worth a warning."""

import socket

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from snowbridge_py.connectors.lookups import look_up
from snowbridge_py.support.settings import HttpUrl


class _Resolver(AbstractResolver):
    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=address[0], port=port, family=found, proto=0, flags=socket.AI_NUMERICHOST)
            for found, _, _, _, address in await look_up(host, port, socket.SOCK_STREAM)
        ]

    async def close(self) -> None:
        pass


async def post_json(url: HttpUrl, body: bytes, seconds: float) -> str | None:
    """What went wrong, in words that quote nothing; None for a 2xx status."""
    connector = aiohttp.TCPConnector(resolver=_Resolver())
    try:
        async with (
            aiohttp.ClientSession(
                connector=connector, timeout=aiohttp.ClientTimeout(seconds), trust_env=True
            ) as session,
            session.post(
                url.full, data=body, headers={"Content-Type": "application/json"}, allow_redirects=False
            ) as response,
        ):
            return None if 200 <= response.status < 300 else f"status {response.status}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return type(error).__name__
