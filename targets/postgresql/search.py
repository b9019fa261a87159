"""Finds the events of listed people. Each page of rows has a transaction of its own, so no table is held for long."""

import heapq
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from snowbridge_py.connectors.tables.erasure import FieldInTable, RowKey, matching_keys
from snowbridge_py.plugin import Field, Findings, People
from snowbridge_py.snowplow.warehouse.names import field_name
from snowbridge_py.snowplow.warehouse.stored_fields import path_in_leaf, path_in_schema, plain_column_of

from .layout import EVENTS, KEY_COLUMNS, LONGEST_NAME, ROOT_COLUMNS, column_for_field, quoted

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
_CUT_NAME = re.compile(r"(.*)_[0-9a-f]{8}")
_BEFORE_ALL = ("-infinity", "0" * 32)


def key_columns(table: str) -> tuple[str, str]:
    return KEY_COLUMNS if table == EVENTS.name else ("root_tstamp", "root_key")


class EventSearch:
    def __init__(self, select: Select, schema: str, people: People, findings: Findings) -> None:
        self._select, self._schema, self._people, self._findings = select, schema, people, findings

    def keys(self) -> Iterator[RowKey]:
        """Yields each matching event once, in the order of the keys."""
        found = []
        for table, columns in self._select(READ_TABLES, self._schema):
            if table == EVENTS.name:
                found.append(self._keys_in(table, list(self._plain_places(columns))))
            elif places := list(self._entity_places(table, columns)):
                found.append(self._keys_in(table, places))
        return (key for key, _ in groupby(heapq.merge(*found)))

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
            last, keys = rows[-1][:2], matching_keys(self._people, places, rows)
            rows.clear()  # The searches of all tables wait here at the same time.
            yield from keys

    def _plain_places(self, columns: list[str]) -> Iterator[FieldInTable]:
        for field in self._people.fields:
            if (name := plain_column_of(field)) in columns:
                yield FieldInTable(field, f"{quoted(name)}::text")
            elif name:
                self._findings.undone.append(f"The table {self._schema}.{EVENTS.name} has no column {name}.")

    def _entity_places(self, table: str, columns: list[str]) -> Iterator[FieldInTable]:
        if not (fields := [field for field in self._people.fields if not field.column]):
            return
        # A user may have replaced the table's comment, but each row names the schema too.
        query = f"SELECT schema_vendor || '/' || schema_name FROM {quoted(self._schema, table)} LIMIT 1"
        for (schema,) in self._select(query):
            for field in fields:
                if (path := path_in_schema(field, schema)) is not None:
                    yield from self._places_of(field, path, table, [one for one in columns if one not in ROOT_COLUMNS])

    def _places_of(self, field: Field, path: str, table: str, columns: list[str]) -> Iterator[FieldInTable]:
        keys = [field_name(key) for key in path.split(".")]
        # The name of a column can be cut, or have `_` at its end.
        whole_names = {column_for_field(name := ".".join(keys[:end])): name for end in range(1, len(keys) + 1)}
        for column in columns:
            names = whole_names.get(column, column).split(".")
            rests = {path_in_leaf(path, names), path if columns == ["data"] else None}
            # JSON tells a number from a text, in which `7.00` is not `7`.
            yield from (FieldInTable(field, f"to_jsonb({quoted(column)})", rest) for rest in rests if rest is not None)
            if rests == {None} and column not in whole_names and _may_be_cut_from(column, keys):
                text = f"The name of {self._schema}.{table}.{column} is cut, so it may hold {field.name} or not."
                self._findings.undone.append(text)


def _may_be_cut_from(column: str, keys: list[str]) -> bool:
    cut = _CUT_NAME.fullmatch(column) if len(column) == LONGEST_NAME else None
    return bool(cut and re.sub("[._]", "", "".join(keys)).startswith(re.sub("[._]", "", cut[1])))
