"""Shares what was read among the workers, and passes their results on in the order of reading."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from itertools import islice

from snowbridge_py.engine.flow.budgets import Budgets
from snowbridge_py.engine.flow.router import Router
from snowbridge_py.engine.flow.sifting import Replacements
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.plugin import MIB
from snowbridge_py.support.changes import wait_while

_SLICE_BYTES = MIB
_SLICE_MESSAGES = 2000
_SLICES_BEYOND_WORKERS = 3
# A reload waits only this long for a slice, whose step may need a dead service. The next chain then starts it again.
_LAST_SLICES_SECONDS = 2


@dataclass(eq=False)
class _Slice:
    read: TrackedBatch
    running: asyncio.Task[list[Result]] | None = None


class Slices:
    def __init__(self, pool: Pool, router: Router, budgets: Budgets) -> None:
        self.pool, self._router, self._budgets = pool, router, budgets
        self._queue: deque[_Slice] = deque()
        # A paused chain finishes only the slices that have begun. A frozen chain passes no slice on.
        self._is_paused = self._is_frozen = False

    @property
    def is_running(self) -> bool:
        return any(one.running for one in self._queue)

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Inside the block, no message reaches a route from the chain."""
        self._is_paused = True
        try:
            await wait_while(lambda: self.is_running, _LAST_SLICES_SECONDS)
            self._is_frozen = True
            yield
        finally:
            self._is_paused = self._is_frozen = False
            self._budgets.changes.notify()

    def switch_to(self, pool: Pool) -> None:
        """Each slice that the old pool has not passed on goes through the new pool from the start."""
        for one in self._queue:
            if one.running:
                one.running.cancel()
                one.running = None
        self.pool.close()
        self.pool = pool

    def give_back(self, to: Callable[[TrackedBatch], None]) -> None:
        """Pass all waiting slices to `to`. No slice may be running."""
        waiting, self._queue = self._queue, deque()
        for one in waiting:
            to(one.read)
            self._budgets.chain.let_go([one.read])

    def waiting(self) -> list[TrackedBatch]:
        return [one.read for one in self._queue]

    def replace(self, replacements: Replacements) -> None:
        """A slice that has changed starts again, and the result of its earlier run is never looked at."""
        queue, self._queue = self._queue, deque()
        for one in queue:
            if id(one.read) not in replacements:
                self._queue.append(one)
                continue
            if rest := replacements[id(one.read)][1]:
                self._budgets.chain.take(rest)
                self._queue.append(_Slice(rest))
            self._budgets.chain.let_go([one.read])

    def submit(self, batch: TrackedBatch) -> None:
        if not (self.pool.has_steps or self._queue or self._is_paused):
            self._router.offer(batch)
            return
        self._budgets.chain.take(batch)
        count = max(round(batch.messages.data_bytes / _SLICE_BYTES), math.ceil(batch.length / _SLICE_MESSAGES))
        self._queue += map(_Slice, batch.in_parts(count))
        self._budgets.changes.notify()

    def wants_more(self) -> bool:
        """Reading far ahead of the workers gains nothing. Left with the source, messages gather into batches."""
        return (not self.pool.has_steps or len(self._queue) < self._most_running()) and self._budgets.chain_has_room()

    async def run(self) -> None:
        """Start slices and pass their results on, until cancelled."""
        changes = self._budgets.changes
        async with asyncio.TaskGroup() as tasks:
            while True:
                while self._queue and (running := self._queue[0].running) and running.done() and not self._is_frozen:
                    self._pass_on(self._queue.popleft().read, running.result())
                if self.pool.has_steps:
                    self._start_some(tasks)
                elif not self._is_paused:
                    self.give_back(self._router.offer)
                await changes.next()

    def _start_some(self, tasks: asyncio.TaskGroup) -> None:
        count = self._most_running()
        if self._is_paused:  # A slice that has begun cannot be passed on before the earlier ones.
            count = max((at for at, one in enumerate(self._queue) if one.running), default=0)
        for waiting in islice(self._queue, count):
            # A slice may grow a hundredfold, so no slice starts while a destination is full.
            if not waiting.running and self._budgets.after_chain.has_room():
                waiting.running = tasks.create_task(self.pool.run(waiting.read.messages, may_stop_early=True))
                waiting.running.add_done_callback(lambda _: self._budgets.changes.notify())

    def _most_running(self) -> int:
        return self.pool.workers + _SLICES_BEYOND_WORKERS

    def _pass_on(self, read: TrackedBatch, results: list[Result]) -> None:
        if done := results[0].stopped_after:
            read, rest = read.cut([done, read.length])
            self._queue.appendleft(_Slice(rest))
        for result in results:
            self._router.route(read, result)
        self._budgets.chain.let_go([read])
