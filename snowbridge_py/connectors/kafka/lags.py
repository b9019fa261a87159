"""Measures how many records of each claimed partition are not yet finished."""

import contextlib
import threading
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from snowbridge_py.connectors.kafka.commits import Claim

_SECONDS_BETWEEN = 3
_ASKING_SECONDS = 0.25


class OffsetLags:
    def __init__(self, claims: Mapping[tuple[str, int], Claim], lock: threading.Condition) -> None:
        self._claims, self._lock = claims, lock
        self._due_at = 0.0

    def by_topic(self) -> dict[str, dict[int, int]]:
        """Any thread may call this method."""
        lags: dict[str, dict[int, int]] = {}
        for claim in list(self._claims.values()):
            if claim.lag is not None:
                lags.setdefault(claim.topic, {})[claim.partition] = claim.lag
        return lags

    def measure_if_due(self, consumer: Any, *, is_paused: bool) -> None:
        """Each fetch tells where a log ends, so only a paused consumer must ask. It runs in the consumer's thread."""
        if (now := time.monotonic()) < self._due_at:
            return
        self._due_at = now + _SECONDS_BETWEEN
        for claim in sorted(self._claims.values(), key=lambda claim: claim.measured_at):
            if time.monotonic() - now >= _ASKING_SECONDS:  # The partitions that are left come first next time.
                return
            claim.measured_at = now
            with contextlib.suppress(KafkaException):  # The last figure stands while a broker is silent.
                self._measure(consumer, claim, is_paused)

    def _measure(self, consumer: Any, claim: Claim, is_paused: bool) -> None:
        partition = TopicPartition(claim.topic, claim.partition)
        first, end = consumer.get_watermark_offsets(partition, timeout=_ASKING_SECONDS, cached=not is_paused)
        if end < 0:
            return
        # Just after a pause, the client still holds the end that it saw before the pause.
        claim.log_end = end if is_paused else max(end, claim.log_end)
        with self._lock:
            finished_up_to = claim.begins_at if claim.resume_at is None else claim.resume_at
            is_idle = claim.all_finished
        if is_idle:  # A transaction's marker takes an offset, which only the client sees.
            finished_up_to = max(finished_up_to, consumer.position([partition])[0].offset)
        claim.lag = max(claim.log_end - max(finished_up_to, first, 0), 0)
