"""The daemon's tables in real catalogs, as Spark and DuckDB read them, and as Spark changes them."""

import contextlib
import json
import os
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from snowbridge_py.snowplow.columns import COLUMNS
from tests.support.aws import REGION
from tests.support.command import block, hcl, wait_until
from tests.support.duck import table_rows
from tests.support.events import entity
from tests.support.lake_events import CART, USER, event, events, lines_of, put_schemas, rows_of, without
from tests.support.real_iceberg import CatalogFront, adds_a_snapshot, refusal


class Lake:
    """A table that does not exist yet, in a namespace of its own."""

    def __init__(self, daemon, catalog):
        self._daemon, self.catalog = daemon, catalog
        self.namespace = f"n{uuid.uuid4().hex}"
        self.name = f"{self.namespace}.events"
        put_schemas(daemon.folder / "iglu")

    def config(self, catalog=None, **options):
        iceberg = {"table": self.name, "catalog": (catalog or self.catalog).properties}
        return block("target", "archive", hcl(schemas_path="iglu", iceberg=iceberg, max_file_seconds=1, **options))

    def load(self, config, *windows):
        """Commits each window by itself."""
        process = self._daemon.start(config)
        for window in windows:
            self.commit({process: window})
        self.stop(process)

    def commit(self, windows):
        """Gives each running daemon its events, and waits until the table has them."""
        count = self.total("records") + sum(map(len, windows.values()))
        for process, window in windows.items():
            send(process, window)
        self.wait_for(count, *windows)

    def wait_for(self, count, *processes):
        def has_arrived():
            for process in processes:
                assert process.poll() is None, process.log()
            time.sleep(0.1)
            return self.total("records") >= count

        wait_until(has_arrived, 90)

    def stop(self, process):
        done = self._daemon.finish(process)
        assert (done.status, done.totals["failed"]) == (0, 0), done.stderr

    def compact(self, config):
        """Returns the numbers of data files before and after."""
        before = self.total("data-files")
        (self._daemon.folder / "compact.hcl").write_text(config)
        done = self._daemon.run(None, b"", "compact", "--config", "compact.hcl", "--include-open")
        assert done.status == 0, done.stderr
        return before, self.total("data-files")

    def table(self):
        return self.catalog.client().load_table(self.name)

    def total(self, what):
        snapshot = self.catalog.client().table_exists(self.name) and self.table().current_snapshot()
        return int(snapshot.summary[f"total-{what}"]) if snapshot else 0

    def rows(self, spark=None):
        """As DuckDB reads them. Spark must agree."""
        rows = table_rows(self.table().metadata_location, s3_endpoint=self.catalog.properties.get("s3.endpoint"))
        if spark:
            assert spark.table_rows(self.name) == rows
            # Without nested columns, Spark takes its vectorised reader, which knows fewer of Parquet's encodings.
            fields = self.table().schema().fields
            nested = [field.name for field in fields if not field.field_type.is_primitive]
            flat = ", ".join(field.name for field in fields if field.name not in nested)
            assert spark.table_rows(self.name, flat) == without(rows, *nested)
        return without(rows, "load_tstamp")


def send(process, some):
    process.stdin.write(lines_of(some))
    process.stdin.flush()


@pytest.fixture
def lake(daemon, spark, rest_catalog):
    spark.use(rest_catalog)
    return Lake(daemon, rest_catalog)


@pytest.fixture
def front(rest_catalog):
    with CatalogFront(rest_catalog) as server:
        yield server


def make_two_replicas_race(front):
    """The first request to make the table waits for the second, and so does the first commit of rows."""
    meetings = {"create": threading.Barrier(2), "append": threading.Barrier(2)}

    def answer(request):
        kind = "append" if adds_a_snapshot(request) else "create" if request.path.endswith("/tables") else None
        if meeting := meetings.get(kind):
            meeting.wait(50)
            meetings.pop(kind, None)
        return front.forward(request)

    front.answer = answer
    return meetings


def test_two_replicas_a_drop_two_renames_and_compact(daemon, lake, spark, front):
    unmet = make_two_replicas_race(front)
    config = lake.config(front, url="lake")
    one, other = daemon.start(config), daemon.start(config)
    carts, users = events(range(6), "cart"), events(range(6, 12), "user")
    lake.commit({one: carts, other: users})
    assert (lake.rows(spark), unmet) == (rows_of(carts + users), {})

    spark.sql(f"ALTER TABLE {lake.name} DROP COLUMN user_id")
    spark.sql(f"ALTER TABLE {lake.name} RENAME COLUMN page_url TO address")
    spark.sql(f"ALTER TABLE {lake.name} RENAME COLUMN {USER}.element.home.city TO town")
    later = [*events(range(12, 18), "user", "cart with coupon"), event(18, "checkout"), event(19, "user", "page")]
    lake.commit({one: later[:4], other: later[4:]})
    lake.stop(one)
    lake.stop(other)
    # A daemon that starts now has seen none of the old names in the table.
    lake.load(config, last := events(range(20, 23), "user"))

    expected = without(rows_of(carts + users + later + last), "user_id")
    for row in expected:
        row["address"] = row.pop("page_url")
        for user in row.get(USER, []):
            user["home"] = {"town": user["home"]["city"]}
    assert lake.rows(spark) == expected

    before, after = lake.compact(config)
    assert (lake.rows(spark), after < before) == (expected, True)
    assert {"user_id", "page_url", f"{USER}.element.home.city"}.isdisjoint(lake.table().schema().column_names)


def test_a_table_whose_types_order_and_partitions_spark_has_changed(lake, spark):
    config = lake.config(url="lake")
    first, second, third = events(range(3), "cart"), events(range(3, 6), "user"), events(range(6, 9), "cart", "user")
    lake.load(config, first, second)
    for change in [
        "ALTER COLUMN txn_id TYPE bigint",
        "ALTER COLUMN tr_total TYPE decimal(22, 2)",
        f"ALTER COLUMN {CART}.element.size FIRST",
        "ADD COLUMN notes map<string, string>",
        "RENAME COLUMN load_tstamp TO loaded",
        "REPLACE PARTITION FIELD load_tstamp_day WITH months(loaded)",
    ]:
        spark.sql(f"ALTER TABLE {lake.name} {change}")
    spark.sql(f"UPDATE {lake.name} SET notes = map('a', 'b') WHERE txn_id = 1")
    lake.load(config, third, third)

    assert lake.compact(config) == (12, 6)
    expected = rows_of(first + second + third)
    expected[1]["notes"] = {"a": "b"}
    assert without(spark.table_rows(f"{lake.name} WHERE loaded > current_date() - 1"), "loaded") == expected


def make_old(paths):
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.utime(path, (0, 0))


def test_neither_side_takes_the_others_files_for_orphans_whatever_the_events_are_named(daemon, lake, spark):
    names = ["a/b", "a b+c", "100%", "a%2Fb", "é名", "a:b#c?d", "..", "null", "a*[b]{c}"]
    some = [event(number).with_columns(event_name=name) for number, name in enumerate(names)]
    for one, name in zip(some, names, strict=True):
        one.row["event_name"] = name
    config, folder = lake.config(url="lake"), daemon.folder / "lake"
    lake.load(config, some)
    spark.sql(f"ALTER TABLE {lake.name} CREATE TAG first")
    spark.sql(f"CALL system.rewrite_data_files(table => '{lake.name}', options => map('rewrite-all', 'true'))")
    lake.load(config, some)

    (orphan := folder / "data" / "orphan.parquet").touch()
    make_old(folder.rglob("*"))
    assert (lake.compact(config), orphan.exists()) == ((18, 9), False)
    make_old(folder.rglob("*"))
    assert spark.sql(f"CALL system.remove_orphan_files(table => '{lake.name}')") == []
    tagged = without(spark.table_rows(f"{lake.name} VERSION AS OF 'first'"), "load_tstamp")
    assert lake.rows(spark) == tagged == rows_of(some)


@contextlib.contextmanager
def appending(process):
    """Yields the list of the events that have been sent so far."""
    sent, ended = [], threading.Event()

    def append():
        while not ended.wait(0.2):
            send(process, some := events(range(len(sent), len(sent) + 3), "cart" if len(sent) % 2 else "user"))
            sent.extend(some)

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(append)
        try:
            yield sent
        finally:
            ended.set()
        sending.result()


def test_sparks_own_maintenance_loses_and_doubles_no_row_while_the_daemon_appends(daemon, lake, spark):
    config = lake.config(url="lake")
    process = daemon.start(config)

    def after_a_commit():
        lake.wait_for(len(sent) + 1, process)

    def call(procedure, options=""):
        after_a_commit()
        return spark.sql(f"CALL system.{procedure}(table => '{lake.name}'{options})")

    with appending(process) as sent:
        after_a_commit()
        (rewritten,) = call("rewrite_data_files", ", options => map('rewrite-all', 'true')")
        (merged,) = call("rewrite_manifests")
        (expired,) = call("expire_snapshots", f", older_than => TIMESTAMP '{datetime.now(UTC)}', retain_last => 1")

        # Spark spares young files, so every file that is not on its way into the table is made to look old.
        (orphan := daemon.folder / "lake" / "data" / "orphan.parquet").touch()
        files = list((daemon.folder / "lake").rglob("*"))
        after_a_commit()
        make_old(files)
        removed = [Path(row["orphan_file_location"]).name for row in call("remove_orphan_files")]
        after_a_commit()
    lake.stop(process)

    work = rewritten["rewritten_data_files_count"], merged["rewritten_manifests_count"]
    assert min(*work, expired["deleted_data_files_count"]) > 0
    assert [name for name in removed if name.endswith(".parquet")] == [orphan.name]
    assert lake.rows(spark) == rows_of(sent)
    before, after = lake.compact(config)
    assert (lake.rows(spark), after < before) == (rows_of(sent), True)


PARTITIONS = "PARTITIONED BY (date(load_tstamp), event_name)"
AS_THE_LAKE_LOADER = f"""{PARTITIONS} TBLPROPERTIES (
    'write.spark.accept-any-schema' = 'true',
    'write.object-storage.enabled' = 'true',
    'write.metadata.metrics.default' = 'none',
    'write.metadata.metrics.column.load_tstamp' = 'full',
    'write.metadata.metrics.column.collector_tstamp' = 'full'
)"""


def create_with_spark(spark, lake, clauses):
    """The table has required fields in the cart's column, and one row that Spark wrote. Returns that row."""
    money = ["tr_total", "tr_tax", "tr_shipping", "ti_price"]
    plain_columns = [column for column in COLUMNS if column.type not in ("entities", "self_describing")]
    kinds = {column.name: column.type.replace("float", "double") for column in plain_columns}
    kinds |= {name + suffix: "decimal(18, 2)" for name in money for suffix in ("", "_base")}
    kinds |= {name: f"{kinds[name]} NOT NULL" for name in ("event_id", "collector_tstamp", "v_collector", "v_etl")}
    kinds["refr_dvce_tstamp"] = kinds.pop("refr_device_tstamp")
    kinds |= {"se_value": "double", "load_tstamp": "timestamp NOT NULL"}
    kinds[CART] = """array<struct<
        _schema_version: string NOT NULL, size: bigint NOT NULL, items: array<struct<sku: string NOT NULL>>
    >>"""
    spark.sql(f"CREATE NAMESPACE {lake.namespace}")
    spark.sql(f"CREATE TABLE {lake.name} ({', '.join(map(' '.join, kinds.items()))}) USING iceberg {clauses}")

    time = "2026-01-02 03:04:05.000000"
    texts = {"event_id": "0", "event_name": "page_view", "v_collector": "c", "v_etl": "e"}
    values = {name: f"CAST(NULL AS {kind})" for name, kind in kinds.items()}
    values |= {name: f"'{text}'" for name, text in texts.items()}
    values |= {"collector_tstamp": f"TIMESTAMP '{time}'", "load_tstamp": "current_timestamp()"}
    values[CART] = (
        "array(named_struct('_schema_version', '1-0-0', 'size', 7L, 'items', array(named_struct('sku', 'a'))))"
    )
    spark.sql(f"INSERT INTO {lake.name} SELECT {', '.join(f'{value} AS {name}' for name, value in values.items())}")
    return texts | {"collector_tstamp": time, CART: [{"_schema_version": "1-0-0", "size": 7, "items": [{"sku": "a"}]}]}


@pytest.mark.parametrize(
    "clauses",
    [AS_THE_LAKE_LOADER, PARTITIONS, "TBLPROPERTIES ('format-version' = '1')"],
    ids=["lake-loader", "default", "version-1-without-partitions"],
)
def test_a_table_that_spark_made_is_loaded_and_compacted(lake, spark, clauses):
    sparks_row = create_with_spark(spark, lake, clauses)
    config = lake.config()
    first, second = events(range(3), "cart") + events(range(3, 6)), events(range(6, 9), "cart with coupon", "user")
    # Masking may remove a field that the table requires.
    masked = event(9).with_columns(contexts=[entity("com.acme/cart", {"items": [{}]})])
    masked.row[CART] = [{"_schema_version": "1-0-0", "items": [{}]}]
    lake.load(config, first, [*second, masked])
    expected = [sparks_row, *rows_of([*first, *second, masked])]
    assert lake.rows(spark) == expected
    assert [name for name in lake.table().schema().column_names if "_recovered_" in name] == []

    # A wrong partition value or wrong bounds would make Spark skip files that hold matching rows.
    matching = f"{lake.name} WHERE event_name = 'page_view' AND load_tstamp > current_timestamp() - INTERVAL 1 HOUR"
    page_views = [{"event_id": row["event_id"]} for row in expected if row.get("event_name") == "page_view"]
    assert spark.table_rows(matching, "event_id") == page_views

    before, after = lake.compact(config)
    assert (lake.rows(spark), spark.table_rows(matching, "event_id"), after < before) == (expected, page_views, True)


def test_what_spark_deleted_or_updated_by_merge_on_read_stays_so_after_compact(lake, spark):
    config = lake.config(url="lake")
    first, second = events(range(12), "cart"), events(range(12, 24), "user")
    lake.load(config, first, [*second, first[6]])
    modes = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'"
    spark.sql(f"ALTER TABLE {lake.name} SET TBLPROPERTIES ({modes})")
    spark.sql(f"DELETE FROM {lake.name} WHERE txn_id IN (0, 4, 11, 15)")
    spark.sql(f"UPDATE {lake.name} SET user_id = 'changed' WHERE txn_id = 13")
    # Only the first of two equal rows is deleted, so the second is no repeat any more.
    (found,) = spark.sql(f"SELECT min(load_tstamp) AS time FROM {lake.name} WHERE txn_id = 6")
    spark.sql(f"DELETE FROM {lake.name} WHERE txn_id = 6 AND load_tstamp = TIMESTAMP '{found['time']}'")

    expected = [row for row in rows_of(first + second) if row["txn_id"] not in (0, 4, 11, 15)]
    expected = [row | {"user_id": "changed"} if row["txn_id"] == 13 else row for row in expected]
    assert (lake.rows(spark), lake.total("position-deletes")) == (expected, 6)
    before, after = lake.compact(config)
    assert (lake.rows(spark), lake.total("records"), after < before) == (expected, len(expected), True)


def refuse_as_aws_does(front):
    """Glue's REST endpoint and S3 Tables refuse a staged create, and S3 Tables a location. A role may lack a right."""

    def answer(request):
        if request.method == "POST" and request.path.endswith("/namespaces"):
            return refusal(403, "AccessDeniedException", "not authorized to perform CreateDatabase")
        if request.method == "POST" and request.path.endswith("/tables"):
            asked = json.loads(request.body)
            if asked.get("stage-create"):
                return refusal(400, "BadRequestException", "stage-create is not supported")
            if asked.get("location"):
                return refusal(400, "BadRequestException", "a table's location cannot be given")
        return front.forward(request)

    front.answer = answer


def test_a_catalog_that_refuses_a_staged_create_a_location_and_new_namespaces(daemon, lake, spark, front):
    refuse_as_aws_does(front)
    config = lake.config(front)
    assert "not authorized to perform CreateDatabase" in daemon.run(config).cause

    spark.sql(f"CREATE NAMESPACE {lake.namespace}")
    assert "a table's location cannot be given" in daemon.run(lake.config(front, url="lake")).cause

    first, second = events(range(3), "cart"), events(range(3, 6), "user")
    lake.load(config, first, second)
    assert (lake.compact(config), lake.rows(spark)) == ((6, 3), rows_of(first + second))
    assert [str(field.transform) for field in lake.table().spec().fields] == ["day", "identity"]
    assert lake.table().location().startswith(lake.catalog.warehouse)


def test_a_table_bucket_whose_catalog_wants_signed_requests(daemon, seaweedfs):
    lake = Lake(daemon, seaweedfs)
    first, second = events(range(3), "cart"), events(range(3, 6), "user", "cart with coupon")
    config = lake.config(region=REGION, custom_aws_endpoint=seaweedfs.properties["s3.endpoint"])
    lake.load(config, first, second + first[:1])
    assert lake.rows() == rows_of(first + second + first[:1])
    assert (lake.compact(config), lake.rows()) == ((6, 3), rows_of(first + second))
