"""The destination of a staged target. A message's memory is freed when a window takes it, and its token later."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from snowbridge_py.engine.acknowledgement import Origins, Token, release
from snowbridge_py.engine.batcher import Write
from snowbridge_py.engine.destination import Destination, Retries, Surroundings
from snowbridge_py.engine.tracking import length_of
from snowbridge_py.monitoring.status import BatchStatus
from snowbridge_py.plugin import Failure, FatalError, Messages, Retry, StagedTarget, Window, WriteOutcome
from snowbridge_py.plugin.outcomes import RetryClass
from snowbridge_py.support.allocator import give_back_freed_memory
from snowbridge_py.support.errors import describe_safely

_MOST_FINISHED = 2
# Each has a receipt in memory, however small it is.
_MOST_MESSAGES = 500_000
_LOOK_SECONDS = 0.05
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
    def __init__(
        self, surroundings: Surroundings, target: StagedTarget[Any], is_urgent: Callable[[], bool], **parts: Any
    ) -> None:
        """`is_urgent` says whether the source before this waits for acknowledgements."""
        super().__init__(surroundings, target, **parts)
        self._staged_target, self._is_urgent = target, is_urgent
        self._pool = target.preparer and surroundings.new_pool(target.preparer)
        self._open: _Staged | None = None
        self._finished: deque[_Staged] = deque()
        self._taking = asyncio.Lock()

    def finish_soon(self) -> None:
        if self._open:
            self._open.began_at = float("-inf")

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (super().run(), self._finish_in_time(), self._store_finished()):
                    tasks.create_task(work)
        finally:
            if self._pool:
                self._pool.close()

    async def write(self, write: Write, status: BatchStatus) -> Retries:
        messages = Messages.joined([batch.messages for batch in write])
        failures, prepared = await self._prepare(messages)
        async with self._taking:
            await self.changes.until(lambda: len(self._finished) < _MOST_FINISHED or self.is_broken)
            if self.is_broken:
                self.give_up(write)
                return []
            self._open = self._open or _Staged(self._staged_target.new_window(), began_at=_now())
            kept = [one for at, one in enumerate(messages) if at not in failures] if failures else messages
            try:
                taken = iter(await self._open.window.take(kept, prepared))
            except Exception as error:  # nobody can say what the window holds now
                raise FatalError(describe_safely(error)) from None
            outcomes: Sequence[WriteOutcome] = [failures.get(at) or next(taken) for at in range(len(messages))]
            retries = self._settle(write, outcomes, 0, status)
            if self._open.window.is_full or self._open.messages >= _MOST_MESSAGES:
                self._finish()
        return retries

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
        return not self._slots_in_use and self._is_in_a_hurry()

    def _is_in_a_hurry(self) -> bool:
        return self.input_has_ended or self.is_draining or self._is_urgent()

    def _store(self, accepted: Write, number: int, status: BatchStatus) -> None:
        staged = self._open
        assert staged
        self.status.written_at = time.monotonic()
        for batch in accepted:
            staged.holds.append((batch.token, batch.origins))
            staged.read_ns = _extremes(staged.read_ns + batch.messages.read_ns)
            staged.created_ns = _extremes(staged.created_ns + batch.messages.created_ns)
            if self._on_stored:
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
            await asyncio.sleep(_LOOK_SECONDS)
            # A source may be waiting only for a window that is being stored.
            if not self._is_in_a_hurry() or self._finished:
                calm_at = _now()
            else:
                self.changes.notify()
            is_quiet = not (self._budget.messages or self._surroundings.budgets.before_routes)
            is_wanted = _now() - calm_at > (_LOOK_SECONDS / 2 if is_quiet else _STRAGGLER_SECONDS)
            is_old = self._open and _now() - self._open.began_at >= self._staged_target.max_window_seconds
            if self._open and (is_old or (is_wanted and (is_quiet or not self.input_has_ended))):
                async with self._taking:
                    self._finish()

    async def _store_finished(self) -> None:
        self.status.batches.add(status := BatchStatus())
        while True:
            await self.changes.until(lambda: self._finished)
            staged = self._finished[0]
            try:
                if await self._keep_storing(staged, status):
                    self._writes.accepted += staged.messages
                    self._writes.latencies.since_read.add_since(staged.read_ns, time.time_ns())
                    self._writes.latencies.since_created.add_since(staged.created_ns, time.time_ns())
                    release(staged.holds)
            except FatalError as error:
                self.fail(error)
            self._finished.popleft()
            self._budget.staged -= staged.messages
            self._budget.remove([])
            self.changes.notify()
            del staged  # the wait for the next may be long
            give_back_freed_memory()

    async def _keep_storing(self, staged: _Staged, status: BatchStatus) -> bool:
        """Raises FatalError, whatever `invalid_after_max` says: the messages are no longer there to be failed."""
        failed_writes: Counter[RetryClass] = Counter()
        while not self.is_broken:
            if not (retry := await self._store_once(staged.window, status)):
                self.status.succeeded(status)
                return True
            self._writes.not_written([retry.failure.cause] * staged.messages)
            self.status.failed(status, retry.failure, setup=retry.retry_class == "setup")
            if (wait := self.count_failed_write(retry, failed_writes)) is None:
                count, cause = failed_writes[retry.retry_class], retry.failure.description
                raise FatalError(f"{count} writes failed; the last error was: {cause}")
            await asyncio.sleep(wait)
        return False

    async def _store_once(self, window: Window, status: BatchStatus) -> Retry | None:
        status.attempt_started = started = time.monotonic()
        try:
            return await window.store()
        except FatalError:
            raise
        except Exception as error:
            return Retry(Failure.at_target(describe_safely(error)))
        finally:
            status.attempt_started = None
            self._writes.attempted(int((time.monotonic() - started) * 10**9))


def _extremes(times: list[int]) -> list[int]:
    return [min(times), max(times)]


def _now() -> float:
    return asyncio.get_running_loop().time()
