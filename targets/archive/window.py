"""What the windows of both formats share: naming their files and storing them."""

import asyncio
import time
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.object_stores.store import ObjectStore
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
    # For a table: it is given the window's id, the files' URLs and their Arrow schemas. It raises ServiceError.
    commit: Callable[[str, list[str], list[Any]], None] | None = None
    # Allocators keep freed memory for each thread, so the work that takes much of it stays in these two.
    filling: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    finishing: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))


class FileWindow(Window):
    """It has an open file for each partition. Its subclass's methods block, and so run in threads."""

    extension: str

    def __init__(self, archive: Archive) -> None:
        self.settings, self.archive = archive.settings, archive
        self._id = str(uuid.uuid4())
        # A retry stores the same bytes under the same key, so an upload whose answer was lost makes no duplicate.
        self._unstored: dict[str, bytes] | None = None
        self._keys: list[str] = []
        self.schemas: list[Any] = []

    @abstractmethod
    def finished_files(self, written_at: float) -> Iterator[tuple[str, bytes]]:
        """Each with its partition. It is called once."""

    async def store(self) -> Retry | None:
        if self._unstored is None:
            self._unstored = await asyncio.wrap_future(self.archive.finishing.submit(self._named_files))
            self._keys = list(self._unstored)
        archive = self.archive
        try:
            await self._upload(self._unstored)
            if archive.commit:
                urls = [f"{self.settings.url.absolute}/{key}" for key in self._keys]
                await asyncio.to_thread(archive.commit, self._id, urls, self.schemas)
        except ServiceError as error:
            return Retry(error.as_failure(), "transient" if error.may_pass else "setup")
        return None

    def _named_files(self) -> dict[str, bytes]:
        parts = time.gmtime(written_at := time.time())
        in_folders, in_names = time.strftime("%Y-%m-%d-%H-%M-%S", parts), time.strftime("%Y-%m-%d-%H%M%S", parts)
        files = {}
        try:
            for partition, data in self.finished_files(written_at):
                name = f"{self.settings.filename_prefix}{in_names}-{uuid.uuid4()}{self.extension}"
                files[f"{folder_of(partition, in_folders)}/{name}".removeprefix("/")] = data
        except Exception as error:  # some of its messages are gone by now, so a retry would lose them
            raise FatalError(f"a file could not be made: {describe_safely(error)}") from None
        return files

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
