"""Tracks how far one partition of a log may be committed, and how far each route has got in it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import NamedTuple

from snowbridge_py.connectors.progress.by_route import RouteProgress
from snowbridge_py.plugin import EVERY_ROUTE

# A receipt holds a `Positions`, the number that `hand_out` gave, and the position.
NUMBER_AND_POSITION = itemgetter(1, 2)


class _Range(NamedTuple):
    """Finished messages, numbered from `start` up to but not including `end`."""

    start: int
    end: int
    first_position: int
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
        # By number, this holds each unfinished message whose position did not rise: the first, and any after a rewind.
        self._starts: dict[int, int] = {}
        # The source may put an earlier run's progress here, before the first message.
        self.progress = RouteProgress()
        self._rewound_at = 0  # This is the number of the first message after the latest rewind.
        # By number, this holds where the gap before an unfinished message begins. A gap finishes with its message.
        self._gaps: dict[int, int] = {}

    def hand_out(self, position: int) -> int:
        """Returns the message's number, for its receipt."""
        number = self._handed_out
        if not number:
            self._starts[number] = position
        elif position <= self._latest_position:
            self._starts[number] = position
            # The same positions may now hold other messages.
            self.progress, self._rewound_at = RouteProgress(), number
        elif position > self._latest_position + 1:
            self._gaps[number] = self._latest_position + 1
        self._handed_out, self._latest_position = number + 1, position
        return number

    def finish(self, messages: Iterable[tuple[int, int]]) -> None:
        """Takes each message's number and position."""
        ranges = _ranges_of(messages)
        self._record_progress(EVERY_ROUTE, ranges)
        for one in ranges:
            self._add(one)
            if self._starts or self._gaps:
                for number in range(one.start, one.end):
                    self._starts.pop(number, None)
                    self._gaps.pop(number, None)

    def finish_on(self, route: str, messages: Iterable[tuple[int, int]]) -> None:
        """Records that one route has finished messages which other routes still hold."""
        self._record_progress(route, _ranges_of(messages))

    @property
    def all_finished(self) -> bool:
        return sum(one.end - one.start for one in self._finished) == self._handed_out

    @property
    def resume_at(self) -> int | None:
        """Returns where to read next, or None before the first message. The position goes back when the log does."""
        return min([*(one.last_position + 1 for one in self._lowest_ranges()), *self._starts.values()], default=None)

    @property
    def resume_after(self) -> int | None:
        """Returns the last finished position below all unfinished messages, or None if no such position is known."""
        lowest = min((one.last_position for one in self._lowest_ranges()), default=None)
        return lowest if lowest is not None and lowest + 1 == self.resume_at else None

    def _lowest_ranges(self) -> list[_Range]:
        """The lowest position is in the first range, unless the log has gone back."""
        return self._finished if self._rewound_at else self._finished[:1]

    def _record_progress(self, route: str, ranges: list[_Range]) -> None:
        current = [one for one in ranges if one.start >= self._rewound_at]
        spans = [(self._gaps.get(one.start, one.first_position), one.last_position + 1) for one in current]
        self.progress.add(route, spans)

    def _add(self, new: _Range) -> None:
        first = bisect_left(self._finished, new.start, key=attrgetter("end"))
        past = bisect_right(self._finished, new.end, key=attrgetter("start"))
        joined = [new, *self._finished[first:past]]
        lowest, highest = min(joined), max(joined, key=attrgetter("end"))
        self._finished[first:past] = [_Range(lowest.start, highest.end, lowest.first_position, highest.last_position)]


def _ranges_of(messages: Iterable[tuple[int, int]]) -> list[_Range]:
    ranges = []
    start = end = first_position = last_position = -1
    for number, position in sorted(messages):
        if number != end:
            if start < end:
                ranges.append(_Range(start, end, first_position, last_position))
            start, first_position = number, position
        end, last_position = number + 1, position
    return [*ranges, _Range(start, end, first_position, last_position)] if start < end else []
