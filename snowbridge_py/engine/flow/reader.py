"""Reads one source, or one buffer, and gives each batch its token."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from snowbridge_py.engine.flow.acknowledgement import Acknowledger, release
from snowbridge_py.engine.flow.tracking import UNCHANGED, History, TrackedBatch
from snowbridge_py.monitoring.counters import Reads
from snowbridge_py.plugin import Batch, Message, Messages, Oversized, Source
from snowbridge_py.plugin.source import EVERY_ROUTE
from snowbridge_py.support.changes import Changes
from snowbridge_py.support.errors import describe_safely


@dataclass(frozen=True)
class Outlet:
    """An outlet receives a reader's messages, and takes its own hold on them."""

    submit: Callable[[TrackedBatch], None]
    submit_oversized: Callable[[TrackedBatch, Oversized], None]
    wants_more: Callable[[], bool]


class Reader:
    def __init__(
        self,
        source: Source[Any],
        outlet: Outlet,
        reads: Reads,
        stop: Callable[[str], None],
        history: Callable[[], History] = lambda: UNCHANGED,
    ) -> None:
        self._source, self._outlet, self._stop, self._history = source, outlet, stop, history
        self.acknowledger = Acknowledger(source, reads, stop)
        self.interrupted = asyncio.Event()

    async def run(self, room: Changes, stopping: asyncio.Event, on_read: Callable[[], None]) -> None:
        """Read until the end of the input, a stop or an interruption. `room` is notified when there may be room."""
        async with asyncio.TaskGroup() as tasks:
            racing: list[asyncio.Task[Any]] = [tasks.create_task(self._read(room, stopping, on_read))]
            racing += [tasks.create_task(event.wait()) for event in (stopping, self.interrupted)]
            await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
            for task in racing:
                task.cancel()
        with self._errors_stop_the_run():
            if last := await self._source.stop():
                self._accept(last)

    async def _read(self, room: Changes, stopping: asyncio.Event, on_read: Callable[[], None]) -> None:
        with self._errors_stop_the_run():
            await room.until(self._outlet.wants_more)
            while not stopping.is_set() and (batch := await self._source.read()) is not None:
                if batch.messages or batch.oversized:
                    on_read()
                self._accept(batch)
                await asyncio.sleep(0)  # A source that is always ready must not starve the other tasks.
                await room.until(self._outlet.wants_more)

    def _accept(self, batch: Batch) -> None:
        for message, reason in batch.oversized:
            self._pass_on(self._track([message], None), reason)
        if batch.messages:
            self._pass_on(self._track(batch.messages, batch.receipts))

    def _pass_on(self, read: TrackedBatch, too_large: Oversized | None = None) -> None:
        """A message that all routes finished in an earlier run is only acknowledged again."""
        if unfinished := read.without(read.token.finished_before.get(EVERY_ROUTE, set())):
            if too_large:
                self._outlet.submit_oversized(unfinished, too_large)
            else:
                self._outlet.submit(unfinished)
        release([(read.token, read.origins)])

    def _track(self, read: Sequence[Message], receipts: list[Any] | None) -> TrackedBatch:
        """Receipts stay with the token, where no step or target can reach them."""
        if receipts is None:
            receipts = [None] * len(read) if isinstance(read, Messages) else [message.receipt for message in read]
        messages = Messages.of(read, time.time_ns())
        token = self.acknowledger.token_for(receipts, messages.created_ns[0], messages.read_ns[0])
        return TrackedBatch(messages, token, token.whole, [self._history()] * len(read))

    @contextlib.contextmanager
    def _errors_stop_the_run(self) -> Iterator[None]:
        """Turn an error into a stop, which still drains what was read before the error."""
        try:
            yield
        except Exception as error:
            self._stop(f"Failed to read from the source: {describe_safely(error)}")
