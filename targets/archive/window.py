"""What the windows of both formats share: naming their files and storing them."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.object_stores.store import ObjectStore
from snowbridge_py.lake.names import new_name
from snowbridge_py.plugin import FatalError, Retry, Window
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.pace import Pace

from .partitions import folder_of
from .settings import ArchiveSettings

_UPLOADS_AT_ONCE = 8


@dataclass(frozen=True)
class Archive:
    """What all windows of one target share."""

    settings: ArchiveSettings
    store: ObjectStore
    pace: Pace
    # Allocators keep freed memory for each thread, so the work that takes much of it stays in these two.
    filling: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    finishing: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))


class FileWindow(Window):
    """It has an open file for each partition. Its subclass's methods block, and so run in threads."""

    extension: str

    def __init__(self, archive: Archive) -> None:
        self.settings, self.archive = archive.settings, archive
        # A retry stores the same bytes under the same key, so an upload whose answer was lost makes no duplicate.
        self._unstored: dict[str, bytes] | None = None

    def prepare(self) -> None:
        """Called before the files are made, until it raises no ServiceError."""

    @abstractmethod
    def finished_files(self, written_at: float) -> Iterator[tuple[str, bytes]]:
        """Each with its key. It is called once."""

    def commit(self) -> None:
        """Called when all files are stored, until it raises no ServiceError."""

    async def store(self) -> Retry | None:
        try:
            if self._unstored is None:
                self._unstored = await asyncio.wrap_future(self.archive.finishing.submit(self._make_files))
            await self._upload(self._unstored)
            await asyncio.to_thread(self.commit)
        except ServiceError as error:
            return Retry(error.as_failure(), "transient" if error.may_pass else "setup")
        return None

    def new_key(self, partition: str, written_at: float) -> str:
        folder = folder_of(partition, time.strftime("%Y-%m-%d-%H-%M-%S", time.gmtime(written_at)))
        return f"{folder}/{new_name(self.settings.filename_prefix, written_at, self.extension)}".removeprefix("/")

    def _make_files(self) -> dict[str, bytes]:
        self.prepare()
        try:
            return dict(self.finished_files(time.time()))
        except Exception as error:  # Some of its messages are gone by now, so a retry would lose them.
            raise FatalError(f"a file could not be made: {describe_safely(error)}") from None

    async def _upload(self, unstored: dict[str, bytes]) -> None:
        keys, errors = iter(list(unstored)), list[ServiceError]()

        async def upload_some() -> None:
            while not errors and (key := next(keys, None)):
                await self.archive.pace.turn()
                try:
                    await asyncio.to_thread(self.archive.store.put, key, unstored[key])
                    del unstored[key]
                except ServiceError as error:
                    errors.append(error)

        await asyncio.gather(*(upload_some() for _ in range(_UPLOADS_AT_ONCE)))
        if errors:
            raise errors[0]
