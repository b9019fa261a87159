"""Merges the small files of one partition into large ones, without their repeated rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from snowbridge_py.lake.fetching import ahead
from snowbridge_py.lake.names import is_from_the_daemon
from snowbridge_py.lake.projection import Projection, as_batch, columns_of
from snowbridge_py.lake.reading import ParquetInput
from snowbridge_py.lake.repeats import EVENT_ID, Repeats, repeated_ids
from snowbridge_py.lake.writing import FinishedFile, OpenParquetFile
from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP

# A partition is closed when nothing can have been added to it for this long.
SETTLING_SECONDS = 3600

_SMALL_FILE_BYTES = 64 * MIB
# A file is made in memory, and stored by one request.
_FULL_FILE_BYTES = 128 * MIB
_ROW_GROUP_BYTES = 32 * MIB
# A batch has hundreds of buffers, so small ones are joined before there are many.
_MOST_LOOSE_BATCHES = 64


class Sized(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def size(self) -> int: ...


File = TypeVar("File", bound=Sized)


def worth_merging(files: Iterable[File]) -> list[File]:
    """Each file of the daemon is rewritten once, whatever its size, since it may hold repeats or lack field ids."""
    taken = [one for one in files if one.size < _SMALL_FILE_BYTES or is_from_the_daemon(one.path)]
    return taken if len(taken) > 1 or any(is_from_the_daemon(one.path) for one in taken) else []


class Surveyed(NamedTuple):
    file: ParquetInput
    schema: Any
    rows: int


def surveyed(files: Iterable[ParquetInput]) -> list[Surveyed]:
    """Files with equal schemas share one object, which saves memory and lets them share a projection."""
    schemas: dict[bytes, Any] = {}

    def survey(file: ParquetInput) -> Surveyed:
        schema = (opened := file.open()).schema_arrow
        return Surveyed(file, schemas.setdefault(schema.serialize().to_pybytes(), schema), opened.metadata.num_rows)

    return list(ahead(survey, files))


class Merge:
    """Its methods raise FatalError. A row is also dropped if one of the `witnesses`, which stay as they are, has it."""

    def __init__(
        self,
        inputs: Sequence[Surveyed],
        witnesses: Sequence[Surveyed],
        project: Callable[[Surveyed], Projection],
        present_names: Mapping[str, str],
    ) -> None:
        self._inputs, self._witnesses, self._names = inputs, witnesses, present_names
        samples = {id(one.schema): one for one in (*inputs, *witnesses)}
        self._projections = {key: project(one) for key, one in samples.items()}
        self._first_loaded: dict[str, int] = {}
        own = dict.fromkeys(self._projection(one) for one in inputs)
        self._schema = pa.schema({field.name: field for one in own for field in one.targets()}.values())

    def files(self, compression: str | None) -> Iterator[FinishedFile]:
        file = None
        for group in row_groups(self._rows()):
            file = file or OpenParquetFile(self._schema, compression)
            file.add_row_group(group)
            if file.size >= _FULL_FILE_BYTES:
                yield file.finish()
                file = None
        if file:
            yield file.finish()

    def _projection(self, one: Surveyed) -> Projection:
        return self._projections[id(one.schema)]

    def _rows(self) -> Iterator[Any]:
        everything = [*self._witnesses, *self._inputs]
        arrays = (ids for one in everything for ids in self._ids(one))
        ids = repeated_ids(arrays, sum(one.rows for one in everything))
        repeats = Repeats(ids, self._names)
        for one in self._witnesses if ids else ():
            groups = {at for at, own in enumerate(self._ids(one)) if not ids.isdisjoint(own.to_pylist())}
            for batch in one.file.batches(one.file.open_whole(), groups) if groups else ():
                with one.file.explained():
                    repeats.new_rows(self._projection(one).apply(columns_of(batch)))
        in_order = sorted(self._inputs, key=lambda one: (self._first_loaded.get(one.file.path, 0), one.file.name))
        for one, opened in zip(in_order, ahead(ParquetInput.open_whole, [one.file for one in in_order]), strict=True):
            for batch in one.file.batches(opened):
                with one.file.explained():
                    columns = self._projection(one).apply(columns_of(batch))
                    rows, is_new = as_batch(columns, len(batch), self._schema), repeats.new_rows(columns)
                yield rows.filter(is_new) if is_new else rows

    def _ids(self, one: Surveyed) -> Iterator[Any]:
        """One array for each row group. It also notes when the file's first row was loaded."""
        id_column, time_column = (
            self._projection(one).source_of(self._names.get(name)) for name in (EVENT_ID, LOAD_TSTAMP)
        )
        if not id_column:
            return
        opened = one.file.open()
        with one.file.explained():
            for group in range(opened.num_row_groups):
                wanted = [id_column, time_column] if time_column and not group else [id_column]
                rows = opened.read_row_group(group, wanted, use_threads=False)
                if time_column in wanted and len(rows):
                    self._first_loaded[one.file.path] = rows[time_column][0].value or 0
                yield rows[id_column].combine_chunks()


def row_groups(batches: Iterable[Any]) -> Iterator[Any]:
    joined: list[Any] = []
    loose: list[Any] = []
    size = 0
    for batch in filter(len, batches):
        loose.append(batch)
        size += batch.get_total_buffer_size()
        if len(loose) >= _MOST_LOOSE_BATCHES:
            joined, loose = [*joined, pa.concat_batches(loose)], []
            size = sum(one.get_total_buffer_size() for one in joined)
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(joined + loose)
            joined, loose, size = [], [], 0
    if joined or loose:
        yield pa.Table.from_batches(joined + loose)
