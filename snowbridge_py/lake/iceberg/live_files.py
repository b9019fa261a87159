"""A table's live files, a period at a time, since a year of them need not fit in memory."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyiceberg.manifest import DataFileContent, FileFormat, ManifestFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import Table
from pyiceberg.transforms import TimeTransform

from snowbridge_py.lake.fetching import ahead
from snowbridge_py.lake.iceberg.expiry import manifests_of
from snowbridge_py.plugin import FatalError


class TablePeriod(NamedTuple):
    """The partitions of one spec that share a time, which is usually a day."""

    spec_id: int
    # The number of the hour, day, month or year since 1970, if the spec has one.
    number: int | None


class PartitionKey(NamedTuple):
    period: TablePeriod
    # The values of the spec's fields, with None in place of the period's number.
    others: tuple[Any, ...]


class LiveFile(NamedTuple):
    path: str
    size: int
    rows: int
    is_parquet: bool
    manifest: str


@dataclass
class LivePartition:
    data: list[LiveFile] = field(default_factory=list)
    deletes: list[LiveFile] = field(default_factory=list)

    def joined(self, other: "LivePartition") -> "LivePartition":
        return LivePartition(self.data + other.data, self.deletes + other.deletes)


def time_position(spec: PartitionSpec) -> int | None:
    return next((at for at, one in enumerate(spec.fields) if isinstance(one.transform, TimeTransform)), None)


_Entry = tuple[PartitionKey, bool, LiveFile]


class LiveFiles:
    """A manifest never changes, so asking again after a commit reads only the new ones."""

    def __init__(self) -> None:
        self._periods: dict[str, set[TablePeriod]] = {}
        self._entries: dict[str, list[_Entry]] = {}
        self._head: int | None = None
        self._manifests: list[ManifestFile] = []

    def periods(self, table: Table) -> set[TablePeriod]:
        self._move_to(table)
        return set().union(*(self._periods[one.manifest_path] for one in self._manifests))

    def partitions(self, table: Table, periods: set[TablePeriod]) -> dict[PartitionKey, LivePartition]:
        self._move_to(table)
        wanted = [one for one in self._manifests if not periods.isdisjoint(self._periods[one.manifest_path])]
        known = self._entries
        read = ahead(lambda one: known.get(one.manifest_path) or _entries(table, one), wanted)
        self._entries = dict(zip((one.manifest_path for one in wanted), read, strict=True))
        partitions = defaultdict[PartitionKey, LivePartition](LivePartition)
        for key, is_data, file in (entry for entries in self._entries.values() for entry in entries):
            if key.period in periods:
                (partitions[key].data if is_data else partitions[key].deletes).append(file)
        return partitions

    def _move_to(self, table: Table) -> None:
        if self._head != table.metadata.current_snapshot_id:
            manifests = manifests_of(table, table.current_snapshot())
            new = [one for one in manifests if one.manifest_path not in self._periods]
            for manifest, entries in zip(new, ahead(lambda one: _entries(table, one), new), strict=True):
                self._periods[manifest.manifest_path] = {key.period for key, _, _ in entries}
            self._head, self._manifests = table.metadata.current_snapshot_id, manifests


def _entries(table: Table, manifest: ManifestFile) -> list[_Entry]:
    spec = table.specs()[manifest.partition_spec_id]
    position, keys, entries = time_position(spec), dict[PartitionKey, PartitionKey](), []
    for entry in manifest.fetch_manifest_entry(table.io):
        file = entry.data_file
        if file.content == DataFileContent.EQUALITY_DELETES:
            raise FatalError("it has equality deletes, so the engine that wrote them must compact it")
        values, number = [file.partition[at] for at in range(len(spec.fields))], None
        if position is not None:
            number, values[position] = values[position], None
        key = PartitionKey(TablePeriod(spec.spec_id, number), tuple(values))
        is_parquet = file.file_format == FileFormat.PARQUET
        live = LiveFile(file.file_path, file.file_size_in_bytes, file.record_count, is_parquet, manifest.manifest_path)
        entries.append((keys.setdefault(key, key), file.content == DataFileContent.DATA, live))
    return entries
