from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, make_entity
from snowbridge_py.support.text_files import decode_json

from ..draft import Draft
from ..tracker_json import SNOWPLOW
from .base import Context, DataFileLocation, Enrichment, Parameters
from .yauaa import YAUAA_SCHEMA

_SCHEMA = f"{SNOWPLOW}/agent_classification/jsonschema/1-0-0"


class _Listed(msgspec.Struct):
    """A file may come from elsewhere, so it may say more about an agent."""

    operator: str
    purpose: str | None = None


class _Inline(_Listed, forbid_unknown_fields=True):
    pass


class _AgentClassificationParameters(Parameters):
    classification_file: DataFileLocation | None = None
    classification: dict[str, _Inline] | None = None


class _Named(msgspec.Struct, rename="camel"):
    agent_name: str | None = None


_read = msgspec.json.Decoder(_Named).decode


def _by_lower_name(*lists: Mapping[str, _Listed]) -> dict[str, Entity]:
    """Later lists win, field by field."""
    merged: dict[str, dict[str, str]] = {}
    for agents in lists:
        for name, agent in agents.items():
            data = merged.setdefault(name.lower(), {})
            data["operator"] = agent.operator
            if agent.purpose is not None:
                data["purpose"] = agent.purpose
    return {name: make_entity(_SCHEMA, data) for name, data in merged.items()}


def _agents_in(path: Path) -> dict[str, _Listed]:
    agents = {}
    for name, entry in msgspec.convert(decode_json(path.read_bytes()), dict[str, Any]).items():
        try:
            agents[name] = msgspec.convert(entry, _Listed)
        except msgspec.ValidationError as error:
            raise ValueError(f"the entry {name!r}: {error}") from None
    return agents


class AgentClassification(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_AgentClassificationParameters)
        place, inline = given.classification_file, given.classification or {}
        if place is None and given.classification is None:
            raise ValueError(f"{file} needs classificationFile, classification, or both")

        def load(path: Path) -> dict[str, Entity]:
            return _by_lower_name(_agents_in(path), inline)

        self._inline = _by_lower_name(inline)
        self._file = context.downloads.data_file(place.uri, place.database, load) if place else None
        if "yauaa_enrichment_config" not in context.enabled:
            context.warnings.add(f"{file} does nothing without yauaa_enrichment_config")

    def enrich(self, event: Draft) -> None:
        parsed = next((one for one in event.entities["derived_contexts"] if one.schema == YAUAA_SCHEMA), None)
        if parsed and (name := _read(parsed.data).agent_name):
            agents = self._file.get() if self._file else self._inline
            if found := agents.get(name.lower()):
                event.derive([found])
