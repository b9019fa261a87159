"""One run: open, read, transform, route, drain, close."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from snowbridge_py.config.load import Config
from snowbridge_py.engine.ledger import Ledger
from snowbridge_py.engine.pool import Pool
from snowbridge_py.engine.results import Sorted
from snowbridge_py.engine.router import Router
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.plugin import MIB, Batch, FatalError, Message, Plugin
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings, log

# A large read is shared among workers in parts of about this size.
_CHAIN_BATCH_BYTES = MIB
_CHAIN_BATCH_MESSAGES = 2000
# For each plugin, after the drain.
_CLOSE_SECONDS = 4


class Pipeline:
    def __init__(self, config: Config) -> None:
        self._monitor = Monitor(config)
        self.counters = self._monitor.counters
        self._config = config
        self._limits = config.settings.engine
        self._warnings = RareWarnings()
        self._ledger = Ledger(config.source, self._limits, self.counters, self.stop)
        config.source.has_room = self._ledger.has_room
        config.source.is_flowing = lambda: self._monitor.status.verdict(time.monotonic()).is_ready
        self._router = Router(config, self._ledger, self._monitor, self._warnings, self.stop)
        steps = [step.transform for step in config.steps]
        self._pool = Pool(steps, config.worker_pool, self._limits.max_worker_memory_mb, self.counters, self._warnings)
        # Batches leave it in the order in which they were read.
        self._in_chain: asyncio.Queue[tuple[list[Message], asyncio.Task[Sorted]]] = asyncio.Queue()
        self._routed = asyncio.Event()
        self._stopping = asyncio.Event()
        self._error: str | None = None
        self._exception: BaseException | None = None

    def stop(self, error: str | None = None) -> None:
        """Stop reading and drain. With an error, the run counts as failed."""
        if error and not self._error:
            self._error, self._exception = error, sys.exception()
        self._monitor.status.phase = "stopping"
        self._stopping.set()

    async def run(self) -> bool:
        """True if everything that was read is written and acknowledged, and nothing went wrong."""
        async with contextlib.AsyncExitStack() as opened:
            opened.callback(self._pool.close)
            try:
                async with asyncio.TaskGroup() as tasks:
                    work = tasks.create_task(self._open_and_flow(opened))
                    deadline = tasks.create_task(self._enforce_deadline(work))
                    work.add_done_callback(lambda _: deadline.cancel())
            except Exception as error:
                self.stop(describe_safely(error))
        await self._monitor.close(self._router.write_error)
        self._log_end()
        return self._error is None

    async def _enforce_deadline(self, work: asyncio.Task[None]) -> None:
        await self._stopping.wait()
        log.info("Starting graceful shutdown")
        await asyncio.sleep(self._limits.shutdown_timeout_seconds)
        log.warning("Shutdown timed out")
        self.stop(f"The drain did not finish in {self._limits.shutdown_timeout_seconds} s")
        work.cancel()

    async def _open_and_flow(self, opened: contextlib.AsyncExitStack) -> None:
        config = self._config
        targets = [config.failure_target, config.filter_target, config.target]
        await self._monitor.open()
        # Closed in reverse, so the source commits first.
        for target in targets:
            await self._open(target, target.role, opened)
        for step in config.steps:
            await self._open(step.transform, f"step {step.name}", opened)
        await self._open(config.source, "source", opened)
        written = [path for target in targets for path in target.local_files() if path.is_file()]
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
            self.stop(f"Failed to close {name}: {describe_safely(error)}")

    async def _flow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            services = [tasks.create_task(destination.run()) for destination in self._router.destinations]
            services.append(tasks.create_task(self._route_in_order()))
            reading = tasks.create_task(self._read(tasks))
            stopping = tasks.create_task(self._stopping.wait())
            await asyncio.wait([reading, stopping], return_when=asyncio.FIRST_COMPLETED)
            reading.cancel()
            await asyncio.wait([reading])
            with self._source_errors_stop_the_run():
                if last := await self._config.source.stop():
                    self._accept(last, tasks)
            await self._ledger.empty()
            for task in [*services, stopping]:
                task.cancel()

    async def _read(self, tasks: asyncio.TaskGroup) -> None:
        with self._source_errors_stop_the_run():
            while not self._stopping.is_set() and (batch := await self._config.source.read()) is not None:
                self._accept(batch, tasks)
                await self._room()

    @contextlib.contextmanager
    def _source_errors_stop_the_run(self) -> Iterator[None]:
        """What was read before the error is still drained."""
        try:
            yield
        except Exception as error:
            self.stop(f"Failed to read from the source: {describe_safely(error)}")

    async def _room(self) -> None:
        await asyncio.sleep(0)  # a source that is always ready must not starve the rest
        # Reading far ahead of the workers gains nothing. Left with the source, messages gather into larger batches.
        while self._in_chain.qsize() > self._pool.size + 1:
            self._routed.clear()
            await self._routed.wait()
        await self._ledger.room()

    def _accept(self, batch: Batch, tasks: asyncio.TaskGroup) -> None:
        if batch.messages and not batch.messages[0].read_ns:
            now = time.time_ns()
            stamped = [replace(one, read_ns=now, created_ns=one.created_ns or now) for one in batch.messages]
            batch = Batch(stamped, batch.oversized)
        if count := len(batch.messages) + len(batch.oversized):
            self._monitor.status.reading()
            self.counters.count_read(count, batch.messages[0] if batch.messages else batch.oversized[0][0])
        self._ledger.enter([message for message, _ in batch.oversized])
        self._router.fail(batch.oversized)
        self._ledger.enter(batch.messages)
        if not self._config.steps:
            self._router.keep(batch.messages)
            return
        for part in _parts(batch.messages):
            self._in_chain.put_nowait((part, tasks.create_task(self._pool.run(part))))

    async def _route_in_order(self) -> None:
        while True:
            read, running = await self._in_chain.get()
            self._router.route(read, await running)
            self._routed.set()

    def _log_end(self) -> None:
        self._warnings.flush()
        for number, step in enumerate(self._config.steps, 1):
            for name, count in sorted(step.transform.counters.items()):
                log.info(f"Step {number} ({step.name}): {name}", extra={"fields": {"count": count}})
        totals = self.counters.totals()
        if self._error is None:
            log.info("App shutdown completed successfully", extra={"fields": totals})
        else:
            log.critical(self._error, extra={"fields": totals}, exc_info=self._exception)


def _parts(messages: list[Message]) -> Iterator[list[Message]]:
    size = sum([len(message.data) for message in messages])
    count = max(round(size / _CHAIN_BATCH_BYTES), -(-len(messages) // _CHAIN_BATCH_MESSAGES), 1)
    length = max(-(-len(messages) // count), 1)
    return (messages[start : start + length] for start in range(0, len(messages), length))
