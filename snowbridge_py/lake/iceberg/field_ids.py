"""Gives Arrow columns the names, types and field ids of the table's fields that they belong to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.types import ListType, MapType, NestedField, StringType, StructType

from snowbridge_py.lake.arrow import inner_fields, with_inner_fields
from snowbridge_py.lake.iceberg.field_names import TOP, children
from snowbridge_py.lake.projection import ColumnFit, Projection

# It gets some Arrow fields, their parent's id and its live fields. It gives the live field of each name that has one.
Match = Callable[[Sequence[Any], int, Sequence[NestedField]], Mapping[str, NestedField]]

_FIELD_ID = b"PARQUET:field_id"


def projection_to(schema: Schema, fields: Sequence[Any], match: Match) -> Projection:
    live = match(fields, TOP, schema.fields)
    return Projection(
        {
            field.name: ColumnFit(_renamed(field.type, own, match), _arrow_field(own, may_be_null=own.optional))
            for field in fields
            if (own := live.get(field.name)) and has_leaves(own)
        }
    )


def own_id(field: Any) -> int | None:
    """That which a file has for an Arrow field."""
    return int(text) if (text := (field.metadata or {}).get(_FIELD_ID)) else None


def has_leaves(field: NestedField) -> bool:
    """Parquet cannot hold a struct whose fields were all dropped."""
    return field.field_type.is_primitive or any(map(has_leaves, children(field.field_type)))


def _renamed(kind: Any, live: NestedField, match: Match) -> Any:
    if not (own := inner_fields(kind)):
        return kind
    inner = children(live.field_type)
    if not pa.types.is_struct(kind):
        renamed = [one.with_type(_renamed(one.type, other, match)) for one, other in zip(own, inner, strict=True)]
        return with_inner_fields(kind, renamed)
    by_name = match(own, live.field_id, inner)
    return pa.struct(
        field.with_name(other.name).with_type(_renamed(field.type, other, match))
        if (other := by_name.get(field.name))
        else field.with_name(f"\0{field.name}")  # No field of the table has such a name, so the cast drops it.
        for field in own
    )


def _arrow_field(field: NestedField, *, may_be_null: bool = True) -> Any:
    kind = field.field_type
    if isinstance(kind, StructType):
        arrow = pa.struct(map(_arrow_field, filter(has_leaves, kind.fields)))
    elif isinstance(kind, ListType):
        arrow = pa.list_(_arrow_field(kind.element_field))
    elif isinstance(kind, MapType):
        arrow = pa.map_(_arrow_field(kind.key_field, may_be_null=False), _arrow_field(kind.value_field))
    else:
        arrow = pa.string() if isinstance(kind, StringType) else schema_to_pyarrow(kind)
    return pa.field(field.name, arrow, may_be_null, {_FIELD_ID: str(field.field_id)})
