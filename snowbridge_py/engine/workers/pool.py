"""Runs the chain and the targets' encoders in worker processes, and survives their deaths."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from snowbridge_py.config.top_level import EngineSettings
from snowbridge_py.engine.workers import frames
from snowbridge_py.engine.workers.cpus import usable_cpus
from snowbridge_py.engine.workers.growth import Growth, Workload
from snowbridge_py.engine.workers.recipes import ChainRecipe
from snowbridge_py.engine.workers.step_reports import StepReports
from snowbridge_py.engine.workers.sweeps import Sweeps
from snowbridge_py.engine.workers.worker import Worker, WorkerDiedError
from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import Failure, FatalError, Messages
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.outage import outage
from snowbridge_py.support.share import share
from snowbridge_py.support.waits import wait_for_a_service

NewWorker = Callable[[EngineSettings], Worker]

_START_ATTEMPTS = 3
_DEATHS_TO_FAIL = 2
_LASTING_ATTEMPTS = 7  # A service's outage is reported after this many attempts, which take about 6 s.
_GROWTH_SECONDS = 0.5
# A daemon waits for a step's service for ever. A person at a terminal is told after this many attempts.
_REHEARSAL_ATTEMPTS = 5


class PoolClosedError(Exception):
    pass


@dataclass(eq=False)
class WorkerSlot:
    """A slot holds a worker, or nothing between one worker's death and the start of the next."""

    worker: Worker | None = None

    def empty(self) -> None:
        if self.worker:
            self.worker.kill()
            self.worker = None


class Pool:
    def __init__(
        self,
        built: Built,
        counters: Counters,
        warnings: RareWarnings,
        *,
        is_a_rehearsal: bool = False,
        new_worker: NewWorker = Worker,
    ) -> None:
        """A rehearsal has one worker, and sends its steps' findings nowhere."""
        plan, steps = built.plan, [built[step.transform] for step in built.plan.all_steps]
        self._recipe, self._limits, self.has_steps = ChainRecipe.of(plan), plan.settings.engine, bool(steps)
        self._counters, self._warnings = counters, warnings
        self._is_a_rehearsal, self._new_worker = is_a_rehearsal, new_worker
        self._reports = StepReports(built, counters, passes_findings_on=not is_a_rehearsal)
        self._timeouts = [step.timeout_seconds or self._limits.step_timeout_seconds for step in steps]
        self._sweeps = Sweeps.of(self._recipe, steps)
        self._cpus = share.of(usable_cpus())
        usual_size = share.of(plan.worker_pool) if plan.worker_pool > 0 else self._cpus
        self._size = 1 if is_a_rehearsal else usual_size
        self._slots: list[WorkerSlot] = []
        # The queue is last in, first out, so that a light load keeps to one worker.
        self._free: asyncio.LifoQueue[WorkerSlot] = asyncio.LifoQueue()
        self._turns = asyncio.Lock()
        self._waiting = self._starting = self._lent = 0
        self._has_run = self._is_closed = False
        self._start_error: FatalError | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def workers(self) -> int:
        return len(self._slots)

    async def run(
        self, messages: Messages, *, may_stop_early: bool = False, traces: bool = False
    ) -> list[frames.Result]:
        """Run the chain over the messages. Raises FatalError if no worker can start, or a step stops the run."""
        if self._sweeps and not traces and (swept := self._sweeps.run(messages)):
            self._reports.take(swept)
            return [swept]
        if not self._has_run and self._size > self._cpus:
            self._in_background(self._grow_past_the_cpus())
        self._has_run = True
        slot = await self._free_slot()
        try:
            if self._start_error:
                raise self._start_error
            return await self._run_in(slot, messages, may_stop_early, traces)
        finally:
            self._free.put_nowait(slot)

    def lend(self) -> WorkerSlot | None:
        """Return an idle slot for an encoder. The last slot stays with the chain, since an encoder may be slow."""
        most = min(self._size, self._cpus)
        if self._waiting or self._lent + 1 >= max(most, len(self._slots)):
            return None
        if self._free.empty():
            if len(self._slots) < most and not self._starting:
                self._add_worker()
            return None
        self._lent += 1
        return self._free.get_nowait()

    def take_back(self, slot: WorkerSlot) -> None:
        self._lent -= 1
        self._free.put_nowait(slot)

    async def encode(self, slot: WorkerSlot, request: frames.Encode, seconds: float | None) -> frames.Reply:
        """Raises WorkerDiedError, PoolClosedError and FatalError."""
        deaths = 0
        while True:
            is_fresh = slot.worker is None
            try:
                return await self._exchange(slot, request, [seconds or self._limits.step_timeout_seconds])
            except WorkerDiedError as death:
                deaths += is_fresh
                if death.is_the_batchs_doing or deaths == _DEATHS_TO_FAIL:
                    raise

    async def start_one(self) -> None:
        """Start a worker now, so that a plan which no worker can build is known at once. Raises FatalError."""
        self._slots.append(slot := WorkerSlot())
        await self._start(slot)
        self._free.put_nowait(slot)

    def close(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        for slot in self._slots:
            slot.empty()

    async def _free_slot(self) -> WorkerSlot:
        self._waiting += 1
        try:
            self._grow_up_to_the_cpus()
            async with self._turns:
                return await self._free.get()
        finally:
            self._waiting -= 1

    async def _run_in(
        self, slot: WorkerSlot, messages: Messages, may_stop_early: bool, traces: bool
    ) -> list[frames.Result]:
        for _ in range(2):  # The first death may have nothing to do with this batch.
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

    async def _run_alone(self, slot: WorkerSlot, single: Messages, traces: bool) -> frames.Result:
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
                # The worker died outside any step, so no call can be skipped.
                if death.call is None or death.call in dict(fatal_calls):
                    failure = Failure.in_step("transformation crashed", str(death))
                    return frames.Result(failed=frames.Output([0], extras=single.extras), failures=[(None, failure)])
                fatal_calls.append((death.call, str(death)))

    async def _ask(self, slot: WorkerSlot, messages: Messages, **options: Any) -> frames.Result:
        """Raises WorkerDiedError. While a step's service is down, the batch stays in its worker, half done."""
        request: frames.Request | frames.Resume
        request = frames.Request(messages.lines, messages.sizes, messages.extras, **options)
        for attempt in itertools.count(1):
            if not isinstance(reply := await self._exchange(slot, request, self._timeouts), frames.ServiceDown):
                break
            if self._is_a_rehearsal and attempt == _REHEARSAL_ATTEMPTS:
                raise FatalError(reply.reason)
            self._warnings.warn(f"A step's service is down, so its batch waits: {reply.reason}")
            if attempt >= _LASTING_ATTEMPTS:
                outage.note(f"a step's service is down: {reply.reason}", is_of_a_step=True)
            await asyncio.sleep(wait_for_a_service(attempt))
            request = frames.Resume()
        if isinstance(reply, frames.StopRun):
            raise FatalError(reply.reason)
        assert isinstance(reply, frames.Result)
        self._reports.take(reply)
        return reply

    async def _exchange(
        self, slot: WorkerSlot, request: frames.Request | frames.Encode | frames.Resume, timeouts: list[float]
    ) -> frames.Reply:
        try:
            worker = slot.worker or await self._start(slot)
            reply = await worker.run(request, timeouts)
        except WorkerDiedError as death:
            if self._is_closed:
                slot.empty()
                raise PoolClosedError from None
            self._dismiss(slot, str(death))
            raise
        except asyncio.CancelledError:  # The worker still uses the shared memory, so it can take no other request.
            slot.empty()
            raise
        # A worker that was ended after its reply leaves no message to blame.
        if worker.killed_for and not isinstance(reply, frames.ServiceDown):
            self._dismiss(slot, worker.killed_for)
        return reply

    def _dismiss(self, slot: WorkerSlot, cause: str) -> None:
        self._warnings.warn(f"Replacing a worker: {cause}")
        self._counters.workers_replaced += 1
        slot.empty()

    async def _start(self, slot: WorkerSlot) -> Worker:
        seconds = self._limits.start_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                for _ in range(_START_ATTEMPTS):
                    if self._is_closed:
                        raise PoolClosedError
                    try:
                        slot.worker = worker = self._new_worker(self._limits)
                        await worker.start(self._recipe if slot in self._slots else ChainRecipe([], 0))
                        return worker
                    except (WorkerDiedError, OSError) as error:
                        reason = str(error)
                        slot.empty()
        except TimeoutError:
            reason = f"its steps were not built in {seconds} s; see engine.start_timeout_seconds"
            slot.empty()
        raise FatalError(f"A worker cannot start: {reason}")

    def _grow_up_to_the_cpus(self) -> None:
        # Batches pile up during the quarter of a second that a start takes, which shows no need for more workers.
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
        self._slots.append(slot := WorkerSlot())
        self._starting += 1
        self._in_background(self._warm(slot))

    async def _warm(self, slot: WorkerSlot) -> None:
        """Start a worker in the background, so that a waiting batch can take a busy worker that is done sooner."""
        try:
            await self._start(slot)
        except Exception as error:
            if len(self._slots) > 1:
                self._warnings.warn(f"Going on with one worker fewer: {describe_safely(error)}")
                self._slots.remove(slot)
                self._size -= 1
                return
            self._start_error = FatalError(describe_safely(error))  # The batch that gets this slot stops the run.
        finally:
            self._starting -= 1
        self._free.put_nowait(slot)
        self._grow_up_to_the_cpus()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
