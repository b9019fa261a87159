"""How many of an object's first lines are written, though they are acknowledged in any order."""

from collections import deque
from dataclasses import dataclass

from msgspec.structs import replace

from snowbridge_py.connectors.line_files import Reading
from snowbridge_py.plugin import Batch, Messages


@dataclass(eq=False, slots=True)
class Stretch:
    """The receipt of each line of one batch."""

    unacknowledged: int
    end: int


class ObjectProgress(Reading):
    """The reading thread calls `passed_on` and `end`, and the event loop `advance`."""

    def __init__(self, identity: int, written_before: int) -> None:
        self.identity, self.lines_written = identity, written_before
        self._lines_read, self._to_skip = 0, written_before
        self._stretches: deque[Stretch] = deque()
        self._is_read = False

    def passed_on(self, batch: Batch) -> Batch:
        """A line that is too long is the first of its batch."""
        messages, oversized = Messages.of(batch.messages), batch.oversized
        self._lines_read += len(messages) + len(oversized)
        if self._to_skip:
            skipped = self._to_skip - len(oversized)
            self._to_skip, oversized = max(skipped - len(messages), 0), ()
            messages = messages.cut([skipped, len(messages)])[1]
        if not (count := len(messages) + len(oversized)):
            return Batch([])
        self._stretches.append(stretch := Stretch(count, self._lines_read))
        return Batch(
            messages, [(replace(one, receipt=stretch), why) for one, why in oversized], [stretch] * len(messages)
        )

    def end(self) -> None:
        self._is_read = True

    def advance(self) -> bool:
        """Brings `lines_written` up to date, and says whether the whole object is written."""
        is_read = self._is_read
        while self._stretches and not self._stretches[0].unacknowledged:
            self.lines_written = self._stretches.popleft().end
        return is_read and not self._stretches
