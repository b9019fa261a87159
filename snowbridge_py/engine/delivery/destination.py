"""A target with its queue, batching and retries. Each route, the filter target and the failure target have one."""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from snowbridge_py.engine.delivery.batcher import Batcher, batches_in, by_key
from snowbridge_py.engine.delivery.parts import Part
from snowbridge_py.engine.delivery.reports import WriteReports
from snowbridge_py.engine.delivery.retries import Schedules
from snowbridge_py.engine.delivery.triage import Triage
from snowbridge_py.engine.flow.acknowledgement import release
from snowbridge_py.engine.flow.budgets import Budget, Budgets
from snowbridge_py.engine.flow.tracking import TrackedBatch, length_of, one_by_one
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.monitoring.counters import Writes
from snowbridge_py.monitoring.status import TargetStatus
from snowbridge_py.plugin import (
    ACCEPTED,
    Failure,
    FatalError,
    Messages,
    Oversized,
    Refused,
    Retry,
    Target,
    Transform,
    WriteOutcome,
)
from snowbridge_py.support.changes import Changes
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log
from snowbridge_py.support.pace import Pace

# In these, each batch is a single message.
Rejected = Sequence[tuple[TrackedBatch, Failure | Oversized]]

# A source does not tell anybody when it begins to wait for acknowledgements.
LOOK_SECONDS = 0.05


@dataclass(frozen=True)
class Surroundings:
    """What all destinations of a run share."""

    budgets: Budgets
    stop: Callable[[str], None]
    # Whether the run is stopping or reloading, and so waits for all that a destination holds.
    is_draining: Callable[[], bool]
    # For a staged target's preparer. The function is told while a service that the step needs is down.
    new_pool: Callable[[Transform[Any], Callable[[str], None]], Pool]


class Destination:
    """Each message that it takes is stored, passed to `on_rejected`, or given up when the run stops."""

    def __init__(
        self,
        surroundings: Surroundings,
        target: Target[Any],
        *,
        schedules: Schedules,
        budget: Budget,
        writes: Writes,
        status: TargetStatus,
        is_awaited: Callable[[], bool],
        on_rejected: Callable[[Rejected], None] | None,
        on_stored: Callable[[TrackedBatch], None],
    ) -> None:
        """`is_awaited` says whether the source before this waits for acknowledgements.

        Without `on_rejected`, a message has nowhere else to go, so one that is refused stops the run.
        """
        self.target, self.status, self.changes = target, status, Changes()
        self.is_broken = self.input_has_ended = self.may_hand_back = False
        self.is_held = False  # While it is held, it starts no write.
        self._surroundings, self._budget, self._writes = surroundings, budget, writes
        self._is_awaited, self._on_rejected, self._on_stored = is_awaited, on_rejected, on_stored
        self._batcher = Batcher(target.limits)
        self._triage = Triage[TrackedBatch](schedules, target.limits.max_concurrent_batches, _deadline_of)
        self._reports = WriteReports(target.role, status, writes)
        self._pace = Pace(target.settings.max_requests_per_second)

    @property
    def is_writing(self) -> bool:
        return bool(self._triage.writing)

    @property
    def has_write_under_way(self) -> bool:
        return self.is_writing

    @property
    def is_failing(self) -> bool:
        """Whether it waits to try again. Parked messages do not count, since nothing waits for them."""
        return self.status.is_retrying

    @property
    def may_be_down(self) -> bool:
        return self.is_failing or self._triage.has_parked_without_a_witness

    @property
    def is_drained(self) -> bool:
        """Whether it holds nothing but parked messages."""
        return self._triage.has_only_parked and not (self._batcher.queued or self.is_writing)

    @property
    def is_well_supplied(self) -> bool:
        """Its next write is waiting already. A probe needs the newest messages too."""
        return self._batcher.full_writes > 0 and not self._triage.is_probing

    def follow(self, schedules: Schedules) -> None:
        self._triage.schedules = schedules

    def end_input(self) -> None:
        self.input_has_ended = True
        self.changes.notify()

    def submit(self, batch: TrackedBatch) -> None:
        batch.token.hold(batch.origins)
        self._budget.add(batch)
        sizes, limit = self._sizes(batch.messages), self.target.limits.max_message_bytes
        if max(sizes) <= limit:
            self._enqueue(batch, sizes)
            return
        for single, size in zip(one_by_one([batch]), sizes, strict=True):
            if size > limit:
                self._reject([(single, Oversized(limit, size))])
            else:
                self._enqueue(single, [size])

    async def run(self) -> None:
        """Write until cancelled."""
        clock = asyncio.get_running_loop().time
        async with asyncio.TaskGroup() as tasks:
            while True:
                now = clock()
                while not (self.is_held or self.is_broken) and (part := self._next_write(now)):
                    tasks.create_task(self._deliver(part))
                if self.is_broken or (self.may_hand_back and self._triage.waiting.parked and self.is_drained):
                    self._hand_back()
                due = min(self._triage.next_time(now), self._next_look(now))
                await self.changes.next(due - now if due < math.inf else None)

    def fail_the_parked(self) -> None:
        """Once `run` has ended, for a destination that was drained and whose messages can go to no other."""
        self._abandon_writes()
        self._reject(self._triage.take_what_went_wrong())

    def hand_over(self, successor: "Destination") -> None:
        """Once `run` has ended."""
        self._abandon_writes()
        for batch in (waiting := self._take_waiting()):
            successor.submit(batch)
        self._let_go(waiting)

    def _next_write(self, now: float) -> Part[TrackedBatch] | None:
        triage, batcher = self._triage, self._batcher
        while batcher.queued and triage.wants_more(now):
            if not (write := batcher.take(partial_too=not batcher.full_writes and self._partial_due_at() <= now)):
                break
            for messages in by_key(write) if self.target.groups_by_key else [write]:
                triage.add(messages)
        if self.input_has_ended and not (batcher.queued or self.may_hand_back):
            triage.end_input()
        return triage.next_write(now)

    def _partial_due_at(self) -> float:
        """When the batch that is not full may leave."""
        limits, since = self.target.limits, self._batcher.partial_since
        usual = since if self._wants_partial_batch() else since + limits.flush_period_millis / 1000
        if not limits.linger_millis:
            return usual
        if self._is_in_a_hurry() or self._surroundings.budgets.is_filled_by(self._budget):
            return since
        # A sender that waits for its answer must have time left for the write.
        return min(max(usual, since + limits.linger_millis / 1000), (since + self._batcher.partial_deadline) / 2)

    def _next_look(self, now: float) -> float:
        if not self._batcher.has_partial or (due := self._partial_due_at()) <= now:
            return math.inf
        return min(due, now + LOOK_SECONDS) if self.target.limits.linger_millis else due

    def _wants_partial_batch(self) -> bool:
        return self._triage.is_probing or not (self.is_writing or self._triage.waiting.held)

    def _is_in_a_hurry(self) -> bool:
        return self.input_has_ended or self._surroundings.is_draining() or self._is_awaited()

    def _sizes(self, messages: Messages) -> list[int]:
        return messages.sizes if type(self.target).size is Target.size else list(map(self.target.size, messages))

    def _enqueue(self, batch: TrackedBatch, sizes: list[int]) -> None:
        if alone := self.target.travels_alone:
            overfull = self.target.limits.max_batch_bytes + 1
            sizes = [overfull if alone(one) else size for one, size in zip(batch.messages, sizes, strict=True)]
        self._batcher.add(batch, sizes, asyncio.get_running_loop().time())
        self.changes.notify()

    async def _deliver(self, part: Part[TrackedBatch]) -> None:
        try:
            await self._write(part, Messages.joined([batch.messages for batch in batches_in(part.messages)]))
        except FatalError as error:
            self._triage.abandon(part)
            self._fail(str(error))
        self.changes.notify()

    async def _write(self, part: Part[TrackedBatch], messages: Messages) -> None:
        """One attempt, and its consequences. Raises FatalError."""
        await self._pace.turn()
        outcomes: Sequence[WriteOutcome]
        try:
            with self._reports.attempt():
                outcomes = await self.target.write(messages)
        except FatalError as error:
            log.error("Fatal write error detected", extra={"fields": {"error": error}}, exc_info=error)
            raise
        except Exception as error:
            outcomes = [Retry(Failure.at_target(describe_safely(error)))] * len(messages)
        self._settle(part, outcomes)

    def _settle(self, part: Part[TrackedBatch], outcomes: Sequence[WriteOutcome]) -> None:
        """Raises FatalError for outcomes that break the contract, and then has changed nothing."""
        written, is_first_try = part.messages, not part.first_wrong.begun
        if is_all_accepted := outcomes.count(ACCEPTED) == len(outcomes) == len(part):
            accepted = batches_in(written)
        else:
            _check(outcomes, len(part))
            outcomes = outcomes if self._on_rejected else list(map(_without_a_search, outcomes))
            accepted = [single for single, outcome in zip(written, outcomes, strict=True) if outcome is ACCEPTED]
        settled = self._triage.settle(part, outcomes, asyncio.get_running_loop().time())
        if settled.failed:
            self._reject(settled.failed)
        if accepted:
            self._store(accepted)
        if not is_all_accepted:
            self._reports.not_accepted(outcomes, settled, self._triage.is_probing, is_first_try)
        self._publish_status()
        if settled.must_stop:
            self._fail(self._reports.why_spent(outcomes, settled.spent_writes))

    def _publish_status(self) -> None:
        triage, status = self._triage, self.status
        status.is_retrying, status.parked = triage.is_retrying, len(triage.waiting.parked)
        status.troubled_since = triage.troubled_since

    def _store(self, accepted: list[TrackedBatch]) -> None:
        self.status.succeeded()
        self._writes.accepted += length_of(accepted)
        for batch in accepted:
            self._writes.latencies.written(batch.messages, time.time_ns())
            self._on_stored(batch)
        self._let_go(accepted)

    def _reject(self, rejected: Rejected) -> None:
        singles = [single for single, _ in rejected]
        if self._on_rejected:
            self._on_rejected(rejected)
            self._let_go(singles)
        elif rejected:
            self._surroundings.stop(f"the {self.status.name} refused a record: {rejected[0][1].cause[1]}")
            self._budget.remove(singles)

    def _fail(self, cause: str) -> None:
        self.is_broken = True
        self.changes.notify()
        self._surroundings.stop(f"the {self.status.name} failed: {cause}")

    def _hand_back(self) -> None:
        """The messages stay unacknowledged, so that their source delivers them again."""
        if not self.is_broken:
            self._reports.handed_back(len(self._triage.waiting.parked))
        if waiting := self._take_waiting():
            self._budget.remove(waiting)
            self._publish_status()

    def _abandon_writes(self) -> None:
        for part in list(self._triage.writing):
            self._triage.abandon(part)

    def _take_waiting(self) -> list[TrackedBatch]:
        """In the order of arrival."""
        waiting = [batch for part in self._triage.take_waiting() for batch in batches_in(part.messages)]
        while write := self._batcher.take(partial_too=True):
            waiting += write.batches
        return waiting

    def _let_go(self, batches: list[TrackedBatch]) -> None:
        release([(batch.token, batch.origins) for batch in batches])
        self._budget.remove(batches)


def _deadline_of(messages: Collection[TrackedBatch]) -> float:
    last = batches_in(messages)[-1]
    return last.token.deadline(last.origins[-1])


def _check(outcomes: Sequence[object], count: int) -> None:
    if len(outcomes) != count:
        raise FatalError(f"it gave {len(outcomes)} outcomes for {count} messages")
    for outcome in outcomes:
        if not (outcome is ACCEPTED or isinstance(outcome, Retry | Refused | Failure | Oversized)):
            raise FatalError(f"it gave an outcome of type {type(outcome).__name__}")


def _without_a_search(outcome: WriteOutcome) -> WriteOutcome:
    """For the failure target. Its records cannot fail, so each that was found would only keep a write slot."""
    if isinstance(outcome, Retry):
        return Retry(outcome.failure, outcome.retry_class, outcome.after_seconds)
    if not isinstance(outcome, Refused) or outcome.is_certain:
        return outcome
    reason = outcome.reason
    return Retry(reason if isinstance(reason, Failure) else Failure.at_target(reason.cause[1]))
