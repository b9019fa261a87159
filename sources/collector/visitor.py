"""Who made a request: the address, the cookie, anonymous tracking and opting out."""

import re
from itertools import filterfalse

from snowbridge_py.compat.patterns import compile_pattern
from snowbridge_py.connectors.http.plain_requests import PlainRequest
from snowbridge_py.connectors.random_ids import random_uuids
from snowbridge_py.snowplow.requests import (
    ANONYMOUS_HEADER,
    UUID,
    bare_address,
    cookie_pairs,
    first_address,
    parse_query,
)
from snowbridge_py.support.memo import memoized

from .settings import CollectorSettings

_NOBODY = "00000000-0000-0000-0000-000000000000"
# Cookies, and the headers in which proxies and CDNs pass on an address.
_IDENTIFYING = re.compile(rb"(cookie|[^:]*(forwarded(-for)?|-ip(v[46])?|-address|clientip|socketip)):", re.IGNORECASE)
_READ_BY_ENRICH = re.compile(b"(x-forwarded-for|forwarded):", re.IGNORECASE)
_ANONYMOUS = ANONYMOUS_HEADER.encode()
_ODD_COOKIE = re.compile(rb'[^!-~]|[",\\]')


class Visitors:
    """What the settings mean for every visitor."""

    def __init__(self, settings: CollectorSettings) -> None:
        self.settings, cookie = settings, settings.cookie
        self.opt_out = compile_pattern(settings.opt_out_cookie.value.pattern if settings.opt_out_cookie else "")
        self.chooses_address = bool(settings.client_ip_header) or settings.trusted_proxies is not None
        self.ip_header = settings.client_ip_header.lower().encode()
        self.new_ids = random_uuids()
        self.cookie_attributes = memoized(256)(self._cookie_attributes)
        self.cookie_names = [(cookie.name, "; HttpOnly" if cookie.http_only else "")]
        if cookie.client_name:
            self.cookie_names.append((cookie.client_name, ""))

    def _cookie_attributes(self, origin: str) -> str:
        cookie, host = self.settings.cookie, re.sub(r"^\w+://|:\d+$", "", origin.lower())
        fitting = (domain for domain in cookie.domains if f".{host}".endswith(f".{domain.lower().lstrip('.')}"))
        domain = next(fitting, cookie.fallback_domain)
        attributes = f"; Path=/; SameSite={cookie.same_site}" + ("; Secure" if cookie.secure else "")
        return f"; Domain={domain}{attributes}" if domain else attributes


class Visitor:
    def __init__(self, visitors: Visitors, request: PlainRequest) -> None:
        """The request's values have those of a repeated header joined."""
        self._visitors, self._settings, self._request = visitors, visitors.settings, request
        values, cookie, opt_out = request.values, self._settings.cookie, self._settings.opt_out_cookie
        header = values.get(b"cookie")
        cookies = dict(reversed(cookie_pairs(header.decode(errors="replace")))) if header else {}
        self._anonymous = _ANONYMOUS in values
        self._has_cookie = cookie.name in cookies
        self.opted_out = bool(
            opt_out and opt_out.name in cookies and visitors.opt_out.fullmatch(cookies[opt_out.name] or "")
        )
        nuid = parse_query(request.query).get("nuid") if "nuid" in request.query else None
        known = filter(None, [nuid, cookies.get(cookie.name) if cookie.enabled else None])
        own_id = next(filter(UUID.fullmatch, known), None)
        self.id = _NOBODY if self._anonymous or self.opted_out else own_id or next(visitors.new_ids)

    def address(self) -> str:
        if self._anonymous:
            return "unknown"
        values, remote = self._request.values, self._request.remote or "unknown"
        forwarded = values.get(b"x-forwarded-for", b"").decode(errors="replace")
        if not self._visitors.chooses_address:
            return (forwarded and first_address(forwarded)) or remote
        # A proxy appends, so only the end of a header is not the client's own word.
        found = bare_address(values.get(self._visitors.ip_header, b"").decode(errors="replace").rpartition(",")[2])
        if not found and 0 < (count := self._settings.trusted_proxies or 0) <= len(hops := forwarded.split(",")):
            found = bare_address(hops[-count])
        return found or remote

    def headers(self, address: bytes) -> list[bytes]:
        """The lines to record, in the order sent."""
        lines = self._request.lines
        if self._anonymous:
            return list(filterfalse(self._identifies, lines))
        if self._visitors.chooses_address:  # Enrich prefers these headers to our address, so they must agree with it
            lines = [*filterfalse(_READ_BY_ENRICH.match, lines), b"X-Forwarded-For: " + address]
        if b"cookie" in self._request.values:
            return [line[:8] + _plain_cookies(line[8:]) if line[:7].lower() == b"cookie:" else line for line in lines]
        return lines

    def _identifies(self, line: bytes) -> bool:
        name, _, value = line.lower().partition(b":")
        if name == self._visitors.ip_header or _IDENTIFYING.match(line):
            return True
        return name != b"host" and first_address(value.decode(errors="replace")) is not None

    def cookies(self, origin: str) -> list[tuple[str, str]]:
        """The headers that set them."""
        cookie = self._settings.cookie
        if not cookie.enabled or self.opted_out or (self._anonymous and not self._has_cookie):
            return []
        value = '""; Max-Age=0' if self._anonymous else f"{self.id}; Max-Age={cookie.expiration_days * 86400}"
        attributes = self._visitors.cookie_attributes(origin)
        return [("Set-Cookie", f"{name}={value}{attributes}{own}") for name, own in self._visitors.cookie_names]


def _plain_cookies(header: bytes) -> bytes:
    return b";".join([pair for pair in header.replace(b" ", b"").split(b";") if not _ODD_COOKIE.search(pair)])
