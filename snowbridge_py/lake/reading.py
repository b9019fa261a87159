"""Reads Parquet files wherever they are stored, with few requests and little memory."""

import contextlib
import io
from collections.abc import Callable, Iterator, Set
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.lake.fetching import RANGE_BYTES, Ranges
from snowbridge_py.plugin import FatalError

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
            return pq.ParquetFile(Ranges(self.read, self.size), pre_buffer=False)

    def open_whole(self) -> Any:
        with self.explained():
            if self.size <= RANGE_BYTES:
                return pq.ParquetFile(pa.BufferReader(self.read(0, self.size)), pre_buffer=False)
            return pq.ParquetFile(io.BufferedReader(Ranges(self.read, self.size), RANGE_BYTES), pre_buffer=False)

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
                    if self.deleted and not self.deleted.isdisjoint(positions):
                        yield batch.filter(pa.array([at not in self.deleted for at in positions], pa.bool_()))
                    else:
                        yield batch

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ServiceError) as error:
            reason = str(error).replace(self.path, self.name).partition("\n")[0]
            raise FatalError(f"{self.name} cannot be read: {reason}") from None
