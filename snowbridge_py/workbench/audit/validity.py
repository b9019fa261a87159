"""Finds what masking made invalid: an entity against its schema, or a text column against its limit."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from snowbridge_py.snowplow.columns import COLUMNS, JSON_COLUMNS
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.iglu.settings import IgluSettings, RepositoryConfig, ResolverConfig, ResolverFile
from snowbridge_py.support.errors import RetryLaterError
from snowbridge_py.workbench.audit.names import shown_name

if TYPE_CHECKING:
    from snowbridge_py.snowplow.iglu.resolver import Resolver

_LIMITED = [column for column in COLUMNS if column.max_length and column.type == "string"]
_INDEX = re.compile(r"\[[0-9]+\]")
_CACHED_SCHEMAS = 2000


class Breakage(NamedTuple):
    schema: str | None  # A column has no schema.
    path: str
    keyword: str


class Validity:
    def __init__(self, repositories: Iterable[RepositoryConfig]) -> None:
        self._repositories = list(repositories)
        self.has_schemas = bool(self._repositories)
        # Masking changed entities of these schemas, which no repository could give.
        self.unchecked: set[str] = set()

    def broken(self, before: Sequence[Event], after: Sequence[Event]) -> set[Breakage]:
        """Takes the events that were made of one input. A step may have reordered or removed some of their entities."""
        found = set(_too_long(after))
        if found:
            found -= set(_too_long(before))
        old = _entities(before)
        untouched = {entity.identity() for entity in old}
        changed = [entity for entity in _entities(after) if entity.identity() not in untouched]
        for schema in {entity.schema for entity in changed} & {entity.schema for entity in old}:
            new_faults = self._faults(one for one in changed if one.schema == schema)
            if new_faults:  # An entity that was invalid before has the same fault, and excuses no other entity's.
                found.update(new_faults - self._faults(one for one in old if one.schema == schema))
        return found

    def _faults(self, entities: Iterable[Entity]) -> Counter[Breakage]:
        return Counter(fault for entity in entities for fault in set(self._faults_of(entity)))

    def _faults_of(self, entity: Entity) -> Iterator[Breakage]:
        errors: list[dict[str, Any]] = [{}]
        if self.has_schemas:
            with contextlib.suppress(RetryLaterError):  # A registry that is down leaves the schema unchecked.
                errors = [problem["error"] for problem in self._resolver.check([entity]).problems]
        for error in errors:
            if "dataReports" not in error:
                self.unchecked.add(entity.schema)
                continue
            for report in error["dataReports"]:
                yield Breakage(entity.schema, shown_name(_INDEX.sub("", report["path"])), report["keyword"])

    @cached_property
    def _resolver(self) -> "Resolver":
        from snowbridge_py.snowplow.iglu.resolver import Resolver  # The validator is slow to import.

        return Resolver(IgluSettings(resolver_path=ResolverFile(ResolverConfig(_CACHED_SCHEMAS, self._repositories))))


def _too_long(events: Sequence[Event]) -> Iterator[Breakage]:
    for texts in (event.plain_texts() for event in events):
        for column in _LIMITED:
            # A character is at most two of the units in which the limit counts.
            if 2 * len(text := texts[column.index]) > column.max_length and not column.holds(text):
                yield Breakage(None, column.name, "maxLength")


def _entities(events: Sequence[Event]) -> list[Entity]:
    found: list[Entity] = []
    for event in events:
        for column in JSON_COLUMNS:
            with contextlib.suppress(BadEventError):
                found += event.entities(column)
    return found
