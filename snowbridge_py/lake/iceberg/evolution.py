"""The schema that a table needs in order to take a window's columns."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import pyarrow as pa
from pyiceberg import types
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import DecimalType, IcebergType, ListType, NestedField, StructType

from snowbridge_py.lake.arrow import TIMESTAMP
from snowbridge_py.lake.iceberg.field_ids import has_leaves, projection_to
from snowbridge_py.lake.iceberg.field_names import (
    RECOVERED,
    TOP,
    Place,
    children,
    known_ids,
    last_definitions,
    places,
)
from snowbridge_py.lake.iceberg.own_names import own_names_of
from snowbridge_py.lake.projection import Projection

_PRIMITIVES: dict[Any, IcebergType] = {
    pa.string(): types.StringType(),
    pa.bool_(): types.BooleanType(),
    pa.int32(): types.IntegerType(),
    pa.int64(): types.LongType(),
    pa.float64(): types.DoubleType(),
    pa.date32(): types.DateType(),
    TIMESTAMP: types.TimestamptzType(),
}
# Iceberg lets the first type of each pair become the second.
_WIDENINGS = [(types.IntegerType(), types.LongType()), (types.FloatType(), types.DoubleType())]
_DIGEST_AT_THE_END = re.compile(rf"{RECOVERED}_[0-9a-f]{{8}}$")


def first_schema(fields: Sequence[Any]) -> Schema:
    """The fields of every file are plain ones."""
    return Schema(
        *(NestedField(at, one.name, _primitive(one.type), not one.nullable) for at, one in enumerate(fields, 1))
    )


class Evolution:
    """An entity whose types changed has several columns, which are called its relatives here."""

    def __init__(self, metadata: TableMetadata, fields: Sequence[Any]) -> None:
        self._ids, self._new_ids = known_ids(metadata), count(metadata.last_column_id + 1)
        self._fields, self._present = fields, metadata.schema()
        self._live = {one.field_id: one for one in self._present.fields}
        self._stored_names = own_names_of(metadata)
        self.own_names = dict(self._stored_names)
        self._relatives = _relatives_by_entity([*self._ids.items(), *((n, at) for at, n in self.own_names.items())])
        own = self._places(fields, TOP, self._present.fields)
        self._columns = {field.name: self._column_for(field, own[field.name]) for field in fields}
        # These are the paths of the fields that a user has dropped.
        self.dropped: list[str] = []
        # These are the paths whose own name the table has for something else, and the names that they get instead.
        self.recovered: dict[str, str] = {}
        definitions = last_definitions(metadata)
        relatives = {
            field.name: [definitions[at] for at in dict(self._relatives_of(field.name)) if at in definitions]
            for field in fields
        }
        columns = self._grown_siblings(fields, self._columns, TOP, self._present.fields, relatives, "")
        written = {place.live.field_id for place in self._columns.values() if place.live}
        self.unfilled = [one.name for one in columns if one.required and one.field_id not in written]
        self.has_new_names = self.own_names != self._stored_names
        self.new_schema = None
        if columns != self._present.fields:
            schema_id = max(one.schema_id for one in metadata.schemas) + 1
            self.new_schema = Schema(
                *columns, schema_id=schema_id, identifier_field_ids=self._present.identifier_field_ids
            )

    def projection(self) -> Projection:
        """It is valid once there is no `new_schema`."""
        return projection_to(self._present, self._fields, self._match)

    def _places(self, ours: Iterable[Any], parent: int, live: Sequence[NestedField]) -> dict[str, Place]:
        found = places(self._ids, self._stored_names, [field.name for field in ours], parent, live)
        for place in found.values():
            if place.is_known:
                field_id = place.live.field_id if place.live else self._ids[parent, place.name]
                self.own_names.setdefault(field_id, (parent, place.name))
        return found

    def _relatives_of(self, name: str) -> list[tuple[int, str]]:
        return self._relatives.get(name.partition(RECOVERED)[0], [])

    def _match(self, ours: Sequence[Any], parent: int, live: Sequence[NestedField]) -> dict[str, NestedField]:
        found = self._columns if parent == TOP else self._places(ours, parent, live)
        return {name: place.live for name, place in found.items() if place.live}

    def _column_for(self, field: Any, own: Place) -> Place:
        """It is the newest live relative that the field fits."""
        relatives = self._relatives_of(field.name)
        if relatives and not own.is_known and not any(at in self._live for at, _ in relatives):
            return Place(field.name, None, True)  # A user has dropped all columns of the entity.
        # A version that breaks its schema has a column of its own, which takes no other version.
        edits = {at for at, name in relatives if name != field.name == _DIGEST_AT_THE_END.sub("", name)}
        live = [Place(one.name, one, True) for at in edits if (one := self._live.get(at)) and one is not own.live]
        live = sorted([own, *live] if own.live else live, key=lambda one: -one.live.field_id if one.live else 0)
        if fitting := [one for one in live if one.live and not any(self._conflicts(field.type, one.live, ""))]:
            return fitting[0]
        place = live[-1] if live else own
        # The digest covers only what conflicts, so later versions that add fields share the recovered column.
        while place.live and (conflicts := sorted(self._conflicts(field.type, place.live, place.name))):
            name = f"{field.name}{RECOVERED}_{hashlib.sha256(' '.join(conflicts).encode()).hexdigest()[:8]}"
            place = places(self._ids, self._stored_names, [name], TOP, self._present.fields)[name]
        return place

    def _conflicts(self, ours: Any, live: NestedField, path: str) -> Iterator[str]:
        kind = live.field_type
        if pa.types.is_struct(ours) and isinstance(kind, StructType):
            for name, other in self._match(list(ours), live.field_id, kind.fields).items():
                yield from self._conflicts(ours[name].type, other, f"{path}.{name}")
        elif pa.types.is_list(ours) and isinstance(kind, ListType):
            yield from self._conflicts(ours.value_type, kind.element_field, path)
        elif pa.types.is_nested(ours) or not _wider(_primitive(ours), kind):
            yield f"{path}:{str(ours).partition('<')[0]}"

    def _grown_siblings(
        self,
        ours: Sequence[Any],
        found: Mapping[str, Place],
        parent: int,
        live: Sequence[NestedField],
        relatives: Mapping[str, Sequence[NestedField]],
        path: str,
    ) -> tuple[NestedField, ...]:
        grown = {one.field_id: one for one in live}
        for field in ours:
            place, own_path = found[field.name], path + field.name
            if place.is_known and not place.live:
                self.dropped.append(own_path)
                continue
            if place.name != field.name:
                self.recovered[own_path] = path + place.name
            old = place.live or self._blank(field.with_name(place.name))
            kind = self._grown(field.type, old, relatives.get(field.name, ()), own_path)
            new = _changed(old, kind, old.required and not field.nullable)
            if place.live or has_leaves(new):
                grown[new.field_id] = new
                self.own_names.setdefault(new.field_id, (parent, place.name))
        return tuple(grown.values())

    def _grown(self, ours: Any, live: NestedField, relatives: Sequence[NestedField], path: str) -> IcebergType:
        kind = live.field_type
        relatives = [one for one in relatives if one is not live and type(one.field_type) is type(kind)]
        if isinstance(kind, StructType):
            found, inner = self._places(ours, live.field_id, kind.fields), defaultdict(list)
            for relative in relatives:
                for name, place in self._places(ours, relative.field_id, children(relative.field_type)).items():
                    if place.live:
                        inner[name].append(place.live)
                    elif place.is_known and not inner[name] and not found[name].is_known:
                        found[name] = place  # What was dropped from the newest relative that had it stays dropped.
            # Masking can remove any value of an entity, so none may be required.
            optional = [_changed(one, one.field_type, False) for one in kind.fields]
            fields = self._grown_siblings(list(ours), found, live.field_id, optional, inner, f"{path}.")
            return kind if fields == kind.fields else StructType(*fields)
        if isinstance(kind, ListType):
            elements = [children(one.field_type)[0] for one in relatives]
            element = self._grown(ours.value_type, kind.element_field, elements, path)
            is_the_same = element is kind.element_type and not kind.element_required
            return kind if is_the_same else _list_of(kind.element_id, element)
        return _wider(_primitive(ours), kind) or kind

    def _blank(self, field: Any) -> NestedField:
        """A new field, whose structs have no fields yet."""
        field_id = next(self._new_ids)
        if pa.types.is_list(field.type):
            element = self._blank(field.type.value_field)
            kind: IcebergType = _list_of(element.field_id, element.field_type)
        else:
            kind = StructType() if pa.types.is_struct(field.type) else _primitive(field.type)
        return NestedField(field_id, field.name, kind, required=False)


def _relatives_by_entity(ids: Iterable[tuple[tuple[int, str], int]]) -> dict[str, list[tuple[int, str]]]:
    """Each column's id with each of its names. The newest come first, and dropped ones are included."""
    relatives = defaultdict[str, list[tuple[int, str]]](list)
    for (parent, name), field_id in sorted(ids, key=lambda pair: -pair[1]):
        if parent == TOP:
            relatives[name.partition(RECOVERED)[0]].append((field_id, name))
    return relatives


def _changed(field: NestedField, kind: IcebergType, is_required: bool) -> NestedField:
    if kind is field.field_type and is_required == field.required:
        return field
    return NestedField(field.field_id, field.name, kind, is_required, field.doc)


def _list_of(element_id: int, kind: IcebergType) -> ListType:
    # PyIceberg takes an empty struct for no argument, unless it has this keyword.
    return ListType(element_id, element_type=kind, element_required=False)


def _primitive(kind: Any) -> IcebergType:
    return DecimalType(kind.precision, kind.scale) if pa.types.is_decimal(kind) else _PRIMITIVES[kind]


def _wider(ours: IcebergType, theirs: IcebergType) -> IcebergType | None:
    """None if neither type holds all values of the other."""
    if isinstance(ours, DecimalType) and isinstance(theirs, DecimalType) and ours.scale == theirs.scale:
        return ours if ours.precision > theirs.precision else theirs
    if ours == theirs or (ours, theirs) in _WIDENINGS:
        return theirs
    return ours if (theirs, ours) in _WIDENINGS else None
