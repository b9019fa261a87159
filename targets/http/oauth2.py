"""OAuth2's access tokens, by the refresh-token grant or the JWT bearer grant of RFC 7523."""

import asyncio
import json
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, quote_plus, urlencode

from snowbridge_py.connectors.http.client import SUCCESSES, HttpClient, basic_credentials

from .oauth_settings import OauthClient, OauthJwt

_RENEW_EARLY_SECONDS = 10
# A receiver that refuses every token causes one renewal in this time.
_KEEP_REFUSED_SECONDS = 10
# A server refuses an assertion from the future, and its clock may be behind ours.
_BACKDATE_SECONDS = 10
_ASSERTION_SECONDS = 3600

# The form fields and the headers of a request for a token.
_Asking = tuple[dict[str, str], dict[str, str]]


class TokenError(Exception):
    """Its text holds nothing of the token server's reply but the status."""


@dataclass
class _Granted:
    refresh_token: str = ""
    authorization: str = ""
    renew_at: float = 0
    # A refresh token may be good for one use only.
    renewing: asyncio.Lock = field(default_factory=asyncio.Lock)


@cache
def _granted_for(refresh_token: str, token_url: str, client_id: str) -> _Granted:
    """A renewal may revoke both earlier tokens, so all routes and reloaded targets must share the latest."""
    return _Granted(refresh_token)


class _RefreshGrant:
    def __init__(self, settings: OauthClient) -> None:
        self._settings = settings
        self.latest = _granted_for(settings.refresh_token, settings.token_url.full, settings.client_id)
        # Whether the credentials go in the header. Servers differ, so both ways are tried until one has worked.
        self._ways = [True, False]

    def ways_to_ask(self) -> Iterator[_Asking]:
        identity, secret = self._settings.client_id, self._settings.client_secret
        form = {"grant_type": "refresh_token", "refresh_token": self.latest.refresh_token}
        for in_header in self._ways:
            if in_header:
                yield form, {"Authorization": basic_credentials(quote_plus(identity), quote_plus(secret))}
            else:
                yield form | {"client_id": identity} | ({"client_secret": secret} if secret else {}), {}

    def granted(self, headers: dict[str, str], reply: dict[str, Any]) -> None:
        self._ways = ["Authorization" in headers]
        self.latest.refresh_token = str(reply.get("refresh_token") or self.latest.refresh_token)


class _JwtGrant:
    def __init__(self, settings: OauthJwt) -> None:
        self._settings = settings
        self.latest = _Granted()

    def ways_to_ask(self) -> Iterator[_Asking]:
        settings, issued = self._settings, int(time.time()) - _BACKDATE_SECONDS
        claims = {
            "iss": settings.issuer,
            "aud": settings.audience or settings.token_url.full,
            "iat": issued,
            "exp": issued + _ASSERTION_SECONDS,
            "sub": settings.subject,
            "prn": settings.subject,
            "scope": " ".join(settings.scopes),
        }
        assert settings.signing_key  # Only a target that is never opened has none.
        assertion = settings.signing_key.signed({name: value for name, value in claims.items() if value})
        yield {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}, {}

    def granted(self, headers: dict[str, str], reply: dict[str, Any]) -> None:
        """Each assertion stands alone, so there is nothing to remember."""


class AccessTokens:
    def __init__(self, settings: OauthClient | OauthJwt, client: HttpClient) -> None:
        self._grant = _JwtGrant(settings) if isinstance(settings, OauthJwt) else _RefreshGrant(settings)
        self._client = client
        self._url = settings.token_url
        self._latest = self._grant.latest
        self._keep_until = 0.0

    async def authorization(self) -> str:
        """Raises TokenError."""
        async with self._latest.renewing:
            if not self._latest.authorization or time.monotonic() >= self._latest.renew_at:
                await self._renew()
            return self._latest.authorization

    def accepted(self) -> None:
        self._keep_until = 0

    def replace_refused(self, authorization: str) -> bool:
        """Returns whether the next request will have another token."""
        if authorization == self._latest.authorization and time.monotonic() >= self._keep_until:
            self._latest.authorization, self._keep_until = "", time.monotonic() + _KEEP_REFUSED_SECONDS
        return authorization != self._latest.authorization

    async def _renew(self) -> None:
        for form, own_headers in self._grant.ways_to_ask():
            headers = {"Content-Type": "application/x-www-form-urlencoded", **own_headers}
            response = await self._client.post(self._url, urlencode(form).encode(), headers, needs_body=SUCCESSES)
            reply = _fields(response.body) if response.status in SUCCESSES else {}
            if isinstance(token := reply.get("access_token"), str) and re.fullmatch(r"[!-~]+", token):
                self._grant.granted(own_headers, reply)
                self._latest.authorization = f"Bearer {token}"
                self._latest.renew_at = time.monotonic() + _lifetime(reply) - _RENEW_EARLY_SECONDS
                return
        cause = f"{self._url.origin} answered {response.code} and gave no token" if response.status else response.body
        raise TokenError(f"oauth2: cannot fetch token: {cause}")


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
