"""Reads Parquet files wherever they are stored, with few requests and little memory."""

import contextlib
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.plugin import MIB, FatalError

Item = TypeVar("Item")
Result = TypeVar("Result")

_FILES_AHEAD = 8
_RANGE_BYTES = 8 * MIB
_ROWS_AT_ONCE = 4096


class ParquetInput(NamedTuple):
    """Its methods raise FatalError."""

    path: str
    size: int
    # It is given a start and a length.
    read: Callable[[int, int], bytes]
    # These are the positions of the rows that a table has deleted.
    deleted: Set[int] = frozenset()

    @property
    def name(self) -> str:
        """Errors name no folder, since a folder may hold an event's values."""
        return self.path.rpartition("/")[2]

    def open(self) -> Any:
        """For the footer, or a few columns."""
        with self.explained():
            return pq.ParquetFile(_Ranges(self), pre_buffer=False)

    def open_whole(self) -> Any:
        with self.explained():
            if self.size <= _RANGE_BYTES:
                return pq.ParquetFile(pa.BufferReader(self.read(0, self.size)), pre_buffer=False)
            return pq.ParquetFile(io.BufferedReader(_Ranges(self), _RANGE_BYTES), pre_buffer=False)

    def batches(self, opened: Any, row_groups: Set[int] | None = None) -> Iterator[Any]:
        """The rows that are not deleted. The default is all row groups."""
        position = 0
        with self.explained():
            for group in range(opened.num_row_groups):
                if row_groups is not None and group not in row_groups:
                    position += opened.metadata.row_group(group).num_rows
                    continue
                for batch in opened.iter_batches(_ROWS_AT_ONCE, [group], use_threads=False):
                    positions, position = range(position, position + len(batch)), position + len(batch)
                    yield batch.filter([at not in self.deleted for at in positions]) if self.deleted else batch

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ServiceError) as error:
            reason = str(error).replace(self.path, self.name).partition("\n")[0]
            raise FatalError(f"{self.name} cannot be read: {reason}") from None


class _Ranges(io.RawIOBase):
    def __init__(self, file: ParquetInput) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._file.size - self._position)
        data = self._file.read(self._position, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but a few items ahead, since most of a small file's time is the round trip."""
    with ThreadPoolExecutor(_FILES_AHEAD) as threads:
        begun: deque[Future[Result]] = deque()
        for item in items:
            begun.append(threads.submit(work, item))
            if len(begun) > _FILES_AHEAD:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
