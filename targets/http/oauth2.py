"""OAuth2's refresh-token grant."""

import asyncio
import json
import math
import re
import time
from typing import Any
from urllib.parse import parse_qsl, quote_plus, urlencode

from snowbridge_py.connectors.http.client import SUCCESSES, HttpClient, Response, basic_credentials
from snowbridge_py.plugin import HttpUrl

from .settings import HttpTargetSettings

_RENEW_EARLY_SECONDS = 10
# A receiver that refuses every token causes one renewal in this time.
_KEEP_REFUSED_SECONDS = 10


class TokenError(Exception):
    """Its text holds nothing of the token server's reply but the status."""


class AccessTokens:
    def __init__(self, settings: HttpTargetSettings, client: HttpClient) -> None:
        self._settings = settings
        self._client = client
        self._url = HttpUrl(settings.oauth2_token_url)
        self._refresh_token = settings.oauth2_refresh_token
        # Whether the credentials go in the header. Servers differ, so both ways are tried until one has worked.
        self._ways = [True, False]
        self._renewing = asyncio.Lock()
        self._authorization = ""
        self._renew_at = self._keep_until = 0.0

    async def authorization(self) -> str:
        """Raises TokenError."""
        async with self._renewing:  # a refresh token may be good for one use only
            if not self._authorization or time.monotonic() >= self._renew_at:
                await self._renew()
            return self._authorization

    def accepted(self) -> None:
        self._keep_until = 0

    def replace_refused(self, authorization: str) -> bool:
        """Returns whether the next request will have another token."""
        if authorization == self._authorization and time.monotonic() >= self._keep_until:
            self._authorization, self._keep_until = "", time.monotonic() + _KEEP_REFUSED_SECONDS
        return authorization != self._authorization

    async def _renew(self) -> None:
        for in_header in self._ways:
            response = await self._ask(in_header)
            reply = _fields(response.body) if response.status in SUCCESSES else {}
            if isinstance(token := reply.get("access_token"), str) and re.fullmatch(r"[!-~]+", token):
                self._ways, self._authorization = [in_header], f"Bearer {token}"
                self._refresh_token = str(reply.get("refresh_token") or self._refresh_token)
                self._renew_at = time.monotonic() + _lifetime(reply) - _RENEW_EARLY_SECONDS
                return
        cause = f"{self._url} answered {response.code} and gave no token" if response.status else response.body
        raise TokenError(f"oauth2: cannot fetch token: {cause}")

    async def _ask(self, in_header: bool) -> Response:
        identity, secret = self._settings.oauth2_client_id, self._settings.oauth2_client_secret
        form = {"grant_type": "refresh_token", "refresh_token": self._refresh_token}
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        if in_header:
            headers["Authorization"] = basic_credentials(quote_plus(identity), quote_plus(secret))
        else:
            form |= {"client_id": identity} | ({"client_secret": secret} if secret else {})
        return await self._client.post(self._url, urlencode(form).encode(), headers, needs_body=SUCCESSES)


def _fields(body: str) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        return dict(parse_qsl(body.strip()))
    return fields if isinstance(fields, dict) else {}


def _lifetime(reply: dict[str, Any]) -> float:
    try:
        return float(reply["expires_in"]) or math.inf
    except (KeyError, TypeError, ValueError):
        return math.inf
