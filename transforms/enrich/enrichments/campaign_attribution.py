from typing import Literal

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile

from ..conversions import clean
from ..draft import Draft
from .base import Context, Enrichment, Parameters

_NETWORKS = {"gclid": "Google", "msclkid": "Microsoft", "dclid": "DoubleClick"}
_COLUMNS = ("mkt_medium", "mkt_source", "mkt_term", "mkt_content", "mkt_campaign")


class _Fields(Parameters):
    mkt_medium: list[str]
    mkt_source: list[str]
    mkt_term: list[str]
    mkt_content: list[str]
    mkt_campaign: list[str]
    mkt_click_id: dict[str, str] = {}  # noqa: RUF012


class _CampaignAttributionParameters(Parameters):
    fields: _Fields
    mapping: Literal["static", "script"] | None = None  # Enrich ignores it too


class CampaignAttribution(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        fields = self.parameters(_CampaignAttributionParameters).fields
        self._names: dict[str, list[str]] = {column: getattr(fields, column) for column in _COLUMNS}
        self._networks = _NETWORKS | fields.mkt_click_id

    def enrich(self, event: Draft) -> None:
        if not (query := event.page_query):
            return
        for column, names in self._names.items():
            for name in names:
                if name in query:
                    self.set_from_link(event, column, query[name])
                    break
        if click := next(filter(query.__contains__, self._networks), None):
            self.set_from_link(event, "mkt_clickid", query[click])
            event["mkt_network"] = clean(self._networks[click])
