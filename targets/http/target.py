import asyncio
import gzip
import re
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from urllib.parse import unquote, urlsplit

from multidict import CIMultiDict

from snowbridge_py.connectors.access import check_host
from snowbridge_py.connectors.http.client import SUCCESSES, HttpClient, Response, basic_credentials
from snowbridge_py.plugin import (
    ANY_JSON,
    UNSENT,
    AccessReport,
    ConfigError,
    Effects,
    FatalError,
    Message,
    Refused,
    Retry,
    Surroundings,
    Target,
    WriteOutcome,
)
from snowbridge_py.support.pace import Pace

from .bodies import make_bodies
from .oauth2 import AccessTokens, TokenError
from .oauth_settings import OauthClient
from .responses import ResponseReading
from .settings import HttpTargetSettings

# Only the client may set these, or a header could change where a request ends or goes.
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "host")
_SECRET = re.compile("auth|key|token|secret|password|cookie|signature", re.IGNORECASE)


class HttpTarget(Target[HttpTargetSettings]):
    """POSTs each batch as a JSON array, or as a template makes it."""

    settings_class = HttpTargetSettings
    pace: Pace

    @classmethod
    def describe(cls, settings: HttpTargetSettings) -> Effects:
        return Effects(takes=() if settings.raw_body else ANY_JSON)

    @classmethod
    def check_in(cls, settings: HttpTargetSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        if settings.oauth_jwt and not settings.oauth_jwt.signing_key and not surroundings.is_preview:
            yield ConfigError("oauth_jwt needs a key or a key_file", "oauth_jwt")

    async def check_access(self, report: AccessReport) -> None:
        settings = self.settings
        await check_host(settings.url.full, settings.ssl_context(), report)
        if isinstance(settings.oauth, OauthClient):
            report.unchecked.append("the credentials, since using the refresh token could revoke the daemon's")
        elif not (test := settings.connection_test):
            report.unchecked.append("the URL's path and the credentials; a block connection_test would try them")
        elif faults := (await self.test_connection())[1]:
            report.advice = "mend the URL or the credentials"
            raise FatalError(f"connection_test expects status {test.expected_status_code}, and got {faults[0]}")
        else:
            report.passed.append(f"connection_test got status {test.expected_status_code}")

    async def open(self) -> None:
        settings = self.settings
        self._client = HttpClient(settings.ssl_context(), settings.request_timeout_in_millis / 1000)
        self._ruled_statuses = {status for rule in settings.response_rules.rule for status in rule.http_codes}
        self._tokens = AccessTokens(oauth, self._client) if (oauth := settings.oauth) else None
        self.pace = Pace(settings.max_requests_per_second)  # the engine paces writes, but one may be many requests
        self._headers = _static_headers(settings)
        self._refused: deque[str] = deque(maxlen=8)  # These are the last authorizations that met with an error.
        self.groups_by_key = settings.group_by_key
        if settings.dynamic_headers:
            self.travels_alone = lambda message: bool(message.headers)

    async def close(self) -> None:
        await self._client.close()

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        outcomes: dict[int, WriteOutcome] = {}
        own_headers = messages[0].headers if self.settings.dynamic_headers else None
        for positions, body in make_bodies(messages, self.settings):
            if not isinstance(body, bytes):
                outcomes |= dict.fromkeys(positions, body)
                continue
            if not (response := await self._post(body, own_headers or {})):
                break
            answers = ResponseReading(response, len(positions), self.settings).outcomes()
            outcomes.update(zip(positions, answers, strict=True))
            if again := next((answer for answer in answers if isinstance(answer, Retry | Refused)), None):
                self.pace.hold(again.after_seconds if isinstance(again, Retry) else 0)
                break
        return [outcomes.get(at, UNSENT) for at in range(len(messages))]

    async def test_connection(self) -> tuple[str, list[str]]:
        # The body goes as it is, so no header may call it compressed.
        settings = replace(self.settings, gzip=False)
        if not (test := settings.connection_test):
            raise FatalError("the target has no block connection_test { request_body, expected_status_code }")
        await self.open()
        try:
            headers = self._headers.copy()
            if self._tokens:
                headers["Authorization"] = await self._tokens.authorization()
            _finish(headers, settings)
            response = await self._client.post(settings.url, test.request_body.encode(), headers, reads_body=False)
        except TokenError as error:
            response = Response.missing(settings.url, str(error))
        finally:
            await self.close()
        fault = f"status {response.code}" if response.status else f"request failed: {response.body}"
        return str(settings.url), [] if response.status == test.expected_status_code else [fault]

    def refusal(self, message: Message) -> str | None:
        _, body = next(make_bodies([message], self.settings))
        return None if isinstance(body, bytes) else body.cause[1]

    def preview(self, messages: Sequence[Message]) -> str:
        settings, headers = self.settings, _static_headers(self.settings)
        if template := settings.body_template:
            settings = replace(settings, template=None, template_file=template.without_environment())
        if settings.dynamic_headers:
            messages = list(takewhile(lambda message: not message.headers, messages)) or messages[:1]
            _merge(headers, messages[0].headers or {})
        if settings.oauth:
            headers["Authorization"] = ""
        _finish(headers, settings)
        first, *rest = messages[: self.limits.max_batch_messages]
        if settings.group_by_key:
            rest = [message for message in rest if first.key and message.key == first.key]
        bodies = [body for _, body in make_bodies([first, *rest], settings)]
        body = next((body for body in bodies if isinstance(body, bytes)), bodies[0])
        if not isinstance(body, bytes):
            return f"These messages give no request: {body.cause[1]}\n\n"
        configured = set(map(str.lower, settings.headers)) - {"content-type"}
        lines = [f"POST {settings.url}" + ("?<hidden>" if "?" in settings.url.full else "")]
        for name, value in headers.items():
            lines.append(f"{name}: {'<hidden>' if name.lower() in configured or _SECRET.search(name) else value}")
        return "\n".join([*lines, "", body.decode(errors="backslashreplace")])

    async def _post(self, body: bytes, own_headers: Mapping[str, str]) -> Response | None:
        headers = self._headers.copy()
        _merge(headers, own_headers)
        if self.settings.gzip:
            body = await asyncio.to_thread(gzip.compress, body, 4)
        response = await self._post_once(body, headers)
        if not (self._tokens and response):
            return response
        if response.status == 401 and self._tokens.replace_refused(headers["Authorization"]):
            response = await self._post_once(body, headers)
        if response and response.status in SUCCESSES:
            self._tokens.accepted()
        return response

    async def _post_once(self, body: bytes, headers: CIMultiDict[str]) -> Response | None:
        """Adds the token to `headers`. Returns None if the request got no turn."""
        if not await self.pace.turn():
            return None
        if self._tokens:
            try:
                headers["Authorization"] = await self._tokens.authorization()
            except TokenError as error:
                return Response.missing(self.settings.url, str(error))
        _finish(headers, self.settings)
        response = await self._client.post(self.settings.url, body, headers, needs_body=self._ruled_statuses)
        if response.status not in SUCCESSES and (sent := headers.get("Authorization")) not in (None, *self._refused):
            self._refused.append(str(sent))
        return response

    def credentials(self) -> Sequence[str]:
        return self._refused


def _static_headers(settings: HttpTargetSettings) -> CIMultiDict[str]:
    headers = CIMultiDict({"Content-Type": settings.content_type})
    if (url := urlsplit(settings.url.full)).username:
        headers["Authorization"] = basic_credentials(unquote(url.username), unquote(url.password or ""))
    _merge(headers, settings.headers)
    return headers


def _finish(headers: CIMultiDict[str], settings: HttpTargetSettings) -> None:
    """Add what wins over a step's headers."""
    if settings.gzip:
        headers["Content-Encoding"] = "gzip"
    if (settings.basic_auth_username or settings.basic_auth_password) and not settings.oauth:
        headers["Authorization"] = basic_credentials(settings.basic_auth_username, settings.basic_auth_password)
    if settings.include_timing_headers:
        allowed = settings.request_timeout_in_millis - settings.rejection_threshold_in_millis
        headers["Rejection-Timestamp"] = str(time.time_ns() // 1_000_000 + allowed)


def _merge(headers: CIMultiDict[str], more: Mapping[str, str]) -> None:
    for name, value in more.items():
        if name.lower() not in _FRAMING_HEADERS:
            headers[name] = value
