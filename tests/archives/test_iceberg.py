"""Appends to a table through the real command, with DuckDB as the reader."""

import base64
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import LongType, StringType

from snowbridge_py.lake.arrow import FIELDS_OF_EVERY_FILE
from tests.support import duck
from tests.support.command import FAILURE_FILE, free_port, wait_until
from tests.support.events import entity, line
from tests.support.lake_events import CART, USER, events, lines_of, rows_of, without
from tests.support.lakes import ICEBERG, TABLE, Lake, catalog_in, parquet
from tests.support.payloads import put_schema

pytestmark = pytest.mark.slow

REQUIRED = {"collector_tstamp": "2026-01-02 03:04:05", "v_collector": "c", "v_etl": "e"}
ORDER = "unstruct_event_com_acme_order_1"


@pytest.fixture
def lake(daemon):
    return Lake(daemon, iceberg=ICEBERG)


def make_table(lake, *more_fields, **properties):
    (catalog := catalog_in(lake.daemon.folder)).create_namespace("atomic")
    schema = pa.schema([*FIELDS_OF_EVERY_FILE, *more_fields])
    return catalog.create_table(TABLE, schema, f"file://{lake.folder}", properties=properties)


def load_order(lake, number, value, **types):
    put_schema(lake.daemon.folder / "iglu", "com.acme/order", {"type": "object", "properties": types})
    data = {"total": value} | ({"note": "n"} if "note" in types else {})
    return lake.load(line(**REQUIRED, event_id=str(number), unstruct_event=entity("com.acme/order", data)))


def test_two_replicas_start_on_a_new_table_with_different_entities(lake, daemon):
    config = parquet(iceberg=ICEBERG, max_file_bytes=1, batching={"max_batch_messages": 2})
    shares = [events(range(4), "cart") + events([4], "checkout"), events(range(5, 9), "user", "cart with coupon")]
    replicas = [daemon.start(config) for _ in shares]
    for replica, share in zip(replicas, shares, strict=True):
        replica.stdin.write(lines_of(share))
        replica.stdin.flush()
    assert [daemon.finish(replica).status for replica in replicas] == [0, 0]
    assert lake.rows() == rows_of(shares[0] + shares[1])
    assert [str(field.transform) for field in lake.table.spec().fields] == ["day", "identity"]
    for path in lake.files():
        assert "field_id=-1" not in str(pq.ParquetFile(path).schema).split("schema {")[1].replace(
            "field_id=-1 list", ""
        )


def test_a_dropped_field_stays_dropped_and_a_renamed_one_goes_on_filling(lake):
    lake.load(first := events(range(2), "cart with coupon", "user"))
    with lake.table.update_schema() as change:
        change.delete_column("user_id").rename_column("page_url", "address").rename_column(USER, "people")
        change.delete_column(f"{CART}.coupon_code").rename_column(f"{CART}.items.sku", "article")
    done = lake.load(later := events(range(2, 4), "cart with coupon", "user"))
    expected = json.dumps(without(rows_of(first + later), "user_id"))
    for old, new in (("page_url", "address"), (USER, "people"), ("sku", "article")):
        expected = expected.replace(f'"{old}"', f'"{new}"')
    expected = json.loads(expected)
    for row in expected:
        del row[CART][0]["coupon_code"]
    assert lake.rows() == expected
    assert (done.stderr.count("user_id was dropped"), done.stderr.count(f"{CART}.coupon_code was dropped")) == (1, 1)
    assert sum("user_id" in pq.read_schema(path).names for path in lake.files()) == len(first)

    lake.compact("--include-open")
    assert lake.rows() == expected
    lake.table.update_schema().add_column("user_id", StringType()).commit()
    lake.load(events([4]))
    assert [row.get("user_id") for row in lake.rows()] == [None] * 4 + ["üser-4"]


def test_a_column_that_takes_the_name_of_a_dropped_one_keeps_its_own_values(lake):
    lake.load(events([0]))
    for dropped, renamed in (("user_id", "page_url"), ("br_cookies", "txn_id")):
        lake.table.update_schema().delete_column(dropped).commit()
        lake.table.update_schema().rename_column(renamed, dropped).commit()
    lake.load(events([1]))
    assert lake.rows("event_id, user_id, br_cookies") == [
        {"event_id": one.row["event_id"], "user_id": one.row["page_url"], "br_cookies": one.row["txn_id"]}
        for one in events([0, 1])
    ]


def test_a_schema_that_is_edited_in_place_gets_a_recovered_column(lake):
    small = {"type": "integer", "minimum": 0, "maximum": 9}
    load_order(lake, 0, 1, total=small)
    load_order(lake, 1, 2**40, total={"type": "integer"})
    load_order(lake, 2, 3, total=small)
    done = load_order(lake, 3, 4.5, total={"type": "number"})
    load_order(lake, 4, 5.5, total={"type": "number"}, note={"type": "string"})
    (recovered,) = [name for name in lake.table.schema().column_names if "_recovered_" in name and "." not in name]
    assert f"so its values go to {recovered}" in done.stderr
    for _ in range(2):
        assert without(lake.rows(f"event_id, {ORDER}, {recovered}"), "event_id") == [
            *({ORDER: {"total": total}} for total in (1, 2**40, 3)),
            {recovered: {"total": 4.5}},
            {recovered: {"total": 5.5, "note": "n"}},
        ]
        lake.compact("--include-open")


@pytest.mark.parametrize("properties", [{}, {"format-version": "1"}, {"write.metadata.metrics.default": "none"}])
def test_a_table_that_somebody_else_made(lake, properties):
    item = pa.struct([pa.field("_schema_version", pa.string(), False), pa.field("theirs", pa.int64(), False)])
    notes = pa.field("notes", pa.map_(pa.string(), pa.string()))
    table = make_table(lake, pa.field(CART, pa.list_(pa.field("element", item, False))), notes, **properties)
    table.update_schema().update_column("txn_id", LongType()).commit()
    with table.update_spec() as spec:
        spec.add_field("load_tstamp", "hour", "hour").add_field("event_name", "bucket[4]", "bucket")
    before = dict(table.properties)
    lake.load_in_windows(loaded := events(range(9), "cart"))
    for _ in range(2):
        assert lake.rows() == rows_of(loaded)
        assert len(lake.table.scan(row_filter="event_name = 'page_ping'", selected_fields=["txn_id"]).to_arrow()) == 3
        lake.compact("--include-open")
    assert all("compacted" in one.file.file_path for one in lake.table.scan().plan_files())
    assert lake.table.properties.keys() - before.keys() == {"schema.name-mapping.default", "snowbridge-py.field-names"}


def test_a_query_finds_a_very_long_text_in_a_file_of_several_row_groups(lake):
    make_table(lake)
    titles = ["a" * 1000] * 20_000 + ["z" * 5000] + ["a" * 1000] * 20_000
    lines = [line(**REQUIRED, event_id=str(at), page_title=title) for at, title in enumerate(titles)]
    lake.load(b"\n".join(lines))
    assert pq.read_metadata(*lake.files()).num_row_groups > 1
    assert len(lake.table.scan(row_filter="page_title > 'y'", selected_fields=["event_id"]).to_arrow()) == 1


def test_what_a_table_cannot_take_is_refused_at_the_start(lake, daemon):
    def cause(**options):
        return daemon.run(parquet(iceberg=ICEBERG, **options), lines_of(events([0]))).cause

    table = make_table(lake, pa.field("tenant", pa.string(), False))
    assert f"url is elsewhere, but the Iceberg table {TABLE} is at file://{lake.folder}" in cause(url="elsewhere")
    assert "requires the column tenant" in cause()
    (table := lake.table).update_schema().delete_column("tenant").commit()
    table.update_spec().add_identity("app_id").commit()
    assert "is partitioned by app_id" in cause()
    assert not lake.files()


def test_the_catalog_chooses_the_location_if_there_is_no_url(daemon):
    catalog = ICEBERG["catalog"] | {"warehouse": f"file://{daemon.folder}/chosen"}
    lake = Lake(daemon, iceberg=ICEBERG | {"catalog": catalog}, url=None)
    lake.load(loaded := events(range(2)))
    lake.compact("--include-open")
    assert (lake.rows(), len(list(daemon.folder.glob("chosen/**/data/**/*.parquet")))) == (rows_of(loaded), 4)
    assert 'the option "url" is required' in daemon.run(parquet(url=None), b"", "validate").stderr


def test_a_table_that_is_replaced_gets_no_file_with_the_old_ids(lake, daemon):
    process = daemon.start(parquet(iceberg=ICEBERG, max_file_seconds=1))
    process.stdin.write(lines_of(events([0], "cart")))
    process.stdin.flush()
    wait_until(lambda: lake.files() and lake.table.current_snapshot())
    catalog_in(daemon.folder).drop_table(TABLE)
    assert daemon.finish(process, lines_of(later := events([1], "user"))).status == 0
    assert lake.rows() == rows_of(later)


def test_a_glue_catalog(daemon, moto_bucket):
    lake = Lake(daemon, **moto_bucket.options(), iceberg={"table": TABLE, "catalog": {"type": "glue"}})
    for _ in range(2):
        lake.load(loaded := events([0], "cart"))
    assert "2 files with 2 rows became 1 file with 1 row" in lake.compact("--include-open")
    newest = max(key for key in moto_bucket.objects("events/metadata") if key.endswith(".json"))
    location, columns = f"s3://{moto_bucket.name}/{newest}", "* EXCLUDE (load_tstamp)"
    assert duck.table_rows(location, columns=columns, s3_endpoint=moto_bucket.endpoint) == rows_of(loaded)


def test_files_do_not_go_to_another_service_than_the_catalogs(lake, daemon, minio_bucket):
    catalog = {"warehouse": f"s3://{minio_bucket.name}", "s3.endpoint": minio_bucket.endpoint} | ICEBERG["catalog"]
    config = parquet(url=None, region="eu-west-1", iceberg=ICEBERG | {"catalog": catalog})
    # Should the check fail, this proxy keeps the request on loopback.
    done = daemon.run(config, env={"HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"})
    assert "the table's files at 127.0.0.1, so set custom_aws_endpoint" in done.cause


def test_odd_and_long_event_names(lake, daemon):
    names = ["x" * 999 + "a", "x" * 999 + "b", "a/b ?#%41" * 20, "x" * 5000]
    lines = [line(**REQUIRED, event_id=str(at), event_name=name) for at, name in enumerate(names)]
    assert daemon.run(parquet(iceberg=ICEBERG) + FAILURE_FILE, b"\n".join(lines)).totals["failed"] == 1
    lake.compact("--include-open")
    assert [row["event_name"] for row in lake.rows()] == names[:3]
    today = f"load_tstamp >= '{datetime.now(UTC):%Y}-01-01T00:00:00+00:00'"
    assert len(lake.table.scan(row_filter=f"event_name = '{names[2]}' and {today}").to_arrow()) == 1


BASIC = f"Basic {base64.b64encode(b'ann:zq-secret').decode()}"


@pytest.mark.parametrize(
    ("given", "header"),
    [
        ({"auth": {"type": "basic", "basic": {"username": "ann", "password": "zq-secret"}}}, BASIC),
        ({"auth.type": "basic", "auth.basic.username": "ann", "auth.basic.password": "zq-secret"}, BASIC),
        ({"token": "zq-secret", "ssl": {"cabundle": False}, "rest.sigv4-enabled": False}, "Bearer zq-secret"),
        ({"header.X-Key": "zq-secret"}, None),
    ],
)
def test_a_catalog_gets_its_credentials_and_its_refusal_is_reported(lake, daemon, receiver, given, header):
    refusal = {"error": {"message": "zq-secret has no right to look", "type": "NotAuthorized", "code": 403}}
    receiver.answer_in_turn(then=(403, json.dumps(refusal).encode()))
    done = daemon.run(parquet(iceberg={"table": TABLE, "catalog": {"type": "rest", "uri": receiver.url} | given}))
    assert receiver.requests[0].headers.get("Authorization") == header
    assert (done.status, "has no right to look" in done.stderr, "zq-secret" in done.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"url": "az://lake/events", "azure_account": "a", "iceberg": ICEBERG}, "cannot be on Azure"),
        ({"iceberg": ICEBERG | {"catalog": {"type": "rest", "auth": "basic"}}}, "auth must be an object"),
        ({"iceberg": ICEBERG | {"catalog": {"type": "rest", "auth.basic.username": "a"}}}, "auth needs a type"),
        ({"iceberg": ICEBERG | {"catalog": {"type": "rest", "s3.region": "a", "s3": {"region": "b"}}}}, "twice"),
        ({"iceberg": ICEBERG | {"catalog": {"uri": "http://127.0.0.1:1", "ssl.cabundle": "a"}}}, "encrypts nothing"),
    ],
)
def test_mistakes_in_the_config(lake, daemon, options, said):
    done = daemon.run(parquet(**options), b"", "validate")
    assert (done.status, said in done.stderr) == (1, True)
