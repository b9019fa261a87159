"""One run: open, read, transform, route, drain, close."""

import asyncio
import contextlib
import sys
import time
from typing import Any

from snowbridge_py.config.model import AFTER_SOURCE, Config
from snowbridge_py.engine.budgets import Budgets
from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.destination import Destination, Surroundings
from snowbridge_py.engine.opening import OpenPlugins
from snowbridge_py.engine.reader import Outlet, Reader
from snowbridge_py.engine.router import Router
from snowbridge_py.engine.slices import Slices
from snowbridge_py.engine.tracking import BUFFERED, UNCHANGED
from snowbridge_py.engine.unpacking import Unpacker, needs_unpacking
from snowbridge_py.engine.workers.chain import ChainPlan, StepPlan
from snowbridge_py.engine.workers.pool import NewWorker, Pool
from snowbridge_py.engine.workers.worker import Worker
from snowbridge_py.monitoring.counters import Counters, Reads, Tally
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.monitoring.status import TargetStatus
from snowbridge_py.plugin import FatalError, Flow, LocalSource, PushSource, Target, Transform
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings, log

# At a stop, for messages that are safe in a buffer. Finishing their writes only saves duplicates.
_GRACE_SECONDS = 10


class Pipeline:
    def __init__(self, config: Config, new_worker: NewWorker = Worker) -> None:
        self._config, self._limits = config, config.settings.engine
        self._warnings, self._stopping = RareWarnings(), asyncio.Event()
        self.budgets = budgets = Budgets(config)
        self._buffers = {
            name: Buffer(settings, name, budgets.buffers[name], budgets.changes)
            for name, settings in config.buffers.items()
        }
        self._monitor = Monitor(config, budgets.all, budgets.routes, self._buffers)
        self.counters = self._monitor.counters
        surroundings = Surroundings(budgets, self._stop_for_write_error, self._stopping, self._pool_for)
        self._router = Router(config, surroundings, self._buffers, self._monitor, self._warnings)
        steps = [step.transform for step in config.all_steps]
        plan, size = ChainPlan.of(config), config.worker_pool
        self._pool = Pool(plan, steps, size, self._limits, self.counters, self._warnings, new_worker=new_worker)
        self._slices = Slices(self._pool, self._router, budgets)
        to_steps = Outlet(self._slices.submit, self._router.refuse, self._slices.wants_more)
        if not steps:
            to_steps = Outlet(self._router.offer, self._router.refuse, budgets.chain_has_room)
        self._unpacker = Unpacker(to_steps, self._router.refuse, budgets)
        self._to_steps = self._unpacker.as_outlet() if needs_unpacking(config) else to_steps
        if isinstance(config.source, PushSource):
            first, status = budgets.before_buffer.get(AFTER_SOURCE), self._monitor.status
            has_room = first.has_room if first else budgets.chain_has_room
            config.source.flow = Flow(
                has_room, lambda: status.verdict(time.monotonic()).is_ready, config.largest_message
            )
        self._plugins = OpenPlugins(self.stop)
        self._opening: dict[Target[Any], asyncio.Task[None]] = {}
        self._error: str | None = None
        self._write_error: str | None = None
        self._exception: BaseException | None = None

    def stop(self, error: str | None = None) -> None:
        """Stop reading and drain. With an error, the run counts as failed."""
        if error and not self._error:
            self._error, self._exception = error, sys.exception()
        self._monitor.status.phase = "stopping"
        self._stopping.set()
        is_lost_if_unwritten = isinstance(self._config.source, LocalSource) and AFTER_SOURCE not in self._buffers
        for destination in self._router.destinations:
            destination.may_hand_back = bool(self._error) or not is_lost_if_unwritten
            destination.changes.notify()

    def stop_after_notice(self) -> bool:
        """A listener first goes on for its pre-termination period. Returns whether it has one."""
        source, status = self._config.source, self._monitor.status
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
            await self._plugins.close()
            self._pool.close()
        await self._monitor.close(self._write_error)
        self._log_end()
        return self._error is None

    async def _open_and_flow(self) -> None:
        """They are closed in reverse, so the source commits first."""
        config = self._config
        await self._monitor.open()
        for buffer in self._buffers.values():
            await self._plugins.open(buffer, buffer.name)
        can_wait = self._targets_that_can_wait()
        for target, status in self._statuses().items():
            if target not in can_wait:
                await self._plugins.open(target, status.name)
        for step in config.all_steps:
            await self._plugins.open(step.transform, f"step {step.name}{step.of_route}")
            await step.transform.start_reporting()
        await self._plugins.open(config.source, "source")
        written = [path for target in config.targets for path in target.local_files() if path.is_file()]
        for path in config.source.local_files():
            if any(path.samefile(other) for other in written):
                raise FatalError(f"The source would read {path}, which this run writes")
        self._monitor.flow_begins()
        await self._flow(can_wait)

    async def _flow(self, unopened: list[Target[Any]]) -> None:
        async with asyncio.TaskGroup() as tasks:
            start, statuses = tasks.create_task, self._statuses()
            self._opening = {one: start(self._plugins.keep_trying(one, statuses[one])) for one in unopened}
            parts: list[Destination | Buffer | Slices | Unpacker] = [
                *self._router.destinations,
                *self._buffers.values(),
                self._slices,
                self._unpacker,
            ]
            services = [start(part.run()) for part in parts]
            reading = start(self._read_source())
            draining = [start(self._drain_route_buffer(name)) for name in self._buffers if name != AFTER_SOURCE]
            ends = [start(self._all_is_written(reading, draining)), start(self._rest_is_buffered(reading))]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for task in [*services, *draining, *ends, *self._opening.values()]:
                task.cancel()

    async def _read_source(self) -> None:
        outlet = self._to_steps
        if buffer := self._buffers.get(AFTER_SOURCE):
            # A listener has asked for room already, and its senders are waiting.
            is_pushed, section = isinstance(self._config.source, PushSource), self.budgets.before_buffer[AFTER_SOURCE]
            outlet = Outlet(buffer.submit, buffer.submit, lambda: is_pushed or section.has_room())
        await self._read(Reader(self._config.source, outlet, self.counters.reads, self.stop))
        if buffer:
            buffer.end_input()

    async def _all_is_written(self, reading: asyncio.Task[None], draining: list[asyncio.Task[None]]) -> None:
        if buffer := self._buffers.get(AFTER_SOURCE):
            own_buffers = [route.target for route in self._config.routes if route.buffer]
            await self._until_open([target for target in self._config.targets if target not in own_buffers])
            await self._read(Reader(buffer, self._to_steps, Reads(), self.stop))
        await asyncio.wait([reading])
        await self.budgets.changes.until(lambda: not self.budgets.before_routes)
        self._router.end_input()
        if draining:
            await asyncio.wait(draining)
        await self.budgets.changes.until(lambda: not any(one.messages for one in self.budgets.routes.values()))
        self._router.end_failures()
        await self.budgets.changes.until(self.budgets.are_empty)

    async def _drain_route_buffer(self, name: str) -> None:
        route, destination = next(one for one in self._config.routes if one.name == name), self._router.routes[name]
        await self._until_open([route.target, self._config.failure_target])
        outlet = Outlet(destination.submit, self._router.refuse, self.budgets.before_target[name].has_room)
        history = BUFFERED if self._config.steps or route.steps else UNCHANGED
        await self._read(Reader(self._buffers[name], outlet, Reads(), self.stop, history))
        destination.end_input()

    async def _rest_is_buffered(self, reading: asyncio.Task[None]) -> None:
        """After a stop, what a buffer has stays there."""
        await (self._stopping if self._buffers else asyncio.Event()).wait()
        await asyncio.wait([reading])
        budgets, first = self.budgets, self.budgets.before_buffer.get(AFTER_SOURCE)
        is_empty = first.is_empty if first else lambda: budgets.after_chain.is_empty() and not budgets.before_routes
        await budgets.changes.until(lambda: is_empty() or not self.counters.reads.open)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(_GRACE_SECONDS, self._limits.shutdown_timeout_seconds / 2)):
                while self._is_finishing_writes():  # noqa: ASYNC110 - a failed write tells nobody
                    await asyncio.sleep(0.05)

    def _is_finishing_writes(self) -> bool:
        chain_can_finish = self.budgets.chain.messages and self.budgets.after_chain.has_room()
        return bool(chain_can_finish) or not all(one.is_empty_or_failing for one in self._router.destinations)

    def _pool_for(self, step: Transform[Any]) -> Pool:
        plan = ChainPlan([StepPlan(type(step), step.settings, 1)])
        return Pool(plan, [step], self._config.worker_pool, self._limits, Counters([Tally()]), self._warnings)

    async def _read(self, reader: Reader) -> None:
        await reader.run(self.budgets.changes, self._stopping, self._monitor.status.reading)

    async def _until_open(self, targets: list[Target[Any]]) -> None:
        if tasks := [self._opening[target] for target in targets if target in self._opening]:
            await asyncio.wait(tasks)

    def _statuses(self) -> dict[Target[Any], TargetStatus]:
        config, status = self._config, self._monitor.status
        routes = {route.target: status.routes[route.name] for route in config.routes}
        return {config.failure_target: status.failed, config.filter_target: status.filtered, **routes}

    def _targets_that_can_wait(self) -> list[Target[Any]]:
        """Those behind a buffer. A one-off job is better told at once that a target cannot be opened."""
        config = self._config
        if isinstance(config.source, LocalSource):
            return []
        return config.targets if config.settings.buffer else [route.target for route in config.routes if route.buffer]

    def _stop_for_write_error(self, cause: str) -> None:
        self._write_error = self._write_error or f"Unrecoverable error in router: {cause}"
        self.stop(self._write_error)

    async def _enforce_deadline(self, work: asyncio.Task[None]) -> None:
        await self._stopping.wait()
        log.info("Starting graceful shutdown")
        await asyncio.sleep(self._limits.shutdown_timeout_seconds)
        log.warning("Shutdown timed out")
        self.stop(f"The drain did not finish in {self._limits.shutdown_timeout_seconds} s")
        work.cancel()

    def _log_end(self) -> None:
        self._warnings.flush()
        for step in self._config.all_steps:
            for name, count in sorted(step.transform.counters.items()):
                log.info(f"Step {step.number} ({step.name}){step.of_route}: {name}", extra={"fields": {"count": count}})
        for name, writes in self.counters.routes.items() if self._config.has_named_routes else ():
            log.info(f"Route {name}", extra={"fields": {"kept": writes.accepted, "failed": writes.records}})
        totals = self.counters.totals()
        if self._error is None:
            log.info("App shutdown completed successfully", extra={"fields": totals})
        else:
            log.critical(self._error, extra={"fields": totals}, exc_info=self._exception)
