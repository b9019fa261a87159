"""A target with its queue, batching and retries. Each route, the filter target and the failure target have one."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from snowbridge_py.engine.buffer.redelivery import give_again
from snowbridge_py.engine.delivery.attempts import LISTED_MEANWHILE, Attempts
from snowbridge_py.engine.delivery.batcher import Batcher, batches_in, by_key
from snowbridge_py.engine.delivery.parts import Part
from snowbridge_py.engine.delivery.reports import WriteReports
from snowbridge_py.engine.delivery.retries import Schedules, failing_nothing
from snowbridge_py.engine.delivery.staging import LOOK_SECONDS, Stage, Staging
from snowbridge_py.engine.delivery.triage import Settled, Triage
from snowbridge_py.engine.flow.acknowledgement import release
from snowbridge_py.engine.flow.budgets import Budget, Budgets
from snowbridge_py.engine.flow.sifting import Replacements
from snowbridge_py.engine.flow.tracking import TrackedBatch, one_by_one
from snowbridge_py.engine.workers.encoder_calls import EncoderCalls
from snowbridge_py.monitoring.counters import Writes
from snowbridge_py.monitoring.status import Holdings, TargetStatus
from snowbridge_py.plan.second_look import SecondLook
from snowbridge_py.plugin import ACCEPTED, Failure, FatalError, Messages, Oversized, StagedTarget, Target, WriteOutcome
from snowbridge_py.plugin.outcomes import is_unsent, reason_of
from snowbridge_py.support.allocator import give_back_freed_memory
from snowbridge_py.support.changes import Changes
from snowbridge_py.support.logs import RareWarnings

_STRAGGLER_SECONDS = 1

# Each batch in this sequence is a single message.
Rejected = Sequence[tuple[TrackedBatch, Failure | Oversized]]


@dataclass(frozen=True)
class Connections:
    """The parts of the run that one destination uses."""

    budgets: Budgets
    budget: Budget
    writes: Writes
    status: TargetStatus
    warnings: RareWarnings
    stop: Callable[[str], None]
    # `is_awaited` says whether the run is stopping or reloading, or the source waits for acknowledgements.
    is_awaited: Callable[[], bool]
    # Without `on_rejected`, a refused message has nowhere else to go, so it stops the run.
    on_rejected: Callable[[Rejected], None] | None
    on_stored: Callable[[TrackedBatch], None]
    # A reload can change the steps on the way here, and with them the lists.
    second_look: Callable[[], SecondLook]


class Destination:
    """A destination stores each message, passes it to `on_rejected`, or gives it up when the run stops.

    A staged target's batches go into a window, and each finished window is written like a single message.
    """

    def __init__(
        self, target: Target[Any], encoder: EncoderCalls | None, schedules: Schedules, connections: Connections
    ) -> None:
        self.target, self.status, self.changes = target, connections.status, Changes()
        self.is_broken = self.input_has_ended = self.may_hand_back = False
        self._holders: set[str] = set()  # A destination that is held starts no batch.
        self._is_paused = False
        self._run, self._budget, self._writes = connections, connections.budget, connections.writes
        self._batcher = Batcher(target.limits)
        self._reports = WriteReports(target.role, self.status, self._writes, connections.warnings)
        self._encoder, self._attempts = encoder, Attempts(target, encoder, self._reports, connections.second_look)
        slots, searches = target.limits.max_concurrent_batches, connections.on_rejected is not None
        self._triage = Triage[TrackedBatch](
            schedules, slots, _deadline_of, searches=searches, fit_one_write=self._fit_one_write
        )
        self._stages = Triage[Stage](schedules, 1, lambda _: math.inf, searches=False)
        self.staging: Staging | None = None
        if isinstance(target, StagedTarget):
            self.staging = Staging(target, self._budget, self.changes, lambda stage: self._stages.add([stage]))
        self.status.held = self._held
        self.follow(schedules)

    @property
    def is_writing(self) -> bool:
        """A batch that is only being encoded for a window does not count, since it can still go elsewhere."""
        return bool(self._budget.staged or self.staging.is_filling) if self.staging else bool(self._triage.writing)

    @property
    def has_write_under_way(self) -> bool:
        return self.is_writing and not (self.staging and self.is_failing)

    @property
    def awaits_an_answer(self) -> bool:
        """Whether a write is under way that ends by itself once the destination is held."""
        return self.target.pace is not None and self.is_writing

    @property
    def is_failing(self) -> bool:
        """Whether the destination waits to retry. Parked messages do not count, since nothing waits for them."""
        return self.status.is_retrying

    @property
    def may_be_down(self) -> bool:
        return self.is_failing or self._triage.has_parked_without_a_witness

    @property
    def is_drained(self) -> bool:
        """Whether the destination holds nothing but parked messages."""
        return self._triage.has_only_parked and not (self._batcher.queued or self.is_writing)

    @property
    def has_only_parked_or_set_aside(self) -> bool:
        return self._triage.has_only_parked_or_set_aside and not (self._batcher.queued or self.is_writing)

    @property
    def is_well_supplied(self) -> bool:
        """Whether a full write is waiting already. That is not enough for a probe, which needs the newest messages."""
        return self._batcher.full_writes > 0 and not self._triage.is_probing

    def follow(self, schedules: Schedules) -> None:
        # A window no longer has its messages, so the failure target cannot be given them.
        self._triage.schedules, self._stages.schedules = schedules, failing_nothing(schedules)

    def hold(self, is_held: bool, by: Literal["a reload", "a stop"] = "a reload") -> None:
        """A stop can begin during a reload, so each lets go of only its own hold."""
        self._holders = self._holders | {by} if is_held else self._holders - {by}
        self._attempts.hold(bool(self._holders))
        self.changes.notify()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """No write begins inside the block. Unlike `hold`, this lets a write go on waiting for its turn."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False
            self.changes.notify()

    def being_written(self) -> list[TrackedBatch]:
        return [batch for part in self._triage.writing for batch in batches_in(part.messages)]

    def waiting(self) -> list[TrackedBatch]:
        parts = [part for part in self._triage.waiting.all() if part not in self._triage.writing]
        return [batch for part in parts for batch in batches_in(part.messages)] + self._batcher.batches()

    def replace(self, replacements: Replacements) -> None:
        """Acknowledge what the replacements leave out. All other waiting messages queue again, in their order."""
        if replacements:
            for batch in (waiting := self._take_waiting()):
                if rest := replacements[id(batch)][1] if id(batch) in replacements else batch:
                    self.submit(rest)
            self._budget.let_go(waiting)
            self._publish_status()

    def finish_window_soon(self) -> None:
        if self.staging:
            self.staging.finish_soon()

    def end_input(self) -> None:
        self.input_has_ended = True
        self.changes.notify()

    def submit(self, batch: TrackedBatch) -> None:
        self._budget.take(batch)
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
        try:
            await self._keep_writing()
        finally:
            if self._encoder:
                self._encoder.close()

    async def _keep_writing(self) -> None:
        clock = asyncio.get_running_loop().time
        async with asyncio.TaskGroup() as tasks:
            if self.staging:
                tasks.create_task(self.staging.finish_in_time(self._is_in_a_hurry, self._straggler_seconds))
            while True:
                now = clock()
                while not (self._holders or self._is_paused or self.is_broken) and (part := self._next_write(now)):
                    tasks.create_task(self._see_through(self._triage, part, self._deliver))
                if self.staging and not self.is_broken and (stage := self._stages.next_write(now)):
                    tasks.create_task(self._see_through(self._stages, stage, self._store_window))
                if self.is_broken or (self.may_hand_back and self._triage.waiting.parked and self.is_drained):
                    self._hand_back()
                due = min(self._triage.next_time(now), self._next_look(now))
                if self.staging:
                    due = min(due, self._stages.next_time(now))
                await self.changes.next(due - now if due < math.inf else None)

    def give_back_to_the_buffer(self) -> None:
        """Have the buffer deliver the windows' messages again, since only it still has them. `run` must have ended."""
        assert self.staging
        self._abandon_writes()
        waiting = self._take_waiting()
        give_again(self.staging.give_up() + [(batch.token, batch.origins) for batch in waiting])
        self._budget.remove(waiting)

    def fail_the_parked(self) -> None:
        """Fail the parked messages of a drained destination that has no successor. `run` must have ended."""
        self._abandon_writes()
        self._reject(self._triage.take_what_went_wrong())

    def hand_over(self, successor: "Destination") -> None:
        """Give the successor all messages that are not yet stored. `run` must have ended."""
        self._abandon_writes()
        for batch in (waiting := self._take_waiting()):
            successor.submit(batch)
        self._budget.let_go(waiting)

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
        """Return the time at which the batch that is not full may leave."""
        limits, since = self.target.limits, self._batcher.partial_since
        usual = since if self._wants_partial_batch() else since + limits.flush_period_millis / 1000
        if not limits.linger_millis:
            return usual
        if self._is_in_a_hurry() or self._run.budgets.is_filled_by(self._budget):
            return since
        # A sender that waits for its answer must have time left for the write.
        return min(max(usual, since + limits.linger_millis / 1000), (since + self._batcher.partial_deadline) / 2)

    def _next_look(self, now: float) -> float:
        if not self._batcher.has_partial or (due := self._partial_due_at()) <= now:
            return math.inf
        return min(due, now + LOOK_SECONDS) if self.target.limits.linger_millis else due

    def _wants_partial_batch(self) -> bool:
        if self.staging:  # A partial batch would only wait in the window, and large batches cost less.
            return not self._triage.writing and self._is_in_a_hurry()
        return self._triage.is_probing or not (self.is_writing or self._triage.waiting.held)

    def _is_in_a_hurry(self) -> bool:
        return self.input_has_ended or self._run.is_awaited()

    def _straggler_seconds(self) -> float:
        """Return how long a window stays open in a hurry. An input's last window waits for all that is coming."""
        if not (self._budget.messages or self._run.budgets.before_routes):
            return LOOK_SECONDS / 2
        return math.inf if self.input_has_ended else _STRAGGLER_SECONDS

    def _sizes(self, messages: Messages) -> list[int]:
        return messages.sizes if type(self.target).size is Target.size else list(map(self.target.size, messages))

    def _fit_one_write(self, singles: Collection[TrackedBatch]) -> bool:
        limits = self.target.limits
        if self.target.groups_by_key or self.target.travels_alone or len(singles) > limits.max_batch_messages:
            return False
        return sum([self._sizes(one.messages)[0] for one in singles]) <= limits.max_batch_bytes

    def _enqueue(self, batch: TrackedBatch, sizes: list[int]) -> None:
        if alone := self.target.travels_alone:
            overfull = self.target.limits.max_batch_bytes + 1
            sizes = [overfull if alone(one) else size for one, size in zip(batch.messages, sizes, strict=True)]
        self._batcher.add(batch, sizes, asyncio.get_running_loop().time())
        self.changes.notify()

    async def _see_through(
        self, triage: Triage[Any], part: Part[Any], attempt: Callable[[Part[Any]], Awaitable[None]]
    ) -> None:
        try:
            await attempt(part)
        except FatalError as error:
            if part in triage.writing:
                triage.abandon(part)
            self._fail(str(error))
        self.changes.notify()

    async def _deliver(self, part: Part[TrackedBatch]) -> None:
        prepared = await self._attempts.prepare(Messages.joined([one.messages for one in batches_in(part.messages)]))
        if not (self.staging and prepared.messages):
            self._settle(part, await self._attempts.write(prepared))
            return
        async with self.staging.open_window() as window:
            if self.is_broken or self._holders:
                self._triage.abandon(part)
            else:
                self._settle(part, await self._attempts.fill(window, prepared))

    async def _store_window(self, part: Part[Stage]) -> None:
        (stage,), is_first_try = part.messages, not part.first_wrong.begun
        outcome = await self._attempts.store(stage.window)
        settled = self._stages.settle(part, [outcome], asyncio.get_running_loop().time())
        self._publish_status()
        if outcome is not ACCEPTED:
            self._report(self._stages, [outcome] * stage.messages, settled, is_first_try)
            return
        assert self.staging
        self._count_as_stored(stage.messages, stage.data_bytes, stage.read_ns, stage.created_ns)
        release(stage.holds)
        self.staging.forget(stage)
        del stage  # The window must be freed now, so that its memory can be given back.
        give_back_freed_memory()

    def _settle(self, part: Part[TrackedBatch], outcomes: Sequence[WriteOutcome]) -> None:
        written, is_first_try = part.messages, not part.first_wrong.begun
        if is_all_accepted := outcomes.count(ACCEPTED) == len(outcomes):
            accepted = batches_in(written)
        else:
            accepted = [single for single, outcome in zip(written, outcomes, strict=True) if outcome is ACCEPTED]
        settled = self._triage.settle(part, outcomes, asyncio.get_running_loop().time())
        self._publish_status()
        if settled.failed:
            self._reject(settled.failed)
        if accepted:
            self._accept(accepted)
        if not (is_all_accepted or all(map(is_unsent, outcomes))):
            self._report(self._triage, outcomes, settled, is_first_try)

    def _report(
        self, triage: Triage[Any], outcomes: Sequence[WriteOutcome], settled: Settled[Any], is_first_try: bool
    ) -> None:
        for outcome in reversed(outcomes):
            if not (outcome is ACCEPTED or outcome is LISTED_MEANWHILE or is_unsent(outcome)):
                self._reports.refused(reason_of(outcome))
                break
        self._reports.not_accepted(outcomes, settled, triage, is_first_try)
        if settled.must_stop:
            self._fail(self._reports.why_spent(outcomes, settled.spent_writes))

    def _held(self) -> Holdings:
        """Only the first message of each write is looked at, so that a long queue makes no snapshot slow."""
        parts = [*self._triage.writing, *self._triage.waiting.all()]
        firsts = [batches_in(part.messages)[0].messages for part in parts if part.messages]
        firsts += [batch.messages for batch in self._batcher.oldest()]
        times = [messages.transformed_ns[0] or messages.read_ns[0] for messages in firsts]
        planned_seconds = self.target.limits.linger_millis / 1000
        if self.staging and isinstance(self.target, StagedTarget):
            times += [stage.opened_ns for stage in self.staging.stages if stage.messages]
            planned_seconds += self.target.max_window_seconds
        budget = self._budget
        return Holdings(budget.messages + budget.staged, budget.staged, min(times, default=0), planned_seconds)

    def _publish_status(self) -> None:
        triage, status = self._triage, self.status
        status.is_retrying, status.parked = triage.is_retrying, len(triage.waiting.parked)
        status.troubled_since = triage.troubled_since
        for stage in (*self._stages.waiting.held, *self._stages.writing):
            if stage.first_wrong.begun:
                status.is_retrying, status.troubled_since = True, stage.first_wrong.time

    def _accept(self, accepted: list[TrackedBatch]) -> None:
        for batch in accepted:
            self._run.on_stored(batch)
        if self.staging:
            self.status.written_at = time.monotonic()
            self.status.answered()
            self.staging.hold(accepted)
            return
        for batch in accepted:
            stored = batch.messages
            self._count_as_stored(batch.length, stored.data_bytes, stored.read_ns, stored.created_ns)
        self._budget.let_go(accepted)

    def _count_as_stored(self, count: int, data_bytes: int, read_ns: list[int], created_ns: list[int]) -> None:
        self.status.succeeded()
        self._writes.accepted += count
        self._writes.accepted_bytes += data_bytes
        self._writes.latencies.since_read.add_since(read_ns, now := time.time_ns())
        self._writes.latencies.since_created.add_since(created_ns, now)

    def _reject(self, rejected: Rejected) -> None:
        singles = [single for single, _ in rejected]
        if self._run.on_rejected:
            self._run.on_rejected(rejected)
            self._budget.let_go(singles)
        elif rejected:
            self._run.stop(f"the {self.status.name} refused a record: {rejected[0][1].cause[1]}")
            self._budget.remove(singles)

    def _fail(self, cause: str) -> None:
        self.is_broken = True
        self.changes.notify()
        self._run.stop(f"the {self.status.name} failed: {cause}")

    def _hand_back(self) -> None:
        """Drop the waiting messages without acknowledging them, so that their source delivers them again."""
        if not self.is_broken:
            self._reports.handed_back(len(self._triage.waiting.parked))
        elif self.staging and not self._stages.writing:
            self.staging.drop_the_finished()
        if waiting := self._take_waiting():
            self._budget.remove(waiting)
            self._publish_status()

    def _abandon_writes(self) -> None:
        for part in list(self._triage.writing):
            self._triage.abandon(part)

    def _take_waiting(self) -> list[TrackedBatch]:
        """Remove and return the batches that are not being written, in the order of arrival."""
        waiting = [batch for part in self._triage.take_waiting() for batch in batches_in(part.messages)]
        while write := self._batcher.take(partial_too=True):
            waiting += write.batches
        return waiting


def _deadline_of(messages: Collection[TrackedBatch]) -> float:
    last = batches_in(messages)[-1]
    return last.token.deadline(last.origins[-1])
