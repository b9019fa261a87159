"""Builds and commits a snapshot. PyIceberg's transactions cannot `replace`, and copy all metadata many times."""

import copy
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import NamedTuple

from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
    ManifestWriter,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotSummaryCollector, Summary, update_snapshot_summaries
from pyiceberg.table.update import AddSnapshotUpdate, AssertCurrentSchemaId, SetSnapshotRefUpdate, TableUpdate
from pyiceberg.utils.properties import property_as_bool

from snowbridge_py.lake.iceberg.catalog import TableAccess, delete_files, sync_files
from snowbridge_py.lake.iceberg.expiry import clean_up, manifests_of, now_ms, removal_of, unchanged_refs
from snowbridge_py.lake.iceberg.retention import DROPPED_MANIFESTS, ERASURE, expired_snapshots

# Manifests are merged with others of their size, so that each entry is rewritten only a few times.
# Each pair is a range of entries, and the number of such manifests at which they are merged.
_TIERS = ((range(100), 50), (range(100, 2000), 20))
_MOST_MERGED_MANIFESTS, _MOST_MERGED_ENTRIES = 500, 4000
_NEEDED_OF_A_REMOVED_FILE = ("content", "file_path", "file_format", "partition", "record_count", "file_size_in_bytes")


class _Rewritten(NamedTuple):
    manifest: ManifestFile
    removed: list[DataFile]


class NewSnapshot:
    """One snapshot through all its attempts. They share manifests, so that a slow rewrite does not lose every race."""

    def __init__(
        self, access: TableAccess, marks: Mapping[str, str], added: Sequence[DataFile], removed: Set[str] = frozenset()
    ) -> None:
        """It is an append unless it removes files or is an erasure. `added` all have one partition spec."""
        self._access, self._marks, self._added, self._removed = access, marks, added, removed
        self._id = uuid.uuid4().int >> 65
        self._rewritten: dict[tuple[str, ...], _Rewritten] = {}
        self._new_manifest: ManifestFile | None = None
        self._written: set[str] = set()

    def is_in(self, table: Table) -> bool:
        """A client that repeats a request can be told of a conflict with its own commit."""
        return table.snapshot_by_id(self._id) is not None

    def discard(self, table: Table) -> None:
        """Only for a snapshot that is known not to be committed."""
        delete_files(table, self._written)

    def commit_on(self, table: Table, holders: Collection[str] = ()) -> Table | None:
        """None if another writer came first. `holders` are the manifests in which the removed files are live."""
        metadata, head = table.metadata, table.current_snapshot()
        inherited = manifests_of(table, head)
        live = [one for one in inherited if one.has_added_files() or one.has_existing_files()]
        groups = [[one] for one in live if one.manifest_path in holders] if holders else _due_for_merge(metadata, live)
        rewritten = [self._rewrite(table, group) for group in groups]
        replaced = {one for group in groups for one in group}
        untouched = [one for one in live if one not in replaced]
        # PyIceberg writes the attempt's sequence number into a new manifest's entry, and would keep it for the next.
        new = copy.deepcopy([*self._manifest_of_added(table), *(one.manifest for one in rewritten)])
        manifests = [*new, *untouched]
        marks = {**self._marks, **({DROPPED_MANIFESTS: "true"} if len(untouched) < len(inherited) else {})}
        snapshot = Snapshot(
            snapshot_id=self._id,
            parent_snapshot_id=head.snapshot_id if head else None,
            sequence_number=metadata.next_sequence_number(),
            timestamp_ms=max(now_ms(), head.timestamp_ms if head else 0),
            manifest_list=self._new_location(table, f"snap-{self._id}-1-{uuid.uuid4()}.avro"),
            summary=self._summary(table, marks, [file for one in rewritten for file in one.removed]),
            schema_id=metadata.current_schema_id,
        )
        _write_list(table, snapshot, manifests)
        needed = self._written & {snapshot.manifest_list, *(one.manifest_path for one in manifests)}
        sync_files(needed)
        if changed := self._commit(table, snapshot):
            delete_files(table, self._written - needed)
        return changed

    def _commit(self, table: Table, snapshot: Snapshot) -> Table | None:
        metadata = table.metadata
        # A ref's own retention is lost unless the update repeats it.
        main = ref.model_dump(by_alias=False) if (ref := metadata.refs.get(MAIN_BRANCH)) else {}
        retention = {key: main.get(key) for key in ("max_ref_age_ms", "max_snapshot_age_ms", "min_snapshots_to_keep")}
        updates: list[TableUpdate] = [
            AddSnapshotUpdate(snapshot=snapshot),
            SetSnapshotRefUpdate(ref_name=MAIN_BRANCH, type=SnapshotRefType.BRANCH, snapshot_id=self._id, **retention),
        ]
        if expired := expired_snapshots(metadata, now_ms()):
            updates.append(removal_of(expired))
        requirements = [*unchanged_refs(metadata), AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id)]
        changed = self._access.commit(table, requirements, updates)
        return changed and clean_up(self._access, table, changed, expired)

    def _summary(self, table: Table, marks: Mapping[str, str], removed: Sequence[DataFile]) -> Summary:
        collector, schema, specs = SnapshotSummaryCollector(), table.schema(), table.specs()
        for file in self._added:
            collector.add_file(file, schema, specs[file.spec_id])
        for file in removed:
            collector.remove_file(file, schema, specs[file.spec_id])
        totals = head.summary if (head := table.current_snapshot()) else None
        # PyIceberg refuses to count the totals of a `replace`.
        counted = update_snapshot_summaries(Summary(Operation.OVERWRITE, **collector.build()), totals)
        operation = Operation.REPLACE if self._removed else Operation.APPEND
        if ERASURE in marks:
            operation = Operation.OVERWRITE
        return Summary(operation, **counted.additional_properties, **marks)

    def _manifest_of_added(self, table: Table) -> list[ManifestFile]:
        def fill(writer: ManifestWriter) -> None:
            for file in self._added:
                writer.add(ManifestEntry.from_args(data_file=file))

        if self._added and not self._new_manifest:
            self._new_manifest = self._write_manifest(table, self._added[0].spec_id, fill)
        return [self._new_manifest] if self._new_manifest else []

    def _rewrite(self, table: Table, group: Sequence[ManifestFile]) -> _Rewritten:
        removed: list[DataFile] = []

        def fill(writer: ManifestWriter) -> None:
            for entry in (entry for manifest in group for entry in manifest.fetch_manifest_entry(table.io)):
                if entry.data_file.file_path in self._removed:
                    writer.delete(_without_bounds(entry))
                    removed.append(entry.data_file)
                else:
                    writer.existing(entry)

        if (key := tuple(one.manifest_path for one in group)) not in self._rewritten:
            self._rewritten[key] = _Rewritten(self._write_manifest(table, group[0].partition_spec_id, fill), removed)
        return self._rewritten[key]

    def _write_manifest(self, table: Table, spec_id: int, fill: Callable[[ManifestWriter], None]) -> ManifestFile:
        output = table.io.new_output(self._new_location(table, f"{uuid.uuid4()}-m0.avro"))
        spec = table.specs()[spec_id]
        with write_manifest(table.format_version, spec, table.schema(), output, self._id, "deflate") as writer:
            fill(writer)
        return writer.to_manifest_file()

    def _new_location(self, table: Table, name: str) -> str:
        self._written.add(location := table.location_provider().new_metadata_location(name))
        return location


def _without_bounds(entry: ManifestEntry) -> ManifestEntry:
    """A bound is one row's value, and the entry of a removed file can outlast that row by years."""
    file = entry.data_file
    entry.data_file = DataFile.from_args(**{name: getattr(file, name) for name in _NEEDED_OF_A_REMOVED_FILE})
    entry.data_file.spec_id = file.spec_id
    return entry


def _write_list(table: Table, snapshot: Snapshot, manifests: list[ManifestFile]) -> None:
    output = table.io.new_output(snapshot.manifest_list)
    ids = (snapshot.snapshot_id, snapshot.parent_snapshot_id, snapshot.sequence_number)
    with write_manifest_list(table.format_version, output, *ids, "deflate") as writer:
        writer.add_manifests(manifests)


def _due_for_merge(metadata: TableMetadata, manifests: Sequence[ManifestFile]) -> list[list[ManifestFile]]:
    """For each tier that is full, its oldest manifests."""
    if not property_as_bool(metadata.properties, "commit.manifest-merge.enabled", True):
        return []
    ours = (ManifestContent.DATA, metadata.default_spec_id)
    counted = [
        (one, (one.added_files_count or 0) + (one.existing_files_count or 0))
        for one in sorted(manifests, key=lambda one: one.min_sequence_number)
        if (one.content, one.partition_spec_id) == ours
    ]
    groups = []
    for sizes, full_at in _TIERS:
        if len(tier := [(one, entries) for one, entries in counted if entries in sizes]) >= full_at:
            group, total = [], 0
            for one, entries in tier[:_MOST_MERGED_MANIFESTS]:
                if (total := total + entries) <= _MOST_MERGED_ENTRIES:
                    group.append(one)
            groups.append(group)
    return groups
