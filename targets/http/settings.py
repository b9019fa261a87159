from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from snowbridge_py.connectors.tls import TlsSettings
from snowbridge_py.plugin import ConfigError, ConfigWarning, HttpUrl, Limits, Settings, TargetSettings, option
from snowbridge_py.support.headers import can_carry_headers

from .template import BodyTemplate


class Rule(Settings):
    type: Literal["invalid", "throttle", "setup", "fatal"] = option("What a match means for the whole request.")
    http_codes: list[int] = option("Statuses that match; 0 stands for no response.", factory=list)
    body: str = option("A text that the response must hold too.", default="")

    def check(self) -> Iterable[ConfigError]:
        if not self.body and any(200 <= code < 300 for code in self.http_codes):
            yield ConfigError("a rule for a 2xx status needs a body, or no request could succeed", "http_codes")
        if not self.http_codes:
            yield ConfigWarning("a rule without http_codes matches nothing")


class ResponseRules(Settings):
    rule: list[Rule] = option("Tried in file order; the first match decides.", factory=list)


class HttpTargetSettings(TargetSettings, TlsSettings):
    default_limits = Limits(max_batch_messages=50)

    url: HttpUrl = option("Where to POST.")
    request_timeout_in_millis: int = option("For the whole exchange; 0 is no limit.", default=5000, minimum=0)
    content_type: str = option("Sets the header only, not the body's format.", default="application/json")
    headers: dict[str, str] = option("Sent with every request.", factory=dict, secret=True)
    dynamic_headers: bool = option("Also send the headers that steps set. Such a message goes alone.", default=False)
    basic_auth_username: str = option("For Basic authentication.", default="")
    basic_auth_password: str = option("For Basic authentication.", default="", secret=True)
    oauth2_client_id: str = option("Turns on OAuth2, with the refresh-token grant.", default="")
    oauth2_client_secret: str = option("For OAuth2.", default="", secret=True)
    oauth2_refresh_token: str = option("For OAuth2.", default="", secret=True)
    oauth2_token_url: str = option("For OAuth2.", default="", secret=True)
    template_file: BodyTemplate | None = option("A Go template for the body.", default=None)
    raw_body: bool = option("Send each message alone, as it is, in place of a JSON array.", default=False)
    gzip: bool = option("Compress bodies. Size limits apply before compression.", default=False)
    response_rules: ResponseRules = option(
        "Without a match, 2xx is success and all else transient.", factory=ResponseRules
    )
    metadata_safe_mode: bool = option("Keep response bodies out of logs.", default=True)
    include_timing_headers: bool = option("Send `Rejection-Timestamp`.", default=False)
    rejection_threshold_in_millis: int = option("It is the request's deadline less this.", default=150)

    @property
    def max_body_bytes(self) -> int:
        return super().limits().max_batch_bytes

    def limits(self) -> Limits:
        """With room for the commas, and for the brackets or the template's text."""
        limits, template = super().limits(), self.template_file
        if self.raw_body:
            return replace(
                limits, max_batch_messages=1, max_batch_bytes=max(self.max_body_bytes, limits.max_message_bytes)
            )
        count = 1 if template and template.reads_only_first else limits.max_batch_messages
        room = limits.max_batch_bytes - (count - 1) - (len(template.source.encode()) if template else 2)
        longest = min(limits.max_message_bytes, room)
        return replace(limits, max_batch_messages=count, max_batch_bytes=room, max_message_bytes=longest)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if self.limits().max_batch_bytes < 1:
            yield ConfigError("max_batch_bytes leaves no room for messages beside the template or commas", "batching")
        if self.raw_body and self.template_file:
            yield ConfigError("raw_body and template_file exclude each other", "template_file")
        if self.template_file and self.template_file.reads_only_first and super().limits().max_batch_messages > 1:
            yield ConfigWarning("the template reads only the first message, so each request has one", "template_file")
        for name, value in {"Content-Type": self.content_type, **self.headers}.items():
            if not can_carry_headers({name: value}):
                yield ConfigError(f'HTTP cannot carry the header "{name}"; is there a line break?', "headers", name)
        if self.include_timing_headers and not self.request_timeout_in_millis:
            yield ConfigError("include_timing_headers needs a request timeout", "include_timing_headers")
        if self.oauth2_client_id:
            try:
                HttpUrl.from_text(self.oauth2_token_url)
            except ValueError as error:
                yield ConfigError(f"oauth2_token_url: {error}", "oauth2_token_url")
