from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.requests import cookie_pairs

from ..draft import Draft
from .base import Context, Enrichment, Parameters

_SCHEMA = "iglu:org.ietf/http_cookie/jsonschema/1-0-0"


class _CookieExtractorParameters(Parameters):
    cookies: set[str]


class CookieExtractor(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        self._names = self.parameters(_CookieExtractorParameters).cookies

    def enrich(self, event: Draft) -> None:
        pairs = cookie_pairs(";".join(event.request.header("cookie")))
        self.derive_pairs(event, _SCHEMA, [(name, value) for name, value in pairs if name in self._names])
