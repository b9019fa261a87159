"""Finds the events of listed people. Each page of rows has a transaction of its own, so no table is held for long."""

import heapq
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from snowbridge_py.connectors.tables.entity_fields import FAILURE_FIELDS, FAILURES, EntityFields, Leaf, Names
from snowbridge_py.connectors.tables.erasure import FieldInTable, RowKey, RowMatcher
from snowbridge_py.plugin import Field, Findings, People
from snowbridge_py.snowplow.warehouse.stored_fields import path_in_schema, plain_column_of

from .child_tables import with_lists_as_json
from .layout import EVENTS, KEY_COLUMNS, ROOT_COLUMNS, column_for_field, quoted, shortened
from .settings import PostgreSqlSettings

# It runs a query with its parameters in a transaction of its own, and returns the rows.
Select = Callable[..., list[Any]]

# This takes the schema. The partitions of a table are reached through that table.
READ_TABLES = f"""
    SELECT relname::text, columns FROM pg_class t JOIN pg_namespace s ON s.oid = relnamespace, LATERAL (
        SELECT array_agg(attname::text) AS columns FROM pg_attribute
        WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
    ) AS c
    WHERE nspname = $1 AND relkind IN ('r', 'p') AND NOT relispartition
        AND (relname = '{EVENTS.name}' OR columns @> '{{{",".join(ROOT_COLUMNS)}}}')
    ORDER BY relname
"""

_ROWS_AT_ONCE = 10_000
_BEFORE_ALL = ("-infinity", "0" * 32)


def key_columns(table: str) -> tuple[str, str]:
    return KEY_COLUMNS if table == EVENTS.name else ("root_tstamp", "root_key")


def _column_at(names: Names) -> str:
    return column_for_field(".".join(names) or "data")


class EventSearch:
    def __init__(self, select: Select, settings: PostgreSqlSettings, people: People, findings: Findings) -> None:
        self._select, self._schema, self._people, self._findings = select, settings.schema, people, findings
        self._entities = EntityFields(people, settings, with_lists_as_json)
        self._matcher = RowMatcher(people, self._entities, findings)

    def keys(self) -> Iterator[RowKey]:
        """Yields each matching event once, in the order of the keys."""
        found = []
        for table, columns in self._select(READ_TABLES, self._schema):
            if table == EVENTS.name:
                found.append(self._keys_in(table, list(self._plain_places(columns))))
            elif places := list(self._entity_places(table, columns)):
                found.append(self._keys_in(table, places))
        yield from (key for key, _ in groupby(heapq.merge(*found)))
        self._findings.undone.extend(self._entities.problems())

    def _keys_in(self, table: str, places: list[FieldInTable]) -> Iterator[RowKey]:
        (time, key), values = key_columns(table), "".join(f", {place.expression}" for place in places)
        # WITH TIES keeps an event's entities on one page. The times have one length, so their texts sort as they do.
        query = f"""
            SELECT to_char({time}, 'YYYY-MM-DD HH24:MI:SS.US'), {key}::text AS key_text {values}
            FROM {quoted(self._schema, table)} AS t
            WHERE {time} >= $1::timestamp AND ({time}, {key}) > ($1::timestamp, $2::uuid)
            ORDER BY t.{time}, t.{key} FETCH FIRST {_ROWS_AT_ONCE} ROWS WITH TIES
        """
        last = _BEFORE_ALL
        while rows := self._select(query, *last):
            if table == EVENTS.name:
                self._findings.total += len(rows)
            last, keys = rows[-1][:2], self._matcher.matching_keys(places, rows)
            rows.clear()  # The searches of all tables wait here at the same time.
            yield from keys

    def _plain_places(self, columns: list[str]) -> Iterator[FieldInTable]:
        for field in self._people.fields:
            if (name := plain_column_of(field)) in columns:
                yield FieldInTable(field, f"{quoted(name)}::text")
            elif name:
                self._findings.undone.append(f"The table {self._schema}.{EVENTS.name} has no column {name}.")

    def _entity_places(self, table: str, columns: list[str]) -> Iterator[FieldInTable]:
        if table == FAILURES:
            yield FieldInTable(None, f"ARRAY[ARRAY[{', '.join(map(quoted, FAILURE_FIELDS))}]]")
        if not (fields := [field for field in self._people.fields if not field.column]):
            return
        # A user may have replaced the table's comment, but each row names the schema too.
        query = f"SELECT schema_vendor || '/' || schema_name FROM {quoted(self._schema, table)} LIMIT 1"
        for (schema,) in self._select(query):
            for field in fields:
                tables = {shortened(name): name for name in self._entities.tables_of(field)}
                if not tables or path_in_schema(field, schema) is None:
                    continue
                if table not in tables:
                    self._entities.note_unknown(f"{self._schema}.{table}", field)
                    continue
                self._entities.check_stored(tables[table], field, set(columns) - ROOT_COLUMNS.keys(), _column_at)
                for leaf in self._entities.tables_of(field)[tables[table]]:
                    if (column := _column_at(leaf.names)) not in columns:
                        continue
                    if leaf.is_former and not leaf.names:
                        yield from self._whole_entities(tables[table], field, leaf)
                    else:
                        # JSON tells a number from a text, in which `7.00` is not `7`.
                        yield FieldInTable(field, f"to_jsonb({quoted(column)})", leaf)

    def _whole_entities(self, name: str, field: Field, leaf: Leaf) -> Iterator[FieldInTable]:
        """The column `data` holds the whole entity only in the rows of a version that has no key of that name."""
        if self._entities.has_field(name, "data"):
            return
        # A version has only digits and dashes.
        is_known = f"schema_version = ANY('{{{','.join(self._entities.versions_in(name))}}}')"
        table = quoted(self._schema, shortened(name))
        if self._select(f"SELECT FROM {table} WHERE data IS NOT NULL AND NOT {is_known} LIMIT 1"):
            self._entities.note_unknown(f"{name}.data", field)
        yield FieldInTable(field, f"CASE WHEN {is_known} THEN to_jsonb(data) END", leaf)
