"""Messages that a target has refused alone. They wait outside the write slots until evidence decides their case.

A strike is a refusal that is followed by an accepted write of another message, the witness. An outage has no witnesses,
so it fails nothing. A target that fails at random does have them, so each retest must be refused several times.
"""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from snowbridge_py.engine.tracking import TrackedBatch
from snowbridge_py.monitoring.status import BatchStatus
from snowbridge_py.plugin import FatalError, Retry
from snowbridge_py.plugin.outcomes import RetryClass

if TYPE_CHECKING:
    from snowbridge_py.engine.destination import Destination, Retries

STRIKES = 3
# Three refusals alone would fail one good suspect in eight at a target that refuses half of all writes.
_WRITES_PER_RETEST = 8
_FEWEST_REFUSALS = 1 + (STRIKES - 1) * _WRITES_PER_RETEST
# A stop or a reload has a deadline, which a slow target would miss.
_RETEST_SECONDS_IN_A_DRAIN = 0.25
# For this long after a verdict, and until a recovery, one write is enough. Else a stream of bad messages would crawl.
_STEADY_SECONDS = 60
# More than the strikes need, since some of them may be bad too.
WITNESSES = 2 * STRIKES
# More different messages than this, all refused with none accepted, are taken for an outage.
MOST_WITHOUT_WITNESS = 8
# A target that fails at random refuses good messages several times in a row. Each recent sign of that asks for more.
_STRIKES_PER_SIGN, _MOST_SIGNS = 6, 6
# A sign is old after both. Time alone passes in the long waits of a target that mostly fails.
_SIGN_SECONDS, _SIGN_ACCEPTED_WRITES = 1800, 100
_MOST_REMEMBERED = 1000
_NO_WITNESS = (
    ". It refused the last {} messages one by one, and no other was left to show whether it is down. To send such "
    "messages to the failure target, set retry.transient.invalid_after_max"
)


def is_refusal(retry: Retry) -> bool:
    return retry.answered and retry.retry_class == "transient"


@dataclass(eq=False)
class Suspect:
    single: TrackedBatch
    retry: Retry
    # A write with a higher number than this began after the last refusal.
    refused_at: int
    retest_at: float
    refusals: int = 1
    strikes: int = 0
    # From writes that it shared with messages which were all accepted later.
    strikes_in_company: int = 0


class Suspects:
    def __init__(self, destination: "Destination") -> None:
        self._destination = destination
        # Deliveries that were refused, and may yet bring a suspect.
        self.in_doubt: set[object] = set()
        self._without_witness: list[Suspect] = []
        self._to_retest: list[Suspect] = []
        self._in_write: Suspect | None = None
        self._witness_in_write = False
        self._offering: set[object] = set()
        self._status = BatchStatus(holds_suspects=True)
        # Without a witness, they share one schedule, so an outage gets one request for each wait.
        self._failed_writes: Counter[RetryClass] = Counter()
        self._next_guess_at = self._hold_until = self._steady_until = 0.0
        # When refused messages were accepted after all: the time, and the count of accepted writes.
        self._recoveries: deque[tuple[float, int]] = deque(maxlen=_MOST_SIGNS)
        self._last_recovery = self._accepted_writes = 0
        self._convicted: deque[int] = deque(maxlen=_MOST_REMEMBERED)

    @property
    def strikes_needed(self) -> int:
        """One recovery is the end of an outage. More show a target that fails whatever it is sent."""
        signs = sum(
            _now() - at < _SIGN_SECONDS or self._accepted_writes - accepted < _SIGN_ACCEPTED_WRITES
            for at, accepted in self._recoveries
        )
        return STRIKES + _STRIKES_PER_SIGN * max(signs - 1, 0)

    @property
    def _refusals_needed(self) -> int:
        return max(_FEWEST_REFUSALS, self.strikes_needed)

    @property
    def count(self) -> int:
        return len(self._without_witness) + len(self._to_retest) + bool(self._in_write)

    @property
    def need_witnesses(self) -> bool:
        return bool(self.in_doubt or self.count)

    def have_room_for(self, count: int) -> bool:
        return len(self._without_witness) + bool(self._in_write) + count <= MOST_WITHOUT_WITNESS

    def overflow_seconds(self) -> float:
        return self._endless_wait(len(self._without_witness) - MOST_WITHOUT_WITNESS)

    def add(self, single: TrackedBatch, retry: Retry, failed_writes: int, status: BatchStatus) -> Suspect:
        destination = self._destination
        self._failed_writes["transient"] = max(self._failed_writes["transient"], failed_writes)
        if not self._without_witness:
            self._next_guess_at = _now() + self._endless_wait(self._failed_writes["transient"])
        destination.status.set_aside(status, self._status, is_outage=not self.have_room_for(1))
        suspect = Suspect(single, retry, destination.writes_started, _now() + self._endless_wait(1))
        self._without_witness.append(suspect)
        self._changed()
        return suspect

    def saw_recovery(self, refused_at: int) -> None:
        """All that this write held has been accepted since. Writes that failed side by side count as one."""
        self._steady_until = 0
        if refused_at > self._last_recovery:
            self._recoveries.append((_now(), self._accepted_writes))
            self._last_recovery = self._destination.writes_started

    def is_known(self, single: TrackedBatch) -> bool:
        """A sender whose request timed out sends the same message again, and must not wait for a new trial."""
        return bool(self._convicted) and hash(single.messages.lines) in self._convicted

    def saw_accepted_write(self) -> None:
        self._accepted_writes += 1
        if not self.count:
            return
        accepted = self._destination.last_accepted_write
        witnessed = [one for one in self._without_witness if one.refused_at < accepted]
        self._without_witness = [one for one in self._without_witness if one.refused_at >= accepted]
        for suspect in witnessed:
            suspect.strikes += 1
            if suspect.strikes < self.strikes_needed:
                self._to_retest.append(suspect)
            else:
                self._convict(suspect)
        self._failed_writes.clear()
        self._hold_until = 0
        self._next_guess_at = _now() + self._endless_wait(1)
        self._changed()

    @contextlib.asynccontextmanager
    async def witness_turn(self, delivery: object) -> AsyncIterator[bool]:
        """Waits until one write would give every suspect a strike, or until no witness is needed after all."""

        # Witnesses may be scarce, so searches that are under way get time to bring their suspects.
        patience_ends = _now() + self._endless_wait(STRIKES)

        def is_wanted() -> bool:
            is_busy = self._to_retest or self._in_write or self._witness_in_write
            return (
                bool(self._without_witness)
                and not is_busy
                and (self.in_doubt <= self._offering or _now() >= patience_ends)
            )

        def is_free() -> bool:
            others_are_in_doubt = self.in_doubt and delivery not in self.in_doubt
            return self._destination.is_broken or not (self.count or others_are_in_doubt)

        self._offering.add(delivery)
        while not (is_wanted() or is_free()):
            await self._destination.changes.next(patience_ends - _now() if _now() < patience_ends else None)
        self._offering.remove(delivery)
        if is_free():
            yield False
            return
        self._witness_in_write = True
        try:
            yield True
        finally:
            self._witness_in_write = False
            self._changed()

    async def run(self) -> None:
        """Until cancelled."""
        destination = self._destination
        while True:
            try:
                if self.count:
                    self._close_cases()
                waiting, due = self._next_in_line()
                if waiting and due <= _now():
                    await self._retest(waiting)
                else:
                    await destination.changes.next(due - _now() if waiting else None)
            except FatalError as error:
                destination.fail(error)

    def _next_in_line(self) -> tuple[list[Suspect], float]:
        if self._to_retest:
            return self._to_retest, max(self._to_retest[0].retest_at, self._hold_until)
        # A delivery that is in doubt is asking the same question already.
        return [] if self.in_doubt else self._without_witness, max(self._next_guess_at, self._hold_until)

    async def _retest(self, waiting: list[Suspect]) -> None:
        destination, is_guess = self._destination, waiting is not self._to_retest
        self._in_write = suspect = waiting.pop(0)
        is_steady = _now() < self._steady_until and self.strikes_needed == STRIKES
        # A guess may meet an outage, which must get no more requests.
        if retries := await self._write_while_refused(suspect, 1 if is_guess or is_steady else _WRITES_PER_RETEST):
            suspect.retry = retries[0][1]
            if is_refusal(suspect.retry):
                suspect.retest_at = _now() + self._endless_wait(1)
                self._without_witness.append(suspect)
                if is_guess:
                    destination.count_failed_write(suspect.retry, self._failed_writes)
                self._next_guess_at = _now() + self._endless_wait(self._failed_writes["transient"])
            elif (wait := destination.count_failed_write(suspect.retry, self._failed_writes)) is None:
                destination.end_attempts(retries, self._failed_writes)
            else:
                self._hold_until = _now() + wait
                (self._without_witness if is_guess else self._to_retest).insert(0, suspect)
        else:
            self.saw_recovery(suspect.refused_at)
        self._in_write = None
        self._changed()

    async def _write_while_refused(self, suspect: Suspect, most_writes: int) -> "Retries":
        destination, began = self._destination, _now()
        for _ in range(most_writes):
            retries = await destination.write([suspect.single], self._status)
            if not (retries and is_refusal(retries[0][1])):
                break
            suspect.refusals, suspect.refused_at = suspect.refusals + 1, destination.writes_started
            is_late = destination.is_draining and _now() - began > _RETEST_SECONDS_IN_A_DRAIN
            if is_late or destination.is_broken or suspect.refusals >= self._refusals_needed:
                break
        return retries

    def _close_cases(self) -> None:
        """For suspects that can wait no longer. Raises FatalError."""
        destination, schedule = self._destination, self._destination.schedules["transient"]
        are_spent = schedule.wait_after(self._failed_writes["transient"]) is None
        is_final = destination.can_get_no_witness and not self._to_retest
        if destination.is_broken:
            self.give_up()
        elif is_final and destination.may_hand_back:
            destination.warn(
                "Messages that the target refused go back to the source", self._without_witness[0].retry.failure
            )
            self.give_up()
        elif is_final and any(map(self._is_only_explanation, self._without_witness)):
            # Whatever a search keeps back, the bad message may be among the last that it tries.
            ripe = [one for one in self._without_witness if self._is_only_explanation(one) and one.refusals >= STRIKES]
            for suspect in ripe:
                self._without_witness.remove(suspect)
                self._convict(suspect)
                self._changed()
        elif are_spent and self._without_witness and (is_final or schedule.invalid_after_max):
            spent = [(one.single, one.retry) for one in self._without_witness]
            destination.end_attempts(spent, self._failed_writes, _NO_WITNESS.format(len(spent)))
            self._without_witness.clear()
            self._changed()

    def _is_only_explanation(self, suspect: Suspect) -> bool:
        """When the witnesses have run out, refusals stand in for the strikes that only rule out chance."""
        strikes = suspect.strikes + suspect.strikes_in_company
        return strikes >= self.strikes_needed or (strikes >= STRIKES and suspect.refusals >= self._refusals_needed)

    def _convict(self, suspect: Suspect) -> None:
        self._convicted.append(hash(suspect.single.messages.lines))
        self._steady_until = _now() + _STEADY_SECONDS
        self._destination.reject([(suspect.single, suspect.retry.failure)])

    def give_up(self) -> None:
        everyone = [*self._without_witness, *self._to_retest, *filter(None, [self._in_write])]
        self._without_witness, self._to_retest, self._in_write = [], [], None
        self._destination.give_up([suspect.single for suspect in everyone])
        self._changed()

    def _endless_wait(self, failed_writes: int) -> float:
        return replace(self._destination.schedules["transient"], writes=None).wait_after(failed_writes) or 0

    def _changed(self) -> None:
        if not self.count:
            self._failed_writes.clear()
        self._destination.status.count_suspects(self._status, self.count)
        self._destination.changes.notify()


def _now() -> float:
    return asyncio.get_running_loop().time()
