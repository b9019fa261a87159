"""The encoder that turns a batch of enriched events into the body of an insert, in a worker."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from snowbridge_py.connectors.tables.event_keys import event_key
from snowbridge_py.lake.wide_rows import WideBatch, WideRows, plain_arrays
from snowbridge_py.plugin import Encoded, Encoder, Message
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumn

from .settings import ClickHouseSettings
from .sql import stored_field_name, type_text
from .statements import COLUMNS_OF_EVERY_INSERT, SCHEMA_COMMENT, TableColumn

DOES_NOT_FIT = "the event does not fit the ClickHouse table"

_COLLECTOR_TIME = BY_NAME["collector_tstamp"].index
_EPOCH = datetime(1970, 1, 1)


class InsertRows(NamedTuple):
    """It has a row for each message that did not fail."""

    # This is an Arrow stream, which can be sent as it is if every row is new.
    body: bytes
    # For each row, its `collector_tstamp` as text and its `event_key`.
    times: list[str]
    keys: list[str]
    entity_columns: dict[str, Sequence[str]]

    @property
    def columns(self) -> dict[str, TableColumn]:
        return COLUMNS_OF_EVERY_INSERT | {name: TableColumn(*one) for name, one in self.entity_columns.items()}

    def table(self) -> Any:
        from snowbridge_py.lake.arrow import reader_of  # A main process that meets no repeat never loads Arrow.

        return reader_of(self.body).read_all()

    def with_a_value_in(self, column: str) -> list[int]:
        return [at for at, is_valid in enumerate(self.table()[column].is_valid().to_pylist()) if is_valid]

    def body_of(self, positions: Sequence[int], columns: list[str]) -> bytes:
        """The positions are in order, and none stands twice."""
        if len(positions) == len(self.keys) and len(columns) == len(self.columns):
            return self.body
        from snowbridge_py.lake.arrow import as_bytes

        return as_bytes(self.table().select(columns).take(positions), "zstd")


class ToInsertRows(Encoder[ClickHouseSettings]):
    timeout_seconds = math.inf  # Its requests have their own limits.

    def __init__(self, settings: ClickHouseSettings) -> None:
        super().__init__(settings)
        self.reader = WideRows(settings, DOES_NOT_FIT, lambda event: event_key(event.plain_texts()))

    def encode(self, messages: Sequence[Message]) -> Encoded:
        batch = self.reader.read(messages)
        return Encoded(_insert_rows(batch) if batch.rows else None, batch.failures)

    def rows_by_table(self, data: Any) -> Mapping[str, int]:
        """Each entity column is listed too, with the rows that have a value in it."""
        rows, table = InsertRows(*data), f"{self.settings.database}.{self.settings.table}"
        columns = rows.table()
        filled = {f"{table}, with {name}": len(rows.keys) - columns[name].null_count for name in rows.entity_columns}
        return {table: len(rows.keys), **filled}


def table_columns(columns: Iterable[EntityColumn]) -> dict[str, TableColumn]:
    return {column.name: _table_column(column) for column in columns}


@lru_cache(1024)
def _table_column(column: EntityColumn) -> TableColumn:
    return TableColumn(type_text(column.type), SCHEMA_COMMENT + column.schema)


def _insert_rows(batch: WideBatch[str]) -> InsertRows:
    import pyarrow as pa  # `validate` imports this module, and need not wait for Arrow.

    from snowbridge_py.lake.arrow import arrow_type, as_bytes

    keys = [row.label for row in batch.rows]
    arrays = [*plain_arrays(batch.rows), pa.array(keys, pa.string())]
    for name, column in batch.columns.items():
        values = [row.entities.get(name) for row in batch.rows]
        arrays.append(pa.array(values, arrow_type(column.type, stored_field_name)))
    names = [*COLUMNS_OF_EVERY_INSERT, *batch.columns]
    times = [(_EPOCH + timedelta(microseconds=row.plain[_COLLECTOR_TIME])).isoformat(" ") for row in batch.rows]
    body = as_bytes(pa.record_batch(arrays, names=names), "zstd")
    return InsertRows(body, times, keys, {**table_columns(batch.columns.values())})
