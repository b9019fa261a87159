"""Writes the files that are to replace the small ones of a table's partition."""

import time
from collections.abc import Sequence, Set
from functools import partial
from typing import Any, NamedTuple

from pyiceberg.manifest import DataFile
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import NestedField

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist_blocking
from snowbridge_py.connectors.object_stores.store import ObjectStore
from snowbridge_py.lake.arrow import FIELDS_OF_EVERY_FILE
from snowbridge_py.lake.iceberg.catalog import delete_files
from snowbridge_py.lake.iceberg.data_files import FileDescriber
from snowbridge_py.lake.iceberg.field_ids import own_id, projection_to
from snowbridge_py.lake.iceberg.field_names import NAME_MAPPING, mapped_ids, mapping_of
from snowbridge_py.lake.iceberg.holders import present_columns
from snowbridge_py.lake.iceberg.live_files import LiveFile, LivePartition, PartitionKey, time_position
from snowbridge_py.lake.merging import Merge, Surveyed, surveyed, worth_merging
from snowbridge_py.lake.names import COMPACTED, REWRITTEN, is_from_the_daemon, new_name
from snowbridge_py.lake.projection import Projection
from snowbridge_py.lake.reading import ParquetInput
from snowbridge_py.lake.repeats import COLUMNS_OF_THE_RULE
from snowbridge_py.plugin import FatalError


class Rewrite(NamedTuple):
    key: PartitionKey
    inputs: list[LiveFile]
    # A row may have been dropped because one of the other data files here has it.
    read: LivePartition
    outputs: list[DataFile]

    def holders_in(self, now: LivePartition) -> set[str] | None:
        """The manifests that list the inputs, or None if another writer has changed the rows that were read."""
        manifests = {one.path: one.manifest for one in now.data}
        has_same_deletes = {one.path for one in now.deletes} == {one.path for one in self.read.deletes}
        if not has_same_deletes or any(one.path not in manifests for one in self.read.data):
            return None
        return {manifests[one.path] for one in self.inputs}


def inputs_in(partition: LivePartition) -> list[LiveFile]:
    return worth_merging(one for one in partition.data if one.is_parquet)


def table_input(table: Table, path: str, size: int) -> ParquetInput:
    def read(start: int, length: int) -> bytes:
        with table.io.new_input(path).open() as stream:
            stream.seek(start)
            return stream.read(length)

    return ParquetInput(path, size, read)


class PartitionRewriter:
    """It writes with the schema that the table has now. `root` is the store's folder, as the table spells it."""

    def __init__(self, table: Table, store: ObjectStore, root: str, compression: str | None) -> None:
        self._table, self._store, self._root, self._compression = table, store, root, compression
        self._projections: dict[bytes, Projection] = {}
        metadata = table.metadata
        self._describer, self._mapped = FileDescriber(metadata), mapped_ids(mapping_of(metadata))
        columns = present_columns(metadata, [field.name for field in FIELDS_OF_EVERY_FILE])
        self._names = {name: columns[name].name for name in COLUMNS_OF_THE_RULE if name in columns}

    def rewrite(self, key: PartitionKey, partition: LivePartition, earlier: LivePartition) -> Rewrite:
        """A row is also dropped if the `earlier` partition has it, as after a crash at midnight."""
        taken = set(inputs_in(partition))
        inputs = self._surveyed([one for one in partition.data if one in taken], partition.deletes)
        witnesses = self._surveyed([one for one in partition.data if one not in taken], partition.deletes)
        witnesses += self._surveyed(earlier.data, earlier.deletes)
        merge = Merge(inputs, witnesses, partial(self._projection, key), self._names)
        outputs = self._write(key, merge, inputs[0].file.path, COMPACTED)
        return Rewrite(key, list(taken), partition.joined(earlier), outputs)

    def without_rows(self, key: PartitionKey, file: LiveFile, deletes: list[LiveFile], positions: Set[int]) -> Rewrite:
        """Keeps all other rows of one file, repeats too. The new name tells `compact` the same as the old one."""
        (whole,) = self._surveyed([file], deletes)
        rest = whole._replace(file=whole.file._replace(deleted=whole.file.deleted | positions))
        merge = Merge([rest], [], partial(self._projection, key), {})
        outputs = self._write(key, merge, file.path, REWRITTEN if is_from_the_daemon(file.path) else COMPACTED)
        return Rewrite(key, [file], LivePartition([file], deletes), outputs)

    def _write(self, key: PartitionKey, merge: Merge, neighbour: str, ending: str) -> list[DataFile]:
        spec = self._table.specs()[key.period.spec_id]
        values = Record(*(key.period.number if at == time_position(spec) else one for at, one in enumerate(key.others)))
        folder = neighbour.rpartition("/")[0]
        if folder.startswith(f"{self._root}/data/"):
            folder = folder.removeprefix(f"{self._root}/")
        else:
            folder = f"data/{spec.partition_to_path(values, self._table.schema())}".removesuffix("/")
        outputs: list[DataFile] = []
        try:
            for file in merge.files(self._compression):
                name = new_name(f"{folder}/", time.time(), ending)
                outputs.append(self._describer.data_file(f"{self._root}/{name}", file, spec.spec_id, values))
                persist_blocking(partial(self._store.put, name, file.data), ATTEMPTS_AT_START)
        except BaseException:
            delete_files(self._table, [one.file_path for one in outputs])
            raise
        return outputs

    def _surveyed(self, files: Sequence[LiveFile], deletes: Sequence[LiveFile]) -> list[Surveyed]:
        deleted = {one.path: set[int]() for one in files if one.is_parquet}
        for file in map(self._as_input, deletes if deleted else ()):
            for batch in file.batches(file.open_whole()):
                for path, position in zip(batch["file_path"].to_pylist(), batch["pos"].to_pylist(), strict=True):
                    if path in deleted:
                        deleted[path].add(position)
        return surveyed(self._as_input(one)._replace(deleted=deleted[one.path]) for one in files if one.is_parquet)

    def _as_input(self, file: LiveFile) -> ParquetInput:
        return table_input(self._table, file.path, file.size)

    def _projection(self, key: PartitionKey, one: Surveyed) -> Projection:
        def match(fields: Sequence[Any], parent: int, live: Sequence[NestedField]) -> dict[str, NestedField]:
            names: dict[int, str] = {}
            for field in fields:
                if (field_id := own_id(field) or self._mapped.get((parent, field.name))) is None:
                    raise FatalError(f"{one.file.name} has the field {field.name}, which the table does not know")
                if names.setdefault(field_id, field.name) != field.name:
                    both = f"{names[field_id]} and {field.name}"
                    raise FatalError(f"{one.file.name} has {both}, which the table's {NAME_MAPPING} gives one id")
            return {names[field.field_id]: field for field in live if field.field_id in names}

        if not (projection := self._projections.get(known := one.schema.serialize().to_pybytes())):
            projection = self._projections[known] = projection_to(self._table.schema(), list(one.schema), match)
        spec = self._table.specs()[key.period.spec_id]
        identities = [field.source_id for field in spec.fields if isinstance(field.transform, IdentityTransform)]
        # Readers fill such a column from the partition, but a merged file would have it null.
        for column in map(self._table.schema().find_column_name, identities):
            if not column:
                raise FatalError(f"{one.file.name} is partitioned by a column that has been dropped")
            if not projection.source_of(column):
                raise FatalError(f"{one.file.name} lacks {column}, by which the table is partitioned")
        return projection
