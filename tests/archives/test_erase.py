"""Erasing from archives of lines, Parquet folders and tables. DuckDB and a search of the bytes are the judges."""

import contextlib
import gzip
import json
import shutil
import threading
import time
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.avro.codecs.deflate import DeflateCodec
from pyiceberg.io.pyarrow import PyArrowFileIO

from snowbridge_py.connectors.object_stores.local import LocalStore
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.tables.entity_fields import EntityFields
from snowbridge_py.connectors.tables.settings import TableSettings
from snowbridge_py.lake.erasure import folder as folder_erasure
from snowbridge_py.lake.erasure.folder import FolderErasure
from snowbridge_py.lake.erasure.job import ErasureJob
from snowbridge_py.lake.erasure.rows import RowFinder
from snowbridge_py.lake.erasure.table import TableErasure
from snowbridge_py.lake.folders import compact_folder
from snowbridge_py.lake.iceberg.catalog import TableAccess
from snowbridge_py.lake.iceberg.compaction import TableCompaction
from snowbridge_py.lake.iceberg.rewriting import PartitionRewriter
from snowbridge_py.lake.names import new_name
from snowbridge_py.lake.reading import ParquetInput
from snowbridge_py.plan.people import ListedPeople
from snowbridge_py.plugin import CompactionReport, FatalError, Findings
from tests.support import duck
from tests.support.command import Command, block, hcl
from tests.support.events import entity
from tests.support.lake_events import USER, event, events, lines_of, rows_of
from tests.support.lakes import ICEBERG, Lake, events_table_in, make_old, parquet
from tests.support.object_stores import all_lines_in, lines_in
from tests.support.payloads import put_schema

pytestmark = pytest.mark.slow

ALICE = "alice-0123456789-abcdef"
# A bound in a manifest keeps only the start of an id.
TRACE = ALICE[:15].encode()
PEOPLE = ListedPeople.of({"user_id": [ALICE]})
OTHERS = events([0, 3], "cart") + events([6, 9], "user") + events([12], "checkout")
HERS = [event(number, *kinds).with_columns(user_id=ALICE) for number, *kinds in [(15, "user"), (18,), (1, "page")]]
# In windows of three, one file is shared, one is hers alone, and the others are without her.
LOADED = [*OTHERS[:2], HERS[0], *OTHERS[2:], *HERS[1:], event(21)]
KEPT = rows_of([*OTHERS, event(21)])


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The daemon fills each lake once. A table has its own path in its files, so the tests work at that path."""
    made = {}

    def restored(kind):
        if kind not in made:
            options = {"iceberg": ICEBERG} if kind == "table" else {"partition": "user={user_id}/name={event_name}"}
            lake = Lake(Command(tmp_path_factory.mktemp(kind)), **options)
            if kind == "table":
                # Tables of earlier releases and of other engines have bounds for every column.
                events_table_in(lake.daemon.folder).open()
                lake.table.transaction().set_properties(
                    {"write.metadata.metrics.default": "truncate(16)"}
                ).commit_transaction()
            lake.load_in_windows(LOADED)
            made[kind] = lake, shutil.copytree(lake.daemon.folder, f"{lake.daemon.folder}-saved")
        lake, saved = made[kind]
        shutil.rmtree(lake.daemon.folder)
        shutil.copytree(saved, lake.daemon.folder)
        return lake

    return restored


@pytest.fixture
def table(originals):
    return originals("table")


@pytest.fixture
def folder(originals):
    return originals("folder")


@pytest.fixture(params=["table", "folder"])
def lake(request, originals):
    return originals(request.param)


def entity_fields(people, folder):
    return EntityFields(people, TableSettings(schemas_path=str(folder / "iglu")))


def run(verb, lake, people=PEOPLE):
    """In this process, where a test can step in. `lake` may be the path of a folder of lines."""
    columns = entity_fields(people, lake.daemon.folder if isinstance(lake, Lake) else Path(lake))
    job = ErasureJob(people, Findings(), None, lambda url: LocalStore(url.folder), None, columns)
    if isinstance(lake, Lake) and "iceberg" in lake.options:
        erasure = TableErasure(job, events_table_in(lake.daemon.folder))
    else:
        url = Location.from_text(str(getattr(lake, "folder", lake)))
        erasure = FolderErasure(job, url, is_parquet=isinstance(lake, Lake), has_values_in_names=True)
    getattr(erasure, verb)()
    return job.findings


def compact(lake):
    report = CompactionReport()
    if "iceberg" in lake.options:
        TableCompaction(events_table_in(lake.daemon.folder), lambda url: LocalStore(url.folder), None, report).run(True)
    else:
        compact_folder(LocalStore(str(lake.folder)), None, report, True)
    return report


def unpacked(name, data):
    if name.endswith(".parquet"):
        return str(pq.read_table(pa.BufferReader(data)).to_pylist()).encode() + data
    if name.endswith(".avro"):
        # Each block has its count and its length, and is followed by the marker with which the file ends.
        blocks = data.split(data[-16:])[1:-1]
        ends = [[at for at, byte in enumerate(one[:20]) if byte < 0x80][1] for one in blocks]
        return b"".join(DeflateCodec.decompress(one[end + 1 :]) for one, end in zip(blocks, ends, strict=True))
    return b"\n".join(lines_in(data)) if name.endswith((".gz", ".zst")) else data


def traces_in(root):
    paths = list(root.rglob("*"))
    contents = {path: unpacked(path.name, path.read_bytes()) if path.is_file() else b"" for path in paths}
    return [path for path, data in contents.items() if TRACE in bytes(path) + data]


def assert_erased(lake, kept=KEPT):
    found = run("search", lake)
    assert (found.matches, found.unreadable, found.undone) == (0, 0, [])
    assert traces_in(lake.folder) == []
    assert lake.rows() == kept


def state_of(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_search_changes_nothing_and_an_erasure_leaves_only_the_others(lake):
    before, loaded = state_of(lake.daemon.folder), lake.rows("*")
    assert {path.suffix for path in traces_in(lake.folder)} >= ({".avro"} if "iceberg" in lake.options else {""})
    found = run("search", lake)
    assert (found.matches, found.total, found.files, found.undone) == (3, 9, 3, [])
    assert ("ends time travel" in str(found.remarks)) == ("iceberg" in lake.options)
    assert state_of(lake.daemon.folder) == before
    assert run("erase", lake).matches == 3
    assert_erased(lake)
    assert lake.rows("*") == [row for row in loaded if row["user_id"] != ALICE]
    after = state_of(lake.folder)
    assert (run("erase", lake).matches, state_of(lake.folder)) == (0, after)


def test_what_compact_has_replaced_is_erased_too_and_a_second_person_need_not_wait(lake):
    compact(lake)
    assert run("erase", lake).undone == []
    assert_erased(lake)
    assert run("erase", lake, second := ListedPeople.of({"com.acme.user.email": ["6@EXAMPLE.com"]})).undone == []
    assert run("search", lake, second).matches == 0
    assert lake.rows() == [row for row in KEPT if row["txn_id"] != 6]


WRITES = [(LocalStore, "put"), (LocalStore, "delete"), (LocalStore, "remove_empty_folders")]
WRITES += [(TableAccess, "commit"), (PyArrowFileIO, "delete")]


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("kind", ["table", "folder"])
def test_a_kill_at_any_step_is_made_good_by_a_second_run(originals, kind, monkeypatch):
    def steps_of_a_run(lake, most):
        def dying(method):
            def step(*arguments):
                if len(steps) >= most:
                    raise KilledError
                steps.append((method, str(arguments[-1]).endswith(".avro")))
                return method(*arguments)

            return step

        steps = []
        with monkeypatch.context() as patch, contextlib.suppress(KilledError):
            for owner, name in WRITES:
                patch.setattr(owner, name, dying(getattr(owner, name)))
            run("erase", lake)
        return steps

    # Of many steps of one kind in a row, the first and the last are tried.
    runs = [list(same) for _, same in groupby(enumerate(steps_of_a_run(originals(kind), 1000)), key=lambda one: one[1])]
    assert len(runs) > 1
    for most in sorted({same[at][0] for same in runs for at in (0, -1)} - {0}):
        assert len(steps_of_a_run(lake := originals(kind), most)) == most
        assert run("erase", lake).undone == []
        assert (traces_in(lake.folder), lake.rows(), list(lake.folder.glob("_upkeep/*.json"))) == ([], KEPT, [])


def test_the_upload_of_a_killed_run_does_not_hold_up_the_erasure_of_somebody_in_it(table, monkeypatch):
    write = PartitionRewriter._write

    def write_and_die(*arguments):
        if not write(*arguments):
            return []
        raise KilledError

    with monkeypatch.context() as patch:
        patch.setattr(PartitionRewriter, "_write", write_and_die)
        with pytest.raises(KilledError):
            run("erase", table)
    everybody = ListedPeople.of(
        {"event_id": [str(row["event_id"]) for row in duck.table_rows(table.table.metadata_location)]}
    )
    assert (run("erase", table, everybody).undone, run("search", table, everybody).matches) == ([], 0)


@pytest.mark.parametrize("overtaken", ["erase", "compact"])
def test_a_race_with_compact_in_a_table(table, monkeypatch, overtaken):
    """One of them does all its work between the other's upload and its commit."""
    jobs, write = {"erase": lambda: run("erase", table), "compact": lambda: compact(table)}, PartitionRewriter._write
    first = jobs.pop(overtaken)

    def write_and_wait(*arguments):
        outputs = write(*arguments)
        if jobs and outputs and (overtaken == "erase" or outputs[0].record_count > 2):
            assert jobs.popitem()[1]().undone == []
            assert overtaken == "erase" or traces_in(table.folder) == []
        return outputs

    monkeypatch.setattr(PartitionRewriter, "_write", write_and_wait)
    # `compact` may report that a file which it had planned to read is gone.
    assert not first().undone or overtaken == "compact"
    assert not jobs
    assert_erased(table)


def test_appends_during_an_erasure_are_kept_or_erased(table, monkeypatch):
    commit, waiting = TableAccess.commit, [[event(30), HERS[0]]]

    def append_first(*arguments):
        if waiting:
            table.load(waiting.pop())
        return commit(*arguments)

    monkeypatch.setattr(TableAccess, "commit", append_first)
    assert run("erase", table).matches == 4
    assert_erased(table, KEPT + rows_of([event(30)]))


def test_an_upload_that_may_await_its_commit_stays_for_an_hour(table):
    hers = next(path for path in table.files() if path in traces_in(table.folder))
    upload = hers.with_name(new_name("", time.time(), ".parquet"))
    shutil.copy(hers, upload)
    (foreign := table.folder / "data" / "exports").mkdir()
    shutil.copy(hers, foreign)
    assert ["again in an hour" in one for one in run("erase", table).undone] == [True, False]
    assert set(traces_in(table.folder)) == {upload, foreign / hers.name}
    make_old([upload, foreign / hers.name], days=0.05)
    assert "not the table's" in run("erase", table).undone[0]
    assert traces_in(table.folder) == [foreign / hers.name]


def test_bounds_that_another_engines_deletion_has_left_are_erased(table):
    hers = set(traces_in(table.folder)) & set(table.files())
    with table.table.transaction() as transaction, transaction.update_snapshot().overwrite() as overwrite:
        for task in table.table.scan().plan_files():
            if Path(task.file.file_path) in hers:
                overwrite.delete_data_file(task.file)
    expired = [one.snapshot_id for one in table.table.snapshots()[:-1]]
    table.table.maintenance.expire_snapshots().by_ids(expired).commit()
    for path in hers:
        path.unlink()
    assert {path.suffix for path in traces_in(table.folder)} == {".avro"}
    assert run("search", table).matches
    assert run("erase", table).undone == []
    assert_erased(table, KEPT[2:-1])


def test_a_renamed_or_dropped_column_is_found_by_its_id(table):
    table.table.update_schema().rename_column("user_id", "visitor").rename_column("page_url", "user_id").commit()
    table.load([HERS[0], event(30).with_columns(page_url=ALICE)])
    assert run("search", table).matches == 4
    table.table.update_schema().delete_column("visitor").commit()
    assert run("erase", table).matches == 4
    assert [row["txn_id"] for row in table.rows("event_id, txn_id")] == [0, 3, 6, 9, 12, 21, 30]
    # The rewritten files lack the column, so nobody can be found in them any more.
    assert run("search", table).unreadable == 4


@pytest.mark.parametrize("dropped", [USER, (USER, "element", "email")])
def test_a_dropped_field_of_an_entity_is_named(table, dropped):
    table.table.update_schema().delete_column(dropped).commit()
    table.load([event(30, "user")])
    (problem,) = run("search", table, ListedPeople.of({"com.acme.user.email": ["30@example.com"]})).undone
    assert "was dropped" in problem
    other = run("search", table, ListedPeople.of({"com.acme.user.home.city": ["Bern"], "user_id": [ALICE]}))
    assert bool(other.undone) == (dropped == USER)


@pytest.mark.parametrize("kind", [{"iceberg": ICEBERG}, {}], ids=["table", "folder"])
def test_a_path_does_not_lead_into_a_schema_with_the_same_letters(daemon, kind):
    lake, with_id = Lake(daemon, **kind), {"type": "object", "properties": {"id": {"type": "integer"}}}
    put_schema(daemon.folder / "iglu", "com.acme/account", {"type": "object", "properties": {"owner": with_id}})
    data = {"account": {"owner": {"id": 5}}}
    for name in ("account_owner", "accountowner", "shop_owner"):
        put_schema(daemon.folder / "iglu", f"com.acme/{name}", with_id)
        data[name] = {"id": 5}
    entities = [entity(f"com.acme/{name}", one) for name, one in data.items()]
    lake.load([event(at).with_columns(contexts=[one]) for at, one in enumerate(entities)])
    (daemon.folder / "list.csv").write_text("5\n")
    fields = ["--field", "com.acme.account.owner.id", "--field", "com.acme.shop.owner.id"]
    assert daemon.run(parquet(**kind), b"", "erase", *fields, "--list", "list.csv", "--apply").status == 1
    assert [row["txn_id"] for row in lake.rows("event_id, txn_id")] == [1, 2, 3]


@pytest.mark.parametrize("obstacle", ["audit", "gc.enabled"])
def test_a_tag_or_a_table_that_forbids_deletion_stops_it(table, obstacle):
    if obstacle == "audit":
        table.table.manage_snapshots().create_tag(table.table.snapshots()[0].snapshot_id, "audit").commit()
    else:
        table.table.transaction().set_properties({"gc.enabled": "false"}).commit_transaction()
    before = state_of(table.folder)
    assert obstacle in run("search", table).undone[0]
    with pytest.raises(FatalError, match=obstacle):
        run("erase", table)
    assert state_of(table.folder) == before


def test_snapshots_and_tags_from_before_her_first_row_stay(table):
    first = table.table.snapshots()[0].snapshot_id
    table.table.manage_snapshots().create_tag(first, "audit").commit()
    assert run("erase", table, ListedPeople.of({"user_id": ["üser-21"]})).matches == 1
    assert len(table.table.scan(snapshot_id=first).to_arrow()) == 3
    assert table.table.current_snapshot().summary.operation.value == "overwrite"


def test_a_damaged_file_is_named_and_the_rest_is_erased(lake):
    damaged = next(path for path in lake.files() if "checkout" in str(path))
    whole = damaged.read_bytes()
    damaged.write_bytes(bytes(len(whole)))
    (problem,) = run("erase", lake).undone
    assert problem.startswith(f"{damaged.name} cannot be read")
    damaged.write_bytes(whole)
    assert_erased(lake)


def test_a_folder_waits_for_compact_and_settles_what_a_killed_one_has_left(folder, monkeypatch):
    def die(*_):
        raise KilledError

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "delete", die)
        with pytest.raises(KilledError):
            compact(folder)
    (folder.folder / "_temporary" / "00000000-0000-4000-8000-000000000000").write_text(ALICE)
    is_waiting = threading.Event()
    monkeypatch.setattr(folder_erasure._warnings, "warn", lambda _: is_waiting.set())
    with LocalStore(str(folder.folder)).locked("_upkeep/lock"):
        before = state_of(folder.folder / f"user={ALICE}")
        (thread := threading.Thread(target=run, args=["erase", folder])).start()
        assert is_waiting.wait(60)
        assert state_of(folder.folder / f"user={ALICE}") == before
    thread.join()
    assert_erased(folder)


def test_a_search_follows_rows_that_compact_moves(folder, monkeypatch):
    objects, waiting = LocalStore.objects, [compact]

    def stale_listing(*arguments):
        listed = list(objects(*arguments))
        if waiting:
            waiting.pop()(folder)
        return iter(listed)

    monkeypatch.setattr(LocalStore, "objects", stale_listing)
    found = run("search", folder)
    assert (found.matches, found.total, found.undone) == (3, 9, [])


@pytest.mark.parametrize(
    ("field", "column", "matching", "other"),
    [
        ("txn_id", "txn_id", 42, 420),
        ("user_id", "user_id", " 42 ", '"42"'),
        (
            "com.acme.myUser.userid",
            "contexts_com_acme_my_user_2",
            [{"user_id": "1"}, {"user_id": "42"}],
            [{"id": "42"}],
        ),
        ("com_acme_user.a.b", "unstruct_event_com_acme_user_1", {"a": {"b": 42}}, {"a": {"c": 42}}),
        ("com.acme.user.id", "contexts_com_acme_user_1", [{"_other_keys": '{"Id":42}'}], [{"_other_keys": '{"a":42}'}]),
        ("com.acme.any.id", "contexts_com_acme_any_1", ['{"id":["42"]}'], ["42"]),
        ("com.acme.user.mixed", "contexts_com_acme_user_1", [{"mixed": '"42"'}], [None, {"mixed": None}]),
    ],
)
def test_a_field_is_found_in_any_column_that_can_hold_it(tmp_path, field, column, matching, other):
    nested = {"type": "object", "properties": {"b": {"type": "integer"}}}
    put_schema(tmp_path / "iglu", "com.acme/user", {"type": "object", "properties": {"a": nested, "mixed": {}}})
    put_schema(tmp_path / "iglu", "com.acme/myUser", {"type": "object", "properties": {"userId": {}}}, "2-0-0")
    put_schema(tmp_path / "iglu", "com.acme/any", {})
    values = [other, None, matching, None, other, matching, matching] * 3
    decoy = {"contexts_com_acme_user_group_1": [[{"id": "42", "user_id": "42"}]] * len(values)}
    pq.write_table(pa.table({column: values} | decoy), sink := pa.BufferOutputStream(), row_group_size=4)
    data = sink.getvalue().to_pybytes()
    file = ParquetInput("file", len(data), lambda start, length: data[start : start + length])
    people = ListedPeople.of({field: ["42"]})
    found = RowFinder(people, entity_fields(people, tmp_path)).positions(file)
    assert found == {at for at, value in enumerate(values) if value is matching}


def test_lines_of_every_compression_and_an_archive_inside_another(daemon):
    for compression, url in [("gzip", "lines"), ("zstd", "lines"), ("none", "lines/inner")]:
        options = hcl(url=url, compression=compression, partition="{event_name}")
        assert daemon.run(block("target", "archive", options), lines_of(LOADED)).status == 0
    (inner := daemon.folder / "lines/inner/_upkeep").mkdir()
    (inner / "lock").touch()
    root = daemon.folder / "lines"
    assert run("search", root).total == 27
    erased = run("erase", root)
    assert (erased.matches, erased.files, erased.undone, traces_in(root)) == (9, 6, [], [])
    assert sorted(all_lines_in(root)) == sorted([one.line for one in LOADED if one not in HERS] * 3)


def test_files_that_are_cut_short_or_not_ours_are_named_and_stay(tmp_path):
    (short := tmp_path / new_name("", 0, ".gz")).write_bytes(gzip.compress(lines_of(LOADED))[:-9])
    (tmp_path / f"{ALICE}.tsv").write_bytes(lines_of(LOADED))
    before = state_of(tmp_path)
    undone = run("erase", tmp_path).undone
    assert ("is not named as the daemon" in undone[0], undone[1:]) == (True, [f"{short.name} is damaged"])
    assert (ALICE in str(undone), state_of(tmp_path).items() >= before.items()) == (False, True)
    with pytest.raises(FatalError, match="No such file"):
        run("erase", tmp_path / "misspelt")


@pytest.mark.parametrize("kind", [{"iceberg": ICEBERG}, {"partition": "user={user_id}"}], ids=["table", "folder"])
def test_the_command_leaves_no_old_version_in_a_bucket(daemon, minio_bucket, kind):
    client, name = minio_bucket._client, {"Bucket": minio_bucket.name}
    client.put_bucket_versioning(**name, VersioningConfiguration={"Status": "Enabled"})
    lake = Lake(daemon, **minio_bucket.options() | kind)
    lake.load_in_windows(LOADED)
    # In a folder, the files that `compact` deletes become old versions, which have her rows a second time.
    if has_copies := "iceberg" not in kind:
        lake.compact("--include-open")
    (daemon.folder / "list.csv").write_text(f"{ALICE}\n")
    arguments = ["erase", "--field", "user_id", "--list", "list.csv", "--apply", "--json"]
    done = daemon.run(parquet(**lake.options), b"", *arguments)
    assert done.status == 0, (done.stdout, done.stderr)
    (store,) = (one for one in json.loads(done.stdout)["stores"] if "s3://" in one["name"])
    assert store["erased"] == (6 if has_copies else 3)
    listing = client.list_object_versions(**name)
    assert ALICE not in str(listing)
    for one in listing["Versions"]:
        data = client.get_object(**name, Key=one["Key"], VersionId=one["VersionId"])["Body"].read()
        assert TRACE not in unpacked(one["Key"], data), one["Key"]
    options = {"columns": "* EXCLUDE (load_tstamp)", "s3_endpoint": minio_bucket.endpoint}
    if "iceberg" in kind:
        newest = max(one["Key"] for one in listing["Versions"] if one["Key"].endswith(".metadata.json"))
        assert duck.table_rows(f"s3://{minio_bucket.name}/{newest}", **options) == KEPT
    else:
        assert duck.folder_rows(lake.options["url"], **options) == KEPT
