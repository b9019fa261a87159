"""The messages that a target has yet to accept, and where each of them waits."""

import heapq
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from snowbridge_py.plugin.outcomes import Failure, Oversized, RetryClass

M = TypeVar("M")


class Moment(NamedTuple):
    """A time, and the counts of `Evidence` at that time."""

    time: float = 0
    begun: int = 0
    accepted: int = 0
    failed_by_chance: int = 0


_NOT_YET = Moment()


@dataclass(eq=False, slots=True)
class Part(Generic[M]):
    """Messages that are written together: a batch, or a piece of one. `places` numbers them in the order of arrival."""

    messages: Collection[M]
    places: Sequence[int]
    parent: "Part[M] | None" = None
    # A piece inherits the next four fields from its parent.
    reason: Failure | Oversized | None = None
    first_wrong: Moment = _NOT_YET
    failures_with_parents: int = 0
    accepted_before_last_failure: int = -1
    # `written` is the moment at which the part's latest write began.
    written: Moment = _NOT_YET
    unaccepted: int = 0
    failures: int = 0
    strikes: int = 0
    failures_since_strike: int = 0
    was_refused: bool = False
    # While all the part's writes are refused, `refused_since` is how many writes had begun at the first refusal.
    refused_since: int | None = None
    # A second opinion is a write that began after the part's own refusal and after a witness of that refusal.
    is_second_opinion: bool = False
    # The span of a parked message runs from its first failure that had a witness.
    suspected_since: float = math.inf
    # A parked message that has its evidence needs only time, so its further failures are no sign of an outage.
    needs_only_time: bool = False
    # `tries` counts the answered failures that came on the schedule, and `attempts` the unanswered ones.
    tries: int = 0
    next_try_at: float = -math.inf
    attempts: dict[RetryClass, int] = field(default_factory=dict)
    # `waits` counts the times that the target only waited for another service.
    waits: int = 0
    # A part that lets others pass is set aside until its next write begins.
    is_set_aside: bool = False
    wake_at: float = math.inf

    def __post_init__(self) -> None:
        self.unaccepted = len(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __lt__(self, other: "Part[M]") -> bool:
        return self.places[0] < other.places[0]

    def split(self, pieces: Iterable[Sequence[int]]) -> list["Part[M]"]:
        """Return a part for each list of positions. This part gives up its messages, and remains as their history."""
        messages, self.messages = list(self.messages), ()
        inherited = self, self.reason, self.first_wrong, self.failures_with_parents, self.accepted_before_last_failure
        return [Part([messages[at] for at in piece], [self.places[at] for at in piece], *inherited) for piece in pieces]

    def split_evenly(self, count: int) -> list["Part[M]"]:
        return self.split(range(len(self) * at // count, len(self) * (at + 1) // count) for at in range(count))

    def join(self, other: "Part[M]") -> None:
        """Take the other part's messages, and the higher of each count. This part must have no parent."""
        both = sorted(zip([*self.places, *other.places], [*self.messages, *other.messages], strict=True))
        self.places, self.messages = [place for place, _ in both], [message for _, message in both]
        self.unaccepted, other.messages = len(both), ()
        self.waits = max(self.waits, other.waits)
        self.attempts |= {kind: max(count, self.attempts.get(kind, 0)) for kind, count in other.attempts.items()}

    def history(self) -> Iterator["Part[M]"]:
        """Yield a lone message's part, and each ancestor whose other messages have all been accepted since."""
        part: Part[M] | None = self
        while part and part.unaccepted == 1:
            yield part
            part = part.parent


class Waiting(Generic[M]):
    """A part is queued, held in its write slot until a time, resting outside the slots until a time, or parked."""

    def __init__(self) -> None:
        self.queue: list[Part[M]] = []  # The queue is a heap, with the oldest part first.
        self.held: list[Part[M]] = []
        self.resting: set[Part[M]] = set()
        # The two dicts serve as ordered sets. A message stays parked while it is retested.
        self.parked: dict[Part[M], None] = {}
        self._awaiting_witness: dict[Part[M], None] = {}
        self.retests: deque[Part[M]] = deque()
        self._alarms: list[tuple[float, Part[M]]] = []

    def enqueue(self, *parts: Part[M]) -> None:
        for part in parts:
            heapq.heappush(self.queue, part)

    def hold(self, part: Part[M], until: float) -> None:
        self.parked.pop(part, None)
        part.wake_at = until
        self.held.append(part)

    def rest(self, part: Part[M], until: float) -> None:
        self.resting.add(part)
        self._set_alarm(part, until)

    def park(self, part: Part[M], until: float, *, or_until_a_witness: bool) -> None:
        self.parked[part] = None
        if or_until_a_witness:
            self._awaiting_witness[part] = None
        self._set_alarm(part, until)

    def wake(self, now: float) -> None:
        while self._alarms and self._alarms[0][0] <= now:
            time, part = heapq.heappop(self._alarms)
            if part in self.resting:
                self.resting.remove(part)
                self.enqueue(part)
            elif part.wake_at == time and part in self.parked:  # A witness may have woken the part before its alarm.
                self._retest(part)

    def wake_for_a_witness(self) -> None:
        for part in list(self._awaiting_witness):
            self._retest(part)

    def wake_times(self) -> list[float]:
        return [part.wake_at for part in self.held] + [time for time, _ in self._alarms[:1]]

    def take_queued(self, most_messages: float) -> Part[M]:
        if (most_messages := max(most_messages, 1)) < len(self.queue[0]):
            too_large = heapq.heappop(self.queue)
            self.enqueue(*too_large.split_evenly(math.ceil(len(too_large) / int(most_messages))))
        return heapq.heappop(self.queue)

    def take_one_queued(self, share: float) -> Part[M]:
        """Take the message that lies about that share of the queue before the queue's end."""
        self.queue.sort()
        ends = list(accumulate(map(len, self.queue)))
        position = ends[-1] - 1 - int(share * ends[-1])
        part = self.queue.pop(index := bisect_right(ends, position))
        if len(part) > 1:
            at = position - ends[index] + len(part)
            part, *others = part.split(filter(None, [[at], range(at), range(at + 1, len(part))]))
            self.enqueue(*others)
        return part

    def take_held(self, now: float) -> Part[M] | None:
        if not self.held or (first := min(self.held, key=lambda part: part.wake_at)).wake_at > now:
            return None
        self.held.remove(first)
        return first

    def oldest_is_a_retest(self) -> bool:
        self.retests = deque(sorted(self.retests))
        return self.retests[0] < self.queue[0]

    def all(self) -> list[Part[M]]:
        return [*self.queue, *self.held, *self.resting, *self.parked]

    def take_all(self) -> list[Part[M]]:
        """Remove and return all parts, in the order of arrival."""
        parts = sorted(self.all())
        self.queue, self.held, self.resting, self.parked = [], [], set(), {}
        self._awaiting_witness, self.retests, self._alarms = {}, deque(), []
        return parts

    def _set_alarm(self, part: Part[M], time: float) -> None:
        part.wake_at = time
        heapq.heappush(self._alarms, (time, part))

    def _retest(self, part: Part[M]) -> None:
        part.wake_at = math.inf
        self._awaiting_witness.pop(part, None)
        if part.needs_only_time:
            self.retests.appendleft(part)
        else:
            self.retests.append(part)
