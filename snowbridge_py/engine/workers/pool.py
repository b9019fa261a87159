"""Runs batches through the chain in worker processes, and survives their deaths."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from snowbridge_py.config.top_level import EngineSettings
from snowbridge_py.engine.workers import frames
from snowbridge_py.engine.workers.cpus import usable_cpus
from snowbridge_py.engine.workers.growth import Growth, Workload
from snowbridge_py.engine.workers.plan import ChainPlan
from snowbridge_py.engine.workers.sweeps import Sweeps
from snowbridge_py.engine.workers.worker import Worker, WorkerDiedError
from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.plugin import Failure, FatalError, Messages, Transform
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.outage import outage
from snowbridge_py.support.share import share
from snowbridge_py.support.waits import wait_after

NewWorker = Callable[[EngineSettings, list[float]], Worker]

_START_ATTEMPTS = 3
_DEATHS_TO_FAIL = 2
_FIRST_SERVICE_WAIT_SECONDS, _LONGEST_SERVICE_WAIT_SECONDS = 0.1, 20
_LASTING_ATTEMPTS = 7  # about 6 s
_GROWTH_SECONDS = 0.5
_note_outage = partial(outage.note, is_of_a_step=True)


@dataclass(eq=False)
class _WorkerSlot:
    """Holds a worker, or nothing between one's death and the start of the next."""

    worker: Worker | None = None

    def empty(self) -> None:
        if self.worker:
            self.worker.kill()
            self.worker = None


class Pool:
    def __init__(
        self,
        plan: ChainPlan,
        steps: Sequence[Transform[Any]],
        size: int,
        limits: EngineSettings,
        counters: Counters,
        warnings: RareWarnings,
        *,
        service_attempts: int | None = None,
        new_worker: NewWorker = Worker,
        on_outage: Callable[[str], None] = _note_outage,
    ) -> None:
        """`steps` are the main process's own instances of the plan's steps, which get the workers' reports."""
        self._plan, self._steps, self._limits = plan, steps, limits
        self._counters, self._warnings = counters, warnings
        self._service_attempts, self._new_worker, self._on_outage = service_attempts, new_worker, on_outage
        self._sweeps = Sweeps.of(plan, steps)
        self._cpus = share.of(usable_cpus())
        self._size = share.of(size) if size > 0 else self._cpus
        self._slots: list[_WorkerSlot] = []
        # Last in, first out: a light load keeps to one worker.
        self._free: asyncio.LifoQueue[_WorkerSlot] = asyncio.LifoQueue()
        self._turns = asyncio.Lock()
        self._waiting = self._starting = 0
        self._has_run = False
        self._start_error: FatalError | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def workers(self) -> int:
        return len(self._slots)

    async def run(
        self, messages: Messages, *, may_stop_early: bool = False, traces: bool = False
    ) -> list[frames.Result]:
        """Raises FatalError if no worker can start."""
        if self._sweeps and not traces and (swept := self._sweeps.run(messages)):
            self._count(swept)
            return [swept]
        if not self._has_run and self._size > self._cpus:
            self._in_background(self._grow_past_the_cpus())
        self._has_run = True
        self._waiting += 1
        self._grow_up_to_the_cpus()
        async with self._turns:
            slot = await self._free.get()
        self._waiting -= 1
        try:
            if self._start_error:
                raise self._start_error
            return await self._run_in(slot, messages, may_stop_early, traces)
        finally:
            self._free.put_nowait(slot)

    async def start_one(self) -> None:
        """So that a plan which no worker can build is known at once. Raises FatalError."""
        self._slots.append(slot := _WorkerSlot())
        await self._start(slot)
        self._free.put_nowait(slot)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for slot in self._slots:
            slot.empty()

    async def _run_in(
        self, slot: _WorkerSlot, messages: Messages, may_stop_early: bool, traces: bool
    ) -> list[frames.Result]:
        for _ in range(2):  # the first death may have nothing to do with this batch
            try:
                return [await self._ask(slot, messages, may_stop_early=may_stop_early, traces=traces)]
            except WorkerDiedError as death:
                if death.is_the_batchs_doing:
                    break
        results = [await self._run_alone(slot, single, traces) for single in messages.cut(range(1, len(messages) + 1))]
        for position, result in enumerate(results):
            for output in result.outputs():
                output.origins = [position] * len(output.origins)
        return results

    async def _run_alone(self, slot: _WorkerSlot, single: Messages, traces: bool) -> frames.Result:
        deaths: Counter[frames.Call | None] = Counter()
        fatal_calls: list[tuple[frames.Call, str]] = []
        while True:
            is_fresh = slot.worker is None
            try:
                return await self._ask(slot, single, one_by_one=True, fatal_calls=fatal_calls, traces=traces)
            except WorkerDiedError as death:
                deaths[death.call] += is_fresh
                if deaths[death.call] < _DEATHS_TO_FAIL:
                    continue
                if death.call is None or death.call in dict(fatal_calls):  # outside any step
                    failure = Failure.in_step("transformation crashed", str(death))
                    return frames.Result(failed=frames.Output([0], extras=single.extras), failures=[(None, failure)])
                fatal_calls.append((death.call, str(death)))

    async def _ask(self, slot: _WorkerSlot, messages: Messages, **options: Any) -> frames.Result:
        """Raises WorkerDiedError. While a step's service is down, the batch stays in its worker, half done."""
        worker = slot.worker or await self._start(slot)
        request: frames.Request | frames.Resume = frames.Request(
            messages.lines, messages.sizes, messages.extras, **options
        )
        for attempt in itertools.count(1):
            try:
                reply = await worker.run(request)
            except WorkerDiedError as death:
                self._dismiss(slot, str(death))
                raise
            if isinstance(reply, frames.Result):
                break
            if attempt == self._service_attempts:
                raise FatalError(reply.reason)
            self._warnings.warn(f"A step's service is down, so its batch waits: {reply.reason}")
            if attempt >= _LASTING_ATTEMPTS:
                self._on_outage(f"a step's service is down: {reply.reason}")
            await asyncio.sleep(wait_after(attempt, _FIRST_SERVICE_WAIT_SECONDS, _LONGEST_SERVICE_WAIT_SECONDS))
            request = frames.Resume()
        assert isinstance(reply, frames.Result)
        if worker.killed_for:  # found after its reply, so no message is to blame
            self._dismiss(slot, worker.killed_for)
        self._count(reply)
        return reply

    def _dismiss(self, slot: _WorkerSlot, cause: str) -> None:
        self._warnings.warn(f"Replacing a worker: {cause}")
        self._counters.workers_replaced += 1
        slot.empty()

    def _count(self, result: frames.Result) -> None:
        if any(output.origins for output in (result.shared, *result.routes.values())):
            self._counters.in_chain.add(int(sum(tally.seconds for tally, _, _ in result.reports) * 10**9))
        for step, total, (tally, counters, report) in zip(
            self._steps, self._counters.steps, result.reports, strict=True
        ):
            total.add(tally)
            step.counters.update(counters)
            if report is not None:
                step.receive_report(report)

    async def _start(self, slot: _WorkerSlot) -> Worker:
        timeouts = [step.timeout_seconds or self._limits.step_timeout_seconds for step in self._steps]
        seconds = self._limits.start_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                for _ in range(_START_ATTEMPTS):
                    try:
                        slot.worker = worker = self._new_worker(self._limits, timeouts)
                        await worker.start(self._plan)
                        return worker
                    except (WorkerDiedError, OSError) as error:
                        reason = str(error)
                        slot.empty()
        except TimeoutError:
            reason = f"its steps were not built in {seconds} s; see engine.start_timeout_seconds"
            slot.empty()
        raise FatalError(f"A worker cannot start: {reason}")

    def _grow_up_to_the_cpus(self) -> None:
        # A start takes a quarter of a second, in which batches pile up that say nothing about the need for more.
        is_settled = not self._starting or len(self._slots) < 2
        if self._waiting > self._free.qsize() and is_settled and len(self._slots) < min(self._size, self._cpus):
            self._add_worker()

    async def _grow_past_the_cpus(self) -> None:
        growth = Growth(self._cpus)
        while len(self._slots) < self._size:
            slots, was_short, start = self._slots.copy(), self._is_short_of_workers(), self._reading()
            await asyncio.sleep(_GROWTH_SECONDS)
            if was_short and self._is_short_of_workers() and slots == self._slots:
                for _ in range(min(growth.workers_to_add(len(slots), start, self._reading()), self._size - len(slots))):
                    self._add_worker()

    def _is_short_of_workers(self) -> bool:
        return self._waiting > 0 and self._free.empty() and not self._starting and len(self._slots) >= self._cpus

    def _reading(self) -> Workload:
        workers = [slot.worker for slot in self._slots if slot.worker]
        return Workload(time.monotonic(), sum(one.cpu_seconds() for one in workers), sum(one.beats for one in workers))

    def _add_worker(self) -> None:
        self._slots.append(slot := _WorkerSlot())
        self._starting += 1
        self._in_background(self._warm(slot))

    async def _warm(self, slot: _WorkerSlot) -> None:
        """No batch waits for it, if a busy worker is done sooner."""
        try:
            await self._start(slot)
        except Exception as error:
            if len(self._slots) > 1:
                self._warnings.warn(f"Going on with one worker fewer: {describe_safely(error)}")
                self._slots.remove(slot)
                self._size -= 1
                return
            self._start_error = FatalError(describe_safely(error))  # the batch that gets this slot stops the run
        finally:
            self._starting -= 1
        self._free.put_nowait(slot)
        self._grow_up_to_the_cpus()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
