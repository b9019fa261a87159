import re
from collections.abc import Iterable
from typing import Literal

from snowbridge_py.compat.patterns import Regex
from snowbridge_py.connectors.http.listener_settings import ListenerSettings
from snowbridge_py.plugin import MIB, ConfigError, Settings, option
from snowbridge_py.support.headers import can_carry_headers

TRACKING_PATH = re.compile(r"/i|/ice\.png|/[^/]+/[^/]+/?")

_HOST = re.compile(r"\.?[\w-]+(\.[\w-]+)*", re.ASCII)


class CookieSettings(Settings):
    enabled: bool = option("Without the cookie, each request gets a new `network_userid`.", default=True)
    name: str = option("The cookie that holds `network_userid`.", default="sp")
    client_name: str = option("A second cookie with the same value, which scripts can read.", default="")
    domains: list[str] = option("Its domain is the first that is the origin's host or a parent of it.", factory=list)
    fallback_domain: str = option("Its domain if none of those fits.", default="")
    expiration_days: int = option("Its lifetime.", default=365, minimum=1, maximum=3650)
    secure: bool = option("Browsers send it only over HTTPS.", default=True)
    http_only: bool = option("Scripts cannot read it.", default=True)
    same_site: Literal["None", "Lax", "Strict"] = option("Its `SameSite`.", default="None")

    def check(self) -> Iterable[ConfigError]:
        for option_name, name in (("name", self.name), ("client_name", self.client_name or "none")):
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                yield ConfigError("a cookie's name has letters, digits and _.- only", option_name)
        if self.client_name == self.name:
            yield ConfigError("client_name must differ from name", "client_name")
        if not all(map(_HOST.fullmatch, [*self.domains, self.fallback_domain or "none"])):
            yield ConfigError('a domain is a host name, such as "example.com"', "domains")
        if self.same_site == "None" and not self.secure:
            yield ConfigError('browsers refuse same_site = "None" unless secure is true', "secure")


class OptOutCookie(Settings):
    name: str = option("The cookie's name.")
    value: Regex = option("A regular expression for its whole value.")


class RootResponse(Settings):
    status: int = option("Its status.", default=302, minimum=200, maximum=599)
    headers: dict[str, str] = option("Its headers, such as `Location`.", factory=dict)
    body: str = option("Its body.", default="")

    def check(self) -> Iterable[ConfigError]:
        if not can_carry_headers(self.headers):
            yield ConfigError("HTTP cannot carry one of these headers", "headers")
        if self.status in (301, 302, 303, 307, 308) and "location" not in map(str.lower, self.headers):
            yield ConfigError(f"status {self.status} needs a Location among its headers")


class Hsts(Settings):
    max_age_days: int = option(
        "Browsers use only HTTPS for this host and those below it, for this long.", default=365, minimum=0
    )


class CollectorSettings(ListenerSettings):
    ack_timeout_ms: int = option(
        "Time in which a request must be written. The web tracker gives up after 5 s.", default=4000, minimum=1
    )
    pre_termination_seconds: int = option("After SIGTERM, it goes on for this long.", default=10, minimum=0)
    max_body_bytes: int = option("Longest body. A longer one gets 413.", default=64 * MIB, minimum=1, maximum=256 * MIB)
    max_payload_bytes: int = option(
        "Longest payload. A batch of events is split to fit.",
        default=MIB,
        minimum=1024,
        maximum=10_000_000,
    )
    client_ip_header: str = option(
        'The header in which your proxy gives the address, such as `"CF-Connecting-IP"`.', default=""
    )
    trusted_proxies: int | None = option(
        "How many of your proxies append to `X-Forwarded-For`.", default=None, minimum=0
    )
    paths: dict[str, str] = option('Aliases: `{ "/a/b" = "/com.snowplowanalytics.snowplow/tp2" }`.', factory=dict)
    cookie: CookieSettings = option("The cookie that identifies a browser.", factory=CookieSettings)
    opt_out_cookie: OptOutCookie | None = option("A request that has it is not recorded.", default=None)
    redirect_hosts: list[str] = option("Where `/r/tp2` may redirect to. Without any, it is off.", factory=list)
    redirect_placeholder: str = option("In a redirect's URL, this becomes `network_userid`.", default="${SP_NUID}")
    root_response: RootResponse | None = option("The answer to `GET /`, in place of 404.", default=None)
    hsts: Hsts | None = option("Send `Strict-Transport-Security`.", default=None)
    cors_max_age_seconds: int = option(
        "How long browsers keep a preflight; -1 is not at all.", default=3600, minimum=-1
    )

    def check(self) -> Iterable[ConfigError]:
        if not re.fullmatch(r"[\w-]*", self.client_ip_header, re.ASCII):
            yield ConfigError("this is not the name of a header", "client_ip_header")
        for alias, path in self.paths.items():
            if not (alias.startswith("/") and TRACKING_PATH.fullmatch(path)):
                yield ConfigError("an alias starts with /, and leads to /i or /<vendor>/<version>", "paths", alias)
        if not all(_HOST.fullmatch(host) and host[0] != "." for host in self.redirect_hosts):
            yield ConfigError('redirect_hosts holds whole host names, such as "shop.example.com"', "redirect_hosts")
