"""The encoder that turns a batch of enriched events into Arrow tables, in a worker."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from snowbridge_py.lake.wide_rows import WideBatch, WideRows, plain_arrays
from snowbridge_py.plugin import BadEventError, Encoded, Encoder, Message
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.event import Event

from .settings import ArchiveSettings

DOES_NOT_FIT = "the event does not fit the Parquet table"
PLAIN = ""
# This column has the number of a row.
ROW = "#row"

_EVENT_NAME = BY_NAME["event_name"]


class EncodedRows(NamedTuple):
    """It has a row for each message that did not fail."""

    # Each entity column is a table of only the rows that have that entity. The plain columns are under PLAIN.
    tables: dict[str, bytes]
    partitions: list[str]
    # The schema, as `vendor/name`, that each entity column stands for.
    schemas: dict[str, str]
    # The entity columns that every file is to have.
    always: list[str]


class ToRows(Encoder[ArchiveSettings]):
    timeout_seconds = math.inf  # Its requests have their own limits.

    def __init__(self, settings: ArchiveSettings) -> None:
        super().__init__(settings)
        self._partitions = settings.partitions()
        self._reader = WideRows(settings, DOES_NOT_FIT, self._partition_of)

    def encode(self, messages: Sequence[Message]) -> Encoded:
        batch = self._reader.read(messages)
        return Encoded(_tables(batch, list(self._reader.always())) if batch.rows else None, batch.failures)

    def _partition_of(self, event: Event) -> str:
        # Each commit to a table writes the least and the greatest event_name of every manifest again.
        if self.settings.iceberg and not _EVENT_NAME.holds(event.text(_EVENT_NAME)):
            raise BadEventError(f"event_name is longer than {_EVENT_NAME.max_length} characters")
        return self._partitions.of_event(event.plain_texts())


def _tables(batch: WideBatch[str], always: list[str]) -> EncodedRows:
    import pyarrow as pa  # `validate` imports this module, and need not wait for Arrow.

    from snowbridge_py.lake.arrow import PLAIN_FIELDS, arrow_type, as_bytes

    rows, columns, _ = batch
    row_field, arrays = pa.field(ROW, pa.int64()), [pa.array(range(len(rows)), pa.int64()), *plain_arrays(rows)]
    tables = {PLAIN: as_bytes(pa.RecordBatch.from_arrays(arrays, schema=pa.schema([row_field, *PLAIN_FIELDS])))}
    by_column: dict[str, dict[int, Any]] = {name: {} for name in columns}
    for at, row in enumerate(rows):
        for name, value in row.entities.items():
            by_column[name][at] = value
    for name, own in by_column.items():
        schema = pa.schema([row_field, (name, arrow_type(columns[name].type))])
        tables[name] = as_bytes(pa.record_batch([list(own), list(own.values())], schema))
    schemas = {name: column.schema for name, column in columns.items()}
    return EncodedRows(tables, [row.label for row in rows], schemas, always)
