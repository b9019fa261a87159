"""A target with its batching and retries. The target, filter target and failure target are one each."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from snowbridge_py.engine.batcher import Batcher
from snowbridge_py.engine.ledger import Ledger
from snowbridge_py.engine.retries import MAX_WAIT_SECONDS, Schedules
from snowbridge_py.monitoring.counters import Writes
from snowbridge_py.monitoring.status import Delivery, TargetStatus
from snowbridge_py.plugin import ACCEPTED, Failure, FatalError, Message, Oversized, Retry, Target, WriteOutcome
from snowbridge_py.plugin.outcomes import RetryClass
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log

Rejected = list[tuple[Message, Failure | Oversized]]


class Destination:
    """Messages come to it already entered in the ledger. It writes, rejects or gives up each one."""

    def __init__(
        self,
        ledger: Ledger,
        stop: Callable[[str], None],
        target: Target[Any],
        schedules: Schedules,
        writes: Writes,
        status: TargetStatus,
        reject: Callable[[Rejected], None],
    ) -> None:
        self._target = target
        self._schedules = schedules
        self._ledger = ledger
        self._writes = writes
        self._status = status
        self._reject = reject
        self._stop = stop
        self._batcher = Batcher(target.limits)
        self._writing = 0
        self._wake = asyncio.Event()
        self._broken = asyncio.Event()

    def submit(self, messages: Sequence[Message]) -> None:
        if not messages:
            return
        limit = self._target.limits.max_message_bytes
        sizes = list(map(self._target.size, messages))
        sized: Iterable[tuple[Message, int]] = zip(messages, sizes, strict=True)
        if max(sizes) > limit:
            sized = list(sized)
            self._reject([(message, Oversized(limit, size)) for message, size in sized if size > limit])
            sized = [(message, size) for message, size in sized if size <= limit]
        if alone := self._target.travels_alone:
            overfull = self._target.limits.max_batch_bytes + 1
            sized = [(message, overfull if alone(message) else size) for message, size in sized]
        self._batcher.add(sized)
        self._wake.set()

    async def run(self) -> None:
        """Write until cancelled."""
        slots = self._target.limits.max_concurrent_batches
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._wake.clear()
                while self._writing < slots and (batch := self._batcher.take(partial_too=not self._writing)):
                    self._writing += 1
                    tasks.create_task(self._deliver(batch))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._batcher.seconds_until_due() if self._writing < slots else None):
                        await self._wake.wait()

    async def _deliver(self, batch: list[Message]) -> None:
        failed_writes: Counter[RetryClass] = Counter()
        self._status.deliveries.add(delivery := Delivery())
        try:
            while batch and not self._broken.is_set():
                retries = self._settle(batch, await self._write(batch, delivery), delivery)
                batch = [message for message, _ in retries]
                if retries:
                    batch = await self._wait_to_retry(retries, failed_writes)
        except FatalError as error:
            self._broken.set()
            self._stop(f"the {self._target.role} failed: {error}")
        self._ledger.leave(batch)  # whatever is left stays unacknowledged
        self._status.deliveries.remove(delivery)
        self._writing -= 1
        self._wake.set()

    async def _write(self, batch: list[Message], delivery: Delivery) -> Sequence[WriteOutcome]:
        delivery.attempt_started = started = time.monotonic()
        try:
            outcomes = await self._target.write(batch)
        except FatalError as error:
            log.error("Fatal write error detected", extra={"fields": {"error": error}}, exc_info=error)
            raise
        except Exception as error:
            return [Retry(Failure.at_target(describe_safely(error)))] * len(batch)
        finally:
            delivery.attempt_started = None
            self._writes.attempted(int((time.monotonic() - started) * 10**9))
        if len(outcomes) != len(batch):
            raise FatalError(f"it gave {len(outcomes)} outcomes for {len(batch)} messages")
        return outcomes

    def _settle(
        self, batch: list[Message], outcomes: Sequence[WriteOutcome], delivery: Delivery
    ) -> list[tuple[Message, Retry]]:
        """Acknowledge and reject. Return what is to be written again."""
        retries: list[tuple[Message, Retry]] = []
        if outcomes.count(ACCEPTED) != len(batch):
            accepted: list[Message] = []
            rejected: Rejected = []
            for message, outcome in zip(batch, outcomes, strict=True):
                if outcome is ACCEPTED:
                    accepted.append(message)
                elif isinstance(outcome, Retry):
                    retries.append((message, outcome))
                elif isinstance(outcome, Failure | Oversized):
                    rejected.append((message, outcome))
                else:
                    raise FatalError(f"it gave an outcome of type {type(outcome).__name__}")
            if rejected:
                self._reject(rejected)
                if not retries:
                    self._status.refused(delivery)
            batch = accepted
        if batch:
            self._status.succeeded(delivery)
            self._writes.written(batch, time.time_ns())
            self._ledger.written(batch)
        if retries:
            self._writes.not_written([retry.failure.cause for _, retry in retries])
            worst = max((retry for _, retry in retries), key=lambda retry: retry.retry_class == "setup")
            self._status.failed(delivery, worst.failure, setup=worst.retry_class == "setup")
        return retries

    async def _wait_to_retry(
        self, retries: list[tuple[Message, Retry]], failed_writes: Counter[RetryClass]
    ) -> list[Message]:
        """Return the messages that have attempts left, once it is time to write them."""
        waits: dict[RetryClass, float] = {}
        for retry_class, failure in {retry.retry_class: retry.failure for _, retry in retries}.items():
            failed_writes[retry_class] += 1
            schedule = self._schedules[retry_class]
            fields = {"fields": {"error": failure.description, "code": failure.code, "role": self._target.role}}
            if (wait := schedule.wait_after(failed_writes[retry_class])) is not None:
                waits[retry_class] = wait
                self._writes.retries[retry_class] += 1
                if failed_writes[retry_class] == 1 or retry_class == "setup":
                    log.warning(f"{retry_class.title()} target write error. Retrying.", extra=fields)
                else:
                    log.warning(f"Retry failed with a {retry_class} error", extra=fields)
            elif schedule.invalid_after_max:
                log.warning("Target write failed after retries; the messages go to the failure target", extra=fields)
            else:
                cause = " ".join(filter(None, [failure.code, failure.description]))
                raise FatalError(f"{failed_writes[retry_class]} writes failed; the last error was: {cause}")
        if spent := [(message, retry.failure) for message, retry in retries if retry.retry_class not in waits]:
            self._reject(list(spent))
        if waits:
            asked = min(max(retry.after_seconds for _, retry in retries), MAX_WAIT_SECONDS)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._broken.wait(), max(asked, *waits.values()))
        return [message for message, retry in retries if retry.retry_class in waits]
