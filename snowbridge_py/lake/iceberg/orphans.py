"""Deletes the files in a table's folders that no snapshot reaches."""

import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator

from pyiceberg.table import Table

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import MISSING, ObjectStore, StoredObject
from snowbridge_py.lake.fetching import ahead
from snowbridge_py.lake.iceberg.catalog import TableAccess
from snowbridge_py.lake.iceberg.expiry import manifests_of
from snowbridge_py.lake.iceberg.locations import location_of
from snowbridge_py.lake.iceberg.retention import may_delete
from snowbridge_py.lake.iceberg.table import EventsTable
from snowbridge_py.plugin import FatalError

# A younger file may be an upload that still awaits its commit.
_ORPHAN_SECONDS = 3 * 86400
_START_OF_METADATA_BYTES = 4096
_METADATA_NAME = re.compile(r"v?([0-9]{1,9})[-.].*metadata\.json")
_TABLE_ID = re.compile(rb'"table-uuid"\s*:\s*"([^"]*)"')


def delete_orphans(events: EventsTable, open_store: Callable[[Location], ObjectStore]) -> int:
    """Returns their number. Raises FatalError if it cannot be sure which they are."""
    table = events.access.load()
    if not may_delete(table.metadata):
        return 0
    home = location_of(table.location())
    store = open_store(home)
    # Files are compared by their names alone, since engines spell one folder in several ways.
    by_name = defaultdict[str, list[StoredObject]](list)
    for one in _candidates(table, store, home, events.url):
        by_name[file_name(one.key)].append(one)
    metadata_files = [one for name in list(by_name) if name.endswith(".json") for one in by_name.pop(name)]
    # The listing comes first, so a file that is committed meanwhile is seen to be reached.
    for path in reached_files(events.access) if by_name else ():
        by_name.pop(file_name(path), None)
    if orphans := [one.key for files in by_name.values() for one in files]:
        check_only_table(events.access.load(), store, metadata_files)
        store.delete(orphans)
    return len(orphans)


def check_not_moved(access: TableAccess, store: ObjectStore) -> None:
    """Raises FatalError if the table goes on under another name, whose files this one would take for unused."""
    newest = max((one.key for one in store.objects("metadata")), key=_version, default="")
    # A commit that has failed or is under way leaves a file that is one version ahead.
    if 0 <= (own := _version(access.load().metadata_location)) < _version(newest) - 1:
        raise FatalError(
            f"its catalog has version {own}, but {store.name_of(newest)} is newer; "
            "if the table was registered elsewhere, compact it there, and if a dropped table left that file, delete it"
        )


def _version(path: str) -> int:
    return int(found[1]) if (found := _METADATA_NAME.fullmatch(file_name(path))) else -1


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def table_folders(home: Location, url: Location) -> set[str]:
    """Those below `home` in which the table has its files."""
    own_folder = f"{url.absolute}/data".removeprefix(f"{home.absolute}/") if home.holds(url) else "data"
    return {"metadata", "data", own_folder}


def pattern_of_own_files(table: Table, folder: str) -> re.Pattern[str]:
    """It matches the keys at which a table puts its own files in one of its folders."""
    if folder == "metadata":
        return re.compile(r"metadata/[^/]*\.avro")
    partitions = {"load_tstamp_day", *(spec.fields[0].name for spec in table.specs().values() if spec.fields)}
    first_folder = "|".join(map(re.escape, partitions))
    return re.compile(rf"{re.escape(folder)}/(({first_folder})=.*/)?[^/]*\.parquet")


def _candidates(table: Table, store: ObjectStore, home: Location, url: Location) -> Iterator[StoredObject]:
    """The old files that lie where a table puts its own, and all files of metadata."""
    old = time.time() - _ORPHAN_SECONDS
    for folder in table_folders(home, url):
        pattern = pattern_of_own_files(table, folder)
        for one in store.objects(folder):
            if one.key.endswith(".metadata.json") or (one.modified < old and pattern.fullmatch(one.key)):
                yield one


def reached_files(access: TableAccess) -> Iterator[str]:
    """Another writer may expire a snapshot while it is read. Then the table is loaded again."""
    read: set[str] = set()
    for _ in access.attempts():
        table = access.load()
        try:
            for snapshot in sorted(table.snapshots(), key=lambda one: one.timestamp_ms):
                if snapshot.manifest_list in read:
                    continue
                new = [one for one in manifests_of(table, snapshot) if one.manifest_path not in read]
                for entries in ahead(lambda one, io=table.io: one.fetch_manifest_entry(io), new):  # type: ignore[misc]
                    yield from (entry.data_file.file_path for entry in entries)
                read.update([snapshot.manifest_list], (one.manifest_path for one in new))
        except FileNotFoundError:
            if access.load().snapshot_by_id(snapshot.snapshot_id):
                raise
        else:
            yield from read
            return


def check_only_table(table: Table, store: ObjectStore, metadata_files: list[StoredObject]) -> None:
    """Two tables can share a folder, and then each would take the other's files for orphans."""
    ours = {
        file_name(path)
        for path in (table.metadata_location, *(one.metadata_file for one in table.metadata.metadata_log))
    }

    def table_id(stored: StoredObject) -> str | None:
        try:
            start = store.read(stored, 0, min(stored.size, _START_OF_METADATA_BYTES)) if stored.size else b""
        except ServiceError as error:
            if error.code == MISSING:  # A commit has deleted it since the listing.
                return None
            raise
        found = _TABLE_ID.search(zlib.decompressobj(wbits=31).decompress(start) if ".gz." in stored.key else start)
        return found[1].decode() if found else None

    unknown = [one for one in metadata_files if file_name(one.key) not in ours]
    for stored, found in zip(unknown, ahead(table_id, unknown), strict=True):
        if found not in (None, str(table.metadata.table_uuid)):
            raise FatalError(f"no unused file was deleted, because {store.name_of(stored.key)} is of another table")
