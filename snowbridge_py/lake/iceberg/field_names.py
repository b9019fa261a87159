"""The names that a table's fields have had, and the name mapping by which readers match files that have no ids."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from snowbridge_py.lake.iceberg.own_names import own_names_of

NAME_MAPPING = "schema.name-mapping.default"
# This stands for the parent of a column.
TOP = -1


def children(kind: IcebergType) -> Sequence[NestedField]:
    if isinstance(kind, ListType):
        return [kind.element_field]
    if isinstance(kind, MapType):
        return [kind.key_field, kind.value_field]
    return kind.fields if isinstance(kind, StructType) else ()


def mapping_of(metadata: TableMetadata) -> list[dict[str, Any]]:
    mapping: list[dict[str, Any]] = json.loads(metadata.properties.get(NAME_MAPPING, "[]"))
    return mapping


def mapped_ids(mapping: list[dict[str, Any]]) -> dict[tuple[int, str], int]:
    """Each field's id, by its parent's id and its name."""
    return {(parent, name): field_id for parent, field_id, name in _mapped_names(mapping, TOP)}


def names_over_time(metadata: TableMetadata) -> defaultdict[int, dict[int, list[str]]]:
    """By a parent's id, the id of each field that it has had, with that field's names from the oldest on."""
    in_schemas = dict.fromkeys(one for schema in _oldest_first(metadata) for one in _names(schema.fields, TOP))
    # A name that only the mapping has is that of a schema which has been removed.
    older = [one for one in _mapped_names(mapping_of(metadata), TOP) if one not in in_schemas]
    names = defaultdict[int, dict[int, list[str]]](dict)
    for parent, field_id, name in [*older, *in_schemas]:
        names[parent].setdefault(field_id, []).append(name)
    return names


def telling_schemas(metadata: TableMetadata) -> set[int]:
    """The ids of the schemas that say what neither our own names nor the name mapping do."""
    mapped, own = set(_mapped_names(mapping_of(metadata), TOP)), own_names_of(metadata).fields
    last = {one: schema.schema_id for schema in _oldest_first(metadata) for one in _names(schema.fields, TOP)}
    return {schema_id for name, schema_id in last.items() if name not in mapped and name[1] not in own}


def mended_mapping(metadata: TableMetadata, new_schema: Schema | None) -> str | None:
    """The name mapping with every field of every schema, or None if it lacks nothing."""
    mapping = mapping_of(metadata)
    for schema in filter(None, [new_schema, *reversed(_oldest_first(metadata))]):
        _add_to_mapping(mapping, schema.fields)
    return None if mapping == mapping_of(metadata) else json.dumps(mapping, separators=(",", ":"))


def _oldest_first(metadata: TableMetadata) -> list[Schema]:
    return sorted(metadata.schemas, key=lambda one: (one.schema_id == metadata.current_schema_id, one.schema_id))


def _names(fields: Iterable[NestedField], parent: int) -> Iterator[tuple[int, int, str]]:
    for field in fields:
        yield parent, field.field_id, field.name
        if not field.field_type.is_primitive:
            yield from _names(children(field.field_type), field.field_id)


def _mapped_names(mapping: list[dict[str, Any]], parent: int) -> Iterator[tuple[int, int, str]]:
    for entry in mapping:
        if (field_id := entry.get("field-id")) is not None:
            yield from ((parent, field_id, name) for name in entry["names"])
            yield from _mapped_names(entry.get("fields") or [], field_id)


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
