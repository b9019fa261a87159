import json
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest

from tests.support.command import FAILURE_FILE, chain, step
from tests.support.events import entity, line, shared
from tests.support.flattened import assert_holds, filled
from tests.support.lakes import ICEBERG, parquet, table_in
from tests.support.object_stores import KEY
from tests.support.payloads import put_schema, resolver_file

pytestmark = pytest.mark.slow

REQUIRED = {"collector_tstamp": "2026-01-02 03:04:05.678", "event_id": "1", "v_collector": "c", "v_etl": "e"}


def event(**columns):
    return line(**REQUIRED | columns)


def rows_in(folder, order="event_id"):
    files = f"read_parquet('{folder}/**/*.parquet', union_by_name=true, hive_partitioning=false)"
    return duckdb.sql(f"SELECT * FROM {files} ORDER BY {order}").to_arrow_table().to_pylist()


@pytest.fixture(autouse=True)
def schemas(tmp_path):
    def cart(**properties):
        return {"type": "object", "properties": {name: {"type": kind} for name, kind in properties.items()}}

    put_schema(tmp_path / "iglu", "com.acme/cart", cart(size="integer"))
    put_schema(tmp_path / "iglu", "com.acme/cart", cart(size="integer", couponCode="string"), "1-0-1")
    put_schema(tmp_path / "iglu", "com.acme/Cart", cart(size="boolean"))


@pytest.mark.parametrize("has_table", [False, True])
def test_real_events_on_minio_read_back_whole(daemon, minio_bucket, has_table):
    options = (
        minio_bucket.options() | {"schemas_path": str(shared("iglu"))} | ({"iceberg": ICEBERG} if has_table else {})
    )
    done = daemon.run(parquet(**options), shared("corpus/real/media.tsv").read_bytes())
    assert (done.status, done.totals["failed"]) == (0, 0), done.stdout[:2000]
    for number, (key, data) in enumerate(minio_bucket.objects().items()):
        (daemon.folder / f"{number}.{key.rpartition('.')[2]}").write_bytes(data)
    readings = [rows_in(daemon.folder)]
    if has_table:
        access = {
            "endpoint": minio_bucket.endpoint,
            "access-key-id": KEY,
            "secret-access-key": KEY,
            "region": "eu-west-1",
        }
        table = table_in(daemon.folder, **{f"s3.{name}": value for name, value in access.items()})
        # PyIceberg reads a null list of structs as an empty one.
        rows = table.scan().to_arrow().to_pylist()
        readings.append([{name: value for name, value in row.items() if value != []} for row in rows])
    flat = [json.loads(text) for text in shared("corpus/real/media.flat.jsonl").read_bytes().splitlines()]
    for rows in readings:
        in_order = (sorted(some, key=lambda one: one["event_id"]) for some in (rows, flat))
        for row, expected in zip(*in_order, strict=True):
            assert_holds(filled(row), expected, "event")


def test_the_columns_and_their_types(daemon):
    carts = [entity("com.acme/cart", {"size": 1}), entity("com.acme/cart", {"couponCode": "x"}, "1-0-1")]
    first = event(
        tr_total="45.500", se_value="2", br_cookies="1", txn_id="7", derived_contexts=carts[:1], contexts=carts[1:]
    )
    always = {
        "always_unstruct_events": ["iglu:com.acme/cart/jsonschema/1-0-0"],
        "skip_schemas": ["iglu:a/b/jsonschema/*-*-*"],
    }
    daemon.run(parquet(**always), first + b"\n" + event(event_id="2", contexts=[entity("a/b", 1)]) + b"\n")
    schema = pq.read_schema(*daemon.folder.glob("lake/*.parquet"))
    assert schema.names[128:] == ["load_tstamp", "contexts_com_acme_cart_1", "unstruct_event_com_acme_cart_1"]
    assert [field.name for field in schema if not field.nullable] == [*REQUIRED, "load_tstamp"]
    kinds = [str(schema.field(name).type) for name in ("refr_dvce_tstamp", "txn_id", "tr_tax_base", "se_value")]
    assert kinds == ["timestamp[us, tz=UTC]", "int32", "decimal128(18, 2)", "double"]
    row, other = rows_in(daemon.folder)
    assert (row["tr_total"], row["br_cookies"], row["collector_tstamp"]) == (
        Decimal("45.50"),
        True,
        datetime(2026, 1, 2, 3, 4, 5, 678000, UTC),
    )
    assert filled(row["contexts_com_acme_cart_1"]) == [
        {"_schema_version": "1-0-1", "coupon_code": "x"},
        {"_schema_version": "1-0-0", "size": 1},
    ]
    assert (other["contexts_com_acme_cart_1"], other["load_tstamp"]) == (None, row["load_tstamp"])


@pytest.mark.parametrize("at_once", [1, 100])
def test_an_event_that_does_not_fit_fails_alone_and_its_value_is_not_quoted(daemon, at_once):
    bad = {
        "tr_total is not a decimal(18, 2)": event(tr_total="9" * 16 + ".995"),
        "ti_price is not a decimal(18, 2)": event(ti_price="1" * 17),
        "txn_id does not fit in 32 bits": event(txn_id="2147483648"),
        "event_id is empty": event(event_id=""),
        "expected 131 columns, found 1": b"{}",
        "contexts_com_acme_cart_1.size is not a 64-bit integer": event(
            contexts=[entity("com.acme/cart", {"size": "zq"})]
        ),
        "the schema iglu:a/b/jsonschema/1-0-0 cannot be found": event(unstruct_event=entity("a/b", 1)),
        "the schemas com.acme/cart and com.acme/Cart both give the column contexts_com_acme_cart_1": event(
            contexts=[entity("com.acme/Cart", {})]
        ),
    }
    good = [
        event(contexts=[entity("com.acme/cart", {"size": 1})]),
        event(contexts=[entity("com.acme/cart", {}, "1-0-1")]),
    ]
    config = parquet(batching={"max_batch_messages": at_once, "max_concurrent_batches": 1}) + FAILURE_FILE
    done = daemon.run(config, b"\n".join([good[0], *bad.values(), good[1], b""]))
    found = {
        error.partition(": ")[2]: record["data"]["payload"].encode()
        for error, record in zip(done.errors, done.failures, strict=True)
    }
    assert (found, len(rows_in(daemon.folder)), len(list(daemon.folder.glob("lake/*.parquet")))) == (bad, 2, 1)


def test_it_sees_only_masked_values_and_says_at_the_start_what_will_not_cast(daemon):
    def masking(*names, **options):
        return chain(
            step(
                "opensnowcat",
                filters={"transform": {"fields": {name: {"strategy": "redact"} for name in names}}},
                **options,
            )
        )

    secret = event(user_id="zq-ann", contexts=[entity("com.acme/cart", {"couponCode": "zq-ann"}, "1-0-1")])
    done = daemon.run(masking("user_id", "com.acme.cart.couponCode") + parquet(compression="none"), secret)
    (path,) = daemon.folder.glob("lake/*.parquet")
    assert (b"zq-ann" in path.read_bytes(), b"REDACTED" in path.read_bytes(), "warning" in done.stderr) == (
        False,
        True,
        False,
    )
    tried = daemon.run(parquet(), event(event_id=""), "try", "-").stdout
    assert b"first at -:1: the event does not fit the Parquet table: event_id is empty" in tried


def test_a_registry_that_is_down_fails_no_event(daemon, receiver):
    receiver.answer_in_turn(503, then=(200, b'{"type": "string"}'))
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url))
    done = daemon.run(parquet(resolver_path="resolver.json"), event(unstruct_event=entity("a/b", "text")))
    assert (done.totals["failed"], rows_in(daemon.folder)[0]["unstruct_event_a_b_1"]) == (0, "text")


def test_a_key_that_only_a_later_version_lists_is_among_the_other_keys_whatever_shares_the_batch(daemon):
    old, new = entity("com.acme/cart", {"size": 1, "couponCode": 7}), entity("com.acme/cart", {}, "1-0-1")
    daemon.run(parquet(), event(contexts=[old, new]))
    stored = filled(rows_in(daemon.folder)[0]["contexts_com_acme_cart_1"][0])
    assert stored == {"_schema_version": "1-0-0", "size": 1, "_other_keys": '{"couponCode":7}'}


@pytest.mark.parametrize("table", [{"partition": "{event_name}"}, {"iceberg": ICEBERG}])
def test_a_file_has_only_the_columns_of_its_own_events(daemon, table):
    for kind in range(40):
        put_schema(daemon.folder / "iglu", f"com.acme/kind{kind}", {"type": "integer"})
    lines = [
        event(event_id=f"{at:03}", event_name=f"e{at % 40}", unstruct_event=entity(f"com.acme/kind{at % 40}", at))
        for at in range(200)
    ]
    always = ["iglu:com.acme/cart/jsonschema/1-0-0"]
    daemon.run(parquet(always_contexts=always, batching={"max_batch_messages": 70}, **table), b"\n".join(lines))
    entities = sorted(pq.read_schema(path).names[129:] for path in daemon.folder.glob("lake/**/*.parquet"))
    assert entities == sorted(["contexts_com_acme_cart_1", f"unstruct_event_com_acme_kind{n}_1"] for n in range(40))
    rows = rows_in(daemon.folder)
    assert [row[f"unstruct_event_com_acme_kind{at % 40}_1"] for at, row in enumerate(rows)] == list(range(200))
