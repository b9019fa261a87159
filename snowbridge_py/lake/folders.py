"""Compacts a plain folder of Parquet files."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from snowbridge_py.connectors.object_stores.reading import range_reader
from snowbridge_py.connectors.object_stores.store import ObjectStore, StoredObject
from snowbridge_py.lake.arrow import compatible_groups
from snowbridge_py.lake.journal import Replacement, settle_journals
from snowbridge_py.lake.merging import SETTLING_SECONDS, Merge, Surveyed, surveyed, worth_merging
from snowbridge_py.lake.names import COMPACTED, LOCK, PARQUET_NAME, SIGN_OF_AN_OWNER, new_name
from snowbridge_py.lake.projection import Projection
from snowbridge_py.lake.reading import ParquetInput
from snowbridge_py.lake.repeats import COLUMNS_OF_THE_RULE
from snowbridge_py.plugin import CompactionReport, FatalError

# A folder without partitions holds years, and a repeat comes soon after the first row.
_WITNESS_SECONDS = 86400


def compact_folder(store: ObjectStore, compression: str | None, report: CompactionReport, include_open: bool) -> None:
    """Raises FatalError if it cannot begin."""
    next(store.objects(), None)  # A misspelt folder must be an error, and not be made.
    store.prepare_for_writing()
    with store.locked(LOCK) as confirm_lock:
        found = {one.key: one for one in store.objects()}
        settle_journals(store, confirm_lock, found)
        for start_of_key, files in _partitions(found.values()).items():
            partition = _FolderPartition(store, confirm_lock, start_of_key, files)
            if not partition.inputs:
                continue
            if not include_open and max(one.modified for one in files) > time.time() - SETTLING_SECONDS:
                report.open_partitions += 1
                continue
            try:
                partition.compact(compression, report)
            except FatalError as error:
                report.undone.append(str(error))
                confirm_lock()


def _partitions(found: Iterable[StoredObject]) -> dict[str, list[StoredObject]]:
    """The daemon's files, by their folder and the prefix of their names, since each prefix may be another route's."""
    partitions, owned = defaultdict(list), set()
    for one in found:
        if match := PARQUET_NAME.fullmatch(one.key):
            partitions[match["prefix"]].append(one)
        elif match := SIGN_OF_AN_OWNER.match(one.key):
            owned.add(match["folder"])
    if "" in owned:
        raise FatalError("the folder holds a table, whose files only the table can replace")
    return {start: files for start, files in partitions.items() if not start.startswith(tuple(owned))}


class _FolderPartition:
    def __init__(
        self, store: ObjectStore, confirm_lock: Callable[[], None], start_of_key: str, files: list[StoredObject]
    ) -> None:
        self._store, self._confirm_lock, self._start_of_key = store, confirm_lock, start_of_key
        self._files = {one.key: one for one in files}
        self.inputs = worth_merging(map(self._as_input, files))

    def compact(self, compression: str | None, report: CompactionReport) -> None:
        taken = {one.path for one in self.inputs}
        since = min(self._files[key].modified for key in taken) - _WITNESS_SECONDS
        others = [one for key, one in self._files.items() if key not in taken and one.modified >= since]
        files = surveyed([*self.inputs, *map(self._as_input, others)])
        if any(field.metadata for one in files for field in one.schema):
            raise FatalError(f"{files[0].file.name} lies beside files with field ids, which belong to a table")
        for schema, group in compatible_groups(files, lambda one: one.schema):
            inputs = [one for one in group if one.file.path in taken]
            if worth_merging(one.file for one in inputs):
                witnesses = [one for one in group if one.file.path not in taken]
                project = partial(_by_name, dict(zip(schema.names, schema, strict=True)))
                merge = Merge(inputs, witnesses, project, {name: name for name in COLUMNS_OF_THE_RULE})
                report.add([one.rows for one in inputs], self._replace(inputs, merge, compression))

    def _replace(self, inputs: list[Surveyed], merge: Merge, compression: str | None) -> list[int]:
        """Returns the rows of each new file."""
        replacement, rows = Replacement(self._store, self._confirm_lock, [one.file.path for one in inputs]), []
        try:
            for data, footer in merge.files(compression):
                replacement.add(new_name(self._start_of_key, time.time(), COMPACTED), data)
                rows.append(footer.num_rows)
        except BaseException:
            with contextlib.suppress(FatalError):  # The journal stays, so the next run undoes it.
                replacement.undo()
            raise
        replacement.finish()
        return rows

    def _as_input(self, stored: StoredObject) -> ParquetInput:
        return ParquetInput(stored.key, stored.size, range_reader(self._store, stored))


def _by_name(targets: dict[str, object], file: Surveyed) -> Projection:
    return Projection.by_name(file.schema, targets)
