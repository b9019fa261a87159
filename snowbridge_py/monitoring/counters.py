"""The one set of counters of a run. Counts only grow; spans and errors are emptied by each window."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from snowbridge_py.plugin.message import Cause, Message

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
        if starts:
            self.add(end - max(starts), end - min(starts))

    def take(self) -> tuple[int, int]:
        """Zeros if there was none. A source's clock may be ahead of ours, but no duration is negative."""
        (least, greatest), self._ends = self._ends or (0, 0), ()
        return max(least, 0), max(greatest, 0)


def count_causes(counted: Counter[Cause], causes: Iterable[tuple[Cause, int]]) -> None:
    for cause, count in causes:
        counted[cause if cause in counted or len(counted) < _MOST_CAUSES else _OTHER_CAUSES] += count


@dataclass
class Writes:
    """What one of the three targets has done."""

    attempts: int = 0
    accepted: int = 0
    failed: int = 0  # again for each attempt
    retries: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    by_bucket: list[int] = field(default_factory=lambda: [0] * (len(WRITE_SECONDS_BUCKETS) + 1))
    request: Span = field(default_factory=Span)
    since_read: Span = field(default_factory=Span)
    since_created: Span = field(default_factory=Span)
    failed_causes: Counter[Cause] = field(default_factory=Counter)

    def attempted(self, nanoseconds: int) -> None:
        self.attempts += 1
        self.seconds += nanoseconds / 10**9
        self.by_bucket[bisect_left(WRITE_SECONDS_BUCKETS, nanoseconds / 10**9)] += 1
        self.request.add(nanoseconds)

    def not_written(self, causes: list[Cause]) -> None:
        self.failed += len(causes)
        count_causes(self.failed_causes, Counter(causes).items())

    def written(self, messages: Sequence[Message], now_ns: int) -> None:
        self.accepted += len(messages)
        self.since_read.add_since([message.read_ns for message in messages], now_ns)
        self.since_created.add_since([message.created_ns for message in messages], now_ns)


@dataclass
class RecordWrites(Writes):
    record_causes: Counter[Cause] = field(default_factory=Counter)

    def written(self, messages: Sequence[Message], now_ns: int) -> None:
        self.accepted += len(messages)
        count_causes(self.record_causes, Counter(m.cause for m in messages if m.cause).items())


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


@dataclass
class Counters:
    steps: list[Tally]
    kept: Writes
    filtered: Writes = field(default_factory=Writes)
    failed: RecordWrites = field(default_factory=RecordWrites)
    read: int = 0
    acknowledged: int = 0
    messages_in_flight: int = 0
    bytes_in_flight: int = 0
    workers_replaced: int = 0
    in_chain: Span = field(default_factory=Span)
    # The latest read, and those before it that are in flight: `read` after each, and its first message's times.
    reads: deque[tuple[int, int, int]] = field(default_factory=deque)

    def count_read(self, count: int, first: Message) -> None:
        self.read += count
        self.reads.append((self.read, first.created_ns, first.read_ns))
        self.oldest_read()

    def oldest_read(self) -> tuple[int, int]:
        """When the oldest message in flight was made and read, taking acknowledgements to come in order."""
        while len(self.reads) > 1 and self.reads[0][0] <= self.acknowledged:
            self.reads.popleft()
        return self.reads[0][1:] if self.reads else (0, 0)

    def by_role(self) -> dict[str, Writes]:
        return {"target": self.kept, "filter_target": self.filtered, "failure_target": self.failed}

    def totals(self) -> dict[str, int]:
        return {
            "read": self.read,
            "kept": self.kept.accepted,
            "filtered": self.filtered.accepted,
            "failed": self.failed.accepted,
            "unacknowledged": self.read - self.acknowledged,
        }
