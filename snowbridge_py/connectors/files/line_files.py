"""The base of the sources that read many files of lines, one after another."""

import asyncio
import io
import sys
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from tqdm import tqdm

from snowbridge_py.connectors.files.compression import unpacked
from snowbridge_py.connectors.files.lines import READ_BYTES, batches_in
from snowbridge_py.plugin import Batch, FatalError, LocalSource, Messages, SettingsT
from snowbridge_py.support.logs import log
from snowbridge_py.support.share import share

_SMALL_FILES_AT_ONCE = 64


class FileReading:
    """Follows the reading of one file. A source that keeps its position overrides the methods."""

    def passed_on(self, batch: Batch) -> Batch:
        return batch

    def end(self) -> None:
        """The reading thread calls this when it has read the whole file."""


class LineFile(NamedTuple):
    name: str
    size: int
    contents: AbstractContextManager[io.RawIOBase]
    reading: FileReading = FileReading()


class LineFilesSource(LocalSource[SettingsT]):
    """A broken file is named, and what could be read of it is delivered. The others go on, and the run then fails."""

    @abstractmethod
    def files(self) -> Iterator[LineFile]:
        """The reading thread calls this. Raises FatalError."""

    def start_reading(self, total_bytes: int | None) -> None:
        self.bar = tqdm(
            total=total_bytes,
            unit="B",
            unit_scale=True,
            disable=share.count > 1 or not sys.stderr.isatty(),
            dynamic_ncols=True,
        )
        self._batches = self._gathered()
        self._has_ended = False
        self._broken_count, self._first_problem = 0, ""

    async def read(self) -> Batch | None:
        batch = await asyncio.to_thread(next, self._batches, None)
        self._has_ended = batch is None
        return batch

    async def close(self) -> None:
        self.bar.close()
        if self._broken_count:
            more = f", and {self._broken_count - 1} more files are broken" if self._broken_count > 1 else ""
            raise FatalError(self._first_problem + more)
        if not self._has_ended:
            raise FatalError("the input files were not read to their end")

    def _gathered(self) -> Iterator[Batch]:
        """Small files share a batch, since each batch costs as much as a hundred messages."""
        small: list[Batch] = []
        size = 0
        try:
            for file in self.files():
                is_small = 0 < file.size < READ_BYTES // _SMALL_FILES_AT_ONCE  # A pipe has size 0, and may pause.
                for batch in self._batches_of(file):
                    small.append(batch)
                    size += Messages.of(batch.messages).data_bytes
                    if not is_small or size > READ_BYTES // 2 or len(small) >= _SMALL_FILES_AT_ONCE:
                        yield _joined(small)
                        small, size = [], 0
        except FatalError:
            yield _joined(small)
            raise
        yield _joined(small)

    def _batches_of(self, file: LineFile) -> Iterator[Batch]:
        start = self.bar.n
        try:
            with file.contents as stored, unpacked(file.name, stored) as (stream, is_packed):
                for batch in batches_in(stream, is_packed=is_packed):
                    if batch.messages or batch.oversized:
                        yield file.reading.passed_on(batch)
                    if file.size and not self.bar.disable:
                        self.bar.update(start + stored.tell() - self.bar.n)
            file.reading.end()
        except FatalError as error:
            log.error(f"Going on with the other files: {error}")
            self._broken_count, self._first_problem = self._broken_count + 1, self._first_problem or str(error)


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    receipts: list[Any] = [one for batch in batches for one in batch.receipts or [None] * len(batch.messages)]
    messages = Messages.joined([Messages.of(batch.messages) for batch in batches])
    return Batch(messages, [one for batch in batches for one in batch.oversized], receipts)
