"""Commits rewritten files, unless another writer has changed the rows that they were made from."""

from pyiceberg.table import Table

from snowbridge_py.lake.iceberg.catalog import TableAccess, delete_files
from snowbridge_py.lake.iceberg.live_files import LiveFiles, LivePartition, PartitionKey, TablePeriod
from snowbridge_py.lake.iceberg.rewriting import Rewrite
from snowbridge_py.lake.iceberg.snapshots import NewSnapshot
from snowbridge_py.plugin import FatalError


def commit_rewrites(
    access: TableAccess, live: LiveFiles, table: Table, period: TablePeriod, rewrites: list[Rewrite], mark: str
) -> tuple[Table, list[Rewrite]]:
    """Returns the table and the rewrites that are committed. The outputs of the others are deleted."""
    snapshot, table_id = None, table.metadata.table_uuid
    for _ in access.attempts():
        if (table := access.load()).metadata.table_uuid != table_id:
            raise FatalError("it was replaced while its files were rewritten")
        if snapshot and snapshot.is_in(table):
            break
        partitions = live.partitions(table, with_earlier(period))
        holders = [
            one.holders_in(partitions[one.key].joined(partition_before(one.key, partitions))) for one in rewrites
        ]
        if stale := [one for one, found in zip(rewrites, holders, strict=True) if not found]:
            _discard(table, snapshot, stale)
            snapshot, rewrites = None, [one for one, found in zip(rewrites, holders, strict=True) if found]
        if not rewrites:
            break
        snapshot = snapshot or _snapshot_of(access, rewrites, mark)
        if changed := snapshot.commit_on(table, {path for paths in holders for path in paths or ()}):
            return changed, rewrites
    return table, rewrites


def partition_before(key: PartitionKey, partitions: dict[PartitionKey, LivePartition]) -> LivePartition:
    return partitions[key._replace(period=before)] if (before := _earlier(key.period)) else LivePartition()


def with_earlier(period: TablePeriod) -> set[TablePeriod]:
    return {period, _earlier(period) or period}


def _earlier(period: TablePeriod) -> TablePeriod | None:
    return None if period.number is None else period._replace(number=period.number - 1)


def _snapshot_of(access: TableAccess, rewrites: list[Rewrite], mark: str) -> NewSnapshot:
    added = [file for one in rewrites for file in one.outputs]
    return NewSnapshot(access, {mark: "true"}, added, {file.path for one in rewrites for file in one.inputs})


def _discard(table: Table, snapshot: NewSnapshot | None, stale: list[Rewrite]) -> None:
    if snapshot:
        snapshot.discard(table)
    delete_files(table, [file.file_path for one in stale for file in one.outputs])
