"""Shares what was read among the workers, and passes their results on in the order of reading."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from snowbridge_py.engine.flow.acknowledgement import release
from snowbridge_py.engine.flow.budgets import Budgets
from snowbridge_py.engine.flow.router import Router
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.plugin import MIB

_SLICE_BYTES = MIB
_SLICE_MESSAGES = 2000
_SLICES_BEYOND_WORKERS = 3


@dataclass(eq=False)
class _Slice:
    read: TrackedBatch
    running: asyncio.Task[list[Result]] | None = None


class Slices:
    def __init__(self, pool: Pool | None, router: Router, budgets: Budgets) -> None:
        """A config without steps has no pool."""
        self.pool, self._router, self._budgets = pool, router, budgets
        self._queue: deque[_Slice] = deque()
        self.is_paused = False  # what has begun is finished, and the rest waits
        self.is_frozen = False  # not even that is passed on

    @property
    def is_running(self) -> bool:
        return any(one.running for one in self._queue)

    def switch_to(self, pool: Pool | None) -> None:
        """What the old pool has not passed on goes through the new one from the start."""
        for one in self._queue:
            if one.running:
                one.running.cancel()
                one.running = None
        if self.pool:
            self.pool.close()
        self.pool = pool

    def give_back(self, to: Callable[[TrackedBatch], None]) -> None:
        """None may be running."""
        waiting, self._queue = self._queue, deque()
        for one in waiting:
            to(one.read)
            self._let_go(one.read)

    def submit(self, batch: TrackedBatch) -> None:
        if not (self.pool or self._queue or self.is_paused):
            self._router.offer(batch)
            return
        batch.token.hold(batch.origins)
        self._budgets.chain.add(batch)
        count = max(round(batch.messages.data_bytes / _SLICE_BYTES), -(-batch.length // _SLICE_MESSAGES))
        self._queue += map(_Slice, batch.in_parts(count))
        self._budgets.changes.notify()

    def wants_more(self) -> bool:
        """Reading far ahead of the workers gains nothing. Left with the source, messages gather into batches."""
        return (not self.pool or len(self._queue) < self._most_running()) and self._budgets.chain_has_room()

    async def run(self) -> None:
        """Until cancelled."""
        changes = self._budgets.changes
        async with asyncio.TaskGroup() as tasks:
            while True:
                while self._queue and (running := self._queue[0].running) and running.done() and not self.is_frozen:
                    self._pass_on(self._queue.popleft().read, running.result())
                if self.pool:
                    self._start_some(self.pool, tasks)
                elif not self.is_paused:
                    self.give_back(self._router.offer)
                await changes.next()

    def _start_some(self, pool: Pool, tasks: asyncio.TaskGroup) -> None:
        count = self._most_running()
        if self.is_paused:  # only those for which a later one waits
            count = max((at for at, one in enumerate(self._queue) if one.running), default=0)
        for waiting in islice(self._queue, count):
            # A slice may grow a hundredfold, so none starts while a destination is full.
            if not waiting.running and self._budgets.after_chain.has_room():
                waiting.running = tasks.create_task(pool.run(waiting.read.messages, may_stop_early=True))
                waiting.running.add_done_callback(lambda _: self._budgets.changes.notify())

    def _most_running(self) -> int:
        return (self.pool.workers if self.pool else 0) + _SLICES_BEYOND_WORKERS

    def _pass_on(self, read: TrackedBatch, results: list[Result]) -> None:
        if done := results[0].stopped_after:
            read, rest = read.cut([done, read.length])
            self._queue.appendleft(_Slice(rest))
        for result in results:
            self._router.route(read, result)
        self._let_go(read)

    def _let_go(self, read: TrackedBatch) -> None:
        release([(read.token, read.origins)])
        self._budgets.chain.remove([read])
