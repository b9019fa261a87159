"""The table's types in Arrow, and tables as bytes."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import pyarrow as pa

from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP, NEVER_NULL, PLAIN_COLUMNS
from snowbridge_py.snowplow.warehouse.types import DecimalType, ListType, Scalar, StructType, Type

Part = TypeVar("Part")

TIMESTAMP = pa.timestamp("us", "UTC")

_SCALARS = {
    Scalar.STRING: pa.string(),
    Scalar.JSON: pa.string(),
    Scalar.BOOLEAN: pa.bool_(),
    Scalar.INT32: pa.int32(),
    Scalar.INT64: pa.int64(),
    Scalar.DOUBLE: pa.float64(),
    Scalar.DATE: pa.date32(),
    Scalar.TIMESTAMP: TIMESTAMP,
}


def arrow_type(kind: Type, field_name: Callable[[str], str] = str) -> Any:
    if isinstance(kind, StructType):
        return pa.struct([(field_name(field.name), arrow_type(field.type, field_name)) for field in kind.fields])
    if isinstance(kind, ListType):
        return pa.list_(pa.field("element", arrow_type(kind.item, field_name)))
    return pa.decimal128(kind.precision, kind.scale) if isinstance(kind, DecimalType) else _SCALARS[kind]


PLAIN_FIELDS = [pa.field(one.name, arrow_type(one.type), nullable=one.name not in NEVER_NULL) for one in PLAIN_COLUMNS]
FIELDS_OF_EVERY_FILE = [*PLAIN_FIELDS, pa.field(LOAD_TSTAMP, TIMESTAMP, nullable=False)]


def inner_fields(kind: Any) -> list[Any]:
    """Those of a struct, a list's element, or a map's key and value."""
    if pa.types.is_map(kind):
        return [kind.key_field, kind.item_field]
    return [kind.field(at) for at in range(kind.num_fields)]


def with_inner_fields(kind: Any, fields: list[Any]) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields)
    return (pa.large_list if pa.types.is_large_list(kind) else pa.list_)(fields[0]) if fields else kind


def united(schema: Any, other: Any) -> Any | None:
    """None if a field has two types, which happens when a schema is edited in place."""
    try:
        return schema if schema == other else pa.unify_schemas([schema, other])
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def compatible_groups(parts: Iterable[Part], schema_of: Callable[[Part], Any]) -> list[tuple[Any, list[Part]]]:
    """Usually one group, with the union of all schemas."""
    groups: list[tuple[Any, list[Part]]] = []
    for part in parts:
        for at, (schema, members) in enumerate(groups):
            if (union := united(schema, schema_of(part))) is not None:
                members.append(part)
                groups[at] = (union, members)
                break
        else:
            groups.append((schema_of(part), [part]))
    return groups


def as_bytes(table: Any, compression: str | None = None) -> bytes:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write(table)
    return bytes(sink.getvalue())


def reader_of(data: bytes) -> Any:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False))
