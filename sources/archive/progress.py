"""Which of an object's lines are written, though they are acknowledged in any order, and by which routes."""

from itertools import repeat

from msgspec.structs import replace

from snowbridge_py.connectors.files.line_files import FileReading
from snowbridge_py.connectors.object_stores.store import StoredObject
from snowbridge_py.connectors.progress.by_route import RouteProgress, spans_of
from snowbridge_py.connectors.progress.notes import Note, Span, read_note, write_note
from snowbridge_py.plugin import EVERY_ROUTE, Batch, Messages

from .checkpoint import BackfillCheckpoint, Begun
from .identity import id_of, id_without_version, version_of

_MOST_NOTE_BYTES = 64 * 1024


class ObjectProgress(FileReading):
    """The reading thread calls `passed_on` and `end`, and the event loop the rest.

    A line's receipt is this object and the line's index.
    """

    def __init__(self, stored: StoredObject, checkpoint: BackfillCheckpoint) -> None:
        self.identity, self._stored = id_of(stored), stored
        begun = checkpoint.begun_before(stored)
        self._written_before = max((one.lines for one in begun), default=0)
        noted: dict[str, list[Span]] = {}
        for lines, note in begun:
            for route, spans in read_note(self._anchor(lines), note).finished.items():
                noted.setdefault(route, []).extend(spans)
        self.progress = RouteProgress(noted)
        self.progress.add(EVERY_ROUTE, [(0, self._written_before)])
        self.has_news = False
        self._lines_read = 0
        self._is_read = False

    def passed_on(self, batch: Batch) -> Batch:
        """A line that is too long is the first of its batch."""
        messages, first = Messages.of(batch.messages), self._lines_read
        oversized = [
            (replace(one, receipt=(self, line)), reason)
            for line, (one, reason) in enumerate(batch.oversized, first)
            if line >= self._written_before
        ]
        first += len(batch.oversized)
        self._lines_read = first + len(messages)
        if first < self._written_before:
            messages = messages.cut([min(self._written_before - first, len(messages)), len(messages)])[1]
        lines = range(self._lines_read - len(messages), self._lines_read)
        return Batch(messages, oversized, list(zip(repeat(self), lines)))

    def end(self) -> None:
        self._is_read = True

    def finish_on(self, route: str, lines: list[int]) -> None:
        self.progress.add(route, spans_of(lines))
        self.has_news = True

    @property
    def is_written(self) -> bool:
        return self._is_read and self.progress.first_unfinished >= self._lines_read

    def take_news(self) -> Begun:
        lines, self.has_news = self.progress.first_unfinished, False
        return Begun(lines, write_note(self._anchor(lines), Note(self.progress.spans_from(lines)), _MOST_NOTE_BYTES))

    def _anchor(self, lines: int) -> str:
        return f"{id_without_version(self._stored)} {version_of(self._stored)} {lines}"
