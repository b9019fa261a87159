import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Set
from concurrent.futures import ThreadPoolExecutor

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.files.line_files import LineFile, LineFilesSource
from snowbridge_py.connectors.object_stores.reading import data_objects, with_contents
from snowbridge_py.connectors.object_stores.store import StoredObject
from snowbridge_py.connectors.progress.by_route import finish_on_routes, look_up
from snowbridge_py.plugin import EVERY_ROUTE, AccessReport, Effects, FatalError
from snowbridge_py.support.logs import RareWarnings, log

from .checkpoint import BackfillCheckpoint
from .progress import ObjectProgress
from .selection import ObjectSelection
from .settings import ArchiveSourceSettings

_SAVE_SECONDS = 1


class ArchiveSource(LineFilesSource[ArchiveSourceSettings]):
    """Reads the objects of a folder or bucket in the order of their keys, one message a line, and ends."""

    settings_class = ArchiveSourceSettings
    is_divisible = True

    @property
    def delivers_again(self) -> bool:
        return bool(self.settings.checkpoint)

    @classmethod
    def describe(cls, settings: ArchiveSourceSettings) -> Effects:
        return Effects(gives="anything", folder=settings.url.absolute)

    async def check_access(self, report: AccessReport) -> None:
        report.advice = "mend the URL, the region, the credentials or their rights"
        await asyncio.to_thread(self._check_stores, report)

    def _check_stores(self, report: AccessReport) -> None:
        store = self.settings.store(self.settings.url)
        if first := next(data_objects(store), None):
            store.read(first, 0, 1)
            report.passed.append(f"{store.url} can be listed, and its first object read")
        else:
            report.passed.append(f"{store.url} can be listed")
            report.unchecked.append("the right to read, since there is no object")
        if self.settings.checkpoint:
            self.settings.store(self.settings.checkpoint).check_writing(report)

    async def open(self) -> None:
        self._checkpoint: BackfillCheckpoint | None = None
        self._saver = ThreadPoolExecutor(1)  # With one thread, a cancelled save still comes before the last save.
        await asyncio.to_thread(self._connect)
        self._begun: deque[ObjectProgress] = deque()
        self.keeps_route_progress = self._checkpoint is not None
        self._is_saved = True
        self.start_reading(None)
        self._saving = asyncio.create_task(self._keep_saving())
        if not self.bar.disable:  # A long listing must not hold up the start.
            threading.Thread(target=self._find_total, daemon=True).start()

    def files(self) -> Iterator[LineFile]:
        for stored, contents in with_contents(self._store, self._to_read(self._selection)):
            file = LineFile(self._store.name_of(stored.key), stored.size, contents)
            if self._checkpoint:
                self._begun.append(progress := ObjectProgress(stored, self._checkpoint))
                file = file._replace(reading=progress)
            yield file

    def ack(self, receipts: list[tuple[ObjectProgress, int]]) -> None:
        if self._checkpoint:
            finish_on_routes({EVERY_ROUTE: receipts})

    def finished_before(self, receipts: list[tuple[ObjectProgress, int]]) -> Mapping[str, Set[int]]:
        return look_up(receipts) if self._checkpoint else {}

    async def close(self) -> None:
        self._saving.cancel()
        if count := self._selection.dated_by_change:
            log.warning(f"{count} objects were dated by their time of change, since their keys have no date")
        await self._save()
        await super().close()

    def _connect(self) -> None:
        settings = self.settings
        self._store = settings.store(settings.url)
        self._selection = ObjectSelection(settings, self._store)
        if settings.checkpoint:
            store = settings.store(settings.checkpoint)
            self._checkpoint = BackfillCheckpoint(store, settings.shard, settings.url.absolute)
            self._checkpoint.save([], {})  # A checkpoint that cannot be written must stop the start.

    def _to_read(self, selection: ObjectSelection) -> Iterator[StoredObject]:
        checkpoint = self._checkpoint
        return (stored for stored in selection if not (checkpoint and checkpoint.was_done(stored)))

    def _find_total(self) -> None:
        with contextlib.suppress(FatalError):  # The reading thread meets the same error, and reports it.
            self.bar.total = sum(stored.size for stored in self._to_read(ObjectSelection(self.settings, self._store)))

    async def _keep_saving(self) -> None:
        warnings = RareWarnings()
        while self._checkpoint:
            await asyncio.sleep(_SAVE_SECONDS)
            try:
                await self._save()
            except ServiceError as error:
                warnings.warn(f"The checkpoint was not saved: {error}")

    async def _save(self) -> None:
        finish_on_routes(self.newly_finished())
        done, begun = [], {}
        for _ in range(len(self._begun)):
            if (progress := self._begun.popleft()).is_written:
                done.append(progress.identity)
            else:
                self._begun.append(progress)
                if progress.has_news:
                    begun[progress.identity] = progress.take_news()
        if self._checkpoint and (done or begun or not self._is_saved):
            self._is_saved = False
            saving = asyncio.get_running_loop().run_in_executor(self._saver, self._checkpoint.save, done, begun)
            await asyncio.shield(saving)
            self._is_saved = True
