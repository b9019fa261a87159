"""Compacts a table while others write to it."""

import time
from collections.abc import Callable

from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import ObjectStore
from snowbridge_py.lake.iceberg.expiry import expire_backlog
from snowbridge_py.lake.iceberg.live_files import LiveFiles, PartitionKey, TablePeriod, time_position
from snowbridge_py.lake.iceberg.locations import location_of
from snowbridge_py.lake.iceberg.orphans import check_not_moved, delete_orphans
from snowbridge_py.lake.iceberg.replacing import commit_rewrites, partition_before, with_earlier
from snowbridge_py.lake.iceberg.retention import COMPACTION
from snowbridge_py.lake.iceberg.rewriting import PartitionRewriter, Rewrite, inputs_in
from snowbridge_py.lake.iceberg.table import EventsTable
from snowbridge_py.lake.merging import SETTLING_SECONDS
from snowbridge_py.plugin import CompactionReport, FatalError

# A period's partitions share manifests, so they share a commit. A run that is killed loses about this much work.
_COMMIT_SECONDS = 120
_PLANS_FOR_A_PARTITION = 3


class TableCompaction:
    def __init__(
        self,
        events: EventsTable,
        open_store: Callable[[Location], ObjectStore],
        compression: str | None,
        report: CompactionReport,
    ) -> None:
        self._events, self._access, self._report = events, events.access, report
        self._open_store, self._compression = open_store, compression
        self._live = LiveFiles()

    def run(self, include_open: bool) -> None:
        """Raises FatalError if it cannot go on."""
        with self._access.explained(with_reason=True):
            self._table = self._events.open_for_upkeep()
            if may_list := not self._access.is_in_s3_tables:
                check_not_moved(self._access, self._open_store(location_of(self._table.location())))
            self._store = self._open_store(self._events.url)
            for period in sorted(self._live.periods(self._table), key=lambda one: (one.spec_id, one.number or 0)):
                partitions = self._live.partitions(self._table, with_earlier(period))
                due = [key for key, one in partitions.items() if key.period == period and inputs_in(one)]
                if include_open or self._is_closed(period):
                    self._compact(period, due)
                else:
                    self._report.open_partitions += len(due)
            self._report.expired_snapshots = expire_backlog(self._access, self._access.load())
            if may_list:
                self._report.deleted_orphans = delete_orphans(self._events, self._open_store)

    def _is_closed(self, period: TablePeriod) -> bool:
        spec = self._table.specs()[period.spec_id]
        if (position := time_position(spec)) is None or period.number is None:
            return True
        field = spec.fields[position]
        number_of = field.transform.transform(self._table.schema().find_type(field.source_id))
        return period.number < (number_of(int((time.time() - SETTLING_SECONDS) * 10**6)) or 0)

    def _compact(self, period: TablePeriod, due: list[PartitionKey]) -> None:
        plans = dict.fromkeys(due, 0)
        while due:
            for key in self._commit(period, self._rewrite_some(period, due)):
                plans[key] += 1
                if plans[key] < _PLANS_FOR_A_PARTITION:
                    due.append(key)
                else:
                    self._report.undone.append("other writers kept changing a partition while it was compacted")

    def _rewrite_some(self, period: TablePeriod, due: list[PartitionKey]) -> list[Rewrite]:
        """It takes the keys that it has dealt with out of `due`."""
        self._table, rewrites, deadline = self._access.load(), [], time.monotonic() + _COMMIT_SECONDS
        rewriter = PartitionRewriter(self._table, self._store, self._events.root, self._compression)
        partitions = self._live.partitions(self._table, with_earlier(period))
        while due and time.monotonic() < deadline:
            key = due.pop()
            if inputs_in(partitions[key]):
                try:
                    rewrites.append(rewriter.rewrite(key, partitions[key], partition_before(key, partitions)))
                except FatalError as error:
                    self._report.undone.append(str(error))
        return rewrites

    def _commit(self, period: TablePeriod, rewrites: list[Rewrite]) -> list[PartitionKey]:
        """Returns the partitions whose files another writer has changed, and whose outputs are therefore deleted."""
        self._table, done = commit_rewrites(self._access, self._live, self._table, period, rewrites, COMPACTION)
        for one in done:
            self._report.add([file.rows for file in one.inputs], [file.record_count for file in one.outputs])
        committed = {one.key for one in done}
        return [one.key for one in rewrites if one.key not in committed]
