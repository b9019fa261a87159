"""Cuts a stream of messages into writes within a target's limits."""

from bisect import bisect_right
from collections import deque
from itertools import accumulate

from snowbridge_py.engine.tracking import TrackedBatch, length_of
from snowbridge_py.plugin import Limits

# The messages of one write, which may come from several batches of the source.
Write = list[TrackedBatch]


class Batcher:
    def __init__(self, limits: Limits) -> None:
        self.queued = 0
        self._limits = limits
        self._full: deque[Write] = deque()
        self._partial: Write = []
        self._partial_length = self._partial_bytes = 0
        self._partial_since = 0.0

    @property
    def full_writes(self) -> int:
        return len(self._full)

    def add(self, batch: TrackedBatch, sizes: list[int], now: float) -> None:
        self.queued += len(sizes)
        if self._is_better_closed_than_filled(sizes):
            self._close_partial()
        ends, length, size = self._ends(sizes)
        *closing, last = batch.cut([end for end in [*ends, len(sizes)] if end])
        if ends and not ends[0]:  # not even the first message fits beside those that wait
            self._close_partial()
        for part in closing:
            self._partial.append(part)
            self._close_partial()
        if not self._partial:
            self._partial_since = now
        self._partial.append(last)
        self._partial_length, self._partial_bytes = length, size
        # Full, or with less room than its average message needs.
        if length >= self._limits.max_batch_messages or (self._limits.max_batch_bytes - size) * length < size:
            self._close_partial()

    def seconds_until_due(self, now: float) -> float | None:
        """When the partial write must leave; None if there is none."""
        return self._partial_since + self._limits.flush_period_millis / 1000 - now if self._partial else None

    def take(self, now: float, *, partial_too: bool) -> Write:
        """The oldest write that may leave; empty if there is none."""
        if not self._full and (due := self.seconds_until_due(now)) is not None and (partial_too or due <= 0):
            self._close_partial()
        write = self._full.popleft() if self._full else []
        self.queued -= length_of(write)
        return write

    def _is_better_closed_than_filled(self, sizes: list[int]) -> bool:
        """Cutting a batch copies it, which is not worth it to top up a write that is half full."""
        most_bytes = self._limits.max_batch_bytes
        return 2 * self._partial_bytes > most_bytes and most_bytes - self._partial_bytes < sum(sizes) <= most_bytes

    def _ends(self, sizes: list[int]) -> tuple[list[int], int, int]:
        """Where writes end among these messages, and the length and bytes of the one that is left open."""
        most_messages, most_bytes = self._limits.max_batch_messages, self._limits.max_batch_bytes
        length, size = self._partial_length, self._partial_bytes
        if length + len(sizes) <= most_messages and (total := size + sum(sizes)) <= most_bytes:
            return [], length + len(sizes), total
        totals, start, ends = list(accumulate(sizes, initial=0)), 0, list[int]()
        while True:
            end = min(bisect_right(totals, totals[start] + most_bytes - size) - 1, start + most_messages - length)
            end = max(end, start + (not length))  # a message that is larger than a write travels alone
            if end == len(sizes):
                return ends, length + end - start, size + totals[end] - totals[start]
            ends.append(end)
            start, length, size = end, 0, 0

    def _close_partial(self) -> None:
        self._full.append(self._partial)
        self._partial, self._partial_length, self._partial_bytes = [], 0, 0
