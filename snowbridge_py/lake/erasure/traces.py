"""Finds where a table still has people: in data files, live or not, and in the statistics of manifests."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestEntryStatus, ManifestFile
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from snowbridge_py.connectors.object_stores.store import StoredObject
from snowbridge_py.lake.erasure.job import ErasureJob, FileCounts
from snowbridge_py.lake.erasure.rows import RowFinder
from snowbridge_py.lake.fetching import ahead
from snowbridge_py.lake.iceberg.catalog import TableAccess
from snowbridge_py.lake.iceberg.expiry import manifests_of
from snowbridge_py.lake.iceberg.field_ids import own_id
from snowbridge_py.lake.iceberg.field_names import names_over_time
from snowbridge_py.lake.iceberg.locations import location_of
from snowbridge_py.lake.iceberg.own_names import own_names_of
from snowbridge_py.lake.iceberg.rewriting import table_input
from snowbridge_py.lake.merging import SETTLING_SECONDS
from snowbridge_py.plugin import FatalError

# Iceberg cuts a text's bounds to 16 characters, and raises the last character of the upper one.
_SURE_CHARACTERS_OF_A_BOUND = 15
# Iceberg reserves this field id.
_ROW_OF_A_POSITION_DELETE = 2147483544


class TableFile(NamedTuple):
    """A file in one of the table's folders."""

    path: str
    stored: StoredObject
    is_where_tables_write: bool

    @property
    def is_young(self) -> bool:
        return self.stored.modified > time.time() - SETTLING_SECONDS


class Traces:
    """A table's files never change, so each is read once. A manifest or a snapshot is tainted if it leads to people."""

    def __init__(self, job: ErasureJob, access: TableAccess) -> None:
        self._job, self._access = job, access
        # This has the matches in each file that has any, by its place. A manifest has one if only its bounds are left.
        self.matches: dict[str, int] = {}
        self._searched: set[str] = set()
        self._missing: set[str] = set()
        self._is_tainted: dict[str, bool] = {}
        people = job.people
        self._starts = {_start_of(value) for field in people.fields for value in people.values(field)}

    def follow(self) -> Table:
        """Searches what the table's snapshots reach by now. Another writer may expire one while it is read."""
        for _ in self._access.attempts():
            self._table = table = self._access.load()
            self.rows = _row_finder(self._job, table)
            try:
                for snapshot in sorted(table.snapshots(), key=lambda one: -one.timestamp_ms):
                    self.is_tainted(snapshot)
            except FileNotFoundError:
                if self._access.load().snapshot_by_id(snapshot.snapshot_id):
                    raise
            else:
                break
        return table

    def is_tainted(self, snapshot: Snapshot | None) -> bool:
        if snapshot and snapshot.manifest_list not in self._is_tainted:
            self._is_tainted[snapshot.manifest_list] = bool(self.tainted_manifests(snapshot))
        return bool(snapshot and self._is_tainted[snapshot.manifest_list])

    def tainted_manifests(self, snapshot: Snapshot | None) -> set[str]:
        return {one.manifest_path for one in manifests_of(self._table, snapshot) if self._is_tainted_manifest(one)}

    def tainted_among(self, listed: list[TableFile]) -> list[TableFile]:
        """Manifests come first, since one is known to be tainted by the data files that it lists."""
        data = [one for one in listed if one.path.endswith(".parquet")]
        self._search((one.path, one.stored.size) for one in data)
        manifests = [one for one in listed if one.path.endswith(".avro") and "/snap-" not in f"/{one.stored.key}"]
        return [*filter(self._is_tainted_stray, manifests), *(one for one in data if self.matches_in(one.path))]

    def matches_in(self, path: str) -> int:
        return self.matches.get(place_of(path), 0)

    def _is_tainted_stray(self, listed: TableFile) -> bool:
        unknown: dict[str, Any] = dict.fromkeys(("partition_spec_id", "sequence_number", "added_snapshot_id"), 0)
        try:
            return self._is_tainted_manifest(ManifestFile.from_args(manifest_path=listed.path, **unknown))
        except FileNotFoundError:
            return False
        except (EOFError, ValueError, TypeError, StopIteration):  # It is being written, or a crash has cut it short.
            return not listed.is_young

    def _is_tainted_manifest(self, manifest: ManifestFile) -> bool:
        if (path := manifest.manifest_path) in self._is_tainted:
            return self._is_tainted[path]
        files = [
            entry.data_file
            for entry in manifest.fetch_manifest_entry(self._table.io, discard_deleted=False)
            if entry.status != ManifestEntryStatus.DELETED or entry.data_file.lower_bounds
        ]
        for file in files:
            if file.file_format != FileFormat.PARQUET or file.content == DataFileContent.EQUALITY_DELETES:
                raise FatalError("it has equality deletes or files that are not Parquet, which cannot be searched")
        self._search((file.file_path, file.file_size_in_bytes) for file in files)
        if any(place_of(file.file_path) in self._missing and self._bounds_name_somebody(file) for file in files):
            self.matches[place_of(path)] = 1
        self._is_tainted[path] = any(map(self.matches_in, [path, *(file.file_path for file in files)]))
        return self._is_tainted[path]

    def _bounds_name_somebody(self, file: DataFile) -> bool:
        people = self._job.people
        return any(
            _start_of(text) in self._starts
            if len(text) > _SURE_CHARACTERS_OF_A_BOUND
            else any(people.has(field, text) for field in people.fields)
            for text in _texts_of_bounds(file)
        )

    def _search(self, files: Iterable[tuple[str, int]]) -> None:
        new = {place: (path, size) for path, size in files if (place := place_of(path)) not in self._searched}
        for place, counted in zip(new, ahead(lambda one: self._tally(*one), new.values()), strict=True):
            self._searched.add(place)
            if counted is None:
                self._missing.add(place)
            elif isinstance(counted, FatalError):
                self._job.leave_undone(str(counted))
            else:
                self._job.count_searched(counted)
                if counted.matches:
                    self.matches[place] = counted.matches

    def _tally(self, path: str, size: int) -> FileCounts | FatalError | None:
        """None if the file does not exist."""
        try:
            return self.rows.tally(table_input(self._table, path, size))
        except FatalError as error:
            return error if self._table.io.new_input(path).exists() else None


def place_of(path: str) -> str:
    """One spelling of a file's path, of the several that engines use."""
    return location_of(path).absolute


def _row_finder(job: ErasureJob, table: Table) -> RowFinder:
    """A field is known by its id, so it is found after a user has renamed or dropped it."""
    names = {at: had[0] for fields in names_over_time(table.metadata).values() for at, had in fields.items()}
    names |= {at: name for at, (_, name) in own_names_of(table.metadata).fields.items() if name}

    def our_name(field: Any) -> str:
        if (field_id := own_id(field)) == _ROW_OF_A_POSITION_DELETE:
            raise FatalError("it has position deletes that hold whole rows, which cannot be searched")
        return names.get(field_id or 0, str(field.name))

    return RowFinder(job.people, job.columns, our_name)


def _texts_of_bounds(file: DataFile) -> Iterator[str]:
    for bounds in filter(None, (file.lower_bounds, file.upper_bounds)):
        for bound in bounds.values():
            with contextlib.suppress(UnicodeDecodeError):
                yield bound.decode()


def _start_of(text: str) -> str:
    return text[:_SURE_CHARACTERS_OF_A_BOUND].lower()
