"""Shares what was read among the workers, and passes their results on in the order of reading."""

import asyncio
from collections import deque
from dataclasses import dataclass
from itertools import islice

from snowbridge_py.engine.acknowledgement import release
from snowbridge_py.engine.budgets import Budgets
from snowbridge_py.engine.router import Router
from snowbridge_py.engine.tracking import TrackedBatch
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
    def __init__(self, pool: Pool, router: Router, budgets: Budgets) -> None:
        self._pool, self._router, self._budgets = pool, router, budgets
        self._queue: deque[_Slice] = deque()

    def submit(self, batch: TrackedBatch) -> None:
        batch.token.hold(batch.origins)
        self._budgets.chain.add(batch)
        count = max(round(batch.messages.data_bytes / _SLICE_BYTES), -(-batch.length // _SLICE_MESSAGES))
        self._queue += map(_Slice, batch.in_parts(count))
        self._budgets.changes.notify()

    def wants_more(self) -> bool:
        """Reading far ahead of the workers gains nothing. Left with the source, messages gather into batches."""
        return len(self._queue) < self._most_running() and self._budgets.chain_has_room()

    async def run(self) -> None:
        """Until cancelled."""
        changes = self._budgets.changes
        async with asyncio.TaskGroup() as tasks:
            while True:
                while self._queue and (running := self._queue[0].running) and running.done():
                    self._pass_on(self._queue.popleft().read, running.result())
                # A slice may grow a hundredfold, so none starts while a destination is full.
                for waiting in islice(self._queue, self._most_running()):
                    if not waiting.running and self._budgets.after_chain.has_room():
                        waiting.running = tasks.create_task(self._pool.run(waiting.read.messages, may_stop_early=True))
                        waiting.running.add_done_callback(lambda _: changes.notify())
                await changes.next()

    def _most_running(self) -> int:
        return self._pool.workers + _SLICES_BEYOND_WORKERS

    def _pass_on(self, read: TrackedBatch, results: list[Result]) -> None:
        if done := results[0].stopped_after:
            read, rest = read.cut([done, read.length])
            self._queue.appendleft(_Slice(rest))
        for result in results:
            self._router.route(read, result)
        release([(read.token, read.origins)])
        self._budgets.chain.remove([read])
