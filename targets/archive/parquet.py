"""Parquet files, from the tables that the workers have made.

A table for each batch and partition would be mostly overhead. So whole batches are held until there are enough, and
only then sorted into a compressed piece for each partition.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from snowbridge_py.plugin import ACCEPTED, MIB, Failure, Message, WriteOutcome
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP

from .arrow import PLAIN_FIELDS, TIMESTAMP, as_bytes, reader_of
from .rows import DOES_NOT_FIT, Prepared, clash
from .window import Archive, FileWindow

_MOST_UNSORTED_BYTES = 32 * MIB
_ROW_GROUP_BYTES = 24 * MIB
_USUAL_COMPRESSION = 6
_LOAD_FIELD = pa.field(LOAD_TSTAMP, TIMESTAMP, nullable=False)


class ParquetWindow(FileWindow):
    extension = ".parquet"

    def __init__(self, archive: Archive, column_owners: dict[str, str]) -> None:
        """`column_owners` outlasts the window, and has the schema that first gave each column."""
        super().__init__(archive)
        self._owners = column_owners
        self._unsorted: list[tuple[Any, list[str]]] = []
        self._pieces: defaultdict[str, list[bytes]] = defaultdict(list)
        self._partitions: set[str] = set()
        self._unsorted_bytes = self._pieces_bytes = 0

    @property
    def is_full(self) -> bool:
        size = self._pieces_bytes + self._unsorted_bytes // _USUAL_COMPRESSION
        return size >= self.settings.max_file_bytes or len(self._partitions) >= self.settings.max_open_partitions

    async def take(self, messages: Sequence[Message], prepared: list[Any]) -> Sequence[WriteOutcome]:
        outcomes = [outcome for report in prepared for outcome in self._add(Prepared(*report))]
        if self._unsorted_bytes >= _MOST_UNSORTED_BYTES:
            await asyncio.to_thread(self._sort)
        return outcomes

    def finished_files(self, written_at: float) -> Iterator[tuple[str, bytes]]:
        self._sort()
        while self._pieces:
            partition, pieces = self._pieces.popitem()
            for schema, positions in _compatible([reader_of(piece).schema for piece in pieces]):
                yield partition, self._file(schema, [pieces[at] for at in positions], int(written_at * 10**6))

    def _add(self, prepared: Prepared) -> list[WriteOutcome]:
        table, partitions = reader_of(prepared.table).read_all(), prepared.partitions
        outcomes: list[WriteOutcome] = [ACCEPTED] * len(partitions)
        for column, schema in prepared.schemas.items():
            if (owner := self._owners.setdefault(column, schema)) != schema:
                failure = Failure.at_target(DOES_NOT_FIT, clash(column, owner, schema))
                outcomes = [
                    failure if has else one
                    for one, has in zip(outcomes, table[column].is_valid().to_pylist(), strict=True)
                ]
                table = table.drop_columns(column)
        if len(kept := [at for at, outcome in enumerate(outcomes) if outcome is ACCEPTED]) < len(outcomes):
            table, partitions = table.take(pa.array(kept, pa.int64())), [partitions[at] for at in kept]
        if kept:
            self._unsorted.append((table, partitions))
            self._unsorted_bytes += len(prepared.table)
            self._partitions.update(partitions)
        return outcomes

    def _sort(self) -> None:
        unsorted, self._unsorted, self._unsorted_bytes = self._unsorted, [], 0
        for schema, positions in _compatible([table.schema for table, _ in unsorted]):
            rows: defaultdict[str, list[int]] = defaultdict(list)
            for row, partition in enumerate(partition for at in positions for partition in unsorted[at][1]):
                rows[partition].append(row)
            table = _united(schema, [unsorted[at][0] for at in positions]).combine_chunks()
            for partition, its_rows in rows.items():
                self._pieces[partition].append(
                    piece := as_bytes(table.take(its_rows) if len(rows) > 1 else table, "zstd")
                )
                self._pieces_bytes += len(piece)

    def _file(self, schema: Any, pieces: list[bytes], load_microseconds: int) -> bytes:
        sink, plain = pa.BufferOutputStream(), len(PLAIN_FIELDS)
        with_load = schema.insert(plain, _LOAD_FIELD)
        if with_load not in self.schemas:
            self.schemas.append(with_load)
        options = {
            "compression": self.settings.compression or "zstd",
            "store_decimal_as_integer": True,
            "store_schema": False,
        }
        with pq.ParquetWriter(sink, with_load, **options) as writer:
            for tables in _row_groups(pieces):
                table = _united(schema, tables)
                loaded = pa.repeat(pa.scalar(load_microseconds, TIMESTAMP), len(table))
                writer.write_table(table.add_column(plain, _LOAD_FIELD, loaded))
        return bytes(sink.getvalue())


def _compatible(schemas: list[Any]) -> list[tuple[Any, list[int]]]:
    """Usually one group, with the union of all. A schema that was edited in place can give a column two types."""
    groups: list[list[Any]] = []
    for at, schema in enumerate(schemas):
        for group in groups:
            try:
                group[0] = schema if schema == group[0] else pa.unify_schemas([group[0], schema])
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                continue
            group[1].append(at)
            break
        else:
            groups.append([schema, [at]])
    plain = len(PLAIN_FIELDS)
    return [(pa.schema([*PLAIN_FIELDS, *sorted(list(one)[plain:], key=lambda f: f.name)]), at) for one, at in groups]


def _united(schema: Any, tables: list[Any]) -> Any:
    """Columns and nested fields that a table lacks are null."""
    if all(table.schema == schema for table in tables):
        return pa.concat_tables(tables)
    return pa.concat_tables([schema.empty_table(), *tables], promote_options="default")


def _row_groups(pieces: list[bytes]) -> Iterator[list[Any]]:
    tables, size = [], 0
    for piece in pieces:
        tables.append(table := reader_of(piece).read_all())
        if (size := size + table.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
            yield tables
            tables, size = [], 0
    if tables:
        yield tables
