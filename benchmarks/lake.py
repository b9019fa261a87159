"""What a commit to an Iceberg table costs after a day and after a year, at one commit a minute.

The day's commits are all made, under a clock that jumps. The year is that table with the manifests that the other days
would have left. A commit is all that the daemon does with the table for one window, with a SQLite catalog.
"""

import copy
import time
import uuid
from pathlib import Path
from statistics import mean
from typing import NamedTuple
from unittest import mock

import pyarrow as pa
from pyiceberg.manifest import ManifestFile, write_manifest_list
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate

from snowbridge_py.cli.run import collect_garbage_less_often
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.lake.arrow import FIELDS_OF_EVERY_FILE
from snowbridge_py.lake.iceberg.catalog import TableAccess
from snowbridge_py.lake.iceberg.expiry import manifests_of, now_ms
from snowbridge_py.lake.iceberg.table import Append, EventsTable
from snowbridge_py.lake.projection import as_batch
from snowbridge_py.lake.writing import OpenParquetFile

_MINUTES_IN_A_DAY = 1440
# So many commits include their share of merges and expiries.
_TIMED_COMMITS = 200
_EVENT_NAMES = ("page_view", "page_ping", "link_click", "checkout")
_NEVER_NULL = [field for field in FIELDS_OF_EVERY_FILE if not field.nullable]
# One more of these comes with each of the first commits, and they bring the table to 249 leaves.
_ENTITIES = [
    pa.field(f"contexts_com_acme_kind{number}_1", pa.list_(pa.struct([(f"key{at}", pa.string()) for at in range(6)])))
    for number in range(20)
]


class CommitSeconds(NamedTuple):
    after_a_day: list[float]
    after_a_year: list[float]

    @property
    def ratio(self) -> float:
        return mean(self.after_a_year) / mean(self.after_a_day)


class _Simulation:
    def __init__(self, folder: Path) -> None:
        self.now, self.files = time.time(), 0
        self._access = TableAccess("atomic.events", lambda: {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db"})
        self._table = EventsTable(self._access, Location.from_text(str(folder / "lake")))
        self._table.open()
        self._entities = 0

    def commit(self) -> float:
        """Returns its CPU-seconds. Nothing reads the data files, so they are not stored."""
        self.now += 60
        is_wider, self._entities = self._entities < len(_ENTITIES), self._entities + 1
        began = time.process_time()
        append = Append(fit := self._table.fit([*FIELDS_OF_EVERY_FILE, *_ENTITIES[: self._entities]]))
        if is_wider:
            file = OpenParquetFile(pa.schema(fit.projection.targets()), None)
            filled = {one.name: pa.array(["1" if one.type == pa.string() else 1], one.type) for one in _NEVER_NULL}
            file.add_row_group(as_batch(filled, 1, file.schema))
            self._file = file.finish()
        for name in _EVENT_NAMES:
            values = {"event_name": name, "load_tstamp": int(self.now * 10**6)}
            append.files.append(fit.data_file(f"data/{name}/{uuid.uuid4()}.parquet", self._file, values))
        self._table.append(append)
        self.files += len(append.files)
        return time.process_time() - began

    def add_days(self, days: int) -> None:
        """Their files are in copies of the largest manifest, as the merging of manifests would have left them."""
        table = self._access.load()
        manifests = manifests_of(table, head := table.current_snapshot())
        largest = max(manifests, key=_files_in)
        for _ in range(days * _MINUTES_IN_A_DAY * len(_EVENT_NAMES) // _files_in(largest)):
            manifests.append(twin := copy.deepcopy(largest))
            twin[0] = f"{table.location()}/metadata/{uuid.uuid4()}-m0.avro"
            Path(twin.manifest_path).hardlink_to(largest.manifest_path)
            self.files += _files_in(twin)
        ids = (head.snapshot_id + 1, head.snapshot_id, table.metadata.next_sequence_number())
        output = table.io.new_output(f"{table.location()}/metadata/snap-{uuid.uuid4()}.avro")
        with write_manifest_list(2, output, *ids, "deflate") as writer:
            writer.add_manifests(manifests)
        named = dict(zip(("snapshot_id", "parent_snapshot_id", "sequence_number"), ids, strict=True))
        snapshot = Snapshot(**named, timestamp_ms=now_ms(), manifest_list=output.location, summary=head.summary)
        main = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=ids[0])
        self._access.commit(table, [], [AddSnapshotUpdate(snapshot=snapshot), main])

    def check(self) -> None:
        table = self._access.load()
        manifests = manifests_of(table, table.current_snapshot())
        if sum(map(_files_in, manifests)) != self.files or not all(
            Path(one.manifest_path).exists() for one in manifests
        ):
            raise SystemExit(f"lake: the table does not have the {self.files} files that were committed")


def _files_in(manifest: ManifestFile) -> int:
    return manifest.added_files_count + manifest.existing_files_count


def commit_seconds(folder: Path) -> CommitSeconds:
    simulation = _Simulation(folder)
    collect_garbage_less_often()  # The daemon does so too, and a table's metadata is many small objects.
    with mock.patch("snowbridge_py.lake.iceberg.expiry.time", wraps=time, time=lambda: simulation.now):
        for _ in range(_MINUTES_IN_A_DAY):
            simulation.commit()
        after_a_day = [simulation.commit() for _ in range(_TIMED_COMMITS)]
        simulation.add_days(364)
        after_a_year = [simulation.commit() for _ in range(_TIMED_COMMITS)]
    simulation.check()
    return CommitSeconds(after_a_day, after_a_year)
