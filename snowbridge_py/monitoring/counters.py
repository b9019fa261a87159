"""The live counters of a run. Counts only grow, while each reporting period empties the timers and the causes."""

import contextlib
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

import msgspec

from snowbridge_py.monitoring.cause_counts import CauseCounts
from snowbridge_py.monitoring.snapshot import WriteCounts, merged
from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plugin.outcomes import ErrorLabel
from snowbridge_py.snowplow.values import timestamp
from snowbridge_py.support.request_counts import SECONDS_BUCKETS

IDLE_AFTER_SECONDS = 10
# The causes need a limit because, without `metadata_safe_mode`, each response can have its own description.
_MOST_CAUSES = 100
_MOST_SAMPLES = 10
_OTHER_CAUSES = ("", "other errors")
_TSTAMP_COLUMN = 3


class Span:
    """The least and greatest of some durations, in nanoseconds."""

    def __init__(self) -> None:
        self._ends: tuple[int, ...] = ()

    def add(self, *durations: int) -> None:
        candidates = (*self._ends, *durations)
        self._ends = (min(candidates), max(candidates))

    def add_since(self, starts: list[int], end: int) -> None:
        # The messages of a batch usually share one start, and `count` is many times faster than `min` and `max`.
        if starts and starts.count(starts[0]) == len(starts):
            self.add(end - starts[0])
        elif starts:
            self.add(end - max(starts), end - min(starts))

    def take(self) -> tuple[int, int]:
        """Empty the span and return its ends, or zeros if it was empty."""
        least, greatest = self._ends or (0, 0)
        self._ends = ()
        return max(least, 0), max(greatest, 0)  # A source's clock may be ahead of ours.


@dataclass
class Latencies:
    """The timers of writes. All routes share one set, because Snowbridge has only one target."""

    request: Span = field(default_factory=Span)
    since_read: Span = field(default_factory=Span)
    since_created: Span = field(default_factory=Span)


@dataclass
class EndToEnd:
    """The timer that `enable_e2e_latency` adds. It runs from an event's `collector_tstamp` to the event's write."""

    since_collected: Span = field(default_factory=Span)
    met_other_data: bool = False

    def written(self, originals: Sequence[bytes], now_ns: int) -> None:
        try:
            # Timestamps sort as text in the order of their times, so only the least and the greatest need parsing.
            texts = [data.split(b"\t", _TSTAMP_COLUMN + 1)[_TSTAMP_COLUMN] for data in originals]
            times = [_nanoseconds(min(texts)), _nanoseconds(max(texts))] if texts else []
        except (IndexError, ValueError):
            self.met_other_data, times = True, []
            for data in originals:
                with contextlib.suppress(IndexError, ValueError):
                    times.append(_nanoseconds(data.split(b"\t", _TSTAMP_COLUMN + 1)[_TSTAMP_COLUMN]))
        self.since_collected.add_since(times, now_ns)


def _nanoseconds(text: bytes) -> int:
    return round(datetime.fromisoformat(timestamp(text.decode())).timestamp() * 10**6) * 1000


def count_causes(counted: Counter[ErrorLabel], causes: Iterable[tuple[ErrorLabel, int]]) -> None:
    for cause, count in causes:
        counted[cause if cause in counted or len(counted) < _MOST_CAUSES else _OTHER_CAUSES] += count


def keep_samples(kept: dict[ErrorLabel, bytes], samples: Iterable[tuple[ErrorLabel, bytes]]) -> None:
    """Keep the first sample of each of the first causes."""
    for cause, sample in samples:
        if len(kept) < _MOST_SAMPLES:
            kept.setdefault(cause, sample)


class Writes(WriteCounts):
    """The counts of one target, together with the timers and causes of the current reporting period."""

    latencies: Latencies = msgspec.field(default_factory=Latencies)
    failed_causes: Counter[ErrorLabel] = msgspec.field(default_factory=Counter)

    def attempted(self, nanoseconds: int) -> None:
        self.attempts += 1
        self.seconds += nanoseconds / 10**9
        self.by_bucket[bisect_left(SECONDS_BUCKETS, nanoseconds / 10**9)] += 1
        self.latencies.request.add(nanoseconds)

    def not_written(self, causes: list[ErrorLabel]) -> None:
        self.failed += len(causes)
        count_causes(self.failed_causes, Counter(causes).items())


class Backlog(Protocol):
    @property
    def messages(self) -> int: ...
    @property
    def bytes(self) -> int: ...


class BufferView(Backlog, Protocol):
    name: str
    max_bytes: int

    @property
    def undelivered(self) -> int: ...
    @property
    def damaged_rows(self) -> int: ...
    @property
    def oldest_age_seconds(self) -> float: ...
    @property
    def disk_problem(self) -> str | None: ...
    def has_room(self, size: int = 0) -> bool: ...


@dataclass
class Reads:
    count: int = 0
    acknowledged: int = 0
    # Each pair says when a batch's first message was created and read. A batch is open until it is all acknowledged.
    open: dict[object, tuple[int, int]] = field(default_factory=dict)
    last: tuple[int, int] = (0, 0)

    def add(self, batch: object, length: int, created_ns: int, read_ns: int) -> None:
        self.count += length
        self.open[batch] = self.last = (created_ns, read_ns)

    def lag_seconds(self) -> float:
        """Return the age of the oldest open batch. Between batches, the last batch's age at its reading stands in."""
        created_ns, read_ns = next(iter(self.open.values()), self.last)
        now = time.time_ns()
        if not created_ns or (not self.open and now - read_ns >= IDLE_AFTER_SECONDS * 10**9):
            return 0
        return max((now if self.open else read_ns) - created_ns, 0) / 10**9


@dataclass
class Counters:
    steps: list[Tally]
    routes: dict[str, Writes] = field(default_factory=dict)
    route_latencies: Latencies = field(default_factory=Latencies)
    filtered: Writes = field(default_factory=Writes)
    failed: Writes = field(default_factory=Writes)
    route_causes: Counter[ErrorLabel] = field(default_factory=Counter)
    record_causes: Counter[ErrorLabel] = field(default_factory=Counter)
    record_samples: dict[ErrorLabel, bytes] = field(default_factory=dict)
    failures: CauseCounts = field(default_factory=CauseCounts)
    waits: CauseCounts = field(default_factory=CauseCounts)
    end_to_end: EndToEnd | None = None
    backlogs: Sequence[Backlog] = ()
    buffers: Mapping[str, BufferView] = field(default_factory=dict)
    reads: Reads = field(default_factory=Reads)
    workers_replaced: int = 0
    of_removed_routes: WriteCounts = field(default_factory=WriteCounts)  # A reload must not make any total fall.
    reloads: dict[str, int] = field(default_factory=lambda: {"done": 0, "refused": 0})
    last_reload_was_refused: bool = False
    in_chain: Span = field(default_factory=Span)

    @property
    def messages_in_flight(self) -> int:
        return sum(backlog.messages for backlog in self.backlogs)

    def by_role(self) -> dict[str, WriteCounts]:
        return {
            "target": merged(WriteCounts, [*self.routes.values(), self.of_removed_routes]),
            "filter_target": merged(WriteCounts, [self.filtered]),
            "failure_target": merged(WriteCounts, [self.failed]),
        }

    def totals(self) -> dict[str, int]:
        totals = {
            "read": self.reads.count,
            "kept": self.by_role()["target"].accepted,
            "filtered": self.filtered.accepted,
            "failed": self.failed.accepted,
            "unacknowledged": self.reads.count - self.reads.acknowledged,
        }
        if self.buffers:
            totals["buffered"] = sum(buffer.messages for buffer in self.buffers.values())
        return totals
