import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import make_entity
from snowbridge_py.snowplow.requests import query_pairs

from ..draft import Draft
from ..tracker_json import SNOWPLOW
from ..urls import Url
from .base import Context, Enrichment, Parameters

_SCHEMES = ("http", "https", "android-app")
_LONGEST_HOST = 255


class _Referer(msgspec.Struct):
    domains: list[str] = []
    parameters: list[str] = []
    utm_sources: list[str] = []


_ByMedium = dict[str, dict[str, _Referer]]


class _RefererParserParameters(Parameters):
    internal_domains: list[str]
    uri: str = ""
    database: str = ""
    referrers: _ByMedium = {}  # noqa: RUF012


class _Referrer(NamedTuple):
    medium: str
    source: str
    parameters: list[str]


class _RefererTable:
    def __init__(self, *lists: _ByMedium) -> None:
        """Later lists win."""
        entries = [
            (entry, _Referrer(medium, source, entry.parameters))
            for by_medium in lists
            for medium, sources in by_medium.items()
            for source, entry in sources.items()
        ]
        self.by_domain = {domain: referrer for entry, referrer in entries for domain in entry.domains}
        self.by_utm_source = {source: referrer for entry, referrer in entries for source in entry.utm_sources}


class RefererParser(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_RefererParserParameters)
        self._internal = {domain.lower() for domain in given.internal_domains}

        def load(path: Path) -> _RefererTable:
            return _RefererTable(msgspec.json.decode(path.read_text("utf-8-sig"), type=_ByMedium), given.referrers)

        uri, database = given.uri, given.database
        if file.version.startswith("1-") and not database:
            uri, database = os.path.split(context.options.referers_path)
            if not database:
                raise ValueError(f"{file} relies on a list that only Enrich bundles; name your copy in referers_path")
        elif not database:
            raise ValueError(f"{file} needs uri and database, which name the list of referrers")
        self._file = context.downloads.data_file(uri, database, load)

    def enrich(self, event: Draft) -> None:
        table, url = self._file.get(), event.referrer
        if table.by_utm_source and (named := table.by_utm_source.get(event.page_query.get("utm_source", ""))):
            data = {"source": named.source[:128], "medium": named.medium[:64]}  # These are the limits of its schema.
            event.derive([make_entity(f"{SNOWPLOW}/utm_referrer/jsonschema/1-0-0", data)])
        if not url or not url.host or url.scheme.lower() not in _SCHEMES:
            return
        if (host := url.host.lower()) in self._internal or host == event["page_urlhost"].lower():
            event["refr_medium"] = "internal"
            return
        medium, source, names = next(_matches(table.by_domain, url), _Referrer("unknown", "", []))
        self.set_from_link(event, "refr_medium", medium)
        self.set_from_link(event, "refr_source", source)
        terms = (value for name, value in query_pairs(url.query) if name in names and value is not None)
        self.set_from_link(event, "refr_term", next(terms, "") if names else "")


def _matches(by_domain: Mapping[str, _Referrer], url: Url) -> Iterator[_Referrer]:
    labels = url.host[-_LONGEST_HOST:].lower().split(".")
    for path in dict.fromkeys([url.path, "/".join(url.path.split("/", 2)[:2]), ""]):
        for start in range(len(labels)):
            if referrer := by_domain.get(".".join(labels[start:]) + path):
                yield referrer
