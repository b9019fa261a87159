"""The table's types in Arrow, and tables as bytes."""

from typing import Any

import pyarrow as pa

from snowbridge_py.snowplow.warehouse.plain_columns import NEVER_NULL, PLAIN_COLUMNS
from snowbridge_py.snowplow.warehouse.types import DecimalType, ListType, Scalar, StructType, Type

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


def arrow_type(kind: Type) -> Any:
    if isinstance(kind, StructType):
        return pa.struct([(field.name, arrow_type(field.type)) for field in kind.fields])
    if isinstance(kind, ListType):
        return pa.list_(pa.field("element", arrow_type(kind.item)))
    return pa.decimal128(kind.precision, kind.scale) if isinstance(kind, DecimalType) else _SCALARS[kind]


PLAIN_FIELDS = [pa.field(one.name, arrow_type(one.type), nullable=one.name not in NEVER_NULL) for one in PLAIN_COLUMNS]


def as_bytes(table: Any, compression: str | None = None) -> bytes:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def reader_of(data: bytes) -> Any:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False))
