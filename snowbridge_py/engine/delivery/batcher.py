"""Cuts a stream of messages into writes within a target's limits."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterator
from itertools import accumulate

from snowbridge_py.engine.flow.tracking import TrackedBatch, length_of, one_by_one
from snowbridge_py.plugin import Limits


class Write(Collection[TrackedBatch]):
    """The messages of one write. Cutting their batches into single messages is slow, so it is done only on demand."""

    def __init__(self, batches: list[TrackedBatch]) -> None:
        self.batches, self._length = batches, length_of(batches)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[TrackedBatch]:
        if len(self.batches) < self._length:
            self.batches = one_by_one(self.batches)
        return iter(self.batches)

    def __contains__(self, single: object) -> bool:
        return single in list(self)


def batches_in(messages: Collection[TrackedBatch]) -> list[TrackedBatch]:
    return messages.batches if isinstance(messages, Write) else list(messages)


def by_key(write: Write) -> list[list[TrackedBatch]]:
    """Group the messages by key. Messages without a key may be of different people, so each forms its own group."""
    groups: dict[bytes | int, list[TrackedBatch]] = {}
    for at, single in enumerate(write):
        extras = single.messages.extras[0]
        groups.setdefault(extras.key if extras and extras.key else at, []).append(single)
    return list(groups.values())


class Batcher:
    def __init__(self, limits: Limits) -> None:
        self.queued = 0
        self._limits = limits
        self._full: deque[Write] = deque()
        self._partial: list[TrackedBatch] = []
        self._partial_length = self._partial_bytes = 0
        self.partial_since = 0.0
        # Only a batch that lingers needs to know when the first of its senders gives up.
        self.partial_deadline = math.inf

    @property
    def full_writes(self) -> int:
        return len(self._full)

    @property
    def has_partial(self) -> bool:
        return bool(self._partial)

    def batches(self) -> list[TrackedBatch]:
        return [batch for write in self._full for batch in write.batches] + self._partial

    def oldest(self) -> list[TrackedBatch]:
        """Return the batch that has waited longest, or none."""
        return (self._full[0].batches if self._full else self._partial)[:1]

    def add(self, batch: TrackedBatch, sizes: list[int], now: float) -> None:
        self.queued += len(sizes)
        if self._is_better_closed_than_filled(sizes):
            self._close_partial()
        ends, length, size = self._ends(sizes)
        *closing, last = batch.cut([end for end in [*ends, len(sizes)] if end])
        if ends and not ends[0]:  # Not even the first message fits beside the waiting messages.
            self._close_partial()
        for part in closing:
            self._partial.append(part)
            self._close_partial()
        if not self._partial:
            self.partial_since, self.partial_deadline = now, math.inf
        if self._limits.linger_millis:
            self.partial_deadline = min(self.partial_deadline, *map(last.token.deadline, last.origins))
        self._partial.append(last)
        self._partial_length, self._partial_bytes = length, size
        # A write also counts as full when it has less room than its average message needs.
        if length >= self._limits.max_batch_messages or (self._limits.max_batch_bytes - size) * length < size:
            self._close_partial()

    def take(self, *, partial_too: bool) -> Write | None:
        """Return the oldest write that may leave."""
        if partial_too and self._partial and not self._full:
            self._close_partial()
        if not self._full:
            return None
        self.queued -= len(self._full[0])
        return self._full.popleft()

    def _is_better_closed_than_filled(self, sizes: list[int]) -> bool:
        """Cutting a batch copies it, which is not worth it to top up a write that is half full."""
        most_bytes = self._limits.max_batch_bytes
        return 2 * self._partial_bytes > most_bytes and most_bytes - self._partial_bytes < sum(sizes) <= most_bytes

    def _ends(self, sizes: list[int]) -> tuple[list[int], int, int]:
        """Return where writes end among these messages, and the length and bytes of the write that stays open."""
        most_messages, most_bytes = self._limits.max_batch_messages, self._limits.max_batch_bytes
        length, size = self._partial_length, self._partial_bytes
        if length + len(sizes) <= most_messages and (total := size + sum(sizes)) <= most_bytes:
            return [], length + len(sizes), total
        totals, start, ends = list(accumulate(sizes, initial=0)), 0, list[int]()
        while True:
            end = min(bisect_right(totals, totals[start] + most_bytes - size) - 1, start + most_messages - length)
            end = max(end, start if length else start + 1)  # A message that is larger than a write travels alone.
            if end == len(sizes):
                return ends, length + end - start, size + totals[end] - totals[start]
            ends.append(end)
            start, length, size = end, 0, 0

    def _close_partial(self) -> None:
        self._full.append(Write(self._partial))
        self._partial, self._partial_length, self._partial_bytes = [], 0, 0
