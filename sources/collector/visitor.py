"""Who made a request: the cookie, anonymous tracking and opting out."""

import re
import uuid

from aiohttp import web

from snowbridge_py.compat.patterns import compile_pattern
from snowbridge_py.snowplow.requests import ANONYMOUS_HEADER, UUID, cookie_pairs, first_address

from .settings import CollectorSettings

_NOBODY = "00000000-0000-0000-0000-000000000000"
# Cookies, and the headers in which proxies and CDNs pass on an address.
_IDENTIFYING = re.compile(r"cookie|.*forwarded(-for)?|.*-ip(v[46])?|.*-address|.*clientip|.*socketip", re.IGNORECASE)
_ODD_COOKIE = re.compile(r'[^!-~]|[",\\]')


class Visitor:
    def __init__(self, http: web.BaseRequest, settings: CollectorSettings, nuid: str) -> None:
        self._http, self._cookie = http, settings.cookie
        cookies = dict(reversed(cookie_pairs(";".join(http.headers.getall("Cookie", ())))))
        self._anonymous = ANONYMOUS_HEADER in http.headers
        self._has_cookie = self._cookie.name in cookies
        opt_out = settings.opt_out_cookie
        self.opted_out = bool(
            opt_out
            and opt_out.name in cookies
            and compile_pattern(opt_out.value.pattern).fullmatch(
                (cookies[opt_out.name] or "").encode(errors="replace").decode()
            )
        )
        known = [nuid, cookies.get(self._cookie.name) if self._cookie.enabled else None]
        own_id = next((text for text in known if text and UUID.fullmatch(text)), None)
        self.id = _NOBODY if self._anonymous else own_id or str(uuid.uuid4())

    def address(self) -> str:
        forwarded = ",".join(self._http.headers.getall("X-Forwarded-For", ()))
        return "unknown" if self._anonymous else first_address(forwarded) or self._http.remote or "unknown"

    def headers(self) -> list[str]:
        """As they were sent, in order."""
        lines = []
        for raw_name, raw_value in self._http.raw_headers:
            name, value = raw_name.decode(errors="surrogateescape"), raw_value.decode(errors="surrogateescape")
            if self._anonymous and _IDENTIFYING.fullmatch(name):
                continue
            if name.lower() == "cookie":
                value = ";".join(pair for pair in value.replace(" ", "").split(";") if not _ODD_COOKIE.search(pair))
            lines.append(f"{name}: {value}")
        return lines

    def set_cookie(self, response: web.Response) -> None:
        cookie = self._cookie
        if not cookie.enabled or self.opted_out or (self._anonymous and not self._has_cookie):
            return
        origin = re.sub(r"^\w+://|:\d+$", "", self._http.headers.get("Origin", "").lower())
        fitting = (domain for domain in cookie.domains if f".{origin}".endswith(f".{domain.lower().lstrip('.')}"))
        response.set_cookie(
            cookie.name,
            "" if self._anonymous else self.id,
            max_age=0 if self._anonymous else cookie.expiration_days * 86400,
            domain=next(fitting, cookie.fallback_domain or None),
            secure=cookie.secure,
            httponly=cookie.http_only,
            samesite=cookie.same_site,
        )
