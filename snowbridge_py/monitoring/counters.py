"""The one set of counters of a run. Counts only grow; spans and errors are emptied by each window."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from snowbridge_py.plugin import Messages
from snowbridge_py.plugin.outcomes import Cause

if TYPE_CHECKING:
    from snowbridge_py.monitoring.end_to_end import EndToEnd

WRITE_SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
# Without `metadata_safe_mode`, each response can have its own description.
_MOST_CAUSES = 100
_OTHER_CAUSES = ("", "other errors")


class Span:
    """The least and greatest of some durations, in nanoseconds."""

    def __init__(self) -> None:
        self._ends: tuple[int, ...] = ()

    def add(self, *durations: int) -> None:
        both = (*self._ends, *durations)
        self._ends = (min(both), max(both))

    def add_since(self, starts: list[int], end: int) -> None:
        if starts and starts.count(starts[0]) == len(starts):  # as usual, and many times faster to tell
            self.add(end - starts[0])
        elif starts:
            self.add(end - max(starts), end - min(starts))

    def take(self) -> tuple[int, int]:
        """Zeros if there was none. A source's clock may be ahead of ours, but no duration is negative."""
        (least, greatest), self._ends = self._ends or (0, 0), ()
        return max(least, 0), max(greatest, 0)


def count_causes(counted: Counter[Cause], causes: Iterable[tuple[Cause, int]]) -> None:
    for cause, count in causes:
        counted[cause if cause in counted or len(counted) < _MOST_CAUSES else _OTHER_CAUSES] += count


@dataclass
class Latencies:
    """Snowbridge's timers. It has one target, so all routes share theirs."""

    request: Span = field(default_factory=Span)
    since_read: Span = field(default_factory=Span)
    since_created: Span = field(default_factory=Span)

    def written(self, messages: Messages, now_ns: int) -> None:
        self.since_read.add_since(messages.read_ns, now_ns)
        self.since_created.add_since(messages.created_ns, now_ns)


@dataclass
class Writes:
    """What one target has done."""

    latencies: Latencies = field(default_factory=Latencies)
    attempts: int = 0
    accepted: int = 0
    failed: int = 0  # again for each attempt
    retries: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    by_bucket: list[int] = field(default_factory=lambda: [0] * (len(WRITE_SECONDS_BUCKETS) + 1))
    records: int = 0  # of a route: the messages that failed on it, at a step or at the target
    failed_causes: Counter[Cause] = field(default_factory=Counter)

    def attempted(self, nanoseconds: int) -> None:
        self.attempts += 1
        self.seconds += nanoseconds / 10**9
        self.by_bucket[bisect_left(WRITE_SECONDS_BUCKETS, nanoseconds / 10**9)] += 1
        self.latencies.request.add(nanoseconds)

    def not_written(self, causes: list[Cause]) -> None:
        self.failed += len(causes)
        count_causes(self.failed_causes, Counter(causes).items())


@dataclass
class Tally:
    """What one step has done. `kept` counts what it passed on, so each piece of a split."""

    given: int = 0
    kept: int = 0
    filtered: int = 0
    failed: int = 0
    seconds: float = 0

    def add(self, other: "Tally") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


class Backlog(Protocol):
    """What a part of the engine holds now. Monitoring only looks at it."""

    @property
    def messages(self) -> int: ...
    @property
    def bytes(self) -> int: ...


class BufferView(Protocol):
    """A buffer, as monitoring sees it."""

    name: str
    max_bytes: int

    @property
    def damaged_rows(self) -> int: ...
    @property
    def messages(self) -> int: ...
    @property
    def bytes(self) -> int: ...
    @property
    def oldest_age_seconds(self) -> float: ...
    @property
    def disk_problem(self) -> str | None: ...
    def has_room(self, size: int = 0) -> bool: ...


@dataclass
class Reads:
    """What one source has given."""

    count: int = 0
    acknowledged: int = 0
    # When its first message was made and read: for each batch that is not all acknowledged, and for the latest.
    open: dict[object, tuple[int, int]] = field(default_factory=dict)
    last: tuple[int, int] = (0, 0)

    def add(self, batch: object, length: int, created_ns: int, read_ns: int) -> None:
        self.count += length
        self.open[batch] = self.last = (created_ns, read_ns)


@dataclass
class Counters:
    steps: list[Tally]
    routes: dict[str, Writes] = field(default_factory=dict)
    route_latencies: Latencies = field(default_factory=Latencies)
    filtered: Writes = field(default_factory=Writes)
    failed: Writes = field(default_factory=Writes)
    record_causes: Counter[Cause] = field(default_factory=Counter)
    end_to_end: "EndToEnd | None" = None
    backlogs: Sequence[Backlog] = ()
    route_backlogs: Mapping[str, Backlog] = field(default_factory=dict)
    # By the name of its route; or AFTER_SOURCE.
    buffers: Mapping[str, BufferView] = field(default_factory=dict)
    reads: Reads = field(default_factory=Reads)
    workers_replaced: int = 0
    # So that no total ever falls.
    of_removed_routes: list[Writes] = field(default_factory=list)
    reloads: Counter[str] = field(default_factory=Counter)  # "done" and "refused"
    last_reload_was_refused: bool = False
    in_chain: Span = field(default_factory=Span)

    @property
    def messages_in_flight(self) -> int:
        return sum(backlog.messages for backlog in self.backlogs)

    def by_role(self) -> dict[str, list[Writes]]:
        routes = [*self.routes.values(), *self.of_removed_routes]
        return {"target": routes, "filter_target": [self.filtered], "failure_target": [self.failed]}

    def totals(self) -> dict[str, int]:
        return {
            "read": self.reads.count,
            "kept": sum(writes.accepted for writes in self.by_role()["target"]),
            "filtered": self.filtered.accepted,
            "failed": self.failed.accepted,
            "unacknowledged": self.reads.count - self.reads.acknowledged,
        } | ({"buffered": sum(buffer.messages for buffer in self.buffers.values())} if self.buffers else {})
