"""Who made a request: the address, the cookie, anonymous tracking and opting out."""

import re
import uuid

from aiohttp import web

from snowbridge_py.compat.patterns import compile_pattern
from snowbridge_py.snowplow.requests import ANONYMOUS_HEADER, UUID, bare_address, cookie_pairs, first_address
from snowbridge_py.support.memo import memoized

from .settings import CollectorSettings

_NOBODY = "00000000-0000-0000-0000-000000000000"
# Cookies, and the headers in which proxies and CDNs pass on an address.
_IDENTIFYING = re.compile(r"cookie|.*forwarded(-for)?|.*-ip(v[46])?|.*-address|.*clientip|.*socketip", re.IGNORECASE)
_READ_BY_ENRICH = ("x-forwarded-for", "forwarded")
_ODD_COOKIE = re.compile(r'[^!-~]|[",\\]')
_LONGEST_ORIGIN = 300


class Visitors:
    """What the settings mean for every visitor."""

    def __init__(self, settings: CollectorSettings) -> None:
        self.settings, cookie = settings, settings.cookie
        self.opt_out = compile_pattern(settings.opt_out_cookie.value.pattern if settings.opt_out_cookie else "")
        self.chooses_address = bool(settings.client_ip_header) or settings.trusted_proxies is not None
        self.cookie_attributes = memoized(256)(self._cookie_attributes)
        self.cookie_names = [(cookie.name, "; HttpOnly" * cookie.http_only)] + [(cookie.client_name, "")] * bool(
            cookie.client_name
        )

    def _cookie_attributes(self, origin: str) -> str:
        cookie, host = self.settings.cookie, re.sub(r"^\w+://|:\d+$", "", origin.lower())
        fitting = (domain for domain in cookie.domains if f".{host}".endswith(f".{domain.lower().lstrip('.')}"))
        domain = next(fitting, cookie.fallback_domain)
        return (
            f"; Domain={domain}" * bool(domain) + f"; Path=/; SameSite={cookie.same_site}" + "; Secure" * cookie.secure
        )


class Visitor:
    def __init__(self, http: web.BaseRequest, visitors: Visitors, nuid: str) -> None:
        self._http, self._visitors, self._settings = http, visitors, visitors.settings
        headers, cookie, opt_out = http.headers, self._settings.cookie, self._settings.opt_out_cookie
        cookies = dict(reversed(cookie_pairs(";".join(headers.getall("Cookie"))))) if "Cookie" in headers else {}
        self._anonymous = ANONYMOUS_HEADER in headers
        self._has_cookie = cookie.name in cookies
        self.opted_out = bool(
            opt_out
            and opt_out.name in cookies
            and visitors.opt_out.fullmatch((cookies[opt_out.name] or "").encode(errors="replace").decode())
        )
        known = filter(None, [nuid, cookies.get(cookie.name) if cookie.enabled else None])
        own_id = next(filter(UUID.fullmatch, known), None)
        self.id = _NOBODY if self._anonymous or self.opted_out else own_id or str(uuid.uuid4())

    def address(self) -> str:
        if self._anonymous:
            return "unknown"
        headers, settings = self._http.headers, self._settings
        forwarded = ",".join(headers.getall("X-Forwarded-For", ()))
        if not self._visitors.chooses_address:
            return (forwarded and first_address(forwarded)) or self._http.remote or "unknown"
        # A proxy appends, so only the end of a header is not the client's own word.
        found = bare_address(",".join(headers.getall(settings.client_ip_header, ())).rpartition(",")[2])
        if not found and 0 < (count := settings.trusted_proxies or 0) <= len(hops := forwarded.split(",")):
            found = bare_address(hops[-count])
        return found or self._http.remote or "unknown"

    def headers(self, address: str) -> list[str]:
        """As they were sent, in order. Enrich prefers two of them to our address, so they must agree with it."""
        lines, chooses_address = [], self._visitors.chooses_address
        for raw_name, raw_value in self._http.raw_headers:
            line, name = (raw_name + b": " + raw_value).decode(errors="surrogateescape"), raw_name.decode().lower()
            if self._anonymous and (_IDENTIFYING.fullmatch(name) or name == self._settings.client_ip_header.lower()):
                continue
            if name == "cookie":
                pairs = line[len("cookie: ") :].replace(" ", "").split(";")
                line = line[: len("cookie: ")] + ";".join([pair for pair in pairs if not _ODD_COOKIE.search(pair)])
            if not (chooses_address and name in _READ_BY_ENRICH):
                lines.append(line)
        return [*lines, f"X-Forwarded-For: {address}"] if chooses_address and not self._anonymous else lines

    def set_cookies(self, response: web.Response) -> None:
        cookie = self._settings.cookie
        if not cookie.enabled or self.opted_out or (self._anonymous and not self._has_cookie):
            return
        value = '""; Max-Age=0' if self._anonymous else f"{self.id}; Max-Age={cookie.expiration_days * 86400}"
        attributes = self._visitors.cookie_attributes(self._http.headers.get("Origin", "")[:_LONGEST_ORIGIN])
        for name, own_attributes in self._visitors.cookie_names:
            response.headers.add("Set-Cookie", f"{name}={value}{attributes}{own_attributes}")
