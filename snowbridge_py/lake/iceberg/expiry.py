"""Expires snapshots, and deletes what only they needed. Data files are left to `compact`."""

import contextlib
import math
import time
from collections.abc import Iterable, Sequence

from pyiceberg.exceptions import RESTError
from pyiceberg.manifest import ManifestFile, read_manifest_list
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import (
    AssertCurrentSchemaId,
    AssertRefSnapshotId,
    RemoveSchemasUpdate,
    RemoveSnapshotsUpdate,
    TableRequirement,
)

from snowbridge_py.lake.iceberg.catalog import TableAccess, delete_files
from snowbridge_py.lake.iceberg.field_names import mended_mapping, telling_schemas
from snowbridge_py.lake.iceberg.retention import expired_snapshots, last_holders, possible_sharers
from snowbridge_py.support.logs import RareWarnings

_warnings = RareWarnings()


def now_ms() -> int:
    return int(time.time() * 1000)


def manifests_of(table: Table, snapshot: Snapshot | None) -> list[ManifestFile]:
    return list(read_manifest_list(table.io.new_input(snapshot.manifest_list))) if snapshot else []


def unchanged_refs(metadata: TableMetadata) -> list[TableRequirement]:
    heads = {"main": None} | {name: ref.snapshot_id for name, ref in metadata.refs.items()}
    return [AssertRefSnapshotId(ref=name, snapshot_id=head) for name, head in heads.items()]


def removal_of(expired: Sequence[Snapshot]) -> RemoveSnapshotsUpdate:
    return RemoveSnapshotsUpdate(snapshot_ids=[one.snapshot_id for one in expired])


def expire_backlog(access: TableAccess, table: Table, most_seconds: float = math.inf) -> int:
    """Returns the number of snapshots that it has expired."""
    count, deadline = 0, time.monotonic() + most_seconds
    while time.monotonic() < deadline:
        for attempt in access.attempts():
            table = access.load() if attempt else table
            if not (expired := expired_snapshots(table.metadata, now_ms(), is_thorough=True)):
                return count
            if changed := access.commit(table, unchanged_refs(table.metadata), [removal_of(expired)]):
                table, count = clean_up(access, table, changed, expired), count + len(expired)
                break
    return count


def clean_up(access: TableAccess, before: Table, after: Table, expired: Sequence[Snapshot]) -> Table:
    """The expiry is committed, so an error here only leaves files that `compact` will delete."""
    # A catalog may have chosen to keep a snapshot.
    kept = {one.snapshot_id for one in after.snapshots()}
    if not (gone := [one for one in expired if one.snapshot_id not in kept]):
        return after
    try:
        unneeded: set[str] = set()
        for holder in last_holders(before.snapshots(), gone):
            with contextlib.suppress(FileNotFoundError):
                unneeded |= _manifest_paths(after, [holder])
        if unneeded:
            unneeded -= _manifest_paths(after, possible_sharers(after.snapshots(), gone))
        delete_files(after, unneeded | {one.manifest_list for one in gone})
        return _without_unused_schemas(access, after)
    except Exception as error:
        _warnings.warn("The files of expired Iceberg snapshots were not all deleted", error=type(error).__name__)
        return after


def _manifest_paths(table: Table, snapshots: Iterable[Snapshot]) -> set[str]:
    return {manifest.manifest_path for one in snapshots for manifest in manifests_of(table, one)}


def _without_unused_schemas(access: TableAccess, table: Table) -> Table:
    """Each new column leaves a copy of the whole schema, and every commit reads and writes them all."""
    metadata = table.metadata
    used = {metadata.current_schema_id, *(one.schema_id for one in metadata.snapshots)}
    unused = {one.schema_id for one in metadata.schemas} - used
    if not unused or mended_mapping(metadata, None) or not (unused := unused - telling_schemas(metadata)):
        return table
    requirements = [*unchanged_refs(metadata), AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id)]
    removal = RemoveSchemasUpdate(schema_ids=sorted(unused))
    with contextlib.suppress(RESTError):  # Older catalogs do not know this update.
        return access.commit(table, requirements, [removal]) or table
    return table
