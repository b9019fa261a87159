"""The schema that a table needs in order to take a window's columns."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import pyarrow as pa
from pyiceberg import types
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import DecimalType, IcebergType, ListType, NestedField, StructType

from snowbridge_py.lake.arrow import TIMESTAMP
from snowbridge_py.lake.iceberg.field_ids import TOP, known_ids, matched, projection_to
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


def first_schema(fields: Sequence[Any]) -> Schema:
    new_ids = count(1)
    return Schema(*(_new_field(field, new_ids, is_required=not field.nullable) for field in fields))


class Evolution:
    def __init__(self, metadata: TableMetadata, fields: Sequence[Any]) -> None:
        self._ids, self._new_ids = known_ids(metadata), count(metadata.last_column_id + 1)
        self._fields, self._present = fields, metadata.schema()
        self._columns = {one.field_id: one for one in self._present.fields}
        # These are the names that columns get when the table has their own name with another type.
        self.recovered = {field.name: name for field in fields if (name := self._name_for(field)) != field.name}
        # These are the paths of the fields that a user has dropped.
        self.dropped: list[str] = []
        named = [field.with_name(self.recovered.get(field.name, field.name)) for field in fields]
        columns = self._grown_siblings(named, TOP, self._present.fields, "")
        written = {one.field_id for one in matched(named, TOP, self._present.fields, self._find).values()}
        self.unfilled = [one.name for one in columns if one.required and one.field_id not in written]
        self.new_schema = None
        if columns != self._present.fields:
            schema_id = max(one.schema_id for one in metadata.schemas) + 1
            self.new_schema = Schema(
                *columns, schema_id=schema_id, identifier_field_ids=self._present.identifier_field_ids
            )

    def projection(self) -> Projection:
        """It is valid once there is no `new_schema`."""
        return projection_to(self._present, self._fields, self._find)

    def _find(self, parent: int, field: Any) -> int | None:
        return self._ids.get((parent, self.recovered.get(field.name, field.name) if parent == TOP else field.name))

    def _name_for(self, field: Any) -> str:
        """The digest covers only what conflicts, so later versions that add fields share the recovered column."""
        name: str = field.name
        while live := self._columns.get(self._ids.get((TOP, name), TOP)):
            if not (conflicts := sorted(self._conflicts(field.type, live, name))):
                break
            name = f"{field.name}_recovered_{hashlib.sha256(' '.join(conflicts).encode()).hexdigest()[:8]}"
        return name

    def _conflicts(self, ours: Any, live: NestedField, path: str) -> Iterator[str]:
        kind = live.field_type
        if pa.types.is_struct(ours) and isinstance(kind, StructType):
            for name, other in matched(list(ours), live.field_id, kind.fields, self._find).items():
                yield from self._conflicts(ours[name].type, other, f"{path}.{name}")
        elif pa.types.is_list(ours) and isinstance(kind, ListType):
            yield from self._conflicts(ours.value_type, kind.element_field, path)
        elif pa.types.is_nested(ours) or not _wider(_primitive(ours), kind):
            yield f"{path}:{str(ours).partition('<')[0]}"

    def _grown_siblings(
        self, ours: Sequence[Any], parent: int, live: Sequence[NestedField], path: str
    ) -> tuple[NestedField, ...]:
        by_name = matched(ours, parent, live, self._find)
        # Masking can remove any value of an entity, so none may be required.
        grown = {one.field_id: one if parent == TOP else _changed(one, one.field_type, False) for one in live}
        added = []
        for field in ours:
            if other := by_name.get(field.name):
                kind = self._grown(field.type, other, path + field.name)
                grown[other.field_id] = _changed(other, kind, other.required and not field.nullable)
            elif self._find(parent, field) is None:
                added.append(_new_field(field, self._new_ids))
            else:
                self.dropped.append(path + field.name)
        return (*grown.values(), *added)

    def _grown(self, ours: Any, live: NestedField, path: str) -> IcebergType:
        kind = live.field_type
        if isinstance(kind, StructType):
            fields = self._grown_siblings(list(ours), live.field_id, kind.fields, f"{path}.")
            return kind if fields == kind.fields else StructType(*fields)
        if isinstance(kind, ListType):
            element = self._grown(ours.value_type, kind.element_field, path)
            is_the_same = element is kind.element_type and not kind.element_required
            return kind if is_the_same else ListType(kind.element_id, element, element_required=False)
        return _wider(_primitive(ours), kind) or kind


def _changed(field: NestedField, kind: IcebergType, is_required: bool) -> NestedField:
    if kind is field.field_type and is_required == field.required:
        return field
    return NestedField(field.field_id, field.name, kind, is_required, field.doc)


def _primitive(kind: Any) -> IcebergType:
    return DecimalType(kind.precision, kind.scale) if pa.types.is_decimal(kind) else _PRIMITIVES[kind]


def _wider(ours: IcebergType, theirs: IcebergType) -> IcebergType | None:
    """None if neither type holds all values of the other."""
    if isinstance(ours, DecimalType) and isinstance(theirs, DecimalType) and ours.scale == theirs.scale:
        return ours if ours.precision > theirs.precision else theirs
    if ours == theirs or (ours, theirs) in _WIDENINGS:
        return theirs
    return ours if (theirs, ours) in _WIDENINGS else None


def _new_field(field: Any, new_ids: Iterator[int], *, is_required: bool = False) -> NestedField:
    field_id = next(new_ids)
    if pa.types.is_struct(field.type):
        kind: IcebergType = StructType(*(_new_field(one, new_ids) for one in field.type))
    elif pa.types.is_list(field.type):
        element = _new_field(field.type.value_field, new_ids)
        kind = ListType(element.field_id, element.field_type, element_required=False)
    else:
        kind = _primitive(field.type)
    return NestedField(field_id, field.name, kind, is_required)
