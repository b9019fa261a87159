from functools import cached_property
from pathlib import Path
from typing import Any

from ua_parser import Domain, load_lazy_builtins, loaders
from ua_parser.regex import Resolver

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, make_entity
from snowbridge_py.support.memo import memoized

from ..draft import Draft
from ..tracker_json import SNOWPLOW
from .base import LONGEST_AGENT, Context, Enrichment, Parameters

_SCHEMA = f"{SNOWPLOW}/ua_parser_context/jsonschema/1-0-0"
_PARTS = {"Major": "major", "Minor": "minor", "Patch": "patch", "PatchMinor": "patch_minor"}


class _UaParserParameters(Parameters):
    uri: str = ""
    database: str = ""


class _Rules:
    def __init__(self, matchers: Any) -> None:
        self._resolve = Resolver(matchers)
        self.entity = memoized(10_000)(self._entity)

    def _entity(self, agent: str) -> Entity:
        found = self._resolve(agent, Domain.ALL)
        device = {"deviceFamily": found.device.family if found.device else "Other"}
        return make_entity(_SCHEMA, _describe("useragent", found.user_agent, 3) | _describe("os", found.os, 4) | device)


def _describe(prefix: str, found: Any, count: int) -> dict[str, str | None]:
    family = found.family if found else "Other"
    parts = {prefix + key: getattr(found, name, None) or None for key, name in list(_PARTS.items())[:count]}
    version = f"{family} {'.'.join(filter(None, parts.values()))}".rstrip()
    return {f"{prefix}Family": family, **parts, f"{prefix}Version": version}


def _load(path: Path) -> _Rules:
    assert loaders.load_yaml
    with path.open(encoding="utf-8-sig") as file:
        return _Rules(loaders.load_yaml(file, loaders.load_lazy))


class UaParser(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_UaParserParameters)
        if bool(given.uri) != bool(given.database):
            raise ValueError(f"{file}: uri and database go together")
        self._file = context.downloads.data_file(given.uri, given.database, _load) if given.database else None

    @cached_property
    def _built_in(self) -> _Rules:
        return _Rules(load_lazy_builtins())  # slow, and the main process never needs it

    def enrich(self, event: Draft) -> None:
        if agent := event["useragent"]:
            rules = self._file.get() if self._file else self._built_in
            event.derive([rules.entity(agent[:LONGEST_AGENT])])
