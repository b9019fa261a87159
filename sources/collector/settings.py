import re
from collections.abc import Iterable
from typing import Literal

from snowbridge_py.compat.patterns import Regex
from snowbridge_py.connectors.incoming_requests import ListenerSettings
from snowbridge_py.plugin import ConfigError, Settings, option

TRACKING_PATH = re.compile(r"/i|/ice\.png|/[^/]+/[^/]+/?")

_HOST = re.compile(r"\.?[\w-]+(\.[\w-]+)*", re.ASCII)


class CookieSettings(Settings):
    enabled: bool = option("Without the cookie, each request gets a new `network_userid`.", default=True)
    name: str = option("The cookie that holds `network_userid`.", default="sp")
    domains: list[str] = option("Its domain is the first that is the origin's host or a parent of it.", factory=list)
    fallback_domain: str = option("Its domain if none of those fits.", default="")
    expiration_days: int = option("Its lifetime.", default=365, minimum=1, maximum=3650)
    secure: bool = option("Browsers send it only over HTTPS.", default=True)
    http_only: bool = option("Scripts cannot read it.", default=True)
    same_site: Literal["None", "Lax", "Strict"] = option("Its `SameSite`.", default="None")

    def check(self) -> Iterable[ConfigError]:
        if not re.fullmatch(r"[\w.-]+", self.name, re.ASCII):
            yield ConfigError("a cookie's name has letters, digits and _.- only", "name")
        if not all(map(_HOST.fullmatch, [*self.domains, self.fallback_domain or "none"])):
            yield ConfigError('a domain is a host name, such as "example.com"', "domains")
        if self.same_site == "None" and not self.secure:
            yield ConfigError('browsers refuse same_site = "None" unless secure is true', "secure")


class OptOutCookie(Settings):
    name: str = option("The cookie's name.")
    value: Regex = option("A regular expression for its whole value.")


class CollectorSettings(ListenerSettings):
    paths: dict[str, str] = option('Aliases: `{ "/a/b" = "/com.snowplowanalytics.snowplow/tp2" }`.', factory=dict)
    cookie: CookieSettings = option("The cookie that identifies a browser.", factory=CookieSettings)
    opt_out_cookie: OptOutCookie | None = option("A request that has it is not recorded.", default=None)
    redirect_hosts: list[str] = option("Where `/r/tp2` may redirect to. Without any, it is off.", factory=list)

    def check(self) -> Iterable[ConfigError]:
        for alias, path in self.paths.items():
            if not (alias.startswith("/") and TRACKING_PATH.fullmatch(path)):
                yield ConfigError("an alias starts with /, and leads to /i or /<vendor>/<version>", "paths", alias)
        if not all(_HOST.fullmatch(host) and host[0] != "." for host in self.redirect_hosts):
            yield ConfigError('redirect_hosts holds whole host names, such as "shop.example.com"', "redirect_hosts")
