"""Events as the rows of one wide table, which has a column for each schema model."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from snowbridge_py.connectors.tables.effects import misfit
from snowbridge_py.connectors.tables.settings import TableSettings
from snowbridge_py.plugin import BadEventError, Failure, Message
from snowbridge_py.snowplow.columns import JSON_COLUMNS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumn
from snowbridge_py.snowplow.warehouse.plain_columns import PLAIN_COLUMNS, plain_values

# Arrow reads this when it is imported. Its own allocator keeps tens of megabytes more in each process.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

Label = TypeVar("Label")
_Entities = list[tuple[EntityColumn, Entity]]


class WideRow(NamedTuple, Generic[Label]):
    label: Label
    # The values are at their positions in the line, with "" for null.
    plain: list[Any]
    # The keys are the names of columns.
    entities: dict[str, Any]


class WideBatch(NamedTuple, Generic[Label]):
    # There is one for each message that did not fail.
    rows: list[WideRow[Label]]
    # Each has the highest version that the batch uses.
    columns: dict[str, EntityColumn]
    failures: dict[int, Failure]


def clash(column: str, first: str, second: str) -> str:
    return f"the schemas {first} and {second} both give the column {column}"


class WideRows(Generic[Label]):
    """Its methods raise RetryLaterError while a registry is down."""

    def __init__(self, settings: TableSettings, does_not_fit: str, label_of: Callable[[Event], Label]) -> None:
        """`label_of` gives what else the caller needs of an event, and may raise BadEventError."""
        self._settings, self._does_not_fit, self._label_of = settings, does_not_fit, label_of
        self._columns = settings.entity_columns()

    def always(self) -> dict[str, EntityColumn]:
        """The columns that every batch has. Raises BadEventError."""
        return {column.name: column for one in self._settings.always if (column := self._columns.column_for(*one))}

    def read(self, messages: Sequence[Message]) -> WideBatch[Label]:
        parsed, rows, failures = dict[int, tuple[Label, list[Any], _Entities]](), [], dict[int, Failure]()
        try:
            columns = self.always()
        except BadEventError as error:
            return WideBatch([], {}, dict.fromkeys(range(len(messages)), misfit(self._does_not_fit, error)))
        for at, message in enumerate(messages):
            try:
                parsed[at] = self._parse(message, columns)
            except BadEventError as error:
                failures[at] = misfit(self._does_not_fit, error)
        for at, (label, plain, entities) in parsed.items():
            try:
                rows.append(WideRow(label, plain, _entity_values(entities, columns)))
            except BadEventError as error:
                failures[at] = misfit(self._does_not_fit, error)
        return WideBatch(rows, columns, failures)

    def _parse(self, message: Message, columns: dict[str, EntityColumn]) -> tuple[Label, list[Any], _Entities]:
        """`columns` gets the highest version of each that the batch uses."""
        event, entities, skipped = Event.parse(message.data), [], self._settings.skip_schemas
        label, plain = self._label_of(event), plain_values(event)
        for source in JSON_COLUMNS:
            plain[source.index] = ""
            for entity in event.entities(source):
                if skipped and self._settings.skips(entity.schema):
                    continue
                if column := self._columns.column_for(entity.schema, source is not UNSTRUCT_EVENT):
                    if (known := columns.setdefault(column.name, column)) is not column:
                        if known.schema != column.schema:
                            raise BadEventError(clash(column.name, known.schema, column.schema))
                        columns[column.name] = max(known, column, key=lambda one: one.version)
                    entities.append((column, entity))
        return label, plain, entities


def _entity_values(entities: _Entities, columns: dict[str, EntityColumn]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for own, entity in entities:
        value = columns[own.name].value_of(entity, own)
        if own.is_context:
            values.setdefault(own.name, []).append(value)
        else:
            values[own.name] = value
    return values


def plain_arrays(rows: Sequence[WideRow[Any]]) -> list[Any]:
    """Returns an Arrow array for each plain column."""
    import pyarrow as pa  # `validate` imports this module, and need not wait for Arrow.

    from snowbridge_py.lake.arrow import PLAIN_FIELDS

    by_position, count, arrays = list(zip(*[row.plain for row in rows], strict=True)), len(rows), []
    for plain, field in zip(PLAIN_COLUMNS, PLAIN_FIELDS, strict=True):
        values = by_position[plain.position]
        if (empty := values.count("")) == count:
            arrays.append(pa.nulls(count, field.type))
        else:
            arrays.append(pa.array([None if one == "" else one for one in values] if empty else values, field.type))
    return arrays
