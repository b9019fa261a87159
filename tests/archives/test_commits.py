"""Many commits under a clock that jumps: what expires, what is merged, and answers that get lost."""

import random
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException, CommitStateUnknownException
from pyiceberg.table.snapshots import ancestors_of
from pyiceberg.types import StringType

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.lake.arrow import FIELDS_OF_EVERY_FILE
from snowbridge_py.lake.iceberg import expiry, retention, snapshots
from snowbridge_py.lake.iceberg.field_names import NAME_MAPPING
from snowbridge_py.lake.iceberg.table import Append
from snowbridge_py.lake.projection import as_batch
from snowbridge_py.lake.writing import OpenParquetFile
from snowbridge_py.plugin import FatalError
from tests.support import duck
from tests.support.lakes import events_table_in, table_in

pytestmark = pytest.mark.slow

MINUTE, HOUR, DAY = 60, 3600, 86400


class Writer:
    def __init__(self, folder, clock):
        self.folder, self.clock, self.events = folder, clock, events_table_in(folder)
        self.events.open()

    @property
    def table(self):
        return table_in(self.folder)

    def upload(self, *more_fields):
        append = Append(fit := self.events.fit([*FIELDS_OF_EVERY_FILE, *more_fields]))
        self.clock.count += 1
        file, loaded = OpenParquetFile(pa.schema(fit.projection.targets()), None), int(self.clock.now * 10**6)
        filled = {
            one.name: pa.array([f"{self.clock.count:04}" if one.type == pa.string() else loaded], one.type)
            for one in FIELDS_OF_EVERY_FILE
            if not one.nullable
        }
        file.add_row_group(as_batch(filled, 1, file.schema))
        finished, key = file.finish(), f"{uuid.uuid4()}.parquet"
        (self.folder / "lake" / key).write_bytes(finished.data)
        append.files.append(fit.data_file(key, finished, {"event_name": None, "load_tstamp": loaded}))
        return append

    def commit(self, times=1, every=MINUTE, fields=()):
        for _ in range(times):
            self.clock.now += every
            self.events.append(self.upload(*fields))

    def set_properties(self, properties, without=()):
        self.table.transaction().set_properties(properties).remove_properties(*without).commit_transaction()

    def assert_is_whole(self):
        """Each row is there once, each snapshot can be read, and no Avro file is left over."""
        table, reached = self.table, set()
        rows = duck.table_rows(table.metadata_location, columns="event_id")
        assert [int(row["event_id"]) for row in rows] == list(range(1, self.clock.count + 1))
        for snapshot in table.snapshots():
            reached |= {snapshot.manifest_list, *(one.manifest_path for one in snapshot.manifests(table.io))}
        assert set(map(Path, reached)) == set(self.folder.glob("lake/metadata/*.avro"))


@pytest.fixture
def writer(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=time.time(), count=0)
    monkeypatch.setattr(expiry, "time", SimpleNamespace(time=lambda: clock.now, monotonic=time.monotonic))
    monkeypatch.setattr(snapshots, "_TIERS", ((range(3), 4), (range(3, 12), 3)))
    return Writer(tmp_path, clock)


def test_snapshots_manifests_and_files_of_metadata_stay_few(writer):
    writer.commit(60, every=2 * HOUR)
    table = writer.table
    assert 13 <= len(table.snapshots()) <= 15
    assert len(table.current_snapshot().manifests(table.io)) <= 11
    assert len(list(writer.folder.glob("lake/metadata/*.json"))) == 21
    assert table.current_snapshot().summary["total-records"] == "60"
    writer.assert_is_whole()


@pytest.mark.parametrize("seed", range(3))
def test_two_writers_keep_what_tags_and_branches_need(writer, seed):
    chance, writers, rows_at = random.Random(seed), [writer, Writer(writer.folder, writer.clock)], {}
    writer.set_properties({retention.MIN_SNAPSHOTS: "2", retention.MAX_AGE: str(2 * HOUR * 1000)})
    for number in range(40):
        chance.choice(writers).commit(every=chance.choice([MINUTE, HOUR, 5 * HOUR]))
        if chance.random() < 0.15:
            head, name, refs = (
                writer.table.current_snapshot().snapshot_id,
                f"r{number}",
                writer.table.manage_snapshots(),
            )
            is_tag = chance.random() < 0.5
            (
                refs.create_tag(head, name) if is_tag else refs.create_branch(head, name, min_snapshots_to_keep=2)
            ).commit()
            rows_at[name] = (number + 1, 1 if is_tag or not number else 2)
    table = writer.table
    assert rows_at
    assert len(table.snapshots()) < 30
    for name, (rows, kept) in rows_at.items():
        head = table.snapshot_by_name(name)
        assert len(table.scan(snapshot_id=head.snapshot_id, selected_fields=["event_id"]).to_arrow()) == rows
        assert len(list(ancestors_of(head, table.metadata))) >= kept
    writer.assert_is_whole()


def test_a_table_that_states_no_age_loses_only_our_snapshots_after_five_days(writer):
    writer.set_properties({}, [retention.MAX_AGE, retention.MIN_SNAPSHOTS, retention.MAX_SNAPSHOTS])
    with writer.table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(writer.upload().files[0])
    theirs = writer.table.current_snapshot()
    writer.commit()
    writer.commit(4, every=DAY)
    assert len(writer.table.snapshots()) == 6
    writer.commit(4, every=DAY)
    assert (len(writer.table.snapshots()), writer.table.snapshots()[0]) == (7, theirs)
    writer.assert_is_whole()


def test_the_tables_own_settings_hold(writer):
    writer.set_properties({"gc.enabled": "false", "commit.manifest-merge.enabled": "false"})
    writer.commit(15, every=DAY)
    table = writer.table
    assert (len(table.snapshots()), len(table.current_snapshot().manifests(table.io))) == (15, 15)
    head = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(head, "main", max_snapshot_age_ms=12 * DAY * 1000).commit()
    writer.set_properties({"gc.enabled": "true"})
    writer.commit(2)
    assert (len(writer.table.snapshots()), writer.table.refs()["main"].max_snapshot_age_ms) == (14, 12 * DAY * 1000)


def test_a_backlog_is_cleared_at_the_start_but_the_last_hour_stays(writer, monkeypatch):
    writer.commit(30, every=5 * MINUTE)
    writer.set_properties({retention.MAX_SNAPSHOTS: "3", retention.MIN_SNAPSHOTS: "1"})
    monkeypatch.setattr(retention, "MOST_EXPIRED_AT_ONCE", 5)
    Writer(writer.folder, writer.clock)
    assert len(writer.table.snapshots()) == 14
    writer.assert_is_whole()


def test_old_schemas_go_and_a_dropped_column_still_stays_dropped(writer):
    for number in range(5):
        writer.commit(fields=[pa.field(f"column{number}", pa.string())])
    writer.table.update_schema().delete_column("user_id").rename_column("column0", "renamed").commit()
    writer.commit(13, every=DAY)
    assert len(writer.table.metadata.schemas) == 1
    names = [one.name for one in writer.upload(pa.field("column0", pa.string())).first_fit.projection.targets()]
    assert ("user_id" in names, names[-1], len(writer.table.metadata.schemas)) == (False, "renamed", 1)


def user(number_type):
    return pa.field("user", pa.struct([("email", pa.string()), ("number", number_type)]))


def test_a_drop_holds_when_its_name_is_reused_after_the_old_schemas_have_gone(writer):
    writer.commit(fields=[user(pa.int64())])
    writer.table.update_schema().delete_column("user.email").delete_column("user_id").commit()
    writer.commit(13, every=DAY)
    assert len(writer.table.metadata.schemas) == 1
    writer.commit(fields=[user(pa.float64())])
    recovered = writer.table.schema().fields[-1].name
    writer.table.update_schema().delete_column("user").commit()
    writer.table.update_schema().rename_column(recovered, "user").rename_column("domain_userid", "user_id").commit()
    for _ in range(2):
        projection = writer.upload(user(pa.float64())).first_fit.projection
        assert [one.name for one in projection.targets() if projection.source_of(one.name) == "user_id"] == []
        assert (projection.source_of("user_id"), projection.targets()[-1].type.names) == ("domain_userid", ["number"])
        writer.commit(13, every=DAY)


def test_drops_and_renames_hold_without_the_old_schemas(writer):
    def alter(change, *arguments):
        getattr(writer.table.update_schema(), change)(*arguments).commit()

    writer.commit(fields=[user(pa.int64())])
    alter("rename_column", "user", "person")
    alter("delete_column", "person.email")
    writer.commit(fields=[user(pa.float64())])
    alter("delete_column", "person")
    alter("rename_column", "user_id", "login")
    alter("rename_column", "domain_userid", "user_id")
    writer.commit(13, every=DAY)
    projection = writer.upload(user(pa.float64())).first_fit.projection
    assert (projection.source_of("login"), projection.source_of("user_id")) == ("user_id", "domain_userid")
    assert (projection.targets()[-1].type.names, len(writer.table.metadata.schemas)) == (["number"], 1)


def test_the_schema_stays_that_alone_has_a_name_of_another_writers_field(writer):
    writer.table.update_schema().add_column("a", StringType()).commit()
    writer.commit()
    writer.table.update_schema().rename_column("a", "old_a").commit()
    writer.table.update_schema().add_column("a", StringType()).commit()
    writer.commit()
    writer.set_properties({NAME_MAPPING: (mapping := writer.table.properties[NAME_MAPPING])})
    writer.table.update_schema().rename_column("a", "new_a").commit()
    writer.set_properties({NAME_MAPPING: mapping})
    writer.commit(13, every=DAY)
    assert writer.upload(pa.field("a", pa.string())).first_fit.projection.source_of("new_a") == "a"


def answer_once_with(monkeypatch, error, *, is_committed):
    commit = SqlCatalog.commit_table

    def answer(*arguments):
        monkeypatch.setattr(SqlCatalog, "commit_table", commit)
        if is_committed:
            commit(*arguments)
        raise error

    monkeypatch.setattr(SqlCatalog, "commit_table", answer)


@pytest.mark.parametrize("later_commits", [0, 13])
@pytest.mark.parametrize("is_committed", [False, True])
def test_a_commit_whose_answer_is_lost_is_made_once(writer, monkeypatch, is_committed, later_commits):
    append = writer.upload()
    answer_once_with(monkeypatch, CommitStateUnknownException, is_committed=is_committed)
    with pytest.raises(ServiceError):
        writer.events.append(append)
    writer.commit(later_commits, every=DAY)
    writer.events.append(append)
    assert len(duck.table_rows(writer.table.metadata_location, columns="event_id")) == 1 + later_commits


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_conflict_may_be_with_our_own_commit(writer, monkeypatch, is_committed):
    writer.commit(4)
    answer_once_with(monkeypatch, CommitFailedException, is_committed=is_committed)
    writer.commit()
    writer.assert_is_whole()


def test_a_commit_that_loses_a_race_gives_its_files_the_sequence_number_of_its_snapshot(writer, monkeypatch):
    commit, rival = SqlCatalog.commit_table, Writer(writer.folder, writer.clock)

    def be_overtaken(*arguments):
        monkeypatch.setattr(SqlCatalog, "commit_table", commit)
        rival.commit()
        return commit(*arguments)

    monkeypatch.setattr(SqlCatalog, "commit_table", be_overtaken)
    writer.commit()
    assert sorted(writer.table.inspect.entries()["sequence_number"].to_pylist()) == [1, 2]


def test_a_late_window_whose_file_is_gone_is_not_committed(writer):
    (append := writer.upload()).made_at -= HOUR
    Path(append.files[0].file_path).unlink()
    with pytest.raises(FatalError, match="was deleted before it could be committed"):
        writer.events.append(append)
    assert not writer.table.snapshots()


def test_files_with_the_ids_of_a_dropped_table_do_not_go_into_its_successor(writer):
    append = writer.upload()
    writer.table.catalog.drop_table("atomic.events")
    writer.commit()
    with pytest.raises(FatalError, match="was replaced"):
        writer.events.append(append)
