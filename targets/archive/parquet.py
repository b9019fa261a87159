"""Parquet files, from the rows that the workers have made."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from snowbridge_py.lake.arrow import FIELDS_OF_EVERY_FILE, TIMESTAMP, reader_of
from snowbridge_py.lake.projection import Projection, as_batch
from snowbridge_py.lake.wide_rows import clash
from snowbridge_py.lake.writing import FinishedFile, OpenParquetFile
from snowbridge_py.plugin import ACCEPTED, MIB, Failure, Message, WriteOutcome
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP

from .rows import DOES_NOT_FIT, ROW, EncodedRows
from .shelf import Shelf
from .window import Archive, FileWindow

_MOST_UNSORTED_BYTES = 16 * MIB
_USUAL_COMPRESSION = 6
# A partition takes no memory of its own until its file is made, and a site can have hundreds of event names.
_MOST_PARTITIONS = 2048
_IN_EVERY_FILE = {field.name for field in FIELDS_OF_EVERY_FILE}


class PartitionFile(NamedTuple):
    key: str
    file: FinishedFile
    # These are the event_name of its first row, and its load_tstamp in microseconds.
    values: dict[str, Any]


class ParquetWindow(FileWindow):
    extension = ".parquet"

    def __init__(self, archive: Archive, column_owners: dict[str, str]) -> None:
        """`column_owners` outlasts the window, and has the schema that first gave each column."""
        super().__init__(archive)
        self._owners = column_owners
        # There is a second shelf only if a schema is edited in place, and so gives a column two types.
        self.shelves: list[Shelf] = []

    @property
    def is_full(self) -> bool:
        size = sum(shelf.sorted_bytes + shelf.unsorted_bytes // _USUAL_COMPRESSION for shelf in self.shelves)
        partitions = sum(shelf.partition_count for shelf in self.shelves)
        return size >= self.settings.max_file_bytes or partitions >= (
            self.settings.max_open_partitions or _MOST_PARTITIONS
        )

    async def take(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        return await asyncio.wrap_future(self.archive.filling.submit(self._add_all, encoded))

    def finished_files(self, written_at: float) -> Iterator[tuple[str, bytes]]:
        for shelf in self.shelves:
            fields = fields_of(shelf)
            projection = Projection.by_name(fields, {field.name: field for field in fields})
            yield from ((one.key, one.file.data) for one in self.files_of(shelf, projection, written_at))

    def files_of(self, shelf: Shelf, projection: Projection, written_at: float) -> Iterator[PartitionFile]:
        """A file has only the entity columns of its own rows."""
        loaded = pa.scalar(microseconds := int(written_at * 10**6), TIMESTAMP)
        for heap in shelf.heaps():
            files: dict[str, tuple[OpenParquetFile, str | None]] = {}
            for partition, length, columns in heap:
                if partition not in files:
                    schema = pa.schema(projection.targets(_IN_EVERY_FILE | shelf.entities_in(partition)))
                    files[partition] = (
                        OpenParquetFile(schema, self.settings.compression),
                        columns["event_name"][0].as_py(),
                    )
                file, columns[LOAD_TSTAMP] = files[partition][0], pa.repeat(loaded, length)
                file.add_row_group(as_batch(projection.apply(columns), length, file.schema))
            while files:
                partition, (file, event_name) = files.popitem()
                values = {"event_name": event_name, LOAD_TSTAMP: microseconds}
                yield PartitionFile(self.new_key(partition, written_at), file.finish(), values)

    def _add_all(self, encoded: list[Any]) -> list[WriteOutcome]:
        outcomes = [outcome for part in encoded for outcome in self._add(EncodedRows(*part))]
        for shelf in self.shelves:
            if shelf.unsorted_bytes >= _MOST_UNSORTED_BYTES:
                shelf.sort()
        return outcomes

    def _add(self, encoded: EncodedRows) -> list[WriteOutcome]:
        tables = {name: reader_of(data).read_next_batch() for name, data in encoded.tables.items()}
        failures: dict[int, Failure] = {}
        for column, schema in encoded.schemas.items():
            if (owner := self._owners.setdefault(column, schema)) != schema:
                failure = Failure.at_target(DOES_NOT_FIT, clash(column, owner, schema))
                failures |= dict.fromkeys(tables.pop(column)[ROW].to_pylist(), failure)
        if failures:
            failed = pa.array(list(failures))
            tables = {name: one.filter(pc.invert(pc.is_in(one[ROW], failed))) for name, one in tables.items()}
        if not any(shelf.add(tables, encoded.partitions, encoded.always) for shelf in self.shelves):
            self.shelves.append(Shelf())
            self.shelves[-1].add(tables, encoded.partitions, encoded.always)
        return [failures.get(at, ACCEPTED) for at in range(len(encoded.partitions))]


def fields_of(shelf: Shelf) -> list[Any]:
    return [*FIELDS_OF_EVERY_FILE, *shelf.entity_fields]
