"""The schema that a table needs in order to take a window's columns."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import pyarrow as pa
from pyiceberg import types
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import DecimalType, IcebergType, ListType, NestedField, StructType

from snowbridge_py.lake.arrow import TIMESTAMP
from snowbridge_py.lake.dropped_keys import key_tree
from snowbridge_py.lake.iceberg.field_ids import has_leaves, projection_to
from snowbridge_py.lake.iceberg.field_names import TOP
from snowbridge_py.lake.iceberg.holders import RECOVERED, Holders, entity_of, groups_of
from snowbridge_py.lake.iceberg.own_names import EntityPath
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
    """The fields of every file are plain ones."""
    return Schema(
        *(NestedField(at, one.name, _primitive(one.type), not one.nullable) for at, one in enumerate(fields, 1))
    )


class Evolution:
    """Values go to the newest live field that holds their name and fits them. What was dropped is not made again."""

    def __init__(self, metadata: TableMetadata, fields: Sequence[Any]) -> None:
        self._holders, self._new_ids = Holders(metadata), count(metadata.last_column_id + 1)
        self._fields, self._present = fields, metadata.schema()
        # These are the paths of the fields that a user has dropped.
        self.dropped: list[str] = []
        # These are the paths whose own name the table has for something else, and the names that they get instead.
        self.recovered: dict[str, str] = {}
        self._columns, new_names = self._columns_and_new_names()
        self._dropped_paths = self._holders.dropped()
        columns = self._grown_siblings(fields, self._columns, new_names, TOP, self._present.fields, ())
        written = {one.field_id for one in self._columns.values()}
        self.unfilled = [one.name for one in columns if one.required and one.field_id not in written]
        self.new_own_names = self._holders.news(self._dropped_paths)
        self.new_schema = None
        if columns != self._present.fields:
            schema_id = max(one.schema_id for one in metadata.schemas) + 1
            self.new_schema = Schema(
                *columns, schema_id=schema_id, identifier_field_ids=self._present.identifier_field_ids
            )

    def projection(self) -> Projection:
        """It is valid once there is no `new_schema`."""
        dropped = key_tree(self._dropped_paths)
        keys = {one.name: tree for one in self._fields if (tree := dropped.get(entity_of(one.name)))}
        return projection_to(self._present, self._fields, self._match).without_keys(keys)

    def _match(self, ours: Sequence[Any], parent: int, live: Sequence[NestedField]) -> dict[str, NestedField]:
        if parent == TOP:
            return self._columns
        return {name: own[0] for name, own in self._holders.of({one.name for one in ours}, parent, live).items() if own}

    def _columns_and_new_names(self) -> tuple[dict[str, NestedField], dict[str, str]]:
        """The columns that fit, and the names of those that are to be made."""
        holders = self._holders.of({one.name for one in self._fields}, TOP, self._present.fields)
        columns, new_names, stopped = dict[str, NestedField](), dict[str, str](), self._holders.stopped()
        for field in self._fields:
            live = holders.get(field.name, [])
            conflicts = [
                sorted(self._conflicts(field.type, one, str(one.field_id)))
                or ([] if one is live[0] else self._lost_conflicts(field, one, live[0]))
                for one in live
            ]
            if [] in conflicts:
                columns[field.name] = live[conflicts.index([])]
            elif live:
                # The same edit gives the same name, so a recovered column that was dropped is known again.
                name = f"{field.name}{RECOVERED}_{hashlib.sha256(repr(conflicts).encode()).hexdigest()[:8]}"
                if not self._holders.has_had_column(name):
                    new_names[field.name] = name
            elif field.name not in holders and stopped.isdisjoint(groups_of(field.name)):
                new_names[field.name] = field.name
        return columns, new_names

    def _lost_conflicts(self, field: Any, older: NestedField, newest: NestedField) -> list[str]:
        """An older column does not fit merely because it has lost the very field whose type has changed."""
        unfit = list(self._conflicts(field.type, newest, ""))
        lost = self._holders.lost(older, newest)
        return [path for path in lost if any(one.startswith((f".{path}:", f".{path}.")) for one in unfit)]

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
        found: Mapping[str, NestedField],
        new_names: Mapping[str, str],
        parent: int,
        live: Sequence[NestedField],
        above: tuple[str, ...],
    ) -> tuple[NestedField, ...]:
        grown, taken = {one.field_id: one for one in live}, {one.name for one in live}
        for field in ours:
            path = (*above, field.name)
            if not (old := found.get(field.name)):
                if not (name := new_names.get(field.name)):
                    self.dropped.append(".".join(path))
                    continue
                while name in taken:
                    name += RECOVERED
                taken.add(name)
                old = self._blank(field.with_name(name))
            if old.name.startswith(field.name + RECOVERED):
                self.recovered[".".join(path)] = ".".join([*above, old.name])
            new = _changed(old, self._grown(field.type, old, path), old.required and not field.nullable)
            if field.name in found or has_leaves(new):
                grown[new.field_id] = new
                self._holders.note(new.field_id, parent, field.name)
        return tuple(grown.values())

    def _grown(self, ours: Any, live: NestedField, path: tuple[str, ...]) -> IcebergType:
        kind = live.field_type
        if isinstance(kind, StructType):
            found = self._match(list(ours), live.field_id, kind.fields)
            held = self._holders.of(set(ours.names), live.field_id, ())
            above: EntityPath = (entity_of(path[0]), *path[1:])
            new = {one: one for one in ours.names if one not in held and (*above, one) not in self._dropped_paths}
            # Masking can remove any value of an entity, so none may be required.
            optional = [_changed(one, one.field_type, False) for one in kind.fields]
            fields = self._grown_siblings(list(ours), found, new, live.field_id, optional, path)
            return kind if fields == kind.fields else StructType(*fields)
        if isinstance(kind, ListType):
            element = self._grown(ours.value_type, kind.element_field, path)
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
