"""What `api_request` and `sql_query` share: their inputs, their cache and what an error means."""

from decimal import Decimal
from typing import Annotated, Any, ClassVar

import msgspec

from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.schemas import URI, Criterion
from snowbridge_py.support.errors import describe_safely

from ..draft import Draft
from ..enrichments.base import Enrichment, Parameters
from ..enrichments.json_paths import EntityPath, JsonPath
from .asking import Key, KeyFailedError, Lookups, Policy, look_alike

SchemaUri = Annotated[str, msgspec.Meta(pattern=rf"^{URI.pattern}\Z")]

_TYPES: dict[str, Any] = {"integer": int, "float": Decimal, "boolean": "1".__eq__}


class _InputColumn(Parameters):
    field: str


class InputParameters(Parameters, kw_only=True):
    pojo: _InputColumn | None = None
    json: EntityPath | None = None


class _Cache(Parameters):
    size: Annotated[int, msgspec.Meta(ge=0)]
    ttl: Annotated[int, msgspec.Meta(ge=0, le=86400)]


class LookupParameters(Parameters, kw_only=True):
    cache: _Cache
    ignore_on_error: bool | None = None


class LookupInput:
    def __init__(self, given: InputParameters, file: EnrichmentFile) -> None:
        """Raises ValueError."""
        if bool(given.pojo) == bool(given.json):
            raise ValueError(f'{file}: each input needs one of "pojo" and "json"')
        self._path = None
        if json := given.json:
            self._path, self._criterion = JsonPath(json.json_path, file), Criterion.from_text(json.schema_criterion)
        try:
            self._column = Column.from_text(given.pojo.field if given.pojo else json.field if json else "")
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None
        if given.pojo and self._column.holds_json:
            raise ValueError(f'{file}: an input reads {self._column.name} with "json", not with "pojo"')

    def values(self, event: Draft) -> list[Any]:
        """Its matches. A fraction is a Decimal in a column, and `Raw` in an entity."""
        if not self._path:
            text = event.texts[self._column.index]
            return [_TYPES.get(self._column.type, str)(text)] if text else []
        # A schema that was superseded is still the one that the input names.
        matches = self._criterion.pattern.fullmatch
        successors = {new for old, new in event.renamed if matches(old)}
        for entity in event.entities[self._column.name]:
            if matches(entity.schema) or entity.schema in successors:
                return self._path.values(entity.data)
        return []


class LookupEnrichment(Enrichment):
    waits_for_a_service = True
    identifier: ClassVar[str]

    def set_up(self, given: LookupParameters, most_at_once: int, *, only_reads: bool = True) -> None:
        self._ignores_errors = bool(given.ignore_on_error)
        policy = Policy(self.identifier, most_at_once, given.cache.size, given.cache.ttl, self._ignores_errors)
        self._lookups = Lookups(self.ask, policy, look_alike if only_reads else None)

    def key_of(self, event: Draft) -> Key | None:
        """None skips the lookup."""
        raise NotImplementedError

    async def ask(self, key: Key) -> list[Entity]:
        raise NotImplementedError

    def enrich_all(self, events: list[Draft]) -> None:
        keyed = [(event, key) for event in events if (key := self._key_or_failure(event)) is not None]
        results = self._lookups.results(key for _, key in keyed)
        for event, key in keyed:
            if isinstance(result := results[key], KeyFailedError):
                self._fail(event, str(result))
            elif result:
                event.replace_entities("derived_contexts", result + event.entities["derived_contexts"])

    def _key_or_failure(self, event: Draft) -> Key | None:
        try:
            return self.key_of(event)
        except Exception as error:  # one event's odd data must not cost the batch
            self._fail(event, f"an input cannot be read: {describe_safely(error)}")
            return None

    def _fail(self, event: Draft, cause: str) -> None:
        if self._ignores_errors:
            self.context.counters[f"ignored an error of {self.identifier}"] += 1
        else:
            self.fail(event, self.identifier, cause)
