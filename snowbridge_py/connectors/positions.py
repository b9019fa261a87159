"""For sources that are logs: how far one partition may be committed."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple


class _Range(NamedTuple):
    """Finished messages, numbered from `start` up to but not including `end`."""

    start: int
    end: int
    last_position: int


class Positions:
    """Messages finish in any order, but a commit covers all before it, so it stops at the lowest unfinished one.

    Positions may have gaps and may repeat, so messages are numbered as they are handed out, and the ranges are of those
    numbers. An unfinished message lies between any two ranges, so memory follows what is in flight. Not thread-safe.
    """

    def __init__(self) -> None:
        self._handed_out = 0
        self._latest_position = 0
        self._finished: list[_Range] = []
        # By number, the positions of unfinished messages that are not above the one before: the first, and any rewind.
        self._starts: dict[int, int] = {}

    def hand_out(self, position: int) -> int:
        """Returns the message's number, for its receipt."""
        number = self._handed_out
        if position <= self._latest_position or not number:
            self._starts[number] = position
        self._handed_out, self._latest_position = number + 1, position
        return number

    def finish(self, messages: Iterable[tuple[int, int]]) -> None:
        """Takes each message's number and position."""
        start = end = last_position = -1
        for number, position in sorted(messages):
            if number != end:
                self._add(_Range(start, end, last_position))
                start = number
            end, last_position = number + 1, position
            if self._starts:
                self._starts.pop(number, None)
        self._add(_Range(start, end, last_position))

    @property
    def all_finished(self) -> bool:
        return sum(one.end - one.start for one in self._finished) == self._handed_out

    @property
    def resume_at(self) -> int | None:
        """For a commit that names where to read next. It goes back when the log does. None before the first message."""
        return min([*(one.last_position + 1 for one in self._finished), *self._starts.values()], default=None)

    @property
    def resume_after(self) -> int | None:
        """For a commit that names a message. None if no finished one is known to lie below all the unfinished."""
        lowest = min((one.last_position for one in self._finished), default=None)
        return lowest if lowest is not None and lowest + 1 == self.resume_at else None

    def _add(self, new: _Range) -> None:
        if new.start == new.end:
            return
        first = bisect_left(self._finished, new.start, key=attrgetter("end"))
        past = bisect_right(self._finished, new.end, key=attrgetter("start"))
        joined = [new, *self._finished[first:past]]
        self._finished[first:past] = [max(joined, key=attrgetter("end"))._replace(start=min(joined).start)]
