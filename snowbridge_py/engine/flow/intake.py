"""The intake has the source and its reader. A reload can replace the source."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from snowbridge_py.engine.flow.opening import OpenPlugins
from snowbridge_py.engine.flow.reader import Outlet, Reader
from snowbridge_py.engine.flow.tapping import Taps
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.monitoring.counters import Reads
from snowbridge_py.plugin import Flow, PushSource, Source
from snowbridge_py.support.changes import Changes
from snowbridge_py.support.logs import log


class Intake:
    def __init__(
        self, outlet: Outlet, flow: Flow, reads: Reads, plugins: OpenPlugins, taps: Taps, stop: Callable[[str], None]
    ) -> None:
        def submit(batch: TrackedBatch) -> None:
            if taps.attached:
                taps.show("source", batch.messages)
            outlet.submit(batch)

        self._outlet, self._flow, self._reads = replace(outlet, submit=submit), flow, reads
        self._plugins, self._stop = plugins, stop
        self._changes = Changes()
        self._reader: Reader | None = None
        self.is_reading = self.has_ended = False

    @property
    def is_acknowledged(self) -> bool:
        """Whether every message that was read has been acknowledged."""
        return not self._reads.open

    async def open(self, source: Source[Any]) -> None:
        """Raises FatalError."""
        if isinstance(source, PushSource):
            source.flow = self._flow
        await self._plugins.open(source, "source")
        self._source = source

    def start_reading(self) -> None:
        """Read the source that was opened last, in place of any earlier source."""
        self._reader = Reader(self._source, self._outlet, self._reads, self._stop)
        self.is_reading = True
        self._changes.notify()

    async def run(self, room: Changes, stopping: asyncio.Event, on_read: Callable[[], None]) -> None:
        """Read until the input ends or the run is stopping."""
        while reader := self._reader:
            await reader.run(room, stopping, on_read)
            self.is_reading = False
            if not reader.interrupted.is_set():
                break
            await self._changes.until(lambda: self._reader is not reader)
        self.has_ended = True

    def interrupt(self) -> None:
        """Stop reading. Either `start_reading` or `give_up` must follow."""
        assert self._reader
        self._reader.interrupted.set()

    async def close(self) -> None:
        """Close the source that was opened last."""
        assert self._reader
        self._reader.acknowledger.source_is_closed = True
        await self._plugins.close([self._source], log.warning)

    def give_up(self) -> None:
        self._reader = None
        self._changes.notify()
