"""Finds people's rows in a Parquet file, by reading only the columns that can name them."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snowbridge_py.connectors.tables.entity_fields import (
    FAILURE_FIELDS,
    FAILURES_COLUMN,
    EntityFields,
    Leaf,
    Names,
    fate_by_failures,
)
from snowbridge_py.lake.arrow import inner_fields
from snowbridge_py.lake.erasure.job import FileCounts
from snowbridge_py.lake.merging import row_groups
from snowbridge_py.lake.reading import ParquetInput
from snowbridge_py.lake.writing import OpenParquetFile
from snowbridge_py.plugin import FatalError, Fate, Field, People
from snowbridge_py.snowplow.warehouse.stored_fields import plain_column_of

_COLUMNS_OF_POSITION_DELETES = {"file_path", "pos"}
_ROWS_AT_ONCE = 32768


class RowFinder:
    """Its methods raise FatalError. `our_name` gives the name by which we know a file's field, at any depth."""

    def __init__(
        self, people: People, columns: EntityFields, our_name: Callable[[Any], str] = lambda field: str(field.name)
    ) -> None:
        self._people, self._columns, self._our_name = people, columns, our_name

    def tally(self, file: ParquetInput) -> FileCounts:
        opened = file.open()
        columns, rows = self._columns_of(opened), opened.metadata.num_rows
        names = set(columns.values())
        # A file of events has every plain column, unless a user has dropped one from the table.
        is_blind = not names.issuperset(filter(None, map(plain_column_of, self._people.fields)))
        if is_blind and names == _COLUMNS_OF_POSITION_DELETES:
            return FileCounts()
        fates = Counter(fate for _, fate in self._fates(file, opened, columns))
        matches = fates[Fate.REMOVED]
        return FileCounts(rows, matches, rows - matches if is_blind else fates[Fate.UNREADABLE])

    def positions(self, file: ParquetInput) -> set[int]:
        """Rows that a table has deleted count too, since their bytes are still there."""
        fates = self._fates(file, opened := file.open(), self._columns_of(opened))
        return {at for at, fate in fates if fate is Fate.REMOVED}

    def _columns_of(self, opened: Any) -> dict[str, str]:
        return {column.name: self._our_name(column) for column in opened.schema_arrow}

    def _fates(self, file: ParquetInput, opened: Any, columns: dict[str, str]) -> Iterator[tuple[int, Fate]]:
        """Yields the position of each row that is not simply kept."""
        places = [
            (field, name, leaf)
            for field in self._people.fields
            for name, ours in columns.items()
            for leaf in self._leaves_in(ours, field)
        ]
        for column in opened.schema_arrow:
            for field in self._people.fields:
                stored = map(".".join, self._names_in(column.type))
                self._columns.check_stored(columns[column.name], field, stored)
        failures = [name for name, ours in columns.items() if ours == FAILURES_COLUMN]
        if not (wanted := list(dict.fromkeys([*(name for _, name, _ in places), *failures]))):
            return
        start = 0
        with file.explained():
            for batch in opened.iter_batches(_ROWS_AT_ONCE, columns=wanted, use_threads=False):
                fates = {at: fate for name in failures for at, fate in self._fates_by_failures(batch[name])}
                for field, name, leaf in places:
                    fates |= dict.fromkeys(self._matching(field, leaf, batch[name]), Fate.REMOVED)
                yield from ((start + at, fate) for at, fate in fates.items())
                start += len(batch)

    def _leaves_in(self, column: str, field: Field) -> set[Leaf]:
        if field.column:
            return {Leaf((), "")} if column == field.column.name else set()
        return self._columns.in_column(column, field)

    def _names_in(self, kind: Any) -> Iterator[Names]:
        if not kind.num_fields:
            yield ()
        for inner in map(kind.field, range(kind.num_fields)):
            own = (self._our_name(inner),) if pa.types.is_struct(kind) else ()
            yield from ((*own, *names) for names in self._names_in(inner.type))

    def _fates_by_failures(self, values: Any) -> Iterator[tuple[int, Fate]]:
        inner = self._fields_of(values.flatten())
        if "data" not in inner:  # A user has dropped it from the table.
            return
        pairs = zip(
            *(inner.get(name, pa.nulls(len(inner["data"]))).to_pylist() for name in FAILURE_FIELDS), strict=True
        )
        for at, own in groupby(zip(pc.list_parent_indices(values).to_pylist(), pairs, strict=True), itemgetter(0)):
            if (fate := fate_by_failures(self._people, [pair for _, pair in own])) is not Fate.KEPT:
                yield at, fate

    def _fields_of(self, structs: Any) -> dict[str, Any]:
        return dict(zip(map(self._our_name, inner_fields(structs.type)), structs.flatten(), strict=True))

    def _matching(self, field: Field, leaf: Leaf, values: Any) -> list[int]:
        """The positions of the values that name a listed person. The leaf's names lead on from these values."""
        if values.null_count == len(values):
            return []
        if pa.types.is_struct(kind := values.type):
            inner = zip(map(self._our_name, inner_fields(kind)), values.flatten(), strict=True)
            below = leaf._replace(names=leaf.names[1:])
            return [at for name, own in inner if (name,) == leaf.names[:1] for at in self._matching(field, below, own)]
        if pa.types.is_map(kind):
            raise FatalError(f"the entity of {field.name} holds a map, which cannot be searched")
        if kind.num_fields:
            items = pa.array(self._matching(field, leaf, values.flatten()), pa.int64())
            return list(pc.list_parent_indices(values).take(items).to_pylist())
        if leaf.names:  # This file has JSON where the schema now has fields, and a former leaf searches that.
            return []
        distinct = pc.unique(values).drop_null()
        if field.column and pa.types.is_string(kind):
            matches: Callable[[Any], bool] = partial(self._people.has, field)
        else:
            matches = partial(self._columns.holds_one, field, leaf=leaf)
        listed = [at for at, value in enumerate(distinct.to_pylist()) if matches(value)]
        return list(pc.indices_nonzero(pc.is_in(values, distinct.take(listed))).to_pylist()) if listed else []


def without_rows(file: ParquetInput, positions: set[int], compression: str | None) -> bytes:
    """A plain folder's file with its other rows, and the same columns. It is empty if no row is left."""
    opened = file.open_whole()
    if any(field.metadata for field in opened.schema_arrow):
        raise FatalError(f"{file.name} has field ids, so it belongs to a table, which alone can replace it")
    if len(positions) == opened.metadata.num_rows:
        return b""
    rest = OpenParquetFile(opened.schema_arrow, compression)
    for group in row_groups(file._replace(deleted=positions).batches(opened)):
        rest.add_row_group(group)
    return rest.finish().data
