"""The table in which an entity goes, and its row there."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from snowbridge_py.connectors.tables.settings import TableSettings
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumn
from snowbridge_py.snowplow.warehouse.names import column_name
from snowbridge_py.snowplow.warehouse.types import DecimalType, ListType, Scalar, StructType, Type

from .copy_text import CHILD_NULL, child_text, date_text, json_without_nul, timestamp_text
from .layout import ROOT_COLUMNS, TableLayout, column_for_field, shortened, sql_type

_MOST_REMEMBERED = 4096
_WRITERS: dict[Type, Callable[[int], str]] = {Scalar.DATE: date_text, Scalar.TIMESTAMP: timestamp_text}


class ChildTable:
    """A table as one version of its schema sees it. The columns of later versions stay null."""

    def __init__(self, uri: str, column: EntityColumn | None) -> None:
        """Without a column the schema has no fields, and a row only says that the event had the entity."""
        self.column = column
        vendor, name, form, version = uri.removeprefix("iglu:").split("/")
        lake_name = column.name if column else column_name(vendor, name, int(version.split("-")[0]), is_context=False)
        table = shortened(lake_name.removeprefix("unstruct_event_"))
        kind = with_lists_as_json(column.type) if column else StructType(())
        self._reader = column and EntityColumn(table, column.schema, column.version, kind, is_context=False)
        leaves = dict(_leaves(kind, ""))
        fields = {column_for_field(path or "data"): sql_type(leaf) for path, leaf in leaves.items()}
        self.layout = TableLayout(table, f"{vendor}/{name}", ROOT_COLUMNS | fields)
        self._start = "".join(f"{child_text(part)}\t" for part in (vendor, name, form, version))
        self._template, self._is_json = "\t%s" * len(leaves), [leaf is Scalar.JSON for leaf in leaves.values()]
        is_flat = isinstance(kind, StructType) and not any("." in path or leaves[path] in _WRITERS for path in leaves)
        self._flatten = None if is_flat else _flattening(kind)
        self._nulls = (None,) * len(leaves)

    def row(self, entity: Entity, root: str, index: int) -> str:
        """`root` has the event's id, time and key. Raises BadEventError."""
        values: Any = self._reader.value_of(entity, self._reader) if self._reader else None
        if values is None:
            values = self._nulls
        elif self._flatten:
            values = self._flatten(values)
        text = self._template % values
        has_escapes = "\\" in text or "\n" in text or "\r" in text or "\0" in text or text.count("\t") > len(values)
        if has_escapes or CHILD_NULL in values:
            text = self._template % tuple(map(_escaped, values, self._is_json))
        return f"{self._start}{root}\t{index}{text}\n"


class ChildTables:
    def __init__(self, settings: TableSettings) -> None:
        self._columns, self._known = settings.entity_columns(), dict[str, ChildTable]()

    def table_for(self, uri: str) -> ChildTable:
        """Raises BadEventError and RetryLaterError."""
        column, table = self._columns.column_for(uri, False), self._known.get(uri)
        if table is None or table.column is not column:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            table = self._known[uri] = ChildTable(uri, column)
        return table


def _escaped(value: Any, is_json: bool) -> Any:
    return child_text(json_without_nul(value) if is_json else value) if type(value) is str else value


def with_lists_as_json(kind: Type) -> Type:
    if isinstance(kind, StructType):
        return StructType(tuple(replace(field, type=with_lists_as_json(field.type)) for field in kind.fields))
    return Scalar.JSON if isinstance(kind, ListType) else kind


def _leaves(kind: Type, path: str) -> Iterator[tuple[str, Scalar | DecimalType]]:
    if isinstance(kind, StructType):
        for field in kind.fields:
            yield from _leaves(field.type, f"{path}.{field.name}" if path else field.name)
    else:
        assert not isinstance(kind, ListType)
        yield path, kind


def _flattening(kind: Type) -> Callable[[Any], tuple[Any, ...]]:
    """Turns a cast value, or None, into one value for each of its leaves."""
    if not isinstance(kind, StructType):
        write = _WRITERS.get(kind)
        return lambda value: (write(value) if write and value is not None else value,)
    nulls = tuple(None for _ in _leaves(kind, ""))
    # The last come first, so that a replacement moves none of those that are still to come.
    inner = [
        (at, _flattening(field.type))
        for at, field in reversed(list(enumerate(kind.fields)))
        if isinstance(field.type, StructType) or field.type in _WRITERS
    ]

    def flatten(values: tuple[Any, ...] | None) -> tuple[Any, ...]:
        if values is None:
            return nulls
        flat = list(values)
        for at, convert in inner:
            flat[at : at + 1] = convert(values[at])
        return tuple(flat)

    return flatten
