import re

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.requests import GPC_HEADER
from snowbridge_py.support.memo import memoized

from ..draft import Draft
from .base import Context, Enrichment, Parameters

_SCHEMA = "iglu:org.ietf/http_header/jsonschema/1-0-0"
_CREDENTIALS = ("authorization", "proxy-authorization", "cookie")
_LONGEST_NAME = 256


class _HttpHeaderExtractorParameters(Parameters):
    headers_pattern: str


class HttpHeaderExtractor(Enrichment):
    describes_itself = True

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        text = self.parameters(_HttpHeaderExtractorParameters).headers_pattern
        try:  # not RE2: patterns that were written for Java use look-ahead
            pattern = re.compile(text, re.ASCII)
        except re.error as error:
            raise ValueError(f"{file}: headersPattern is not a regular expression: {error.msg}") from None
        spelt = set(re.findall("[a-z][a-z-]*", re.sub(r"\[([a-z])\1\]", r"\1", text.lower())))
        self.extracts_gpc = any(map(pattern.fullmatch, (GPC_HEADER, GPC_HEADER.lower(), GPC_HEADER.title())))

        @memoized(1024)
        def wanted(name: str) -> bool:
            # Proxies change a header's letter case, and a missed opt-out would count as consent.
            if name.lower() == GPC_HEADER.lower() and self.extracts_gpc:
                return True
            return bool(pattern.fullmatch(name)) and (name.lower() not in _CREDENTIALS or name.lower() in spelt)

        self._wanted = wanted

    def enrich(self, event: Draft) -> None:
        headers = event.request.headers
        self.derive_pairs(event, _SCHEMA, [(n, v) for n, v in headers if len(n) <= _LONGEST_NAME and self._wanted(n)])
