"""Cuts a stream of messages into batches within a target's limits."""

import time
from collections import deque
from collections.abc import Iterable

from snowbridge_py.plugin import Limits, Message


class Batcher:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._full: deque[list[Message]] = deque()
        self._partial: list[Message] = []
        self._partial_bytes = 0
        self._partial_since = 0.0

    def add(self, sized: Iterable[tuple[Message, int]]) -> None:
        most_messages, most_bytes = self._limits.max_batch_messages, self._limits.max_batch_bytes
        batch, size = self._partial, self._partial_bytes
        waiting = batch or None
        for message, message_size in sized:
            if batch and (size + message_size > most_bytes or len(batch) >= most_messages):
                self._full.append(batch)
                batch, size = [], 0
            batch.append(message)
            size += message_size
        # Full, or with less room than its average message needs.
        if batch and (len(batch) >= most_messages or (most_bytes - size) * len(batch) < size):
            self._full.append(batch)
            batch, size = [], 0
        if batch is not waiting:
            self._partial_since = time.monotonic()
        self._partial, self._partial_bytes = batch, size

    def seconds_until_due(self) -> float | None:
        """When the partial batch must leave; None if there is none."""
        if not self._partial:
            return None
        return self._partial_since + self._limits.flush_period_millis / 1000 - time.monotonic()

    def take(self, *, partial_too: bool) -> list[Message]:
        """The oldest batch that may leave; empty if there is none."""
        if self._full:
            return self._full.popleft()
        due = self.seconds_until_due()
        if due is None or (due > 0 and not partial_too):
            return []
        batch, self._partial, self._partial_bytes = self._partial, [], 0
        return batch
