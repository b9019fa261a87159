"""Parquet files, from the tables that the workers have made.

A table has hundreds of buffers, so one for each batch and partition would be mostly overhead. Rows are therefore
sorted twice: into a few compressed heaps while the window is open, and each heap into its partitions at the end.
"""

import asyncio
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from snowbridge_py.lake.arrow import PLAIN_FIELDS, TIMESTAMP, as_bytes, reader_of
from snowbridge_py.plugin import ACCEPTED, MIB, Failure, Message, WriteOutcome
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP

from .rows import DOES_NOT_FIT, EncodedTable, clash
from .window import Archive, FileWindow

Key = TypeVar("Key")
Part = TypeVar("Part")

_HEAPS = 16
_MOST_UNSORTED_BYTES = 16 * MIB
_ROW_GROUP_BYTES = 16 * MIB
_USUAL_COMPRESSION = 6
_LOAD_FIELD = pa.field(LOAD_TSTAMP, TIMESTAMP, nullable=False)


class _Rows(NamedTuple):
    table: Any
    partitions: list[str]  # of each row


class _CompressedTable(NamedTuple):
    compressed: bytes
    partitions: list[str]


class ParquetWindow(FileWindow):
    extension = ".parquet"

    def __init__(self, archive: Archive, column_owners: dict[str, str]) -> None:
        """`column_owners` outlasts the window, and has the schema that first gave each column."""
        super().__init__(archive)
        self._owners = column_owners
        self._unsorted: list[_Rows] = []
        self._heaps: defaultdict[int, list[_CompressedTable]] = defaultdict(list)
        self._heap_of: dict[str, int] = {}
        self._unsorted_bytes = self._pieces_bytes = 0

    @property
    def is_full(self) -> bool:
        size = self._pieces_bytes + self._unsorted_bytes // _USUAL_COMPRESSION
        return size >= self.settings.max_file_bytes or len(self._heap_of) >= self.settings.max_open_partitions

    async def take(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        outcomes = [outcome for part in encoded for outcome in self._add(EncodedTable(*part))]
        if self._unsorted_bytes >= _MOST_UNSORTED_BYTES:
            await asyncio.wrap_future(self.archive.filling.submit(self._sort))
        return outcomes

    def finished_files(self, written_at: float) -> Iterator[tuple[str, bytes]]:
        self._sort()
        while self._heaps:
            _, pieces = self._heaps.popitem()
            for schema, group in _compatible(pieces, lambda piece: reader_of(piece.compressed).schema):
                yield from self._files(schema, group, int(written_at * 10**6))

    def _add(self, encoded: EncodedTable) -> list[WriteOutcome]:
        table, partitions = reader_of(encoded.table).read_all(), encoded.partitions
        outcomes: list[WriteOutcome] = [ACCEPTED] * len(partitions)
        for column, schema in encoded.schemas.items():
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
            self._unsorted.append(_Rows(table, partitions))
            self._unsorted_bytes += len(encoded.table)
            for partition in set(partitions):
                self._heap_of.setdefault(partition, len(self._heap_of) % _HEAPS)
        return outcomes

    def _sort(self) -> None:
        self._unsorted_bytes = 0
        for schema, group in _compatible(self._unsorted, lambda rows: rows.table.schema):
            rows = _united(schema, group)
            for heap, (table, partitions) in _divided(rows, [self._heap_of[one] for one in rows.partitions]):
                self._heaps[heap].append(piece := _CompressedTable(as_bytes(table, "zstd"), partitions))
                self._pieces_bytes += len(piece.compressed)

    def _files(
        self, schema: Any, pieces: list[_CompressedTable], load_microseconds: int
    ) -> Iterator[tuple[str, bytes]]:
        plain = len(PLAIN_FIELDS)
        with_load = schema.insert(plain, _LOAD_FIELD)
        if with_load not in self.schemas:
            self.schemas.append(with_load)
        options = {
            "compression": self.settings.compression or "zstd",
            "store_decimal_as_integer": True,
            "store_schema": False,
        }
        files: dict[str, tuple[io.BytesIO, Any]] = {}
        for group in _row_groups(pieces):
            rows = _united(schema, group)
            for partition, (table, _) in _divided(rows, rows.partitions):
                if partition not in files:
                    files[partition] = (sink := io.BytesIO()), pq.ParquetWriter(sink, with_load, **options)
                loaded = pa.repeat(pa.scalar(load_microseconds, TIMESTAMP), len(table))
                files[partition][1].write_table(table.add_column(plain, _LOAD_FIELD, loaded))
        while files:
            partition, (sink, writer) = files.popitem()
            writer.close()
            yield partition, sink.getvalue()


def _compatible(parts: list[Part], schema_of: Callable[[Part], Any]) -> list[tuple[Any, list[Part]]]:
    """Usually one group, with the union of all. A schema that was edited in place can give a column two types."""
    groups: list[list[Any]] = []
    for part in _emptying(parts):
        schema = schema_of(part)
        for group in groups:
            try:
                group[0] = schema if schema == group[0] else pa.unify_schemas([group[0], schema])
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                continue
            group[1].append(part)
            break
        else:
            groups.append([schema, [part]])
    plain = len(PLAIN_FIELDS)
    return [(pa.schema([*PLAIN_FIELDS, *sorted(list(one)[plain:], key=lambda f: f.name)]), own) for one, own in groups]


def _united(schema: Any, parts: list[_Rows]) -> _Rows:
    """Columns and nested fields that a table lacks are null."""
    partitions = [one for part in parts for one in part.partitions]
    tables = [part.table for part in _emptying(parts)]
    if any(table.schema != schema for table in tables):
        tables.insert(0, schema.empty_table())
    return _Rows(pa.concat_tables(tables, promote_options="default").combine_chunks(), partitions)


def _divided(rows: _Rows, keys: list[Key]) -> Iterator[tuple[Key, _Rows]]:
    """By each row's key."""
    positions: defaultdict[Key, list[int]] = defaultdict(list)
    for at, key in enumerate(keys):
        positions[key].append(at)
    for key, own in positions.items():
        yield key, _Rows(rows.table.take(own), [rows.partitions[at] for at in own]) if len(positions) > 1 else rows


def _row_groups(pieces: list[_CompressedTable]) -> Iterator[list[_Rows]]:
    group, size = [], 0
    for piece in _emptying(pieces):
        group.append(rows := _Rows(reader_of(piece.compressed).read_all(), piece.partitions))
        if (size := size + rows.table.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _emptying(parts: list[Part]) -> Iterator[Part]:
    """So that the memory of each is freed as soon as it has been used."""
    parts.reverse()
    while parts:
        yield parts.pop()
