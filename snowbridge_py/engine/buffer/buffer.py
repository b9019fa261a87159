"""A buffer is a destination to the part of the pipeline before it, and a source to the part after it."""

import asyncio
import math
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import TypeVar

from msgspec import structs

from snowbridge_py.config.top_level import BufferSettings
from snowbridge_py.connectors.progress.by_route import by_part, finish_on_routes, look_up
from snowbridge_py.engine.buffer.database import DAMAGED_FOLDER
from snowbridge_py.engine.buffer.erasure import sifting_steps
from snowbridge_py.engine.buffer.parts import open_part
from snowbridge_py.engine.buffer.rereading import Rereading
from snowbridge_py.engine.buffer.rows import OpenRow, Row
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.store import Totals
from snowbridge_py.engine.buffer.stored_messages import StoredMessages
from snowbridge_py.engine.flow.budgets import Budget
from snowbridge_py.engine.flow.reader import Outlet, Reader
from snowbridge_py.engine.flow.tracking import UNCHANGED, History, TrackedBatch
from snowbridge_py.monitoring.counters import Reads
from snowbridge_py.plan.model import buffer_name
from snowbridge_py.plugin import MIB, Batch, FatalError, Findings, Messages, Oversized, People, Source
from snowbridge_py.plugin.source import EVERY_ROUTE
from snowbridge_py.support.changes import Changes
from snowbridge_py.support.logs import RareWarnings, log
from snowbridge_py.support.share import share

T = TypeVar("T")

_ROW_BYTES, _ROW_MESSAGES = MIB, 2000
_TIDY_SECONDS = 0.2
_WIPE_SECONDS = 2
_DISK_ERRORS = (sqlite3.Error, OSError)


class Buffer(Source[BufferSettings]):
    """`submit` takes messages, and releases them once they are synced. `read` returns them in the same order."""

    keeps_route_progress = True

    def __init__(self, settings: BufferSettings, route: str, budget: Budget, room: Changes) -> None:
        """`room` is notified when the buffer may have more room."""
        super().__init__(settings)
        self.name = buffer_name(route)
        self.max_bytes = share.of(settings.max_bytes)
        self._space = Space(self.max_bytes)
        self.bytes = 0  # These bytes count against `max_bytes`.
        self._damaged_rows = self._repairs = 0
        self._budget, self._room = budget, room
        budget.buffer_has_room = self.has_room
        self._thread = ThreadPoolExecutor(1)
        self._totals = Totals()
        self._oldest_ns: int | None = None
        self._disk_is_full, self._write_error = False, ""
        self._queue: deque[tuple[TrackedBatch, Oversized | None]] = deque()
        self._open_rows: set[OpenRow] = set()
        self._finished: list[Row] = []
        self._read_up_to, self._wiped_at = 0, -math.inf
        # The rows of the last commit are kept, so that a reader that keeps up need not fetch them.
        self._latest: list[tuple[Row, StoredMessages | None]] = []
        self._input_has_ended = False
        self._submitted, self._stored = Changes(), Changes()
        self._warnings = RareWarnings()
        self.rereading = Rereading(self._fetch, budget)
        self._rereaders: asyncio.Queue[Reader] = asyncio.Queue()

    @property
    def messages(self) -> int:
        return max(self._totals.messages, 0)

    @property
    def undelivered(self) -> int:
        """A row stays, and counts among `messages`, until a little after its last message is delivered."""
        delivered = sum([one.row.messages - one.unacknowledged for one in self._open_rows])
        return max(self.messages - delivered - sum([row.messages for row in self._finished]), 0)

    @property
    def oldest_age_seconds(self) -> float:
        return max(time.time_ns() - self._oldest_ns, 0) / 10**9 if self._oldest_ns else 0

    @property
    def damaged_rows(self) -> int:
        return self._damaged_rows + self._repairs

    @property
    def disk_problem(self) -> str | None:
        return self._write_error or ("its disk is nearly full" if self._disk_is_full else None)

    @property
    def awaits_acknowledgements(self) -> bool:
        open_share = sum([one.row.bytes for one in self._open_rows]) / max(self._totals.bytes, 1)
        return bool(self.disk_problem) or 2 * open_share * self.bytes > self.max_bytes

    def has_room(self, size: int = 0) -> bool:
        return self.bytes + size < self.max_bytes and not self.disk_problem

    async def open(self) -> None:
        try:
            self._store = await self._in_thread(lambda: open_part(self.settings.folder, self.name, self._space))
        except _DISK_ERRORS as error:
            raise FatalError(f"cannot take over a part of {self.settings.folder}: {_cause(error)}") from None
        await self._change(lambda: None)
        if self.messages:
            log.info(f"The {self.name} has a backlog", extra={"fields": {"messages": self.messages}})

    def submit(self, batch: TrackedBatch, too_large: Oversized | None = None) -> None:
        self._budget.take(batch)
        count = max(batch.messages.data_bytes // _ROW_BYTES, math.ceil(batch.length / _ROW_MESSAGES))
        self._queue += zip(batch.in_parts(count), repeat(too_large))
        self._submitted.notify()

    def unwritten(self) -> list[TrackedBatch]:
        return [batch for batch, _ in self._queue]

    async def sift(self, people: People, findings: Findings, *, erases: bool) -> None:
        """Search the rows that are stored by now, and perhaps erase. The buffer goes on working meanwhile."""
        steps = sifting_steps(self._store, people, findings, erases=erases)
        while await self._change(lambda: next(steps, False)):
            self._latest = []
        self._room.notify()

    def end_input(self) -> None:
        self._input_has_ended = True
        self._stored.notify()

    def reader(
        self, outlet: Outlet, stop: Callable[[str], None], history: Callable[[], History] = lambda: UNCHANGED
    ) -> Reader:
        """Make the buffer's only reader. Messages that are given again use the same outlet, even after its end."""
        self._rereaders.put_nowait(Reader(self.rereading, self.rereading.leading_to(outlet), Reads(), stop, history))
        return Reader(self, outlet, Reads(), stop, history)

    async def run(self) -> None:
        """Write what is submitted, and deliver again what is abandoned, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_writing())
            rereader = await self._rereaders.get()
            await rereader.run(self._room, asyncio.Event(), lambda: None)

    async def _keep_writing(self) -> None:
        """Whatever arrives during one commit shares the next commit, so no timer is needed."""
        clock = asyncio.get_running_loop().time
        tidied_at = clock()
        may_shrink = False
        while True:
            if self._queue:
                await self._write()
            elif not may_shrink:
                await self._submitted.next(_TIDY_SECONDS)
            if may_shrink or clock() - tidied_at >= _TIDY_SECONDS:
                may_shrink, tidied_at = await self._tidy(), clock()

    async def read(self) -> Batch | None:
        while self._read_up_to >= self._totals.last_id:
            if self._input_has_ended and not self._budget.messages:
                return None
            await self._stored.next()
        last_id, latest, self._latest = self._totals.last_id, self._latest, []
        if latest and latest[0][0].id == self._read_up_to + 1:
            self._read_up_to = latest[-1][0].id
            return self._as_batch(latest)
        rows = await self._keep_reading(lambda: self._store.read(self._read_up_to, _ROW_BYTES // 2))
        self._read_up_to = rows[-1][0].id if rows else last_id
        return self._as_batch(rows)

    def ack(self, receipts: list[tuple[OpenRow, int]]) -> None:
        for opened, positions in by_part(receipts).items():
            opened.unacknowledged -= len(positions)
            if opened.unacknowledged:
                opened.finish_on(EVERY_ROUTE, positions)
            else:
                self._open_rows.remove(opened)
                self._finished.append(opened.row)

    def finished_before(self, receipts: list[tuple[OpenRow, int]]) -> Mapping[str, Set[int]]:
        return look_up(receipts)

    async def close(self) -> None:
        """Remove delivered messages from their rows, and note what each route has finished of the other messages."""
        notes = self._new_notes()
        begun = [one for one in self._open_rows if one.unacknowledged < one.row.messages]

        def finish() -> None:
            if self._finished:
                self._store.delete(self._finished)
                self._finished.clear()
            while begun:
                row, (kept, finished) = begun[-1].row, begun[-1].rest()
                self._store.keep_only(row, kept)
                notes[row.id] = row._replace(messages=len(kept)).note_of(finished)
                begun.pop()
            self._store.save_notes(notes)

        try:
            await self._change(finish)
        except _DISK_ERRORS as error:
            problem = f"it cannot be written: {_cause(error)}"
            log.warning(f"The {self.name} keeps messages that were delivered, since {problem}")
        await self._in_thread(self._store.close)

    async def _fetch(self, row: Row) -> StoredMessages | None:
        if not (group := await self._keep_reading(lambda: self._store.read_again(row))):
            self._report_damage(row)
        return group

    async def _keep_reading(self, read: Callable[[], T]) -> T:
        while True:
            try:
                return await self._change(read)
            except _DISK_ERRORS as error:
                self._warnings.warn(f"The {self.name} cannot be read: {_cause(error)}")
                await asyncio.sleep(1)

    async def _write(self) -> None:
        batches, groups = self._next_groups()
        try:
            rows = await self._change(lambda: self._store.append(groups))
        except _DISK_ERRORS as error:
            self._write_error = _cause(error)
            self._warnings.warn(f"The {self.name} cannot be written: {self._write_error}")
            await asyncio.sleep(_TIDY_SECONDS)
            return
        self._write_error, self._latest = "", list(zip(rows, groups, strict=True))
        for _ in batches:
            self._queue.popleft()
        self._budget.let_go(batches)
        self._stored.notify()

    def _next_groups(self) -> tuple[list[TrackedBatch], list[StoredMessages]]:
        batches: list[TrackedBatch] = []
        rows: list[tuple[list[Messages], Oversized | None]] = []
        size = length = 0
        for batch, too_large in self._queue:
            size, length = size + batch.messages.data_bytes, length + batch.length
            if not rows or too_large or rows[-1][1] or size > _ROW_BYTES or length > _ROW_MESSAGES:
                if len(rows) >= max(self._space.commit_bytes // _ROW_BYTES, 1):
                    break
                rows.append(([], too_large))
                size, length = batch.messages.data_bytes, batch.length
            rows[-1][0].append(batch.messages)
            batches.append(batch)
        return batches, [StoredMessages.of(Messages.joined(parts), too_large) for parts, too_large in rows]

    async def _tidy(self) -> bool:
        """Delete what was delivered, save the notes, and return whether there may be more space to give back."""
        finished, self._finished, notes = self._finished, [], self._new_notes()

        def tidy() -> bool:
            try:
                self._store.check_file()
                if finished:
                    self._store.delete(finished)
                    finished.clear()
                self._store.save_notes(notes)
                self._store.keep_ballast()
                if time.monotonic() - self._wiped_at >= _WIPE_SECONDS and self._store.wipe():
                    self._wiped_at = time.monotonic()
                return self._store.shrink(is_urgent=self._disk_is_full)
            except _DISK_ERRORS:
                self._store.drop_ballast()
                raise

        try:
            # The work is shielded because `close` knows nothing of the rows and notes that were taken above.
            return await asyncio.shield(self._change(tidy))
        except _DISK_ERRORS as error:
            self._finished += finished
            for one in self._open_rows:
                one.has_unsaved_progress |= one.row.id in notes
            self._warnings.warn(f"The {self.name} cannot give space back: {_cause(error)}")
            return False
        finally:
            self._room.notify()

    def _new_notes(self) -> dict[int, str]:
        finish_on_routes(self.newly_finished())
        return {opened.row.id: opened.take_note() for opened in self._open_rows if opened.has_unsaved_progress}

    def _as_batch(self, rows: list[tuple[Row, StoredMessages | None]]) -> Batch:
        parts, receipts, oversized = [], list[tuple[OpenRow, int]](), []
        for row, group in rows:
            if not group:
                self._report_damage(row)
                self._finished.append(row)
                continue
            self._open_rows.add(opened := OpenRow(row))
            if group.erased:
                kept = [at for at in range(row.messages) if at not in group.erased]
                parts.append(group.messages().only(kept))
                receipts += zip(repeat(opened), kept)
                self.ack([(opened, at) for at in group.erased])
            elif group.too_large:
                oversized.append((structs.replace(group.messages()[0], receipt=(opened, 0)), group.too_large))
            else:
                parts.append(group.messages())
                receipts += zip(repeat(opened), range(row.messages))
        return Batch(Messages.joined(parts) if parts else [], oversized, receipts)

    def _report_damage(self, row: Row) -> None:
        self._damaged_rows += 1
        where = f"its bytes are in {self.settings.folder / DAMAGED_FOLDER}"
        log.error(f"Row {row.id} of the {self.name} is damaged, so its messages are not delivered; {where}")

    async def _change(self, work: Callable[[], T]) -> T:
        def work_and_look() -> T:
            try:
                return self._store.with_repair(work)
            finally:
                self._repairs = self._store.repairs
                self._totals, self._oldest_ns = self._store.totals, self._store.oldest_ns
                self.bytes, self._disk_is_full = self._store.counted_bytes(), self._store.disk_is_full()

        return await self._in_thread(work_and_look)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
