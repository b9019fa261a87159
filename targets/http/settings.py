from collections.abc import Iterable
from dataclasses import replace

from snowbridge_py.connectors.tls import TlsSettings
from snowbridge_py.plugin import ConfigError, ConfigWarning, HttpUrl, Limits, Settings, TargetSettings, option
from snowbridge_py.support.headers import can_carry_headers

from .oauth_settings import OauthClient, OauthJwt
from .rules import ResponseRules
from .template import BodyTemplate, InlineTemplate

_NO_HTTP2 = "Does nothing, since the target speaks HTTP/1.1."
_FLAT_OAUTH = ("oauth2_client_id", "oauth2_client_secret", "oauth2_refresh_token", "oauth2_token_url")


class ConnectionTest(Settings):
    request_body: str = option("It is posted as it is.", secret=True)
    expected_status_code: int = option("The only status that passes.", minimum=100, maximum=999)


class HttpTargetSettings(TargetSettings, TlsSettings):
    default_limits = Limits(max_batch_messages=50)

    url: HttpUrl = option("Where to POST.")
    request_timeout_in_millis: int = option("For the whole exchange; 0 is no limit.", default=5000, minimum=0)
    content_type: str = option("Sets the header only, not the body's format.", default="application/json")
    headers: dict[str, str] = option("Sent with every request.", factory=dict, secret=True)
    dynamic_headers: bool = option("Also send the headers that steps set. Such a message goes alone.", default=False)
    basic_auth_username: str = option("For Basic authentication.", default="")
    basic_auth_password: str = option("For Basic authentication.", default="", secret=True)
    oauth_client: OauthClient | None = option("OAuth2, with the refresh-token grant.", default=None)
    oauth_jwt: OauthJwt | None = option("OAuth2, with an assertion that the daemon signs (RFC 7523).", default=None)
    oauth2_client_id: str = option("Snowbridge 5's `oauth_client.client_id`. It turns on the next three.", default="")
    oauth2_client_secret: str = option("Its `oauth_client.client_secret`.", default="", secret=True)
    oauth2_refresh_token: str = option("Its `oauth_client.refresh_token`.", default="", secret=True)
    oauth2_token_url: str = option("Its `oauth_client.token_url`.", default="", secret=True)
    template: InlineTemplate | None = option("A Go template for the body.", default=None, secret=True)
    template_file: BodyTemplate | None = option("A file that holds the template.", default=None)
    raw_body: bool = option("Send each message alone, as it is, in place of a JSON array.", default=False)
    group_by_key: bool = option(
        "A request holds only messages with one partition key. A message without a key goes alone.", default=False
    )
    gzip: bool = option("Compress bodies. Size limits apply before compression.", default=False)
    response_rules: ResponseRules = option("What responses mean, where the defaults do not fit.", factory=ResponseRules)
    metadata_safe_mode: bool = option("Keep response bodies out of logs.", default=True)
    include_timing_headers: bool = option("Send `Rejection-Timestamp`.", default=False)
    rejection_threshold_in_millis: int = option("It is the request's deadline less this.", default=150)
    connection_test: ConnectionTest | None = option("What `--connection-test` sends. A run ignores it.", default=None)
    http2_send_ping_timeout_in_millis: int = option(_NO_HTTP2, default=5000)
    http2_ping_timeout_in_millis: int = option(_NO_HTTP2, default=3000)

    @property
    def oauth(self) -> OauthClient | OauthJwt | None:
        if not self.oauth2_client_id:
            return self.oauth_client or self.oauth_jwt
        return OauthClient(
            client_id=self.oauth2_client_id,
            client_secret=self.oauth2_client_secret,
            refresh_token=self.oauth2_refresh_token,
            token_url=HttpUrl(self.oauth2_token_url),
        )

    @property
    def body_template(self) -> BodyTemplate | None:
        return self.template or self.template_file

    @property
    def sent_content_type(self) -> str:
        given = (value for name, value in reversed(self.headers.items()) if name.lower() == "content-type")
        return next(given, self.content_type)

    @property
    def max_body_bytes(self) -> int:
        return super().limits().max_batch_bytes

    def limits(self) -> Limits:
        """With room for the commas, and for the brackets or the template's text."""
        limits, template = super().limits(), self.body_template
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
        token_urls = [block.token_url.full for block in (self.oauth_client, self.oauth_jwt) if block]
        yield from self.check_tls_has_a_use(self.url.full, self.oauth2_token_url, *token_urls)
        if self.limits().max_batch_bytes < 1:
            yield ConfigError("max_batch_bytes leaves no room for messages beside the template or commas", "batching")
        bodies = [name for name in ("raw_body", "template", "template_file") if getattr(self, name)]
        if len(bodies) > 1:
            yield ConfigError(f"{' and '.join(bodies)} exclude each other", bodies[-1])
        if self.body_template and self.body_template.reads_only_first and super().limits().max_batch_messages > 1:
            yield ConfigWarning("the template reads only the first message, so each request has one", bodies[-1])
        for name, value in {"Content-Type": self.content_type, **self.headers}.items():
            if not can_carry_headers({name: value}):
                yield ConfigError(f'HTTP cannot carry the header "{name}"; is there a line break?', "headers", name)
        if self.include_timing_headers and not self.request_timeout_in_millis:
            yield ConfigError("include_timing_headers needs a request timeout", "include_timing_headers")
        blocks = [name for name in ("oauth_client", "oauth_jwt") if getattr(self, name)]
        if len(ways := [name for name in _FLAT_OAUTH if getattr(self, name)][:1] + blocks) > 1:
            yield ConfigError(f"{' and '.join(ways)} exclude each other", ways[-1])
        elif self.oauth2_client_id:
            try:
                HttpUrl.from_text(self.oauth2_token_url)
            except ValueError as error:
                yield ConfigError(f"oauth2_token_url: {error}", "oauth2_token_url")
