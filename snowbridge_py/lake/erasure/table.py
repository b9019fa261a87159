"""Erases people from an Iceberg table while others write to it.

The live files are replaced first. Then the snapshots that lead to the old files expire, and last those are deleted.
"""

import uuid
from collections.abc import Iterator, Sequence

import msgspec
from pyiceberg.table import Table
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from snowbridge_py.connectors.object_stores.reading import range_reader
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import Readable, StoredObject
from snowbridge_py.lake.erasure.history import sift_old_versions
from snowbridge_py.lake.erasure.job import ErasureJob, FileCounts
from snowbridge_py.lake.erasure.traces import TableFile, Traces, place_of
from snowbridge_py.lake.fetching import ahead
from snowbridge_py.lake.iceberg import orphans
from snowbridge_py.lake.iceberg.expiry import manifests_of, removal_of, unchanged_refs
from snowbridge_py.lake.iceberg.holders import Holders
from snowbridge_py.lake.iceberg.live_files import LiveFiles, TablePeriod
from snowbridge_py.lake.iceberg.locations import location_of
from snowbridge_py.lake.iceberg.replacing import commit_rewrites, partition_before, with_earlier
from snowbridge_py.lake.iceberg.retention import ERASURE, MOST_EXPIRED_AT_ONCE, may_delete
from snowbridge_py.lake.iceberg.rewriting import PartitionRewriter, Rewrite, table_input
from snowbridge_py.lake.iceberg.snapshots import NewSnapshot
from snowbridge_py.lake.iceberg.table import EventsTable
from snowbridge_py.lake.journal import FORMAT_VERSION, read_journal
from snowbridge_py.lake.names import COMPACTED, REWRITTEN, UPKEEP_FOLDER
from snowbridge_py.lake.reading import ParquetInput
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.versioned import Versioned

_START_OF_JOURNAL = f"{UPKEEP_FOLDER}/erasure-"


class _ErasureJournal(Versioned):
    """Once their snapshots have expired, only this tells these files from uploads that await their commit."""

    paths: list[str]


class TableErasure:
    def __init__(self, job: ErasureJob, events: EventsTable) -> None:
        self._job, self._events, self._access = job, events, events.access
        self._traces, self._live = Traces(job, events.access), LiveFiles()
        self._is_listable = not events.access.is_in_s3_tables

    def search(self) -> None:
        with self._access.explained(with_reason=True):
            self._settle_in(self._events.open_for_reading())
            listed = list(self._listing())
            table = self._traces.follow()
            self._traces.tainted_among(listed)
            for matches in self._traces.matches.values():
                self._job.count_matches(matches)
            self._note_dropped_fields(table)
            if obstacle := self._obstacle_in(table):
                self._job.leave_undone(obstacle)
            elif count := sum(map(self._traces.is_tainted, table.snapshots())):
                self._job.remark(
                    f"erasing expires {count} of {len(table.snapshots())} snapshots, which ends time travel to them, "
                    "and fails running queries and incremental readers that are behind"
                )
            self._sift_old_versions(is_erasing=False)

    def erase(self) -> None:
        with self._access.explained(with_reason=True):
            self._settle_in(self._events.open_for_upkeep())
            if not self._is_listable:
                if any(map(self._traces.is_tainted, self._replace_live_files().snapshots())):
                    raise FatalError("queries find the rows no more, but S3 Tables deletes old files in its own time")
                return
            orphans.check_not_moved(self._access, self._store)
            self._data_store.prepare_for_writing()
            if not may_delete((table := self._replace_live_files()).metadata):
                return
            self._traces.tainted_among(list(self._listing()))  # The files of a killed run's journal are counted too.
            self._expire([one for one in table.snapshots() if self._traces.is_tainted(one)], table)
            self._settle_journals()
            self._delete_strays()
            self._sift_old_versions(is_erasing=True)

    def _settle_in(self, table: Table) -> None:
        self._table, self._home = table, location_of(table.location())
        self._store, self._data_store = self._job.open_store(self._home), self._job.open_store(self._events.url)

    def _roots(self) -> Iterator[tuple[Location, str]]:
        """Each with the table's spelling of it. The property `write.data.path` can put data outside the table."""
        if self._is_listable:
            yield self._home, self._table.location().rstrip("/")
            if not self._home.holds(self._events.url):
                yield self._events.url, self._events.root

    def _listing(self) -> Iterator[TableFile]:
        """Manifests come first, so every upload that one of them lists is in the listing too."""
        for url, spelled in self._roots():
            store = self._job.open_store(url)
            for folder in sorted(orphans.table_folders(url, self._events.url), key=lambda one: one != "metadata"):
                own = orphans.pattern_of_own_files(self._table, folder)
                for one in store.objects(folder):
                    yield TableFile(f"{spelled}/{one.key}", one, bool(own.fullmatch(one.key)))

    def _note_dropped_fields(self, table: Table) -> None:
        """A file that lacks a plain column shows that itself, but one without an entity's field looks as usual."""
        for column, *names in sorted(Holders(table.metadata).ever_dropped()):
            for field in (one for one in self._job.people.fields if not one.column):
                if any(list(leaf.names[: len(names)]) == names for leaf in self._job.columns.in_column(column, field)):
                    self._job.leave_undone(
                        f"{'.'.join([column, *names])} was dropped, so rows that were written or compacted "
                        f"without it cannot be found by {field.name}; name another field"
                    )

    def _obstacle_in(self, table: Table) -> str | None:
        if self._traces.matches and not may_delete(table.metadata):
            return "gc.enabled is false, so its files may be another table's too, and none is deleted"
        keepers = [
            name
            for name, ref in table.metadata.refs.items()
            if name != MAIN_BRANCH and self._traces.is_tainted(table.snapshot_by_id(ref.snapshot_id))
        ]
        return f"drop these tags or branches, which keep matching rows: {', '.join(keepers)}" if keepers else None

    def _replace_live_files(self) -> Table:
        """Returns the table once its head is not tainted, whatever others have appended or compacted meanwhile."""
        for _ in self._access.attempts():
            if obstacle := self._obstacle_in(table := self._traces.follow()):
                raise FatalError(obstacle)
            if not self._traces.is_tainted(table.current_snapshot()):
                break
            try:
                self._improve_head(table)
            except (FatalError, FileNotFoundError):
                # Another run may have deleted a file that it had replaced. Then the next attempt does without it.
                if self._access.load().metadata_location == table.metadata_location:
                    raise
        return table

    def _improve_head(self, table: Table) -> None:
        has_live_matches = False
        for period in self._live.periods(table):
            if rewrites := list(self._rewrites_in(table, period)):
                has_live_matches = True
                table, _ = commit_rewrites(self._access, self._live, table, period, rewrites, ERASURE)
        if not has_live_matches:
            # Only the entries of removed files are left, and a manifest loses those when it is rewritten.
            snapshot = NewSnapshot(self._access, {ERASURE: "true"}, [])
            is_in = snapshot.commit_on(table, self._traces.tainted_manifests(table.current_snapshot()))
            if not is_in and not snapshot.is_in(self._access.load()):
                snapshot.discard(table)

    def _rewrites_in(self, table: Table, period: TablePeriod) -> Iterator[Rewrite]:
        partitions, rewriter = self._live.partitions(table, with_earlier(period)), None
        for key in [key for key in partitions if key.period == period]:
            deletes = partitions[key].joined(partition_before(key, partitions)).deletes
            for file in (one for one in partitions[key].data if self._traces.matches_in(one.path)):
                rewriter = rewriter or PartitionRewriter(
                    table, self._data_store, self._events.root, self._job.compression
                )
                positions = self._traces.rows.positions(table_input(table, file.path, file.size))
                yield rewriter.without_rows(key, file, deletes, positions)

    def _expire(self, tainted: list[Snapshot], table: Table) -> None:
        if not tainted:
            return
        journal = _ErasureJournal(FORMAT_VERSION, sorted(self._files_given_up(tainted, table)))
        self._store.put(f"{_START_OF_JOURNAL}{uuid.uuid4()}.json", msgspec.json.encode(journal))
        ids = {one.snapshot_id for one in tainted}
        for _ in self._access.attempts():
            changed: Table | None = self._access.load()
            while changed:
                expirable = ids - {ref.snapshot_id for ref in changed.metadata.refs.values()}
                if not (due := [one for one in changed.snapshots() if one.snapshot_id in expirable]):
                    return
                removal = removal_of(due[:MOST_EXPIRED_AT_ONCE])
                changed = self._access.commit(changed, unchanged_refs(changed.metadata), [removal])
                if changed and changed.snapshot_by_id(due[0].snapshot_id):
                    raise FatalError("its catalog does not let snapshots expire")

    def _files_given_up(self, tainted: Sequence[Snapshot], table: Table) -> set[str]:
        """Files without a match are among them, or a later erasure would take them for uploads."""
        known = {one.manifest_path for one in manifests_of(table, table.current_snapshot())}
        paths = set[str]()
        for snapshot in tainted:
            paths.add(snapshot.manifest_list)
            try:
                for manifest in manifests_of(table, snapshot):
                    if manifest.manifest_path not in known:
                        known.add(manifest.manifest_path)
                        paths.add(manifest.manifest_path)
                        paths.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
            except FileNotFoundError:  # Another writer has expired this snapshot.
                continue
        return {one for one in paths if self._traces.matches_in(one) or self._home.holds(location_of(one))}

    def _settle_journals(self) -> None:
        for stored in [one for one in self._store.objects(UPKEEP_FOLDER) if one.key.startswith(_START_OF_JOURNAL)]:
            journal = read_journal(self._store, stored, _ErasureJournal, "run erase again in an hour")
            self._delete(self._unreached(journal.paths))
            self._store.delete([stored.key])

    def _delete_strays(self) -> None:
        """These are the tainted files that no snapshot has, such as those of crashes and of expired snapshots."""
        listed = list(self._listing())
        # The listing comes first, so a file that is committed meanwhile is seen to be reached.
        table = self._traces.follow()
        tainted = {one.path: one for one in self._traces.tainted_among(listed)}
        strays = [tainted[path] for path in self._unreached(list(tainted))]
        # What is made from a file with a match can no longer be committed, once no such file is live or awaited.
        awaited = [one for one in strays if one.is_young and not one.path.endswith((COMPACTED, REWRITTEN, ".avro"))]
        if awaited or self._traces.is_tainted(table.current_snapshot()):
            awaited = [one for one in strays if one.is_young]
        if awaited:
            self._job.leave_undone("a file with a match may still await its commit; run erase again in an hour")
        if not all(one.is_where_tables_write for one in strays):
            self._job.leave_undone("a file with a match is in the table's folder but not the table's, so it was left")
        self._delete([one.path for one in strays if one.is_where_tables_write and one not in awaited])

    def _unreached(self, paths: list[str]) -> list[str]:
        """Files are compared by their names alone, since engines spell one folder in several ways."""
        unreached = set(map(orphans.file_name, paths))
        for path in orphans.reached_files(self._access) if paths else ():
            unreached.discard(orphans.file_name(path))
        return [one for one in paths if orphans.file_name(one) in unreached]

    def _delete(self, paths: list[str]) -> None:
        if not paths:
            return
        metadata_files = [one for one in self._store.objects("metadata") if one.key.endswith(".metadata.json")]
        orphans.check_only_table(self._access.load(), self._store, metadata_files)

        def delete(path: str) -> str:
            if self._table.io.new_input(path).exists():
                self._table.io.delete(path)
            return path

        # A second run knows a tainted manifest by its data files, so those go last.
        for is_data in (False, True):
            for path in ahead(delete, [one for one in paths if one.endswith(".parquet") == is_data]):
                self._job.count_removed(place := place_of(path), self._traces.matches.pop(place, 0))

    def _sift_old_versions(self, *, is_erasing: bool) -> None:
        for url, _ in self._roots():
            folders = tuple(f"{one}/" for one in orphans.table_folders(url, self._events.url))

            def tally(store: Readable, stored: StoredObject, folders: tuple[str, ...] = folders) -> FileCounts:
                if not (stored.key.startswith(folders) and stored.key.endswith(".parquet")):
                    return FileCounts()
                return self._traces.rows.tally(ParquetInput(stored.key, stored.size, range_reader(store, stored)))

            # A manifest's bounds may be ids, and no snapshot needs a manifest that was deleted.
            manifest = orphans.pattern_of_own_files(self._table, "metadata")
            sift_old_versions(self._job, url, tally, manifest.fullmatch if is_erasing else None)
