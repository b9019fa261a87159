"""Gathers the events and bad rows of one message, within the limits of what a message may become."""

import msgspec

from snowbridge_py.connectors.packed_records import TooMuchError
from snowbridge_py.plugin import (
    BYTES_PER_PIECE,
    FAILED_EVENTS,
    FILTERED,
    MAX_YIELD_BYTES,
    MIB,
    RAW_EVENT,
    Diverted,
    Ended,
    Failure,
    Message,
)

from .bad_rows import BadRow, event_row, raw_event, size_violation
from .draft import Draft

_MAX_ROWS_BYTES = 16 * MIB


class Yield:
    """What one message has become so far."""

    def __init__(self, message: Message, etl_ms: int) -> None:
        self.message, self.etl_ms = message, etl_ms
        self.pieces: list[Message | Ended] = []
        self.refused = self._rows_folded = False
        self._size = self._rows_size = self._items = 0

    def next_pieces_come_from(self, item: BadRow | Draft) -> None:
        raw = raw_event(item) | {"parameters": item.parameters} if isinstance(item, Draft) else None
        invalid = [fault.data for fault in item.faults] if isinstance(item, Draft) else []
        self._items += 1
        told = msgspec.json.encode([self._items, raw, invalid]).decode()
        self.message = self.message.with_attributes({RAW_EVENT: told})

    def add(self, piece: Message | Ended) -> None:
        if not self.refused:
            self.pieces.append(piece)
            self._size += len(piece.data) + BYTES_PER_PIECE
            if self._size > MAX_YIELD_BYTES:
                self.refuse(TooMuchError("The message yields too much", MAX_YIELD_BYTES, self._size))

    def add_row(self, item: BadRow | Draft) -> None:
        """Too many rows are folded into one that holds the whole message, which leaves room for its good events."""
        if self._rows_folded:
            return
        row = event_row(item) if isinstance(item, Draft) else item
        if (size := self._rows_size + len(row.json) + BYTES_PER_PIECE) > _MAX_ROWS_BYTES:
            self.pieces = [one for one in self.pieces if isinstance(one, Message) or one.outcome is FILTERED]
            self._size, self._rows_folded = self._size - self._rows_size, True
            row = self._whole(TooMuchError("The message's bad rows are too large", _MAX_ROWS_BYTES, size))
        self._rows_size = size
        self.add(self._failed(row))

    def add_failed_event(self, line: Message) -> None:
        """It counts among the rows, and goes with them if they are folded."""
        if not self._rows_folded:
            self._rows_size += len(line.data) + BYTES_PER_PIECE
            self.add(Ended(line, Diverted(FAILED_EVENTS)))

    def refuse(self, error: TooMuchError) -> None:
        self.pieces, self.refused = [self._failed(self._whole(error))], True

    def _whole(self, error: TooMuchError) -> BadRow:
        return size_violation(self.message.data, error.expectation, error.limit, error.size, self.etl_ms)

    def _failed(self, row: BadRow) -> Ended:
        return Ended(self.message.with_data(row.json), Failure.as_bad_row(row.name), row.people)
