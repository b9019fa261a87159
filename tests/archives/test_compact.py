"""`compact`, on a table and on a plain folder, with DuckDB as the reader."""

import json
import shutil
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from snowbridge_py.connectors.object_stores.local import LocalStore
from snowbridge_py.lake import merging, repeats
from snowbridge_py.lake.folders import compact_folder
from snowbridge_py.lake.iceberg import compaction, rewriting
from snowbridge_py.lake.iceberg.retention import MAX_AGE, MIN_SNAPSHOTS
from snowbridge_py.plugin import CompactionReport
from tests.support import duck
from tests.support.command import block, chain, route, use
from tests.support.events import entity, line
from tests.support.lake_events import events, rows_of
from tests.support.lakes import ICEBERG, Lake, catalog_in, events_table_in, make_old, parquet

pytestmark = pytest.mark.slow

REQUIRED = {"collector_tstamp": "2026-01-02 03:04:05", "v_collector": "c", "v_etl": "e"}
MIXED = events(range(4), "cart") + events(range(4, 8), "cart with coupon", "user") + events([8, 9], "checkout")


@pytest.fixture
def table(daemon):
    return Lake(daemon, iceberg=ICEBERG)


@pytest.fixture
def folder(daemon):
    return Lake(daemon, partition="name={event_name}")


@pytest.fixture(params=["table", "folder"])
def lake(request):
    return request.getfixturevalue(request.param)


def compact_here(lake, *, include_open=True, store=LocalStore):
    """In this process, where a test can shrink limits and step in."""
    report = CompactionReport()
    if "iceberg" in lake.options:
        events_table = events_table_in(lake.daemon.folder)
        compaction.TableCompaction(events_table, lambda url: store(url.folder), None, report).run(include_open)
    else:
        compact_folder(store(str(lake.folder)), None, report, include_open)
    return report


def test_files_are_merged_once_and_each_event_keeps_its_first_row(lake):
    lake.load_in_windows(MIXED, size=4)
    first_rows = lake.rows("*")
    lake.load(MIXED[2:7] + MIXED[2:3])
    assert "no file was merged\n  skipped 4 open partitions" in lake.compact()
    assert "10 files with 16 rows became 4 files with 10 rows" in lake.compact("--include-open")
    assert lake.rows("*") == first_rows
    assert lake.compact("--include-open").endswith("no file was merged\n")
    lake.load([MIXED[0], *(later := events([12], "page"))])
    assert "2 files with 5 rows became 1 file with 4 rows" in lake.compact("--include-open")
    assert lake.rows() == rows_of(MIXED + later)


def test_only_a_true_repeat_is_dropped(lake):
    def event(name, second=5, **columns):
        times = dict.fromkeys(("collector_tstamp", "dvce_sent_tstamp", "derived_tstamp"), f"2026-01-02 03:04:0{second}")
        return line(**REQUIRED | times | {"event_id": name} | columns)

    created = {"dvce_created_tstamp": "0001-01-01 00:00:00"}
    page = [entity("com.acme/page", {"section": text}) for text in "ab"]
    pairs = [
        (event("enriched twice", etl_tstamp="2026-01-02 03:04:06"), event("enriched twice")),
        (event("resent", **created), event("resent", 9, **created)),
        (event("no time of its own"), event("no time of its own", 9)),
        (event("other column", user_id="a", **created), event("other column", page_title="a", **created)),
        (event("other entity", contexts=page[:1]), event("other entity", contexts=page[1:])),
    ]
    for some in zip(*pairs, strict=True):
        lake.load(b"\n".join(some))
    lake.compact("--include-open")
    rows = lake.rows("event_id, second(collector_tstamp) AS second")
    assert [row["event_id"] for row in rows] == [
        "enriched twice",
        *["no time of its own"] * 2,
        *["other column"] * 2,
        *["other entity"] * 2,
        "resent",
    ]
    assert rows[-1]["second"] == 5


def test_large_partitions_spill_their_ids_and_make_several_files(lake, monkeypatch):
    for name, limit in {"_ROW_GROUP_BYTES": 100_000, "_FULL_FILE_BYTES": 1, "_MOST_LOOSE_BATCHES": 2}.items():
        monkeypatch.setattr(merging, name, limit)
    monkeypatch.setattr(merging, "_SMALL_FILE_BYTES", 1)
    monkeypatch.setattr(repeats, "_IDS_IN_MEMORY", 50)
    loaded = events(range(0, 900, 3), "cart")
    lake.load_in_windows(loaded[:200] + loaded[100:250], size=50)
    assert compact_here(lake).files_after > 1
    lake.load(loaded[200:])
    report = compact_here(lake)
    assert (report.files_before, report.rows_before, report.rows_after) == (1, 100, 50)
    assert lake.rows() == rows_of(loaded)


def test_a_damaged_file_holds_up_only_its_partition(lake):
    lake.load_in_windows(MIXED)
    damaged = next(path for path in lake.files() if "checkout" in str(path))
    whole = damaged.read_bytes()
    damaged.write_bytes(bytes(len(whole)))
    said = lake.compact("--include-open", status=1)
    assert ("became 3 files with 8 rows" in said, f"left undone: {damaged.name} cannot be read" in said) == (True, True)
    damaged.write_bytes(whole)
    assert lake.rows() == rows_of(MIXED)


class KilledError(BaseException):
    pass


def test_a_stop_at_any_step_loses_nothing(lake, monkeypatch):
    monkeypatch.setattr(merging, "_ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(merging, "_FULL_FILE_BYTES", 1)
    lake.load_in_windows((loaded := events([0, 3, 6], "cart")) * 2, size=2)
    shutil.copytree(lake.daemon.folder, saved := lake.daemon.folder.with_name(f"{lake.daemon.folder.name}-saved"))
    steps_left = [0]

    class Dying(LocalStore):
        def step(self):
            steps_left[0] -= 1
            if steps_left[0] < 0:
                raise KilledError

        def put(self, key, data):
            self.step()
            super().put(key, data)

        def delete(self, keys):
            for key in keys:
                self.step()
                super().delete([key])

    for steps in range(100):
        steps_left[0] = steps
        try:
            compact_here(lake, store=Dying)
            break
        except KilledError:
            assert {row["event_id"] for row in lake.rows()} == {one.row["event_id"] for one in loaded}
            assert not compact_here(lake).undone
            assert (lake.rows(), list(lake.folder.glob("_upkeep/journal*"))) == (rows_of(loaded), [])
        shutil.rmtree(lake.folder)
        shutil.copytree(saved, lake.daemon.folder, dirs_exist_ok=True)
    assert (steps >= 2, lake.rows()) == (True, rows_of(loaded))


def test_it_needs_only_the_targets_and_takes_every_route(daemon, table):
    table.load(MIXED)
    table.load(MIXED, iceberg=None, url="plain")
    masking = use("opensnowcat", "filters {\n transform {\n salt = env.UNSET \n}\n}")
    config = block("source", "kafka", "brokers = env.UNSET") + chain(use("enrich", "schemas_path = env.UNSET"))
    config += route("a", parquet(iceberg=ICEBERG), masking) + route("b", block("target", "stdout"))
    config += parquet(url="plain").replace("target", "failed_events_target", 1)
    done = daemon.run(config, b"", "compact", "--include-open", env={"ACCEPT_LIMITED_USE_LICENSE": ""})
    assert done.stdout.decode().splitlines() == [
        "the table atomic.events in lake: 4 files with 10 rows became 4 files with 10 rows",
        "the folder plain: 1 file with 10 rows became 1 file with 10 rows",
    ], done.stderr
    assert "no target of this config writes Parquet" in daemon.run(block("target", "stdout"), b"", "compact").stderr


def test_a_lake_that_does_not_exist_is_not_made(lake):
    assert "left undone" in lake.compact(status=1)
    assert not lake.folder.exists()


def test_a_closed_folder_is_merged_and_what_is_not_ours_stays(folder):
    folder.load_in_windows(MIXED)
    folder.load(MIXED[8:], filename_prefix="other-route-")
    folder.load(MIXED, url="lake/table", partition=None, iceberg=ICEBERG)
    pq.write_table(pa.table({"event_id": ["theirs"]}), theirs := folder.folder / "name=checkout" / "theirs.parquet")
    untouched = [theirs, *folder.folder.glob("table/**/*.parquet")]
    make_old([path for path in folder.files() if "page_view" not in str(path)], days=0.05)
    assert "became 4 files with 9 rows\n  skipped 1 open partition" in folder.compact()
    assert all(path.exists() for path in untouched)
    folder.options["url"] = "lake/table"
    assert "the folder holds a table" in folder.compact("--include-open", status=1)


def test_a_folder_has_one_compaction_at_a_time_and_refuses_a_newer_journal(folder):
    folder.load(MIXED)
    before = folder.files()
    with LocalStore(str(folder.folder)).locked("_upkeep/lock"):
        assert "left undone" in folder.compact("--include-open", status=1)
    (folder.folder / "_upkeep" / "journal-1.json").write_text(json.dumps({"format": 2}))
    assert "has format 2, which needs a newer" in folder.compact("--include-open", status=1)
    assert folder.files() == before


def test_a_folder_in_a_bucket(daemon, minio_bucket):
    lake = Lake(daemon, **minio_bucket.options())
    lake.load_in_windows(MIXED + MIXED[:2])
    assert "4 files with 12 rows became 1 file with 10 rows" in lake.compact("--include-open")
    found = duck.folder_rows(lake.options["url"], columns="* EXCLUDE (load_tstamp)", s3_endpoint=minio_bucket.endpoint)
    assert found == rows_of(MIXED)


def move_to_tomorrow(table):
    tomorrow = time.time() // 86400 * 86400 + 86400
    clock = f"import time\nnow = time.time\ntime.time = lambda: now() + {tomorrow - time.time() + 60}\n"
    (table.daemon.folder / "sitecustomize.py").write_text(clock)
    table.daemon.environment["PYTHONPATH"] = str(table.daemon.folder)
    return tomorrow


def test_a_repeat_stays_if_its_first_row_is_deleted_meanwhile(table, monkeypatch):
    table.load(MIXED[:1])
    table.compact("--include-open")
    midnight = datetime.fromtimestamp(move_to_tomorrow(table), UTC)
    table.load(MIXED[:1])
    rewrite = rewriting.PartitionRewriter.rewrite

    def rewrite_and_be_overtaken(*arguments):
        monkeypatch.setattr(rewriting.PartitionRewriter, "rewrite", rewrite)
        rewritten = rewrite(*arguments)
        table.table.delete(f"load_tstamp < '{midnight.isoformat()}'")
        return rewritten

    monkeypatch.setattr(rewriting.PartitionRewriter, "rewrite", rewrite_and_be_overtaken)
    assert not compact_here(table).undone
    assert table.rows() == rows_of(MIXED[:1])


def test_a_day_closes_after_an_hour_and_a_repeat_after_midnight_is_dropped(table, monkeypatch):
    table.load(MIXED)
    tomorrow = move_to_tomorrow(table)
    table.load(MIXED[:3] + (later := events([12])))
    for seconds, merged, still_open in ((3599, 0, 7), (3601, 4, 3), (86400 + 3601, 3, 0)):
        monkeypatch.setattr(
            compaction, "time", SimpleNamespace(time=lambda s=seconds: tomorrow + s, monotonic=time.time)
        )
        report = compact_here(table, include_open=False)
        assert (report.files_before, report.open_partitions) == (merged, still_open)
    assert table.rows() == rows_of(MIXED + later)
    assert table.table.current_snapshot().summary["total-records"] == "11"


@pytest.mark.parametrize("rival", ["append", "delete", "compact"])
def test_what_another_writer_does_meanwhile_holds(table, monkeypatch, rival):
    table.load_in_windows(MIXED)
    rewrite, later = rewriting.PartitionRewriter.rewrite, events([12])

    def rewrite_and_be_overtaken(*arguments):
        monkeypatch.setattr(rewriting.PartitionRewriter, "rewrite", rewrite)
        rewritten = rewrite(*arguments)
        if rival == "append":
            table.load(later)
        elif rival == "delete":
            table.table.delete("txn_id = 0")
        else:
            table.compact("--include-open")
        return rewritten

    monkeypatch.setattr(rewriting.PartitionRewriter, "rewrite", rewrite_and_be_overtaken)
    assert not compact_here(table).undone
    expected = {"append": MIXED + later, "delete": MIXED[1:], "compact": MIXED}[rival]
    assert table.rows("event_id") == [{"event_id": row["event_id"]} for row in rows_of(expected)]
    assert len([path for path in table.files() if "compacted" in path.name]) == 4


def test_unused_files_are_deleted_when_nothing_can_need_them(table, monkeypatch):
    table.load_in_windows(MIXED)
    table.table.manage_snapshots().create_tag(table.table.snapshots()[0].snapshot_id, "first").commit()
    table.table.transaction().set_properties({MAX_AGE: "1", MIN_SNAPSHOTS: "1"}).commit_transaction()
    table.compact("--include-open")
    (notes := table.folder / "data" / "notes").mkdir()
    others = [notes / "theirs.parquet", table.files()[0].with_name("theirs.csv")]
    for path in others:
        path.write_text("not the table's")
    make_old(table.folder.rglob("*"), days=4)
    (upload := table.files()[0].with_name("upload.parquet")).write_text("not yet committed")
    assert compact_here(table).deleted_orphans == 0

    monkeypatch.setattr("snowbridge_py.lake.iceberg.expiry.now_ms", lambda: int(time.time() + 7200) * 1000)
    table.table.transaction().set_properties({"gc.enabled": "false"}).commit_transaction()
    assert compact_here(table) == CompactionReport()
    table.table.transaction().set_properties({"gc.enabled": "true"}).commit_transaction()
    assert compact_here(table) == CompactionReport(expired_snapshots=3, deleted_orphans=7)
    assert all(path.exists() for path in (*others, upload))
    assert table.rows() == rows_of(MIXED)
    assert len(table.table.scan(snapshot_id=table.table.snapshot_by_name("first").snapshot_id).to_arrow()) == 3


def test_the_files_of_another_table_in_the_same_folder_are_not_deleted(table):
    table.load(MIXED)
    table.load(MIXED, iceberg=ICEBERG | {"table": "atomic.twin"})
    make_old(table.folder.rglob("*"), days=4)
    before = table.files()
    assert "is of another table" in table.compact(status=1)
    assert table.files() == before


def test_a_table_that_goes_on_under_another_name_is_left_alone(table):
    table.load(MIXED)
    catalog_in(table.daemon.folder).register_table("atomic.moved", table.table.metadata_location)
    for number in (12, 13):
        table.load(events([number]), iceberg=ICEBERG | {"table": "atomic.moved"})
    make_old(table.folder.rglob("*"), days=4)
    before = set(table.folder.rglob("*"))
    assert "if the table was registered elsewhere, compact it there" in table.compact(status=1)
    assert set(table.folder.rglob("*")) == before


def test_tables_of_one_name_in_two_catalogs_are_both_compacted(daemon, table):
    def target(name):
        catalog = {"type": "sql", "uri": f"sqlite:///{name}.db", "warehouse": f"file://{daemon.folder}/{name}"}
        return route(name, parquet(url=None, iceberg=ICEBERG | {"catalog": catalog}))

    assert daemon.run(config := target("a") + target("b"), MIXED[0].line + b"\n" + MIXED[0].line).status == 0
    assert daemon.run(config, b"", "compact", "--include-open").stdout.count(b"became 1 file with 1 row") == 2
