"""A target with its queue, batching and retries. Each route, the filter target and the failure target have one."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from snowbridge_py.engine.acknowledgement import release
from snowbridge_py.engine.batcher import Batcher, Write
from snowbridge_py.engine.budgets import Budget, Budgets
from snowbridge_py.engine.delivery import Delivery
from snowbridge_py.engine.retries import Schedules
from snowbridge_py.engine.suspects import Suspects
from snowbridge_py.engine.tracking import TrackedBatch, length_of, one_by_one
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.monitoring.counters import Writes
from snowbridge_py.monitoring.status import BatchStatus, TargetStatus
from snowbridge_py.plugin import (
    ACCEPTED,
    Failure,
    FatalError,
    Messages,
    Oversized,
    Retry,
    Target,
    Transform,
    WriteOutcome,
)
from snowbridge_py.plugin.outcomes import RetryClass
from snowbridge_py.support.changes import Changes
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log
from snowbridge_py.support.pace import Pace

# In these, each batch is a single message.
Rejected = Sequence[tuple[TrackedBatch, Failure | Oversized]]
Retries = list[tuple[TrackedBatch, Retry]]


@dataclass(frozen=True)
class Surroundings:
    """What all destinations of a run share."""

    budgets: Budgets
    stop: Callable[[str], None]
    # Whether the run is stopping or reloading, and so waits for all that a destination holds.
    is_draining: Callable[[], bool]
    # For a staged target's preparer.
    new_pool: Callable[[Transform[Any]], Pool]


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
        on_rejected: Callable[[Rejected], None] | None,
        on_stored: Callable[[TrackedBatch], None] | None = None,
    ) -> None:
        """Without `on_rejected`, a message has nowhere else to go, so one that is refused stops the run."""
        self.schedules, self.status = schedules, status
        self.changes = Changes()
        self.suspects = Suspects(self) if on_rejected else None
        self.is_broken = self.input_has_ended = self.may_hand_back = False
        # Writes are numbered as they start, so that "accepted after that refusal" is a comparison.
        self.writes_started = self.last_accepted_write = 0
        self._surroundings, self._target, self._budget, self._writes = surroundings, target, budget, writes
        self._on_rejected, self._on_stored = on_rejected, on_stored
        self._batcher = Batcher(target.limits)
        self._slots = target.limits.max_concurrent_batches
        self._slots_in_use = 0
        self._writing = asyncio.Semaphore(self._slots)  # a suspect has no slot, but its write counts too
        self._pace = Pace(target.settings.max_requests_per_second)
        self.is_held = False  # it starts no write
        self._for_successor: list[tuple[int, Write]] | None = None
        self._delivery_numbers = itertools.count(1)

    @property
    def target(self) -> Target[Any]:
        return self._target

    @property
    def is_writing(self) -> bool:
        return bool(self._slots_in_use or self._budget.staged or (self.suspects and self.suspects.count))

    @property
    def is_draining(self) -> bool:
        return self._surroundings.is_draining()

    @property
    def queued(self) -> int:
        return self._batcher.queued

    @property
    def is_well_supplied(self) -> bool:
        """Its next write is waiting already."""
        return self._batcher.full_writes > 0 and not (self.suspects and self.suspects.count)

    @property
    def can_get_no_witness(self) -> bool:
        """Nothing but suspects is left, and nothing more can come."""
        is_idle = not (self._slots_in_use or self.queued)
        return is_idle and (self.input_has_ended or self._surroundings.budgets.is_filled_by(self._budget))

    @property
    def is_empty_or_failing(self) -> bool:
        return self.is_failing or not (self._budget.messages or self._budget.staged)

    @property
    def is_failing(self) -> bool:
        return any(batch.failing_since for batch in self.status.batches)

    def end_input(self) -> None:
        self.input_has_ended = True
        self.changes.notify()

    def submit(self, batch: TrackedBatch) -> None:
        batch.token.hold(batch.origins)
        self._budget.add(batch)
        sizes, limit = self._sizes(batch.messages), self._target.limits.max_message_bytes
        if max(sizes) <= limit:
            self._enqueue(batch, sizes)
            return
        for single, size in zip(one_by_one([batch]), sizes, strict=True):
            if size > limit:
                self.reject([(single, Oversized(limit, size))])
            else:
                self._enqueue(single, [size])

    async def run(self) -> None:
        """Write until cancelled."""
        clock = asyncio.get_running_loop().time
        async with asyncio.TaskGroup() as tasks:
            if self.suspects:
                tasks.create_task(self.suspects.run())
            while True:
                while self._slots_in_use < self._slots and not self.is_held:
                    if not (write := self._batcher.take(clock(), partial_too=self._wants_partial_batch())):
                        break
                    self._slots_in_use += 1
                    tasks.create_task(self._deliver(write))
                has_free_slot = self._slots_in_use < self._slots and not self.is_held
                await self.changes.next(self._batcher.seconds_until_due(clock()) if has_free_slot else None)

    async def write(self, write: Write, status: BatchStatus) -> Retries:
        """One attempt. It settles what it can, and returns what must be written again. Raises FatalError."""
        messages = Messages.joined([batch.messages for batch in write])
        async with self._writing:
            await self._pace.turn()
            self.writes_started = number = self.writes_started + 1
            outcomes = await self._attempt(messages, status)
        return self._settle(write, outcomes, number, status)

    def _settle(self, write: Write, outcomes: Sequence[WriteOutcome], number: int, status: BatchStatus) -> Retries:
        if outcomes.count(ACCEPTED) == len(outcomes):
            self._store(write, number, status)
            return []
        pairs = list(zip(one_by_one(write), outcomes, strict=True))
        retries = [(single, outcome) for single, outcome in pairs if isinstance(outcome, Retry)]
        if rejected := [(single, outcome) for single, outcome in pairs if isinstance(outcome, Failure | Oversized)]:
            self.reject(rejected)
            if not retries:
                self.status.refused(status)
        if accepted := [single for single, outcome in pairs if outcome is ACCEPTED]:
            self._store(accepted, number, status)
        if retries:
            self._writes.not_written([retry.failure.cause for _, retry in retries])
            worst = max((retry for _, retry in retries), key=lambda retry: retry.retry_class == "setup")
            self.status.failed(status, worst.failure, setup=worst.retry_class == "setup")
        return retries

    def reject(self, rejected: Rejected) -> None:
        singles = [single for single, _ in rejected]
        if self._on_rejected:
            self._on_rejected(rejected)
            self._let_go(singles)
        else:
            self._surroundings.stop(f"the {self.status.name} refused a record: {rejected[0][1].cause[1]}")
            self.give_up(singles)

    def give_up(self, batches: Write, delivery_number: int = 0) -> None:
        """They stay unacknowledged. A successor gets them in the order in which their deliveries began."""
        if self._for_successor is None:
            self._budget.remove(batches)
        else:
            self._for_successor.append((delivery_number, batches))

    def retire(self) -> None:
        """Its writes end after their current attempt, and what they have not stored is kept for `hand_over`."""
        self._for_successor, self.is_held, self.is_broken = [], True, True
        self.changes.notify()

    def hand_over(self, successor: "Destination") -> None:
        """Once `run` has ended."""
        if self.suspects:
            self.suspects.give_up()
        waiting = [batch for _, batches in sorted(self._for_successor or [], key=itemgetter(0)) for batch in batches]
        while write := self._batcher.take(0, partial_too=True):
            waiting += write
        for batch in waiting:
            successor.submit(batch)
        self._let_go(waiting)

    def fail(self, error: FatalError) -> None:
        self.is_broken = True
        self.changes.notify()
        self._surroundings.stop(f"the {self.status.name} failed: {error}")

    def count_failed_write(self, retry: Retry, failed_writes: Counter[RetryClass]) -> float | None:
        """Returns the seconds to wait, or None if the attempts of that class are spent."""
        kind = retry.retry_class
        failed_writes[kind] += 1
        if (wait := self.schedules[kind].wait_after(failed_writes[kind], retry.after_seconds)) is None:
            return None
        self._writes.retries[kind] += 1
        is_news = failed_writes[kind] == 1 or kind == "setup"
        text = f"{kind.title()} target write error. Retrying." if is_news else f"Retry failed with a {kind} error"
        self.warn(text, retry.failure)
        return wait

    def end_attempts(self, spent: Retries, failed_writes: Counter[RetryClass], advice: str = "") -> None:
        """Rejects these messages if their class allows it, and else raises FatalError."""
        for _, retry in spent:
            if not self.schedules[retry.retry_class].invalid_after_max:
                cause = " ".join(filter(None, retry.failure.cause))
                raise FatalError(
                    f"{failed_writes[retry.retry_class]} writes failed; the last error was: {cause}{advice}"
                )
        self.warn("Target write failed after retries; the messages go to the failure target", spent[0][1].failure)
        self.reject([(single, retry.failure) for single, retry in spent])

    def warn(self, text: str, failure: Failure) -> None:
        fields = {"error": failure.description, "code": failure.code, "role": self._target.role}
        log.warning(text, extra={"fields": fields | ({"route": self.status.route} if self.status.route else {})})

    def _wants_partial_batch(self) -> bool:
        return not self._slots_in_use

    def _sizes(self, messages: Messages) -> list[int]:
        return messages.sizes if type(self._target).size is Target.size else list(map(self._target.size, messages))

    def _enqueue(self, batch: TrackedBatch, sizes: list[int]) -> None:
        if alone := self._target.travels_alone:
            overfull = self._target.limits.max_batch_bytes + 1
            sizes = [overfull if alone(one) else size for one, size in zip(batch.messages, sizes, strict=True)]
        self._batcher.add(batch, sizes, asyncio.get_running_loop().time())
        self.changes.notify()

    async def _deliver(self, write: Write) -> None:
        await Delivery(self, write, next(self._delivery_numbers)).run()
        self._slots_in_use -= 1
        self.changes.notify()

    async def _attempt(self, messages: Messages, status: BatchStatus) -> Sequence[WriteOutcome]:
        status.attempt_started = started = time.monotonic()
        try:
            outcomes = await self._target.write(messages)
        except FatalError as error:
            log.error("Fatal write error detected", extra={"fields": {"error": error}}, exc_info=error)
            raise
        except Exception as error:
            return [Retry(Failure.at_target(describe_safely(error)))] * len(messages)
        finally:
            status.attempt_started = None
            self._writes.attempted(int((time.monotonic() - started) * 10**9))
        if len(outcomes) != len(messages):
            raise FatalError(f"it gave {len(outcomes)} outcomes for {len(messages)} messages")
        for outcome in outcomes if outcomes.count(ACCEPTED) != len(outcomes) else ():
            if not (outcome is ACCEPTED or isinstance(outcome, Retry | Failure | Oversized)):
                raise FatalError(f"it gave an outcome of type {type(outcome).__name__}")
        return outcomes

    def _store(self, accepted: Write, number: int, status: BatchStatus) -> None:
        self.status.succeeded(status)
        self._writes.accepted += length_of(accepted)
        for batch in accepted:
            self._writes.latencies.written(batch.messages, time.time_ns())
            if self._on_stored:
                self._on_stored(batch)
        self._let_go(accepted)
        self.last_accepted_write = max(self.last_accepted_write, number)
        if self.suspects:
            self.suspects.saw_accepted_write()

    def _let_go(self, batches: Write) -> None:
        release([(batch.token, batch.origins) for batch in batches])
        self._budget.remove(batches)
