"""Which of a table's fields a name stands for, although users rename and drop them.

The name mapping lets readers match files that have no ids. It also remembers each name after old schemas are gone.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StringType, StructType

from snowbridge_py.lake.arrow import inner_fields, with_inner_fields
from snowbridge_py.lake.projection import ColumnFit, Projection

NAME_MAPPING = "schema.name-mapping.default"
# This stands for the parent of a column.
TOP = -1

# A field's id, by its parent's id and its name.
Ids = dict[tuple[int, str], int]
# It is given a parent's id and an Arrow field.
FindId = Callable[[int, Any], int | None]

_FIELD_ID = b"PARQUET:field_id"


def children(kind: IcebergType) -> Sequence[NestedField]:
    if isinstance(kind, ListType):
        return [kind.element_field]
    if isinstance(kind, MapType):
        return [kind.key_field, kind.value_field]
    return kind.fields if isinstance(kind, StructType) else ()


def mapping_of(metadata: TableMetadata) -> list[dict[str, Any]]:
    mapping: list[dict[str, Any]] = json.loads(metadata.properties.get(NAME_MAPPING, "[]"))
    return mapping


def mapped_ids(mapping: list[dict[str, Any]], parent: int = TOP) -> Ids:
    ids: Ids = {}
    for entry in mapping:
        if (field_id := entry.get("field-id")) is not None:
            ids |= {(parent, name): field_id for name in entry["names"]}
            ids |= mapped_ids(entry.get("fields") or [], field_id)
    return ids


def known_ids(metadata: TableMetadata, schemas: Iterable[Schema] | None = None) -> Ids:
    """Every name that the table has had. The present schema wins, then the newest, and last the name mapping."""
    ids = mapped_ids(mapping_of(metadata))
    for schema in reversed(_newest_first(metadata, schemas or metadata.schemas)):
        ids.update(_names(schema.fields, TOP))
    return ids


def present_field(metadata: TableMetadata, ids: Ids, column: str) -> NestedField | None:
    return next((one for one in metadata.schema().fields if one.field_id == ids.get((TOP, column))), None)


def mended_mapping(metadata: TableMetadata, new_schema: Schema | None) -> str | None:
    """The name mapping with every field of every schema, or None if it lacks nothing."""
    mapping = mapping_of(metadata)
    for schema in filter(None, [new_schema, *_newest_first(metadata, metadata.schemas)]):
        _add_to_mapping(mapping, schema.fields)
    return None if mapping == mapping_of(metadata) else json.dumps(mapping, separators=(",", ":"))


def matched(fields: Sequence[Any], parent: int, live: Sequence[NestedField], find: FindId) -> dict[str, NestedField]:
    """The table's field for each Arrow field that has a live one, by the Arrow field's name."""
    by_id, owners = {one.field_id: one for one in live}, dict[int, str]()
    for field in fields:
        # If a field was renamed to the name of a dropped one, both names lead to it, and the earlier name keeps it.
        if (found := by_id.get(find(parent, field) or 0)) and owners.get(found.field_id, found.name) == found.name:
            owners[found.field_id] = field.name
    return {name: by_id[field_id] for field_id, name in owners.items()}


def projection_to(schema: Schema, fields: Sequence[Any], find: FindId) -> Projection:
    live = matched(fields, TOP, schema.fields, find)
    return Projection(
        {
            field.name: ColumnFit(_renamed(field.type, own, find), _arrow_field(own, may_be_null=own.optional))
            for field in fields
            if (own := live.get(field.name))
        }
    )


def own_id(field: Any) -> int | None:
    """That which a file has for an Arrow field."""
    return int(text) if (text := (field.metadata or {}).get(_FIELD_ID)) else None


def _newest_first(metadata: TableMetadata, schemas: Iterable[Schema]) -> list[Schema]:
    return sorted(schemas, key=lambda one: (one.schema_id == metadata.current_schema_id, one.schema_id), reverse=True)


def _names(fields: Sequence[NestedField], parent: int) -> Iterator[tuple[tuple[int, str], int]]:
    for field in fields:
        yield (parent, field.name), field.field_id
        if not field.field_type.is_primitive:
            yield from _names(children(field.field_type), field.field_id)


def _add_to_mapping(entries: list[dict[str, Any]], fields: Sequence[NestedField]) -> None:
    """A name is never moved to another id, since old files would then change their meaning."""
    by_id, taken = {entry.get("field-id"): entry for entry in entries}, {n for one in entries for n in one["names"]}
    for field in fields:
        if not (entry := by_id.get(field.field_id)):
            entries.append(entry := {"field-id": field.field_id, "names": []})
        if field.name not in taken:
            entry["names"].append(field.name)
        if not field.field_type.is_primitive:
            entry["fields"] = entry.get("fields") or []
            _add_to_mapping(entry["fields"], children(field.field_type))


def _renamed(kind: Any, live: NestedField, find: FindId) -> Any:
    if not (own := inner_fields(kind)):
        return kind
    inner = children(live.field_type)
    if not pa.types.is_struct(kind):
        renamed = [one.with_type(_renamed(one.type, other, find)) for one, other in zip(own, inner, strict=True)]
        return with_inner_fields(kind, renamed)
    by_name = matched(own, live.field_id, inner, find)
    return pa.struct(
        field.with_name(other.name).with_type(_renamed(field.type, other, find))
        if (other := by_name.get(field.name))
        else field.with_name(f"\0{field.name}")  # No field of the table has such a name, so the cast drops it.
        for field in own
    )


def _arrow_field(field: NestedField, *, may_be_null: bool = True) -> Any:
    kind = field.field_type
    if isinstance(kind, StructType):
        arrow = pa.struct(map(_arrow_field, kind.fields))
    elif isinstance(kind, ListType):
        arrow = pa.list_(_arrow_field(kind.element_field))
    elif isinstance(kind, MapType):
        arrow = pa.map_(_arrow_field(kind.key_field, may_be_null=False), _arrow_field(kind.value_field))
    else:
        arrow = pa.string() if isinstance(kind, StringType) else schema_to_pyarrow(kind)
    return pa.field(field.name, arrow, may_be_null, {_FIELD_ID: str(field.field_id)})
