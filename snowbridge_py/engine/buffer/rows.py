"""A row of a buffer, and how far its delivery has got. Each row has a note of its own, which moves with it."""

from typing import NamedTuple

from snowbridge_py.connectors.progress.by_route import RouteProgress, spans_of
from snowbridge_py.connectors.progress.notes import Note, Spans, read_note, write_note
from snowbridge_py.plugin.source import EVERY_ROUTE

_MOST_NOTE_BYTES = 16 * 1024


class Row(NamedTuple):
    id: int
    messages: int
    bytes: int
    note: str = ""  # The note is the one that was read with the row.

    def noted(self) -> Spans:
        return read_note(self._anchor(), self.note).finished if self.note else {}

    def note_of(self, finished: Spans) -> str:
        return write_note(self._anchor(), Note(finished), _MOST_NOTE_BYTES)

    def _anchor(self) -> str:
        """An anchor names one version of a row, since ids are never reused and a row can only lose messages."""
        return f"{self.id} {self.messages}"


class OpenRow:
    """A row that has been read. A message's receipt is this object and the message's position in it."""

    __slots__ = ("has_unsaved_progress", "progress", "row", "unacknowledged")

    def __init__(self, row: Row) -> None:
        self.row, self.unacknowledged = row, row.messages
        self.progress = RouteProgress(row.noted())
        self.has_unsaved_progress = False

    def finish_on(self, route: str, positions: list[int]) -> None:
        self.progress.add(route, spans_of(positions))
        self.has_unsaved_progress = True

    def take_note(self) -> str:
        self.has_unsaved_progress = False
        return self.row.note_of(self.progress.spans_from(0))

    def rest(self) -> tuple[list[int], Spans]:
        """Return the positions of the messages that some route still needs, and each route's progress among them."""
        kept: list[int] = []
        finished: dict[str, list[int]] = {}
        for position in range(self.row.messages):
            if (routes := self.progress.routes_that_finished(position)) != [EVERY_ROUTE]:
                for route in routes:
                    finished.setdefault(route, []).append(len(kept))
                kept.append(position)
        return kept, {route: spans_of(positions) for route, positions in finished.items()}
