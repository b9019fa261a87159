"""Which of a table's fields a name stands for, although users rename and drop them.

The name mapping lets readers match files that have no ids. With the schemas, it also tells of the fields that have no
entry among our own names, such as those that another loader made.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from snowbridge_py.lake.iceberg.own_names import OwnNames, own_names_of

NAME_MAPPING = "schema.name-mapping.default"
RECOVERED = "_recovered"
# This stands for the parent of a column.
TOP = -1

# A field's id, by its parent's id and its name.
Ids = dict[tuple[int, str], int]


class Place(NamedTuple):
    """Where the values of one of our names go. A place that is known and not live was dropped."""

    name: str
    live: NestedField | None
    is_known: bool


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


def known_ids(metadata: TableMetadata) -> Ids:
    """Every name that the table has had. A name stands for the newest field that was made with it, if there is one."""
    ids, first_names = mapped_ids(mapping_of(metadata)), dict[int, tuple[int, str]]()
    for schema in _oldest_first(metadata):
        for name, field_id in _names(schema.fields, TOP):
            ids[name] = field_id
            first_names.setdefault(field_id, name)
    first_names |= own_names_of(metadata)
    return ids | {name: field_id for field_id, name in sorted(first_names.items())}


def places(ids: Ids, own: OwnNames, names: Sequence[str], parent: int, live: Sequence[NestedField]) -> dict[str, Place]:
    """A renamed field stays with its old name. Any other field belongs to the name that it has now."""
    by_id, by_name = {one.field_id: one for one in live}, {one.name: one for one in live}
    old_names = {
        one.field_id: own[one.field_id][1] for one in live if one.field_id in own and own[one.field_id][1] != one.name
    }
    for name in names:
        if (field := by_id.get(ids.get((parent, name), TOP))) and field.name != name and field.field_id not in own:
            old_names.setdefault(field.field_id, name)

    def place_of(name: str) -> Place:
        present, field_id = by_name.get(name), ids.get((parent, name))
        if present and present.field_id not in old_names:
            return Place(name, present, True)
        if field_id is not None and old_names.get(field_id, name) == name:
            return Place(name, by_id.get(field_id), True)
        return place_of(name + RECOVERED) if present else Place(name, None, False)

    return {name: place_of(name) for name in names}


def present_columns(metadata: TableMetadata, names: Sequence[str]) -> dict[str, NestedField]:
    found = places(known_ids(metadata), own_names_of(metadata), names, TOP, metadata.schema().fields)
    return {name: place.live for name, place in found.items() if place.live}


def last_definitions(metadata: TableMetadata) -> dict[int, NestedField]:
    """Each column that any schema has, by its id."""
    return {one.field_id: one for schema in _oldest_first(metadata) for one in schema.fields}


def telling_schemas(metadata: TableMetadata) -> set[int]:
    """The ids of the schemas that say what the name mapping cannot.

    One says which of two fields had a name first. Another says which fields an entity had lost before it was recovered.
    """
    first_names, last_schemas = dict[int, tuple[int, str]](), dict[int, int]()
    holders = set(mapped_ids(mapping_of(metadata)).items())
    holders |= {(name, field_id) for field_id, name in own_names_of(metadata).items()}
    for schema in _oldest_first(metadata):
        for name, field_id in _names(schema.fields, TOP):
            holders.add((name, field_id))
            if first_names.setdefault(field_id, name) == name:
                last_schemas[field_id] = schema.schema_id
    holder_counts = Counter(name for name, _ in holders)
    recovered = {name.partition(RECOVERED)[0] for parent, name in holder_counts if parent == TOP and RECOVERED in name}
    return {
        last_schemas[field_id]
        for field_id, (parent, name) in first_names.items()
        if holder_counts[parent, name] > 1 or (parent == TOP and name.partition(RECOVERED)[0] in recovered)
    }


def mended_mapping(metadata: TableMetadata, new_schema: Schema | None) -> str | None:
    """The name mapping with every field of every schema, or None if it lacks nothing."""
    mapping = mapping_of(metadata)
    for schema in filter(None, [new_schema, *reversed(_oldest_first(metadata))]):
        _add_to_mapping(mapping, schema.fields)
    return None if mapping == mapping_of(metadata) else json.dumps(mapping, separators=(",", ":"))


def _oldest_first(metadata: TableMetadata) -> list[Schema]:
    return sorted(metadata.schemas, key=lambda one: (one.schema_id == metadata.current_schema_id, one.schema_id))


def _names(fields: Iterable[NestedField], parent: int) -> Iterator[tuple[tuple[int, str], int]]:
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
