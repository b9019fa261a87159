"""One run: open, read, transform, route, drain, close."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any

from snowbridge_py.config.model import AFTER_SOURCE, Config, Step
from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.delivery.destination import LOOK_SECONDS, Surroundings
from snowbridge_py.engine.delivery.roster import FAILED
from snowbridge_py.engine.flow.budgets import Budgets
from snowbridge_py.engine.flow.intake import Intake
from snowbridge_py.engine.flow.opening import OpenPlugins, feeds_on_its_output
from snowbridge_py.engine.flow.reader import Outlet, Reader
from snowbridge_py.engine.flow.router import Router
from snowbridge_py.engine.flow.slices import Slices
from snowbridge_py.engine.flow.tapping import Taps
from snowbridge_py.engine.flow.tracking import BUFFERED, UNCHANGED, History
from snowbridge_py.engine.flow.unpacking import Unpacker, needs_unpacking
from snowbridge_py.engine.workers.plan import ChainPlan, StepPlan
from snowbridge_py.engine.workers.pool import NewWorker, Pool
from snowbridge_py.engine.workers.worker import Worker
from snowbridge_py.monitoring.counters import Counters, Tally
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.plugin import FatalError, Flow, LocalSource, PushSource, Target, Transform
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings, log
from snowbridge_py.support.share import share

# At a stop, for messages that are safe in a buffer. Finishing their writes only saves duplicates.
_GRACE_SECONDS = 10
# No write begins this close to the end of a stop, since one that is cut off may be stored and still come again.
_LAST_WRITES_SECONDS = 6


class Pipeline:
    """Its public parts are for `reload`."""

    def __init__(self, config: Config, new_worker: NewWorker = Worker) -> None:
        self.config, self._new_worker = config, new_worker
        self._warnings, self.stopping = RareWarnings(), asyncio.Event()
        self.is_draining_for_a_reload = self.has_finished = False
        self.budgets = budgets = Budgets(config)
        self._buffers = {
            name: Buffer(settings, name, budgets.buffers[name], budgets.changes)
            for name, settings in config.buffers.items()
        }
        self.monitor = Monitor(config, budgets.all, budgets.routes, self._buffers)
        self.counters, self.taps, self.plugins = self.monitor.counters, Taps(), OpenPlugins(self.stop)
        surroundings = Surroundings(budgets, self._stop_for_write_error, self._is_draining, self._pool_for)
        self._router = Router(config, surroundings, self._buffers, self.monitor, self._warnings, self.taps)
        self.destinations = self._router.destinations
        self.slices = Slices(self.new_pool(config), self._router, budgets)
        to_slices = Outlet(self.slices.submit, self._router.refuse, self._wants_more)
        self._unpacker = Unpacker(to_slices, self._router.refuse, budgets)
        self._unpacker.is_needed = needs_unpacking(config)
        self.intake = self._new_intake()
        self._opening: dict[Target[Any], asyncio.Task[None]] = {}
        # Run beside the flow, and cancelled at its end.
        self.companions: list[Callable[[], Coroutine[Any, Any, None]]] = []
        # It is told whether all went well.
        self.after_the_source_closes: Callable[[bool], Coroutine[Any, Any, None]] | None = None
        self._error: str | None = None
        self._write_error: str | None = None
        self._exception: BaseException | None = None

    @property
    def is_giving_again(self) -> bool:
        return any(buffer.rereading.unfinished for buffer in self._buffers.values())

    def new_pool(self, config: Config) -> Pool | None:
        if not (steps := [step.transform for step in config.all_steps]):
            return None
        plan, size, limits = ChainPlan.of(config), config.worker_pool, config.settings.engine
        return Pool(plan, steps, size, limits, self.counters, self._warnings, new_worker=self._new_worker)

    def adopt(self, config: Config, pool: Pool | None) -> None:
        """All at once. Its plugins are open, and the destinations that it replaces have retired."""
        self.config = config
        self.budgets.adopt(config)
        self.monitor.adopt(config)
        self._router.adopt(config)
        if pool is not self.slices.pool:
            self.slices.switch_to(pool)
        was_needed, self._unpacker.is_needed = self._unpacker.is_needed, needs_unpacking(config)
        if self._unpacker.is_needed and not (was_needed or self.slices.is_running):
            self.slices.give_back(self._unpacker.submit)
        for target in self._opening.keys() - config.targets:
            self._opening.pop(target).cancel()

    def stop(self, error: str | None = None) -> None:
        """Stop reading and drain. With an error, the run counts as failed."""
        if error and not self._error:
            self._error, self._exception = error, sys.exception()
        self.monitor.status.phase = "stopping"
        self.stopping.set()
        for name, destination in self.destinations.items():
            destination.may_hand_back = bool(self._error) or self._can_come_again() or name in self._buffers
            destination.changes.notify()

    def stop_after_notice(self) -> bool:
        """A listener first goes on for its pre-termination period. Returns whether it has one."""
        source, status = self.config.source, self.monitor.status
        if status.phase == "running" and isinstance(source, PushSource) and (seconds := source.announce_stop()):
            log.info(f"Stopping in {seconds} s, so that a load balancer can withdraw this replica")
            status.phase = "stopping"
            asyncio.get_running_loop().call_later(seconds, self.stop)
            return True
        self.stop()
        return False

    async def run(self) -> bool:
        """True if nothing went wrong, and all that was read is written, buffered or handed back to the source."""
        try:
            async with asyncio.TaskGroup() as tasks:
                work = tasks.create_task(self._open_and_flow())
                deadline = tasks.create_task(self._enforce_deadline(work))
                work.add_done_callback(lambda _: deadline.cancel())
        except Exception as error:
            self.stop(describe_safely(error))
        finally:
            self.has_finished = not self.stopping.is_set()
            await self.plugins.close(only=self.config.source)  # first, so that it commits
            if self.after_the_source_closes:
                await self.after_the_source_closes(self._error is None)
            await self.plugins.close()
            self.slices.switch_to(None)
        await self.monitor.close(self._write_error)
        self._log_end()
        return self._error is None

    async def _open_and_flow(self) -> None:
        config = self.config
        await self.monitor.open()
        for buffer in self._buffers.values():
            await self.plugins.open(buffer, buffer.name)
        can_wait = self._targets_that_can_wait()
        for one in reversed(list(self.destinations.values())):
            if one.target not in can_wait:
                await self.plugins.open(one.target, one.status.name)
        for step in config.all_steps:
            await self.open_step(step)
        await self.intake.open(config.source)
        self.intake.read(config.source)
        if problem := feeds_on_its_output(config):
            raise FatalError(problem)
        self.monitor.flow_begins()
        await self._flow(can_wait)
        if self._leaves_a_job_unfinished():
            self.stop("Some of the input is not written")

    async def open_step(self, step: Step) -> None:
        await self.plugins.open(step.transform, f"step {step.name}{step.of_route}")
        await step.transform.start_reporting()

    async def _flow(self, unopened: list[Target[Any]]) -> None:
        async with asyncio.TaskGroup() as tasks:
            start = tasks.create_task
            self._opening = {
                one.target: start(self.plugins.keep_trying(one.target, one.status))
                for one in self.destinations.values()
                if one.target in unopened
            }
            runs = [self.destinations.run, *(one.run for one in self._buffers.values()), self.slices.run]
            services = [start(run()) for run in [*runs, self._unpacker.run, *self.companions]]
            reading = start(self._read_source())
            draining = [start(self._drain_route_buffer(name)) for name in self._buffers if name != AFTER_SOURCE]
            ends = [start(self._all_is_written(reading, draining)), start(self._rest_is_buffered(reading))]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for task in [*services, *draining, *ends, *self._opening.values()]:
                task.cancel()

    def _wants_more(self) -> bool:
        """With a local input and no worker to keep busy, reading ahead only pushes the data out of the CPU's cache."""
        if isinstance(self.config.source, LocalSource) and not (self.slices.pool and self.slices.pool.workers):
            routes = self.config.routes
            if routes and all(self.destinations[one.name].is_well_supplied and not one.buffer for one in routes):
                return False
        return self.slices.wants_more()

    def _new_intake(self) -> Intake:
        outlet, has_room, status = self._unpacker.as_outlet(), self.budgets.chain_has_room, self.monitor.status
        if buffer := self._buffers.get(AFTER_SOURCE):
            # A listener has asked for room already, and its senders are waiting.
            is_pushed, has_room = (
                isinstance(self.config.source, PushSource),
                self.budgets.before_buffer[AFTER_SOURCE].has_room,
            )
            outlet = Outlet(buffer.submit, buffer.submit, lambda: is_pushed or has_room())
        flow = Flow(has_room, lambda: status.verdict(time.monotonic()).is_ready, lambda: self.config.largest_message())
        return Intake(outlet, flow, self.counters.reads, self.plugins, self.taps, self.stop)

    async def _read_source(self) -> None:
        await self.intake.run(self.budgets.changes, self.stopping, self.monitor.status.reading)
        if buffer := self._buffers.get(AFTER_SOURCE):
            buffer.end_input()

    async def _all_is_written(self, reading: asyncio.Task[None], draining: list[asyncio.Task[None]]) -> None:
        if buffer := self._buffers.get(AFTER_SOURCE):
            own_buffers = [route.target for route in self.config.routes if route.buffer]
            await self._until_open([target for target in self.config.targets if target not in own_buffers])
            await self._read(buffer.reader(self._unpacker.as_outlet(), self.stop))
        await asyncio.wait([reading])
        await self.budgets.changes.until(lambda: not self.budgets.before_routes)
        self._router.end_input()
        if draining:
            await asyncio.wait(draining)
        await self.budgets.changes.until(lambda: not any(one.messages for one in self.budgets.routes.values()))
        self.destinations[FAILED].end_input()
        await self.budgets.changes.until(self.budgets.are_empty)

    async def _drain_route_buffer(self, name: str) -> None:
        def history() -> History:
            return BUFFERED if any(step.route in (None, name) for step in self.config.all_steps) else UNCHANGED

        await self._until_open([self.destinations[name].target, self.config.failure_target])
        outlet = Outlet(
            lambda batch: self.destinations[name].submit(batch),
            self._router.refuse,
            lambda: self.budgets.before_target[name].has_room(),
        )
        await self._read(self._buffers[name].reader(outlet, self.stop, history))
        self.destinations[name].end_input()

    async def _rest_is_buffered(self, reading: asyncio.Task[None]) -> None:
        """After a stop, what a buffer has stays there."""
        await (self.stopping if self._buffers else asyncio.Event()).wait()
        await asyncio.wait([reading])
        budgets, first = self.budgets, self.budgets.before_buffer.get(AFTER_SOURCE)
        is_empty = first.is_empty if first else lambda: budgets.after_chain.is_empty() and not budgets.before_routes
        await budgets.changes.until(lambda: is_empty() or not self.counters.reads.open)
        grace_seconds = min(_GRACE_SECONDS, self.config.settings.engine.shutdown_timeout_seconds / 2)
        await _wait_while(self._is_finishing_writes, grace_seconds)
        await self._end_writes(_LAST_WRITES_SECONDS)

    def _is_finishing_writes(self) -> bool:
        chain_can_finish = self.budgets.chain.messages and self.budgets.after_chain.has_room()
        return bool(chain_can_finish) or not all(one.is_drained or one.is_failing for one in self.destinations.values())

    async def _end_writes(self, seconds: float) -> None:
        """The writes that are under way may end, and the records of what fails in them are written."""
        failed = self.destinations[FAILED]
        for destination in self.destinations.values():
            destination.is_held = destination is not failed

        def is_busy() -> bool:
            is_writing = any(one.has_write_under_way for one in self.destinations.values())
            return is_writing or not (failed.is_drained or failed.is_failing)

        await _wait_while(is_busy, seconds)

    def _leaves_a_job_unfinished(self) -> bool:
        return isinstance(self.config.source, LocalSource) and bool(self.counters.reads.open)

    def _can_come_again(self) -> bool:
        """Whether a message that is past the source, or past the buffer after it, is delivered again if unwritten."""
        return AFTER_SOURCE in self._buffers or self.config.source.delivers_again

    def _pool_for(self, step: Transform[Any], on_outage: Callable[[str], None]) -> Pool:
        plan, config = ChainPlan([StepPlan(type(step), step.settings, 1)]), self.config
        size, limits = config.worker_pool, config.settings.engine
        return Pool(plan, [step], size, limits, Counters([Tally()]), self._warnings, on_outage=on_outage)

    async def _read(self, reader: Reader) -> None:
        await reader.run(self.budgets.changes, self.stopping, self.monitor.status.reading)

    async def _until_open(self, targets: list[Target[Any]]) -> None:
        if tasks := [self._opening[target] for target in targets if target in self._opening]:
            await asyncio.wait(tasks)

    def _is_draining(self) -> bool:
        return self.stopping.is_set() or self.is_draining_for_a_reload

    def _targets_that_can_wait(self) -> list[Target[Any]]:
        """Those behind a buffer. A one-off job is better told at once that a target cannot be opened."""
        config = self.config
        if isinstance(config.source, LocalSource):
            return []
        return config.targets if config.settings.buffer else [route.target for route in config.routes if route.buffer]

    def _stop_for_write_error(self, cause: str) -> None:
        self._write_error = self._write_error or f"Unrecoverable error in router: {cause}"
        self.stop(self._write_error)

    async def _enforce_deadline(self, work: asyncio.Task[None]) -> None:
        await self.stopping.wait()
        log.info("Starting graceful shutdown")
        seconds = self.config.settings.engine.shutdown_timeout_seconds
        last_seconds = min(_LAST_WRITES_SECONDS, seconds / 2) if self._can_come_again() else 0
        await asyncio.sleep(seconds - last_seconds)
        await self._end_writes(last_seconds)
        log.warning("Shutdown timed out")
        if self._leaves_a_job_unfinished():
            self.stop(f"The drain did not finish in {seconds} s")
        work.cancel()

    def _log_end(self) -> None:
        self._warnings.flush()
        for step in self.config.all_steps:
            for name, count in sorted(step.transform.counters.items()):
                log.info(f"Step {step.number} ({step.name}){step.of_route}: {name}", extra={"fields": {"count": count}})
        for name, writes in self.counters.routes.items() if self.config.has_named_routes else ():
            log.info(f"Route {name}", extra={"fields": {"kept": writes.accepted, "failed": writes.records}})
        totals = self.counters.totals()
        if self._error is None:
            log.info(
                "The pipeline has ended" if share.count > 1 else "App shutdown completed successfully",
                extra={"fields": totals},
            )
        else:
            log.critical(self._error, extra={"fields": totals}, exc_info=self._exception)


async def _wait_while(condition: Callable[[], bool], seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while condition():  # noqa: ASYNC110 - A failed write tells nobody.
                await asyncio.sleep(LOOK_SECONDS)
