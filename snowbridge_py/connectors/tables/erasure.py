"""What the databases share when they erase people. Ids are compared here, since a server logs its statements."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from snowbridge_py.plugin import Fate, Field, Findings, People
from snowbridge_py.snowplow.warehouse.stored_fields import path_in_schema, plain_column_of

from .entity_fields import EntityFields, Leaf, fate_by_failures
from .settings import TableSettings

# This is an event's `collector_tstamp` and `event_key`, as texts.
RowKey = tuple[str, str]


class FieldInTable(NamedTuple):
    """Where a table may hold a field."""

    # This is None for a failed event's `failure` entities, which may hold any field.
    field: Field | None
    # This is SQL that selects the stored value.
    expression: str
    # This is None for a plain column.
    leaf: Leaf | None = None


class RowMatcher(NamedTuple):
    people: People
    entities: EntityFields
    findings: Findings

    def matching_keys(self, places: Sequence[FieldInTable], rows: Iterable[Sequence[Any]]) -> list[RowKey]:
        """A row has its key, and then a value for each place."""
        # The failures come last, so that a row which matches is not also counted as unreadable.
        numbered = sorted(enumerate(places, 2), key=lambda one: one[1].field is None)
        return [
            (row[0], row[1])
            for row in rows
            if any(row[at] is not None and self._matches(place, row[at]) for at, place in numbered)
        ]

    def _matches(self, place: FieldInTable, value: Any) -> bool:
        if place.field is None:
            fate = fate_by_failures(self.people, value)
            self.findings.unreadable += fate is Fate.UNREADABLE
            return fate is Fate.REMOVED
        if place.leaf is None:
            return self.people.has(place.field, value)
        return self.entities.holds_one(place.field, value, place.leaf)


def in_groups(keys: Iterator[RowKey], size: int) -> Iterator[list[RowKey]]:
    while group := list(islice(keys, size)):
        yield group


def fields_left_out(people: People, settings: TableSettings) -> Iterator[str]:
    """Yields a sentence for each field that the tables lack although they have the rest of its events."""
    for field in people.fields:
        if field.column and not plain_column_of(field):
            yield f"No column holds {field.name} as a whole. Name a path in an entity instead."
        elif any(path_in_schema(field, one.schema) is not None for one in settings.skip_schemas):
            yield f"skip_schemas leaves out {field.name}, so events cannot be found by that field."
