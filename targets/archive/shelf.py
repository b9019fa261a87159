"""Holds a window's rows until they become files, at a cost that does not grow with columns that they lack.

The plain columns are one table, and each entity column is another, with only the rows that have that entity. A table
has hundreds of buffers, so one for each batch and partition would be mostly overhead. Rows are therefore sorted twice:
into a few compressed heaps while the window is open, and each heap into its partitions at the end.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from snowbridge_py.lake.arrow import as_bytes, reader_of, united
from snowbridge_py.lake.projection import Columns, columns_of
from snowbridge_py.plugin import MIB

from .rows import PLAIN, ROW

_PARTITION = "#partition"
_HEAPS = 16
_ROW_GROUP_BYTES = 16 * MIB

# Record batches, by the name of their entity column or by PLAIN. The first column of each is ROW.
Tables = dict[str, Any]


class RowGroup(NamedTuple):
    partition: str
    length: int
    columns: Columns


class Shelf:
    """On one shelf, each column has one type."""

    def __init__(self) -> None:
        self._schemas: dict[str, Any] = {}
        self._numbers: dict[str, int] = {}
        self._columns_in = defaultdict[int, set[str]](set)
        self._rows = 0
        self._unsorted: list[Tables] = []
        self._heaps = defaultdict[int, list[dict[str, bytes]]](list)
        self.unsorted_bytes = self.sorted_bytes = 0

    @property
    def partition_count(self) -> int:
        return len(self._numbers)

    @property
    def entity_fields(self) -> list[Any]:
        return [schema.field(name) for name, schema in sorted(self._schemas.items()) if name != PLAIN]

    def entities_in(self, partition: str) -> set[str]:
        return self._columns_in[self._numbers[partition]]

    def add(self, tables: Tables, partitions: Sequence[str], always: Sequence[str]) -> bool:
        """ROW is an index into `partitions`. It takes nothing, and says so, if a column has another type here."""
        schemas = {name: united(self._schemas.get(name, one.schema), one.schema) for name, one in tables.items()}
        if any(schema is None for schema in schemas.values()):
            return False
        self._schemas |= schemas
        known = self._numbers
        numbers = [known.setdefault(partition, len(known)) for partition in partitions]
        for number in set(numbers):
            self._columns_in[number].update(always)
        by_row, numbered = pa.array(numbers, pa.int32()), {}
        for name, table in tables.items():
            own = by_row.take(table[ROW])
            for number in pc.unique(own).to_pylist():
                self._columns_in[number].add(name)
            rows = pc.add(table[ROW], self._rows)
            numbered[name] = table.set_column(0, ROW, rows).append_column(_PARTITION, own)
            self.unsorted_bytes += table.get_total_buffer_size()
        self._unsorted.append(numbered)
        self._rows += len(partitions)
        return True

    def sort(self) -> None:
        self.unsorted_bytes, pieces = 0, defaultdict[int, dict[str, bytes]](dict)
        for name, table in self._joined(_emptying(self._unsorted)):
            for heap, own in _divided(table, pc.bit_wise_and(table[_PARTITION], _HEAPS - 1)):
                pieces[heap][name] = compressed = as_bytes(own, "zstd")
                self.sorted_bytes += len(compressed)
        for heap, piece in pieces.items():
            self._heaps[heap].append(piece)

    def heaps(self) -> Iterator[Iterator[RowGroup]]:
        """All of a partition's rows are in one heap. This empties the shelf."""
        self.sort()
        while self._heaps:
            yield self._row_groups(self._heaps.popitem()[1])

    def _row_groups(self, pieces: list[dict[str, bytes]]) -> Iterator[RowGroup]:
        partitions = list(self._numbers)
        for group in _unpacked_in_groups(pieces):
            by_partition = defaultdict[int, Tables](dict)
            for name, table in self._joined(_emptying(group)):
                for number, own in _divided(table, table[_PARTITION]):
                    by_partition[number][name] = own
            while by_partition:
                number, tables = by_partition.popitem()
                yield RowGroup(partitions[number], len(tables[PLAIN]), _side_by_side(tables))

    def _joined(self, parts: Iterable[Tables]) -> Iterator[tuple[str, Any]]:
        """One record batch for each name, in which the fields that a part lacks are null."""
        by_name = defaultdict[str, list[Any]](list)
        for part in parts:
            for name, table in part.items():
                by_name[name].append(table)
        while by_name:
            name, tables = by_name.popitem()
            schema = self._schemas[name].append(pa.field(_PARTITION, pa.int32()))
            yield name, pa.concat_batches([one if one.schema == schema else one.cast(schema) for one in tables])


def _side_by_side(tables: Tables) -> Columns:
    columns = columns_of(tables.pop(PLAIN))
    rows, _ = columns.pop(ROW), columns.pop(_PARTITION)
    for name, table in tables.items():
        # Rows never change their order, so a column that every row has is in place already.
        values = table[name]
        columns[name] = values if len(values) == len(rows) else values.take(pc.index_in(rows, table[ROW]))
    return columns


def _divided(table: Any, keys: Any) -> Iterator[tuple[int, Any]]:
    positions = defaultdict[int, list[int]](list)
    for at, key in enumerate(keys.to_pylist()):
        positions[key].append(at)
    for key, own in positions.items():
        yield key, table.take(own) if len(positions) > 1 else table


def _unpacked_in_groups(pieces: list[dict[str, bytes]]) -> Iterator[list[Tables]]:
    group, size = [], 0
    for piece in _emptying(pieces):
        group.append(tables := {name: reader_of(data).read_next_batch() for name, data in piece.items()})
        if (size := size + sum(one.get_total_buffer_size() for one in tables.values())) >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _emptying(parts: list[Any]) -> Iterator[Any]:
    """So that the memory of each is freed as soon as it has been used."""
    parts.reverse()
    while parts:
        yield parts.pop()
