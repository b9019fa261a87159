"""A small POST beside the flow of messages, whose failure is only worth a warning."""

import aiohttp

from snowbridge_py.settings import HttpUrl


async def post_json(url: HttpUrl, body: bytes, seconds: float) -> str | None:
    """What went wrong, in words that quote nothing; None for a 2xx status."""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds), trust_env=True) as session,
            session.post(
                url.full, data=body, headers={"Content-Type": "application/json"}, allow_redirects=False
            ) as response,
        ):
            return None if 200 <= response.status < 300 else f"status {response.status}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return type(error).__name__
