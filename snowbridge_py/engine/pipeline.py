"""One run: open, read, transform, route, drain, close."""

import asyncio
import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.config.model import Config
from snowbridge_py.engine.acknowledgement import Acknowledger
from snowbridge_py.engine.budgets import Budgets
from snowbridge_py.engine.destination import Surroundings
from snowbridge_py.engine.failures import Place
from snowbridge_py.engine.router import Router
from snowbridge_py.engine.tracking import UNCHANGED, TrackedBatch
from snowbridge_py.engine.workers.chain import ChainPlan
from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.pool import NewWorker, Pool
from snowbridge_py.engine.workers.worker import Worker
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.plugin import MIB, Batch, FatalError, Flow, LocalSource, Message, Messages, Plugin, PushSource
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings, log

# A large read is shared among workers in slices of about this size.
_SLICE_BYTES = MIB
_SLICE_MESSAGES = 2000
# For each plugin, after the drain.
_CLOSE_SECONDS = 4


class Pipeline:
    def __init__(self, config: Config, new_worker: NewWorker = Worker) -> None:
        self._config = config
        self._limits = config.settings.engine
        self._warnings = RareWarnings()
        self.budgets = Budgets(self._limits, [route.name for route in config.routes])
        self._monitor = Monitor(config, self.budgets.all, self.budgets.routes)
        self.counters = self._monitor.counters
        self._acknowledger = Acknowledger(config.source, self.counters, self.stop)
        surroundings = Surroundings(self._acknowledger, self.budgets, self._stop_for_write_error)
        self._router = Router(config, surroundings, self._monitor, self._warnings)
        steps = [step.transform for step in config.all_steps]
        plan, size = ChainPlan.of(config), config.worker_pool
        self._pool = Pool(plan, steps, size, self._limits, self.counters, self._warnings, new_worker=new_worker)
        if isinstance(config.source, PushSource):
            status = self._monitor.status
            config.source.flow = Flow(self.budgets.has_room, lambda: status.verdict(time.monotonic()).is_ready)
        # Slices enter and leave the chain in the order in which they were read.
        self._before_chain: deque[TrackedBatch] = deque()
        self._in_chain: deque[tuple[TrackedBatch, asyncio.Task[list[Result]]]] = deque()
        self._stopping = asyncio.Event()
        self._error: str | None = None
        self._write_error: str | None = None
        self._exception: BaseException | None = None

    def stop(self, error: str | None = None) -> None:
        """Stop reading and drain. With an error, the run counts as failed."""
        if error and not self._error:
            self._error, self._exception = error, sys.exception()
        self._monitor.status.phase = "stopping"
        self._stopping.set()
        for destination in self._router.destinations:
            destination.may_hand_back = bool(self._error) or not isinstance(self._config.source, LocalSource)
            destination.changes.notify()

    async def run(self) -> bool:
        """True if nothing went wrong, and all that was read is written or handed back to the source."""
        async with contextlib.AsyncExitStack() as opened:
            opened.callback(self._pool.close)
            try:
                async with asyncio.TaskGroup() as tasks:
                    work = tasks.create_task(self._open_and_flow(opened))
                    deadline = tasks.create_task(self._enforce_deadline(work))
                    work.add_done_callback(lambda _: deadline.cancel())
            except Exception as error:
                self.stop(describe_safely(error))
        await self._monitor.close(self._write_error)
        self._log_end()
        return self._error is None

    async def _flow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            services = [tasks.create_task(destination.run()) for destination in self._router.destinations]
            if self._config.all_steps:
                services.append(tasks.create_task(self._run_chain(tasks)))
            reading = tasks.create_task(self._read())
            stopping = tasks.create_task(self._stopping.wait())
            await asyncio.wait([reading, stopping], return_when=asyncio.FIRST_COMPLETED)
            reading.cancel()
            await asyncio.wait([reading])
            with self._source_errors_stop_the_run():
                if last := await self._config.source.stop():
                    self._accept(last)
            await self.budgets.changes.until(lambda: not self.budgets.chain.messages)
            for destination in self._router.destinations:
                destination.input_has_ended = True
                destination.changes.notify()
            await self.budgets.changes.until(self.budgets.are_empty)
            for task in [*services, stopping]:
                task.cancel()

    async def _read(self) -> None:
        with self._source_errors_stop_the_run():
            while not self._stopping.is_set() and (batch := await self._config.source.read()) is not None:
                self._accept(batch)
                await asyncio.sleep(0)  # a source that is always ready must not starve the rest
                # Reading far ahead of the workers gains nothing. Left with the source, messages gather into batches.
                await self.budgets.changes.until(lambda: self._chain_has_room() and self.budgets.has_room())

    def _accept(self, batch: Batch) -> None:
        if batch.messages or batch.oversized:
            self._monitor.status.reading()
        for message, reason in batch.oversized:
            self._router.fail([(single := self._track([message]), reason)], Place())
            self._acknowledger.release([(single.token, single.origins)])
        if not batch.messages:
            return
        if self._config.all_steps:
            for part in _slices(batch.messages):
                self._before_chain.append(tracked := self._track(part))
                self.budgets.chain.add(tracked)
            self.budgets.changes.notify()
        else:
            self._router.offer(tracked := self._track(batch.messages))
            self._acknowledger.release([(tracked.token, tracked.origins)])

    def _track(self, read: Sequence[Message]) -> TrackedBatch:
        """Receipts stay with the token, where no step or target can reach them."""
        receipts = [None] * len(read) if isinstance(read, Messages) else [message.receipt for message in read]
        messages = Messages.of(read, time.time_ns())
        token = self._acknowledger.token_for(receipts, messages.created_ns[0], messages.read_ns[0])
        return TrackedBatch(messages, token, token.whole, [UNCHANGED] * len(read))

    async def _run_chain(self, tasks: asyncio.TaskGroup) -> None:
        changes = self.budgets.changes
        while True:
            while self._in_chain and self._in_chain[0][1].done():
                read, running = self._in_chain.popleft()
                for result in running.result():
                    self._router.route(read, result)
                self._acknowledger.release([(read.token, read.origins)])
                self.budgets.chain.remove([read])
            # A slice may grow a hundredfold, so none starts while a destination is full.
            while self._before_chain and self._pool_has_room() and self.budgets.destinations_have_room():
                read = self._before_chain.popleft()
                self._in_chain.append((read, running := tasks.create_task(self._pool.run(read.messages))))
                running.add_done_callback(lambda _: changes.notify())
                changes.notify()
            await changes.next()

    def _pool_has_room(self) -> bool:
        return len(self._in_chain) < self._pool.workers + 3

    def _chain_has_room(self) -> bool:
        return not self._before_chain and self._pool_has_room()

    @contextlib.contextmanager
    def _source_errors_stop_the_run(self) -> Iterator[None]:
        """What was read before the error is still drained."""
        try:
            yield
        except Exception as error:
            self.stop(f"Failed to read from the source: {describe_safely(error)}")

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

    async def _open_and_flow(self, opened: contextlib.AsyncExitStack) -> None:
        config, status = self._config, self._monitor.status
        await self._monitor.open()
        # Closed in reverse, so the source commits first.
        for target in (config.failure_target, config.filter_target):
            await self._open(target, target.role, opened)
        for route in config.routes:
            await self._open(route.target, status.routes[route.name].name, opened)
        for step in config.all_steps:
            await self._open(step.transform, f"step {step.name}{step.of_route}", opened)
            await step.transform.start_reporting()
        await self._open(config.source, "source", opened)
        written = [path for target in config.targets for path in target.local_files() if path.is_file()]
        for path in config.source.local_files():
            if any(path.samefile(other) for other in written):
                raise FatalError(f"The source would read {path}, which this run writes")
        self._monitor.flow_begins()
        await self._flow()

    async def _open(self, plugin: Plugin[Any], name: str, opened: contextlib.AsyncExitStack) -> None:
        try:
            await plugin.open()
        except Exception as error:
            raise FatalError(f"Failed to open {name}: {describe_safely(error)}") from error
        opened.push_async_callback(self._close, plugin, name)

    async def _close(self, plugin: Plugin[Any], name: str) -> None:
        try:
            await asyncio.wait_for(plugin.close(), _CLOSE_SECONDS)
        except Exception as error:
            self.stop(f"The {name} did not end cleanly: {describe_safely(error)}")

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


def _slices(read: Sequence[Message]) -> Sequence[Sequence[Message]]:
    size = read.data_bytes if isinstance(read, Messages) else sum([len(message.data) for message in read])
    if (count := max(round(size / _SLICE_BYTES), -(-len(read) // _SLICE_MESSAGES))) <= 1:
        return [read]
    starts = range(0, len(read), length := -(-len(read) // count))
    if isinstance(read, Messages):
        return read.cut(start + length for start in starts)
    return [read[start : start + length] for start in starts]
