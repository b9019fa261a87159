"""Finds people's rows in a Parquet file, by reading only the columns that can name them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snowbridge_py.lake.arrow import inner_fields
from snowbridge_py.lake.erasure.columns import FieldColumns
from snowbridge_py.lake.erasure.job import FileCounts
from snowbridge_py.lake.merging import row_groups
from snowbridge_py.lake.reading import ParquetInput
from snowbridge_py.lake.writing import OpenParquetFile
from snowbridge_py.plugin import FatalError, Field, People
from snowbridge_py.snowplow.warehouse.stored_fields import path_in_leaf, plain_column_of, texts_in_leaf

_COLUMNS_OF_POSITION_DELETES = {"file_path", "pos"}
_ROWS_AT_ONCE = 32768


class RowFinder:
    """Its methods raise FatalError. `our_name` gives the name by which we know a file's field, at any depth."""

    def __init__(
        self, people: People, columns: FieldColumns, our_name: Callable[[Any], str] = lambda field: str(field.name)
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
        matches = sum(1 for _ in self._positions(file, opened, columns))
        return FileCounts(rows, matches, rows - matches if is_blind else 0)

    def positions(self, file: ParquetInput) -> set[int]:
        """Rows that a table has deleted count too, since their bytes are still there."""
        return set(self._positions(file, opened := file.open(), self._columns_of(opened)))

    def _columns_of(self, opened: Any) -> dict[str, str]:
        return {column.name: self._our_name(column) for column in opened.schema_arrow}

    def _positions(self, file: ParquetInput, opened: Any, columns: dict[str, str]) -> Iterator[int]:
        places = [
            (field, name, path)
            for field in self._people.fields
            for name, ours in columns.items()
            for path in self._columns.paths_in(ours, field)
        ]
        if not (wanted := list(dict.fromkeys(name for _, name, _ in places))):
            return
        start = 0
        with file.explained():
            for batch in opened.iter_batches(_ROWS_AT_ONCE, columns=wanted, use_threads=False):
                found = {at for field, name, path in places for at in self._matching(field, path, batch[name], ())}
                yield from (start + at for at in found)
                start += len(batch)

    def _matching(self, field: Field, path: str, values: Any, names: tuple[str, ...]) -> list[int]:
        """The positions of the values that name a listed person. `names` lead from the column to these values."""
        if values.null_count == len(values):
            return []
        if pa.types.is_struct(kind := values.type):
            inner = zip(map(self._our_name, inner_fields(kind)), values.flatten(), strict=True)
            return [at for name, own in inner for at in self._matching(field, path, own, (*names, name))]
        if pa.types.is_map(kind):
            raise FatalError(f"the entity of {field.name} holds a map, which cannot be searched")
        if kind.num_fields:
            items = pa.array(self._matching(field, path, values.flatten(), names), pa.int64())
            return list(pc.list_parent_indices(values).take(items).to_pylist())
        if (rest := path_in_leaf(path, names)) is None:
            return []
        distinct, has = pc.unique(values).drop_null(), partial(self._people.has, field)
        if field.column and pa.types.is_string(kind):
            listed = [at for at, text in enumerate(distinct.to_pylist()) if has(text)]
        else:
            listed = [at for at, value in enumerate(distinct.to_pylist()) if any(map(has, texts_in_leaf(value, rest)))]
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
