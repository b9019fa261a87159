"""The encoder that turns a batch of enriched events into Arrow tables, in a worker."""

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from snowbridge_py.connectors.tables.effects import misfit
from snowbridge_py.plugin import BadEventError, Encoded, Encoder, Failure, Message
from snowbridge_py.snowplow.columns import BY_NAME, JSON_COLUMNS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumn
from snowbridge_py.snowplow.warehouse.plain_columns import PLAIN_COLUMNS, plain_values

from .settings import ArchiveSettings

DOES_NOT_FIT = "the event does not fit the Parquet table"
PLAIN = ""
# This column has the number of a row.
ROW = "#row"

# Arrow reads this when it is imported. Its own allocator keeps tens of megabytes more in each process.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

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


class _Parsed(NamedTuple):
    partition: str
    plain: list[Any]
    entities: list[tuple[EntityColumn, Entity]]


def clash(column: str, first: str, second: str) -> str:
    return f"the schemas {first} and {second} both give the column {column}"


class ToRows(Encoder[ArchiveSettings]):
    timeout_seconds = math.inf  # Its requests have their own limits.

    def __init__(self, settings: ArchiveSettings) -> None:
        super().__init__(settings)
        self._columns = settings.entity_columns()
        self._partitions = settings.partitions()

    def encode(self, messages: Sequence[Message]) -> Encoded:
        parsed, rows, failures = dict[int, _Parsed](), [], dict[int, Failure]()
        try:
            always = list(columns := self._always())
        except BadEventError as error:
            return Encoded(None, dict.fromkeys(range(len(messages)), misfit(DOES_NOT_FIT, error)))
        for at, message in enumerate(messages):
            try:
                parsed[at] = self._parse(message, columns)
            except BadEventError as error:
                failures[at] = misfit(DOES_NOT_FIT, error)
        for at, event in parsed.items():
            try:
                rows.append((event, _entity_values(event, columns)))
            except BadEventError as error:
                failures[at] = misfit(DOES_NOT_FIT, error)
        return Encoded(_tables(rows, columns, always) if rows else None, failures)

    def _always(self) -> dict[str, EntityColumn]:
        return {column.name: column for one in self.settings.always if (column := self._columns.column_for(*one))}

    def _parse(self, message: Message, columns: dict[str, EntityColumn]) -> _Parsed:
        """`columns` gets the highest version of each that the batch uses."""
        event, entities, skipped = Event.parse(message.data), [], self.settings.skip_schemas
        partition, plain = self._partitions.of_event(event.plain_texts()), plain_values(event)
        # Each commit to a table writes the least and the greatest event_name of every manifest again.
        if self.settings.iceberg and not _EVENT_NAME.holds(event.text(_EVENT_NAME)):
            raise BadEventError(f"event_name is longer than {_EVENT_NAME.max_length} characters")
        for source in JSON_COLUMNS:
            plain[source.index] = ""
            for entity in event.entities(source):
                if skipped and self.settings.skips(entity.schema):
                    continue
                if column := self._columns.column_for(entity.schema, source is not UNSTRUCT_EVENT):
                    if (known := columns.setdefault(column.name, column)) is not column:
                        if known.schema != column.schema:
                            raise BadEventError(clash(column.name, known.schema, column.schema))
                        columns[column.name] = max(known, column, key=lambda one: one.version)
                    entities.append((column, entity))
        return _Parsed(partition, plain, entities)


def _entity_values(event: _Parsed, columns: dict[str, EntityColumn]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for own, entity in event.entities:
        value = columns[own.name].value_of(entity, own)
        if own.is_context:
            values.setdefault(own.name, []).append(value)
        else:
            values[own.name] = value
    return values


def _tables(
    rows: list[tuple[_Parsed, dict[str, Any]]], columns: dict[str, EntityColumn], always: list[str]
) -> EncodedRows:
    import pyarrow as pa  # `validate` imports this module, and need not wait for Arrow.

    from snowbridge_py.lake.arrow import PLAIN_FIELDS, arrow_type, as_bytes

    by_position, count = list(zip(*[event.plain for event, _ in rows], strict=True)), len(rows)
    row_field, arrays = pa.field(ROW, pa.int64()), [pa.array(range(count), pa.int64())]
    for plain, field in zip(PLAIN_COLUMNS, PLAIN_FIELDS, strict=True):
        values = by_position[plain.position]
        if (empty := values.count("")) == count:
            arrays.append(pa.nulls(count, field.type))
        else:
            arrays.append(pa.array([None if one == "" else one for one in values] if empty else values, field.type))
    tables = {PLAIN: as_bytes(pa.RecordBatch.from_arrays(arrays, schema=pa.schema([row_field, *PLAIN_FIELDS])))}
    by_column: dict[str, dict[int, Any]] = {name: {} for name in columns}
    for at, (_, entities) in enumerate(rows):
        for name, value in entities.items():
            by_column[name][at] = value
    for name, own in by_column.items():
        schema = pa.schema([row_field, (name, arrow_type(columns[name].type))])
        tables[name] = as_bytes(pa.record_batch([list(own), list(own.values())], schema))
    schemas = {name: column.schema for name, column in columns.items()}
    return EncodedRows(tables, [event.partition for event, _ in rows], schemas, always)
