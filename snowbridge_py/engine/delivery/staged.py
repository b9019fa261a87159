"""The destination of a staged target. A message's memory is freed when a window takes it, and its token later."""

import asyncio
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from snowbridge_py.engine.buffer.redelivery import give_again
from snowbridge_py.engine.delivery.destination import LOOK_SECONDS, Destination, Surroundings
from snowbridge_py.engine.delivery.parts import Part
from snowbridge_py.engine.flow.acknowledgement import Origins, Token, release
from snowbridge_py.engine.flow.tracking import TrackedBatch, length_of
from snowbridge_py.plugin import Failure, FatalError, Messages, Retry, StagedTarget, Window
from snowbridge_py.plugin.outcomes import RetryClass
from snowbridge_py.support.allocator import give_back_freed_memory
from snowbridge_py.support.errors import describe_safely

_MOST_FINISHED = 2
# Each has a receipt in memory, however small it is.
_MOST_MESSAGES = 500_000
# In a hurry, messages that are on their way get this long to join the window.
_STRAGGLER_SECONDS = 1


@dataclass(eq=False)
class _Staged:
    window: Window
    holds: list[tuple[Token, Origins]] = field(default_factory=list)
    messages: int = 0
    began_at: float = 0
    # The extremes of when its messages were read and made.
    read_ns: list[int] = field(default_factory=list)
    created_ns: list[int] = field(default_factory=list)


class StagedDestination(Destination):
    def __init__(self, surroundings: Surroundings, target: StagedTarget[Any], **parts: Any) -> None:
        super().__init__(surroundings, target, **parts)
        self._staged_target = target
        self._pool = target.preparer and surroundings.new_pool(target.preparer, self._wait_for_a_service)
        self._store_failed_at: float | None = None
        self._open: _Staged | None = None
        self._finished: deque[_Staged] = deque()
        self._taking = asyncio.Lock()

    @property
    def is_writing(self) -> bool:
        return super().is_writing or bool(self._budget.staged)

    @property
    def has_write_under_way(self) -> bool:
        return self.is_writing and not self.is_failing

    def finish_soon(self) -> None:
        if self._open:
            self._open.began_at = float("-inf")

    def give_back_to_the_buffer(self) -> None:
        """Once `run` has ended. Its windows no longer have their messages, but the buffer before it does."""
        self._abandon_writes()
        waiting, windows = self._take_waiting(), [*self._finished, *filter(None, [self._open])]
        give_again([hold for one in windows for hold in one.holds] + [(one.token, one.origins) for one in waiting])
        self._budget.staged -= sum(one.messages for one in windows)
        self._budget.remove(waiting)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (super().run(), self._finish_in_time(), self._store_finished()):
                    tasks.create_task(work)
        finally:
            if self._pool:
                self._pool.close()

    async def _write(self, part: Part[TrackedBatch], messages: Messages) -> None:
        failures, prepared = await self._prepare(messages)
        async with self._taking:
            await self.changes.until(lambda: len(self._finished) < _MOST_FINISHED or self.is_broken)
            if self.is_broken:
                self._triage.abandon(part)
                return
            self._open = self._open or _Staged(self._staged_target.new_window(), began_at=_now())
            kept = [one for at, one in enumerate(messages) if at not in failures] if failures else messages
            try:
                taken = iter(await self._open.window.take(kept, prepared))
            except Exception as error:  # nobody can say what the window holds now
                raise FatalError(describe_safely(error)) from None
            self._settle(part, [failures.get(at) or next(taken) for at in range(len(messages))])
            if self._open.window.is_full or self._open.messages >= _MOST_MESSAGES:
                self._finish()

    async def _prepare(self, messages: Messages) -> tuple[dict[int, Failure], list[Any]]:
        results = await self._pool.run(messages) if self._pool else []
        failures = {
            at: Failure("api", failure.code, failure.description, failure.text)
            for result in results
            for at, (_, failure) in zip(result.failed.origins, result.failures, strict=True)
        }
        return failures, [report for result in results for _, _, report in result.reports if report is not None]

    def _wants_partial_batch(self) -> bool:
        """Its messages would only wait in the window instead, and large batches cost less."""
        return not self._triage.writing and self._is_in_a_hurry()

    def _wait_for_a_service(self, text: str) -> None:
        self.status.failed(("", text), setup=False)
        self.status.is_retrying = True

    def _publish_status(self) -> None:
        self.status.is_retrying, self.status.troubled_since = self._store_failed_at is not None, self._store_failed_at

    def _store(self, accepted: list[TrackedBatch]) -> None:
        staged = self._open
        assert staged
        self.status.written_at = time.monotonic()
        if self._store_failed_at is None:
            self.status.answered()
        for batch in accepted:
            staged.holds.append((batch.token, batch.origins))
            staged.read_ns = _extremes(staged.read_ns + batch.messages.read_ns)
            staged.created_ns = _extremes(staged.created_ns + batch.messages.created_ns)
            self._on_stored(batch)
        staged.messages += length_of(accepted)
        self._budget.staged += length_of(accepted)
        self._budget.remove(accepted)

    def _finish(self) -> None:
        if self._open and self._open.messages:
            self._finished.append(self._open)
        self._open = None
        self.changes.notify()

    async def _finish_in_time(self) -> None:
        calm_at = _now()
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            # A source may be waiting only for a window that is being stored.
            if not self._is_in_a_hurry() or self._finished:
                calm_at = _now()
            else:
                self.changes.notify()
            is_quiet = not (self._budget.messages or self._surroundings.budgets.before_routes)
            is_wanted = _now() - calm_at > (LOOK_SECONDS / 2 if is_quiet else _STRAGGLER_SECONDS)
            is_old = self._open and _now() - self._open.began_at >= self._staged_target.max_window_seconds
            if self._open and (is_old or (is_wanted and (is_quiet or not self.input_has_ended))):
                async with self._taking:
                    self._finish()

    async def _store_finished(self) -> None:
        while True:
            await self.changes.until(lambda: self._finished)
            staged = self._finished[0]
            try:
                if await self._keep_storing(staged):
                    self._writes.accepted += staged.messages
                    self._writes.latencies.since_read.add_since(staged.read_ns, time.time_ns())
                    self._writes.latencies.since_created.add_since(staged.created_ns, time.time_ns())
                    release(staged.holds)
            except FatalError as error:
                self._fail(str(error))
            self._finished.popleft()
            self._budget.staged -= staged.messages
            self._budget.remove([])
            self.changes.notify()
            del staged  # the wait for the next may be long
            give_back_freed_memory()

    async def _keep_storing(self, staged: _Staged) -> bool:
        """Raises FatalError, whatever `invalid_after_max` says: the messages are no longer there to be failed."""
        failed_writes: Counter[RetryClass] = Counter()
        while not self.is_broken:
            retry = await self._store_once(staged.window)
            self._store_failed_at = (self._store_failed_at or time.monotonic()) if retry else None
            self._publish_status()
            if not retry:
                self.status.succeeded()
                return True
            self._writes.not_written([retry.failure.cause] * staged.messages)
            self.status.failed(retry.failure.cause, setup=retry.retry_class == "setup")
            failed_writes[retry.retry_class] += 1
            count, schedule = failed_writes[retry.retry_class], self._triage.schedules[retry.retry_class]
            if count >= schedule.writes:
                raise FatalError(f"{count} writes failed; the last error was: {retry.failure.description}")
            self._reports.retrying(retry, is_first_try=count == 1)
            await asyncio.sleep(schedule.wait_after(count, retry.after_seconds))
        return False

    async def _store_once(self, window: Window) -> Retry | None:
        try:
            with self._reports.attempt():
                return await window.store()
        except FatalError:
            raise
        except Exception as error:
            return Retry(Failure.at_target(describe_safely(error)))


def _extremes(times: list[int]) -> list[int]:
    return [min(times), max(times)]


def _now() -> float:
    return asyncio.get_running_loop().time()
