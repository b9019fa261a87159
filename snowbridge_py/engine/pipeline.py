"""The pipeline connects the parts of one run, which opens, reads, transforms, routes, drains and closes."""

import asyncio
import contextlib
import math
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.delivery.roster import FAILED, Common
from snowbridge_py.engine.flow.budgets import Budgets
from snowbridge_py.engine.flow.intake import Intake
from snowbridge_py.engine.flow.opening import OpenPlugins, refuse_own_output
from snowbridge_py.engine.flow.reader import Outlet, Reader
from snowbridge_py.engine.flow.router import Router
from snowbridge_py.engine.flow.slices import Slices
from snowbridge_py.engine.flow.tapping import Taps
from snowbridge_py.engine.flow.tracking import BUFFERED, UNCHANGED, History
from snowbridge_py.engine.flow.unpacking import Unpacker
from snowbridge_py.engine.workers.pool import NewWorker, Pool
from snowbridge_py.engine.workers.worker import Worker
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.monitoring.summaries import log_the_end
from snowbridge_py.plan.comparison import has_the_same_workers
from snowbridge_py.plan.model import AFTER_SOURCE, Built, Planned
from snowbridge_py.plugin import UNLIMITED, Flow, LocalSource, PushSource, Target
from snowbridge_py.support.changes import wait_while
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings, log
from snowbridge_py.support.share import share

# A stop waits only this long for messages that are safe in a buffer, since writing them only saves duplicates.
_GRACE_SECONDS = 10
# No write begins this close to the end of a stop, since a write that is cut off may be stored and still come again.
_LAST_WRITES_SECONDS = 6


class Pipeline:
    def __init__(self, built: Built, new_worker: NewWorker = Worker) -> None:
        self.built, self.plan, self._new_worker = built, built.plan, new_worker
        self._warnings, self.stopping, self.has_finished = RareWarnings(), asyncio.Event(), False
        self.budgets = budgets = Budgets(built.plan)
        self.buffers = {
            name: Buffer(settings, name, budgets.buffers[name], budgets.changes)
            for name, settings in built.plan.buffers.items()
        }
        self.monitor = monitor = Monitor(built, budgets.all, budgets.routes, self.buffers)
        self.counters, self.taps, self._plugins = monitor.counters, Taps(monitor.status.current_waits), OpenPlugins()
        monitor.on_wait = self.taps.show_wait
        common = Common(budgets, self.buffers, monitor, self._warnings, self._pool, self._stop_for_write_error)
        self._router = Router(built, common, self.taps)
        self.destinations = self._router.destinations
        self.slices = Slices(self._new_pool(built), self._router, budgets)
        to_slices = Outlet(self.slices.submit, self._router.refuse, self._wants_more)
        self.unpacker = Unpacker(built, to_slices, self._router.refuse, budgets)
        self.intake = self._new_intake()
        # A reload and an erasure take turns, since an erasure would miss a message that a reload moves.
        self.moving_messages = asyncio.Lock()
        self._opening: dict[Planned[Target[Any]], asyncio.Task[None]] = {}
        # Companions run beside the flow, and are cancelled at its end.
        self.companions: list[Callable[[], Coroutine[Any, Any, None]]] = []
        # The callback is told whether all went well.
        self.after_the_source_closes: Callable[[bool], Coroutine[Any, Any, None]] | None = None
        self._error: str | None = None
        self._write_error: str | None = None
        self._exception: BaseException | None = None

    @contextlib.asynccontextmanager
    async def prepared_for(self, new: Built) -> AsyncIterator[Callable[[], None]]:
        """Open every new plugin but the source, and yield the switch. Whatever ends up unused is closed afterwards.

        Raises FatalError. Before the switch, the destinations that are replaced must have retired.
        """
        old = self.built
        pool = self._pool() if has_the_same_workers(new.plan, old.plan) else self._new_pool(new)
        try:
            await self._plugins.open_all(new, but=list(old.plugins.values()))
            refuse_own_output(old.source, new.plan)
            if pool.has_steps and pool is not self._pool():
                await pool.start_one()
            async with self.monitor.prepared_for(new.plan):
                yield lambda: self.adopt(new, pool)
        finally:
            if pool is not self._pool():
                pool.close()
            if not self.stopping.is_set():  # At a stop, all plugins are about to be closed anyway.
                unused = {*old.plugins.values(), *new.plugins.values()} - {*self.built.plugins.values()}
                await self._plugins.close(unused, log.warning)

    def adopt(self, built: Built, pool: Pool | None = None) -> None:
        self.built, self.plan = built, built.plan
        self.budgets.adopt(built.plan)
        self.monitor.adopt(built)
        self._router.adopt(built)
        if pool and pool is not self._pool():
            self.slices.switch_to(pool)
        was_needed = self.unpacker.is_needed
        self.unpacker.adopt(built)
        if self.unpacker.is_needed and not (was_needed or self.slices.is_running):
            self.slices.give_back(self.unpacker.submit)
        for target in self._opening.keys() - built.plan.targets:
            self._opening.pop(target).cancel()

    def stop(self, error: str | None = None) -> None:
        """Stop reading and drain. With an error, the run counts as failed."""
        if error and not self._error:
            self._error, self._exception = error, sys.exception()
        self.monitor.status.phase = "stopping"
        self.stopping.set()
        self.destinations.hurrying_for.add("a stop")
        for name, destination in self.destinations.items():
            destination.may_hand_back = bool(self._error) or self._can_come_again() or name in self.buffers
            destination.changes.notify()

    def stop_after_notice(self) -> bool:
        """Stop, but let a listener first go on for its pre-termination period.

        Return whether there is such a period.
        """
        source, status = self.built.source, self.monitor.status
        if status.phase == "running" and isinstance(source, PushSource) and (seconds := source.announce_stop()):
            log.info(f"Stopping in {seconds} s, so that a load balancer can withdraw this replica")
            status.phase = "stopping"
            asyncio.get_running_loop().call_later(seconds, self.stop)
            return True
        self.stop()
        return False

    async def run(self) -> bool:
        """Return True if nothing went wrong, and all that was read is written, buffered or handed back."""
        try:
            async with asyncio.TaskGroup() as tasks:
                work = tasks.create_task(self._open_and_flow())
                deadline = tasks.create_task(self._enforce_deadline(work))
                work.add_done_callback(lambda _: deadline.cancel())
        except Exception as error:
            self.stop(describe_safely(error))
        finally:
            self.has_finished = not self.stopping.is_set()
            # The source closes first, so that it commits its position.
            await self._plugins.close([self.built.source], self.stop)
            if self.after_the_source_closes:
                await self.after_the_source_closes(self._error is None)
            await self._plugins.close(list(reversed(self._plugins.names)), self.stop)
            self._pool().close()
        await self.monitor.close(self._write_error)
        self._log_end()
        return self._error is None

    async def _open_and_flow(self) -> None:
        await self.monitor.open()
        for buffer in self.buffers.values():
            await self._plugins.open(buffer, buffer.name)
        can_wait, source = self._targets_that_can_wait(), self.built.source
        await self._plugins.open_all(self.built, but=[self.built[target] for target in can_wait])
        await self.intake.open(source)
        self.intake.start_reading()
        refuse_own_output(source, self.plan)
        self.monitor.flow_begins()
        await self._flow(can_wait)
        if self._leaves_a_job_unfinished():
            self.stop("Some of the input is not written")

    async def _flow(self, unopened: list[Planned[Target[Any]]]) -> None:
        async with asyncio.TaskGroup() as tasks:
            start, statuses = tasks.create_task, {one.target: one.status for one in self.destinations.values()}
            for planned in unopened:
                target = self.built[planned]
                self._opening[planned] = start(self._plugins.keep_trying(target, statuses[target]))
            runs = [self.destinations.run, *(one.run for one in self.buffers.values()), self.slices.run]
            services = [start(run()) for run in [*runs, self.unpacker.run, self._warnings.keep_up, *self.companions]]
            reading = start(self._read_source())
            draining = [start(self._drain_route_buffer(name)) for name in self.buffers if name != AFTER_SOURCE]
            ends = [start(self._all_is_written(reading, draining))]
            if self.buffers:
                ends.append(start(self._rest_is_buffered(reading)))
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for task in [*services, *draining, *ends, *self._opening.values()]:
                task.cancel()

    def _wants_more(self) -> bool:
        """With a local input and no worker to keep busy, reading ahead only pushes the data out of the CPU's cache."""
        if isinstance(self.built.source, LocalSource) and not (self._pool().has_steps and self._pool().workers):
            routes = self.plan.routes
            if routes and all(self.destinations[one.name].is_well_supplied and not one.buffer for one in routes):
                return False
        return self.slices.wants_more()

    def _new_intake(self) -> Intake:
        outlet, has_room, status = self.unpacker.as_outlet(), self.budgets.chain_has_room, self.monitor.status
        if buffer := self.buffers.get(AFTER_SOURCE):
            # A listener has asked for room already, and its senders are waiting.
            is_pushed = isinstance(self.built.source, PushSource)
            has_room = self.budgets.before_buffer[AFTER_SOURCE].has_room
            outlet = Outlet(buffer.submit, buffer.submit, lambda: is_pushed or has_room())
        flow = Flow(has_room, lambda: status.verdict(time.monotonic()).is_ready, self._largest_message)
        return Intake(outlet, flow, self.counters.reads, self._plugins, self.taps, self.stop)

    async def _read_source(self) -> None:
        await self.intake.run(self.budgets.changes, self.stopping, self.monitor.status.reading)
        if buffer := self.buffers.get(AFTER_SOURCE):
            buffer.end_input()

    async def _all_is_written(self, reading: asyncio.Task[None], draining: list[asyncio.Task[None]]) -> None:
        if buffer := self.buffers.get(AFTER_SOURCE):
            own_buffers = [route.target for route in self.plan.routes if route.buffer]
            await self._until_open([target for target in self.plan.targets if target not in own_buffers])
            await self._read(buffer.reader(self.unpacker.as_outlet(), self.stop))
        await asyncio.wait([reading])
        await self.budgets.changes.until(lambda: not self.budgets.before_routes)
        self.destinations.end_input()
        if draining:
            await asyncio.wait(draining)
        await self.budgets.changes.until(lambda: not any(one.messages for one in self.budgets.routes.values()))
        self.destinations[FAILED].end_input()
        await self.budgets.changes.until(self.budgets.are_empty)

    async def _drain_route_buffer(self, name: str) -> None:
        def history() -> History:
            return BUFFERED if self.plan.way(self.plan.route_named(name)) else UNCHANGED

        own_target = [route.target for route in self.plan.routes if route.name == name]
        await self._until_open([*own_target, self.plan.failure_target])
        outlet = Outlet(
            lambda batch: self.destinations[name].submit(batch),
            self._router.refuse,
            lambda: self.budgets.before_target[name].has_room(),
        )
        await self._read(self.buffers[name].reader(outlet, self.stop, history))
        self.destinations[name].end_input()

    async def _rest_is_buffered(self, reading: asyncio.Task[None]) -> None:
        """Return when a stop has nothing left to wait for, since messages in a buffer can stay there."""
        await self.stopping.wait()
        await asyncio.wait([reading])
        budgets, first = self.budgets, self.budgets.before_buffer.get(AFTER_SOURCE)
        is_empty = first.is_empty if first else lambda: budgets.after_chain.is_empty() and not budgets.before_routes
        await budgets.changes.until(lambda: is_empty() or not self.counters.reads.open)
        grace_seconds = min(_GRACE_SECONDS, self.plan.settings.engine.shutdown_timeout_seconds / 2)
        await wait_while(self._is_finishing_writes, grace_seconds)
        await self._wait_for_answers(failures_too=False)
        await self._end_writes(_LAST_WRITES_SECONDS)
        await self._wait_for_answers(failures_too=True)

    async def _wait_for_answers(self, *, failures_too: bool) -> None:
        """Only the stop's own deadline cuts off a request, since its messages may be stored and still come again."""
        destinations = self.destinations
        destinations.hold_for_the_stop(failures_too=failures_too)

        def is_waiting() -> bool:
            return any(one.awaits_an_answer for name, one in destinations.items() if failures_too or name != FAILED)

        await wait_while(is_waiting, math.inf)

    def _is_finishing_writes(self) -> bool:
        chain_can_finish = self.budgets.chain.messages and self.budgets.after_chain.has_room()
        return bool(chain_can_finish) or not all(one.is_drained or one.is_failing for one in self.destinations.values())

    async def _end_writes(self, seconds: float) -> None:
        """Let the writes that are under way end, and write the records of the messages that fail in them."""
        self.destinations.hold_for_the_stop(failures_too=False)

        def is_busy() -> bool:
            failed = self.destinations[FAILED]
            is_writing = any(one.has_write_under_way for one in self.destinations.values())
            return is_writing or not (failed.is_drained or failed.is_failing)

        await wait_while(is_busy, seconds)

    def _leaves_a_job_unfinished(self) -> bool:
        return isinstance(self.built.source, LocalSource) and bool(self.counters.reads.open)

    def _can_come_again(self) -> bool:
        """Whether a message that is past the source, or past the buffer after it, is delivered again if unwritten."""
        return AFTER_SOURCE in self.buffers or self.built.source.delivers_again

    def _pool(self) -> Pool:
        return self.slices.pool

    def _new_pool(self, built: Built) -> Pool:
        return Pool(built, self.counters, self._warnings, new_worker=self._new_worker)

    def _largest_message(self) -> int:
        """Return the most bytes that a message may have when read, by the targets that get it unchanged or encoded."""
        limits = [UNLIMITED]
        for route in self.plan.routes:
            if all(growths := [step.effects.growth or 0 for step in self.plan.way(route)]):
                limits.append(int(self.built[route.target].limits.max_message_bytes / math.prod(growths)))
        return min(limits)

    async def _read(self, reader: Reader) -> None:
        await reader.run(self.budgets.changes, self.stopping, self.monitor.status.reading)

    async def _until_open(self, targets: list[Planned[Target[Any]]]) -> None:
        if tasks := [self._opening[target] for target in targets if target in self._opening]:
            await asyncio.wait(tasks)

    def _targets_that_can_wait(self) -> list[Planned[Target[Any]]]:
        """Return the targets behind a buffer. A one-off job gets none, so that it fails at once if one cannot open."""
        if isinstance(self.built.source, LocalSource):
            return []
        return [target for target in self.plan.targets if target not in self.plan.unbuffered_targets]

    def _stop_for_write_error(self, cause: str) -> None:
        self._write_error = self._write_error or f"Unrecoverable error in router: {cause}"
        self.stop(self._write_error)

    async def _enforce_deadline(self, work: asyncio.Task[None]) -> None:
        await self.stopping.wait()
        log.info("Starting graceful shutdown")
        seconds = self.plan.settings.engine.shutdown_timeout_seconds
        last_seconds = min(_LAST_WRITES_SECONDS, seconds / 2) if self._can_come_again() else 0
        await asyncio.sleep(seconds - last_seconds)
        await self._end_writes(last_seconds)
        log.warning("Shutdown timed out")
        if self._leaves_a_job_unfinished():
            self.stop(f"The drain did not finish in {seconds} s")
        work.cancel()

    def _log_end(self) -> None:
        self._warnings.flush()
        for step, tally in zip(self.plan.all_steps, self.counters.steps, strict=True):
            for name, count in sorted(tally.counts.items()):
                log.info(f"Step {step.number} ({step.name}){step.of_route}: {name}", extra={"fields": {"count": count}})
        if self.plan.has_named_routes:
            for name, writes in self.counters.routes.items():
                log.info(f"Route {name}", extra={"fields": {"kept": writes.accepted, "failed": writes.records}})
        usual = "The pipeline has ended" if share.count > 1 else "App shutdown completed successfully"
        log_the_end(self._error or usual, self.counters.totals(), is_well=self._error is None, error=self._exception)
