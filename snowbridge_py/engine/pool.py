"""Runs batches through the chain in worker processes, and survives their deaths."""

import asyncio
import itertools
import pickle
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from snowbridge_py.engine import wire
from snowbridge_py.engine.cpus import usable_cpus
from snowbridge_py.engine.results import Sorted, sort_result
from snowbridge_py.engine.worker import Worker, WorkerDiedError
from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.plugin import Failure, FatalError, Message, Transform
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.outage import outage
from snowbridge_py.support.waits import wait_after

_START_ATTEMPTS = 3
_DEATHS_TO_FAIL = 2
_FIRST_SERVICE_WAIT_SECONDS, _LONGEST_SERVICE_WAIT_SECONDS = 0.1, 20
_LASTING_ATTEMPTS = 7  # about 6 s


@dataclass
class _Seat:
    """Room for one worker, which starts when it is first needed."""

    worker: Worker | None = None

    def vacate(self) -> None:
        if self.worker:
            self.worker.kill()
            self.worker = None


class Pool:
    def __init__(
        self,
        steps: Sequence[Transform[Any]],
        size: int,
        max_memory_mb: int,
        counters: Counters,
        warnings: RareWarnings,
        service_attempts: int | None = None,
    ) -> None:
        self._service_attempts = service_attempts
        self._counters = counters
        self._steps = steps
        self._max_memory_mb = max_memory_mb
        self._warnings = warnings
        self.size = size if size > 0 else usable_cpus()
        self._seats = [_Seat() for _ in range(self.size)]
        self._unused = self._seats.copy()
        self._warming: list[asyncio.Task[None]] = []
        # Last in, first out: a light load keeps to one worker.
        self._free: asyncio.LifoQueue[_Seat] = asyncio.LifoQueue()
        self._turns = asyncio.Lock()

    async def run(self, messages: list[Message]) -> Sorted:
        """Raises FatalError if no worker can start."""
        if not self._steps:
            return Sorted(messages)
        # A new worker takes a quarter of a second, for which no batch waits if a busy one is done sooner.
        if self._unused and (self._free.empty() or self._turns.locked()):
            self._warming.append(asyncio.create_task(self._warm(self._unused.pop())))
        async with self._turns:
            seat = await self._free.get()
        try:
            return await self._run_in(seat, messages)
        finally:
            self._free.put_nowait(seat)

    def close(self) -> None:
        for task in self._warming:
            task.cancel()
        for seat in self._seats:
            seat.vacate()

    async def _warm(self, seat: _Seat) -> None:
        try:
            await self._start(seat)
        except Exception as error:
            # The only seat is handed out all the same: its batch tries again, and stops the run.
            if len(self._seats) - len(self._unused) > 1:
                self._warnings.warn(f"Going on with one worker fewer: {describe_safely(error)}")
                self._seats.remove(seat)
                return
        self._free.put_nowait(seat)

    async def _run_in(self, seat: _Seat, messages: list[Message]) -> Sorted:
        done = Sorted()
        for _ in range(2):  # the first death may have nothing to do with this batch
            try:
                sort_result(messages, await self._ask(seat, messages), done)
                return done
            except WorkerDiedError as death:
                if death.timed_out:
                    break
        for message in messages:
            await self._run_alone(seat, message, done)
        return done

    async def _run_alone(self, seat: _Seat, message: Message, done: Sorted) -> None:
        deaths: Counter[wire.Place | None] = Counter()
        condemned: list[tuple[wire.Place, str]] = []
        while True:
            fresh = seat.worker is None
            try:
                sort_result([message], await self._ask(seat, [message], careful=True, condemned=condemned), done)
                return
            except WorkerDiedError as death:
                deaths[death.place] += fresh
                if deaths[death.place] < _DEATHS_TO_FAIL:
                    continue
                if death.place is None or death.place in dict(condemned):  # outside any step
                    done.failed.append((message, Failure.in_step("transformation crashed", str(death))))
                    return
                condemned.append((death.place, str(death)))

    async def _ask(self, seat: _Seat, messages: list[Message], **options: Any) -> wire.Result:
        request = wire.Request([message.data for message in messages], wire.extras_of(messages), **options)
        for attempt in itertools.count(1):
            worker = seat.worker or await self._start(seat)
            try:
                reply = await worker.run(request)
            except WorkerDiedError as death:
                self._dismiss(seat, str(death))
                raise
            if worker.killed_for:  # found after its reply, so no message is to blame
                self._dismiss(seat, worker.killed_for)
            if not isinstance(reply, wire.ServiceDown):
                break
            if attempt == self._service_attempts:
                raise FatalError(reply.reason)
            self._warnings.warn(f"A step's service is down, so its batch waits: {reply.reason}")
            if attempt >= _LASTING_ATTEMPTS:
                outage.note(f"a step's service is down: {reply.reason}")
            await asyncio.sleep(wait_after(attempt, _FIRST_SERVICE_WAIT_SECONDS, _LONGEST_SERVICE_WAIT_SECONDS))
        assert isinstance(reply, wire.Result)
        self._count(reply)
        return reply

    def _dismiss(self, seat: _Seat, cause: str) -> None:
        self._warnings.warn(f"Replacing a worker: {cause}")
        self._counters.workers_replaced += 1
        seat.vacate()

    def _count(self, reply: wire.Result) -> None:
        if reply.kept.origins:
            self._counters.in_chain.add(int(sum(tally.seconds for tally, _, _ in reply.reports) * 10**9))
        for step, total, (tally, counters, report) in zip(
            self._steps, self._counters.steps, reply.reports, strict=True
        ):
            total.add(tally)
            step.counters.update(counters)
            if report is not None:
                step.receive_report(report)

    async def _start(self, seat: _Seat) -> Worker:
        # The steps are pickled apart, since importing them needs the path first.
        greeting = pickle.dumps((sys.path, pickle.dumps([(type(step), step.settings) for step in self._steps])))
        for _ in range(_START_ATTEMPTS):
            try:
                seat.worker = worker = Worker(self._max_memory_mb)
                reply = await worker.ask(greeting)
            except (WorkerDiedError, OSError) as error:
                reply = wire.CannotStart(str(error))
            if not isinstance(reply, wire.CannotStart):
                return worker
            seat.vacate()
            reason = reply.reason
        raise FatalError(f"A worker cannot start: {reason}")
