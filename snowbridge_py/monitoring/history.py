"""Keeps the last hour of some totals. It looks at them every few seconds, so no message pays for it."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from snowbridge_py.monitoring.snapshot import BIN_SECONDS, BINS, Series

GLANCE_SECONDS = 2
# A queue's growth is taken over a shorter time than a rate is, so that a turn shows soon.
_RATE_SECONDS, _GROWTH_SECONDS = 60, 10


class Glance(NamedTuple):
    """The totals, which only grow, and the lengths of the queues at one time of the monotonic clock."""

    at: float
    totals: Mapping[str, int]
    lengths: Mapping[str, int]


class LastHour:
    def __init__(self, first: Glance) -> None:
        self._looks = deque([first], maxlen=_RATE_SECONDS // GLANCE_SECONDS)
        self._bin_began, self._looks_in_bin = first, 0
        self._bins: dict[str, deque[int]] = {}

    def add(self, look: Glance) -> None:
        """Call this every GLANCE_SECONDS. A total that a reload has removed is forgotten."""
        self._looks.append(look)
        self._looks_in_bin += 1
        if self._looks_in_bin * GLANCE_SECONDS < BIN_SECONDS:
            return
        self._bins = {name: self._bins.get(name) or deque([0] * BINS, maxlen=BINS) for name in look.totals}
        for name, bins in self._bins.items():
            bins.append(_gain(name, self._bin_began, look))
        self._bin_began, self._looks_in_bin = look, 0

    def series(self, now: Glance) -> dict[str, Series]:
        first, last = self._looks[0], self._bin_began
        seconds = max(now.at - first.at, 1)
        return {
            name: Series(
                total,
                _gain(name, first, now) / seconds,
                list(self._bins.get(name) or [0] * BINS),
                _gain(name, last, now),
            )
            for name, total in now.totals.items()
        }

    def growth_per_second(self, name: str, now: Glance) -> float:
        recent = list(self._looks)[-_GROWTH_SECONDS // GLANCE_SECONDS :]
        earlier = next((look for look in recent if name in look.lengths), now)
        return (now.lengths[name] - earlier.lengths[name]) / max(now.at - earlier.at, 1)


def _gain(name: str, earlier: Glance, later: Glance) -> int:
    """A total has fallen only if a reload has replaced its step, whose count then began at 0."""
    before, total = earlier.totals.get(name, 0), later.totals[name]
    return total - before if total >= before else total
