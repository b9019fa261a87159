"""The encoder that turns a batch of enriched events into the text of COPY, in a worker."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from snowbridge_py.connectors.tables.effects import misfit
from snowbridge_py.connectors.tables.event_keys import event_key
from snowbridge_py.plugin import BadEventError, Encoded, Encoder, Failure, Message
from snowbridge_py.snowplow.columns import BY_NAME, CONTEXTS, DERIVED_CONTEXTS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.warehouse.plain_columns import PLAIN_COLUMNS, plain_values
from snowbridge_py.snowplow.warehouse.types import DecimalType, Scalar

from .child_tables import ChildTable, ChildTables
from .copy_text import child_text, escaped_but_for_tabs
from .layout import EVENTS, TableLayout
from .settings import PostgreSqlSettings

DOES_NOT_FIT = "the event does not fit the PostgreSQL tables"

_ID, _TIME = BY_NAME["event_id"].index, BY_NAME["collector_tstamp"].index
_TO_THE_MICROSECOND = len("2026-01-02 03:04:05.123456")
_TIMES = [column.position for column in PLAIN_COLUMNS if column.type is Scalar.TIMESTAMP]
_FRACTIONS = [one.position for one in PLAIN_COLUMNS if one.type is Scalar.DOUBLE or isinstance(one.type, DecimalType)]
_plain_texts = itemgetter(*(column.position for column in PLAIN_COLUMNS))


class EventRow(NamedTuple):
    key: str
    time: str
    text: bytes


class ChildRows(NamedTuple):
    layout: TableLayout
    # For each line of the text, the position of its event.
    roots: list[int]
    text: bytes


class CopyBatch(NamedTuple):
    """It has an event for each message that did not fail."""

    events: list[EventRow]
    children: list[ChildRows]

    @classmethod
    def joined(cls, parts: Sequence[Any]) -> "CopyBatch":
        """Each part is a batch, which has become plain lists on its way from a worker."""
        batch = cls([], [])
        for events, children in parts:
            start = len(batch.events)
            batch.events.extend(map(EventRow._make, events))
            for layout, roots, text in children:
                batch.children.append(ChildRows(TableLayout(*layout), [start + at for at in roots], text))
        return batch


class ToCopyText(Encoder[PostgreSqlSettings]):
    timeout_seconds = math.inf  # Its requests have their own limits.

    def __init__(self, settings: PostgreSqlSettings) -> None:
        super().__init__(settings)
        self._tables = ChildTables(settings)

    def encode(self, messages: Sequence[Message]) -> Encoded:
        events, failures = list[EventRow](), dict[int, Failure]()
        roots, lines = defaultdict[ChildTable, list[int]](list), defaultdict[ChildTable, list[str]](list)
        for at, message in enumerate(messages):
            try:
                event_row, child_rows = self._rows(Event.parse(message.data))
            except BadEventError as error:
                failures[at] = misfit(DOES_NOT_FIT, error)
                continue
            for table, line in child_rows:
                roots[table].append(len(events))
                lines[table].append(line)
            events.append(event_row)
        children = [ChildRows(table.layout, roots[table], "".join(lines[table]).encode()) for table in roots]
        return Encoded(CopyBatch(events, children) if events else None, failures)

    def rows_by_table(self, data: CopyBatch) -> Mapping[str, int]:
        counts = Counter({EVENTS.name: len(data.events)})
        for child in data.children:
            counts[child.layout.name] += len(child.roots)
        return {f"{self.settings.schema}.{name}": count for name, count in counts.items()}

    def _rows(self, event: Event) -> tuple[EventRow, list[tuple[ChildTable, str]]]:
        # The casts check each text, since the server would take `now` for a time.
        values, texts = plain_values(event), event.plain_texts()
        key = event_key(texts)
        # The server would round nanoseconds, and refuse a number that is too close to zero.
        for at in _TIMES:
            texts[at] = texts[at][:_TO_THE_MICROSECOND]
        for at in _FRACTIONS:
            texts[at] = str(values[at])
        line = escaped_but_for_tabs("\t".join(_plain_texts(texts)))
        root, skips = f"{child_text(texts[_ID])}\t{texts[_TIME]}\t{key}", self.settings.skip_schemas
        numbered = [(0, entity) for entity in event.entities(UNSTRUCT_EVENT)]
        numbered += enumerate([*event.entities(CONTEXTS), *event.entities(DERIVED_CONTEXTS)], 1)
        child_rows = [
            (table := self._tables.table_for(entity.schema), table.row(entity, root, index))
            for index, entity in numbered
            if not (skips and self.settings.skips(entity.schema))
        ]
        return EventRow(key, texts[_TIME], f"{line}\t{key}\n".encode()), child_rows
