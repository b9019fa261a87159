"""The `clickhouse` target, through the command, judged by what ClickHouse's engine then holds."""

import json
import re
import time
import urllib.request
import uuid
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumns
from snowbridge_py.snowplow.warehouse.types import ListType, Scalar, StructField, StructType
from snowbridge_py.targets.clickhouse.sql import OtherTypeError, type_for_both, type_text
from tests.support.clickhouse import PASSWORD, ClickHouse
from tests.support.command import FAILURE_FILE, ROOT, block, free_port, hcl, wait_until
from tests.support.events import entity, shared
from tests.support.flattened import assert_holds
from tests.support.lake_events import CART, CHECKOUT, USER, event, events, lines_of, put_schemas, rows_of
from tests.support.payloads import put_schema

RULES = "".join(f"{kind} {{\n delay_ms = 20\n max_attempts = 0\n}}\n" for kind in ("transient", "throttle", "setup"))
RETRIES = f"retry {{\n{RULES}}}\n"
NOWHERE = ClickHouse(9)


@pytest.fixture(autouse=True)
def schemas(tmp_path):
    put_schemas(tmp_path / "iglu")


def without_empties(value):
    """ClickHouse has an empty list, or a tuple of nulls, for what is absent."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := without_empties(item)) not in (None, [], {})}
    return list(map(without_empties, value)) if isinstance(value, list) else value


def stored(clickhouse, table="$db.events"):
    return [without_empties(row | {"load_tstamp": None, "event_key": None}) for row in clickhouse.rows(table)]


def load(daemon, clickhouse, some, **options):
    done = daemon.run(clickhouse.config(**options) + RETRIES + FAILURE_FILE, lines_of(some))
    assert done.status == 0, done.stderr
    assert "a-private-value" not in done.stderr + json.dumps(done.failures)
    return done


def start(daemon, clickhouse, some, **options):
    process = daemon.start(clickhouse.config(**{"max_insert_seconds": 0} | options) + RETRIES + FAILURE_FILE)
    send(process, some)
    return process


def send(process, some):
    process.stdin.write(lines_of(some))
    process.stdin.flush()


def with_entity(number, name, data, version="1-0-0"):
    return event(number).with_columns(contexts=[entity(f"com.acme/{name}", data, version)])


def inserts(statements):
    return sum(one.startswith("INSERT") for one in statements)


def test_the_table_grows_with_the_schemas_and_an_older_version_takes_nothing_away(daemon, clickhouse):
    runs = [events([0, 1], "cart"), events([2], "cart with coupon", "user", "checkout"), events([3], "cart")]
    for some in runs:
        load(daemon, clickhouse, some, always_unstruct_events=["iglu:com.acme/checkout/jsonschema/1-0-0"])
        assert CHECKOUT in clickhouse.rows()[0]
    assert stored(clickhouse) == rows_of(one for some in runs for one in some)
    kept = f"SELECT comment, compression_codec FROM system.columns WHERE database = '$db' AND name = '{CART}'"
    assert clickhouse.select(f"{kept} AND table = 'events_raw'") == [["iglu:com.acme/cart", "CODEC(ZSTD(1))"]]
    types = dict(clickhouse.select("SELECT name, type FROM system.columns WHERE database = '$db' AND table = 'events'"))
    assert [types[name] for name in ("event_id", "collector_tstamp", "tr_total", "event_key")] == [
        *("String", "DateTime64(6, 'UTC')", "Nullable(Decimal(18, 2))", "UUID")
    ]


def test_a_repeat_doubles_nothing_even_in_a_materialized_view(daemon, clickhouse):
    load(daemon, clickhouse, [])
    clickhouse.execute("CREATE MATERIALIZED VIEW $db.seen ENGINE = Memory AS SELECT event_id FROM $db.events_raw")
    clickhouse.spoil({"on": "INSERT", "times": 1, "loses_the_answer": True})
    first = events(range(4500), "page")  # The keys of one batch then need several queries.
    load(daemon, clickhouse, [*first, first[7]])
    enriched_again = first[0].with_columns(etl_tstamp="2026-02-02 00:00:00.000", geo_city="Bern")
    same_id = first[1].with_columns(page_title="another event")
    assert load(daemon, clickhouse, [enriched_again, *first, same_id]).totals["failed"] == 0
    assert [clickhouse.count(table) for table in ("events", "events_raw", "seen")] == [4501] * 3
    assert clickhouse.select("SELECT count(geo_city) FROM $db.events") == [[0]]


def test_batches_that_are_written_at_once_do_not_both_insert_an_event(daemon, clickhouse):
    load(daemon, clickhouse, events([0] * 8), batching={"max_batch_messages": 1, "max_concurrent_batches": 8})
    assert (clickhouse.count(), inserts(clickhouse.spoil())) == (1, 1)


def test_odd_times_texts_and_names_are_kept_and_found_again(daemon, clickhouse):
    keys = ["null", "size0", "select", "a`b'); DROP", "größe"]
    odd = {"type": "object", "properties": {key: {"type": "string"} for key in keys}, "additionalProperties": False}
    put_schema(daemon.folder / "iglu", "com.acme/odd", odd)
    text, times = "'); -- \\N \0 🎉", ["0001-01-01 00:00:00.000001", "1969-12-31 23:59:59.5", "9999-12-31 23:59:59.999"]
    some = [
        with_entity(at, "odd", dict.fromkeys(keys, text)).with_columns(collector_tstamp=one, page_title=text)
        for at, one in enumerate(times)
    ]
    for _ in range(2):
        load(daemon, clickhouse, some, table="my `odd' \\ events")
    assert inserts(clickhouse.spoil()) == 1
    rows = stored(clickhouse, r"$db.`my \`odd' \\ events`")
    assert [(row["collector_tstamp"], row["page_title"]) for row in rows] == [(x.ljust(26, "0"), text) for x in times]
    assert list(rows[0]["contexts_com_acme_odd_1"][0].values()) == ["1-0-0", *[text] * len(keys)]


def test_a_writer_with_stale_knowledge_destroys_no_field(daemon, clickhouse):
    load(daemon, clickhouse, events([0], "cart"))
    ((kind,),) = clickhouse.select(
        f"SELECT type FROM system.columns WHERE database = '$db' AND table = 'events_raw' AND name = '{CART}'"
    )
    ((layout,),) = clickhouse.select(
        "SELECT extract(create_table_query, 'layout_([0-9]+)') FROM system.tables "
        "WHERE database = '$db' AND name = 'events_raw'"
    )
    raw = f"{clickhouse.database}.events_raw"
    rival = [
        f"ALTER TABLE {raw} DROP CONSTRAINT layout_{layout}, ADD CONSTRAINT layout_{int(layout) + 1} CHECK 1, "
        f"MODIFY COLUMN {CART} {kind[:-2]}, theirs Nullable(String)))",
        f"INSERT INTO {raw} (event_id, {CART}) VALUES ('rival', [('1-0-2', [], 1, 'kept')])",
    ]
    clickhouse.spoil({"on": "ALTER", "times": 1, "first": rival})
    load(daemon, clickhouse, events([1], "cart with coupon"))
    _, ours, theirs = (row[CART][0] for row in stored(clickhouse))
    assert (ours["coupon_code"], theirs["theirs"]) == ("c1", "kept")


def test_only_the_events_that_do_not_fit_fail(daemon, clickhouse):
    put_schema(daemon.folder / "iglu", "com.acme/Cart", {"type": "object", "properties": {"x": {"type": "string"}}})
    load(daemon, clickhouse, events([0], "cart"))
    clickhouse.execute(f"ALTER TABLE $db.events_raw ADD COLUMN {USER} Array(Tuple(email Nullable(Int32)))")
    clickhouse.execute("ALTER TABLE $db.events_raw ADD CONSTRAINT mine CHECK NOT endsWith(event_id, '5')")
    clickhouse.execute("ALTER TABLE $db.events_raw MODIFY COLUMN event_name LowCardinality(Nullable(String))")
    bad = [
        event(5),
        event(11, "user"),
        with_entity(12, "Cart", {"x": "a-private"}),
        with_entity(13, "page", {"section": 1}),
        with_entity(14, "unknown", {}),
    ]
    done = load(daemon, clickhouse, [*events([1, 2]), *bad, *events([3, 4])])
    assert stored(clickhouse) == rows_of([event(0, "cart"), *events([1, 2, 3, 4])])
    assert len(done.errors) == len(bad)
    for reason in ("violates a constraint", f"{USER} has another type", "both give the column", "cannot be found"):
        assert reason in json.dumps(done.errors)


def test_an_event_for_which_a_users_column_cannot_be_computed_fails_alone(daemon, clickhouse):
    load(daemon, clickhouse, events([0]))
    null_for_five = "nullIf(right(event_id, 1), '5')"
    clickhouse.execute(f"ALTER TABLE $db.events_raw ADD COLUMN mine String MATERIALIZED {null_for_five}")
    done = load(daemon, clickhouse, events(range(1, 8)))
    assert (stored(clickhouse), len(done.errors)) == (rows_of(events([0, 1, 2, 3, 4, 6, 7])), 1)


def test_a_materialized_view_that_fails_is_logged(daemon, clickhouse):
    load(daemon, clickhouse, events([0]))
    clickhouse.execute("CREATE TABLE $db.titles (page_title String) ENGINE = MergeTree ORDER BY page_title")
    clickhouse.execute("CREATE MATERIALIZED VIEW $db.mine TO $db.titles AS SELECT page_title FROM $db.events_raw")
    done = load(daemon, clickhouse, events([1, 2]))
    assert (stored(clickhouse), done.failures) == (rows_of(events([0, 1, 2])), [])
    assert "A materialized view in ClickHouse failed" in done.stderr


def test_no_trouble_of_the_server_fails_an_event_or_is_quoted(daemon, clickhouse):
    codes = {"Setup": [516, 497, 164, 452], "Throttle": [252, 201], "Transient": [241, 242, 243, 319, 60, 999]}
    faults = [{"on": "INSERT", "times": 1, "code": code} for some in codes.values() for code in some]
    pages = [{"on": start, "times": 1, "page": "<html>Log in</html>"} for start in ("INSERT", "SELECT DISTINCT")]
    clickhouse.spoil(*faults, *pages)
    done = load(daemon, clickhouse, events([0]))
    assert (stored(clickhouse), done.failures, inserts(clickhouse.spoil())) == (rows_of(events([0])), [], 14)
    for kind, (code, *_) in codes.items():
        assert re.search(f"(?i){kind}.*code={code}", done.stderr)


def test_a_server_with_little_memory_gets_smaller_inserts(daemon, clickhouse):
    clickhouse.spoil({"on": "INSERT", "code": 241, "above_bytes": 35_000})
    assert load(daemon, clickhouse, some := events(range(2000), "user")).failures == []
    assert (stored(clickhouse), inserts(clickhouse.spoil()) > 2) == (rows_of(some), True)


def test_a_user_without_rights_is_told_the_statements_and_the_events_wait(daemon, clickhouse):
    def asked():
        return json.loads(re.findall(r'statements=("(?:[^"\\]|\\.)*")', process.log())[-1]).split("; ")

    some = [*events([0], "cart"), *events([1], "cart with coupon", "user")]
    for count, one in enumerate(some, 1):
        process = start(daemon, clickhouse, [one], user="writer")
        wait_until(lambda: "Setup target write error" in process.log())  # noqa: B023
        for statement in asked():
            clickhouse.execute(statement)
        assert (daemon.finish(process).failures, clickhouse.count()) == ([], count)
    assert stored(clickhouse) == rows_of(some)


def test_events_pass_those_that_wait_for_an_administrator(daemon, clickhouse):
    load(daemon, clickhouse, expected := events([0], "cart"))
    process = start(daemon, clickhouse, [], user="writer")
    for count in range(2, 8):
        send(process, some := [event(2 * count, "cart", "user"), event(2 * count + 1, "cart")])
        expected += some
        wait_until(lambda count=count: clickhouse.count() == count)
    load(daemon, clickhouse, some := events([99], "user"))
    assert (daemon.finish(process).failures, stored(clickhouse)) == ([], rows_of(expected + some))


def test_a_dropped_database_and_a_stale_view_are_made_again(daemon, clickhouse):
    process = start(daemon, clickhouse, events([0], "cart"))
    wait_until(clickhouse.count)
    clickhouse.execute("DROP DATABASE $db SYNC")
    assert daemon.finish(process, lines_of(events([1], "cart"))).status == 0
    clickhouse.execute("ALTER TABLE $db.events_raw ADD COLUMN mine Int32 DEFAULT 7")
    load(daemon, clickhouse, [])
    assert stored(clickhouse) == [event(1, "cart").row | {"mine": 7}]


def test_the_start_stops_at_a_wrong_password_a_foreign_table_and_a_newer_format(daemon, clickhouse):
    def cause(**options):
        return daemon.run(clickhouse.config(**options), lines_of(events([0]))).cause

    assert "the user or the password is wrong (code 516)" in cause(password="other")
    load(daemon, clickhouse, [])
    clickhouse.execute("ALTER TABLE $db.events_raw MODIFY COMMENT 'snowbridge-py events, format 2'")
    assert "has the format 2, which needs a newer release" in cause()
    clickhouse.execute("CREATE VIEW $db.theirs AS SELECT 1")
    clickhouse.execute("CREATE TABLE $db.other_raw (x Int32) ENGINE = ReplacingMergeTree ORDER BY x")
    for table in ("theirs", "other"):
        assert "was not made by this daemon" in cause(table=table)
    assert clickhouse.select("SELECT count() FROM system.tables WHERE database = '$db'") == [[4]]


def test_a_trickle_shares_its_inserts(daemon, clickhouse):
    process, began = start(daemon, clickhouse, [], max_insert_seconds=2), time.monotonic()
    wait_until(lambda: "CREATE OR REPLACE VIEW" in str(clickhouse.spoil()))
    for one in events(range(40)):
        send(process, [one])
        time.sleep(0.05)
    wait_until(lambda: clickhouse.count() == 40)
    assert inserts(clickhouse.spoil()) <= time.monotonic() - began


def test_real_events_read_back_as_their_flattened_json(daemon, clickhouse):
    done = daemon.run(clickhouse.config(schemas_path=str(shared("iglu"))), shared("corpus/real/media.tsv").read_bytes())
    assert (done.status, done.totals["failed"]) == (0, 0), done.stdout[:2000]
    answer = clickhouse.execute("SELECT * EXCEPT event_key FROM $db.events ORDER BY event_id FORMAT ArrowStream")
    flat = [json.loads(text) for text in shared("corpus/real/media.flat.jsonl").read_bytes().splitlines()]
    flat.sort(key=lambda one: one["event_id"])
    for row, given_row in zip(pa.ipc.open_stream(answer).read_all().to_pylist(), flat, strict=True):
        assert_holds(without_empties(row), without_empties(given_row), "event")


def sample_of(kind):
    """Returns data with a value in every field, and the number of its values."""
    if isinstance(kind, ListType):
        item, count = sample_of(kind.item)
        return [item], count
    if isinstance(kind, StructType):
        samples = {field.keys[0]: sample_of(field.type) for field in kind.fields if field.keys}
        return {key: data for key, (data, _) in samples.items()}, sum(count for _, count in samples.values())
    usual = {Scalar.STRING: "x", Scalar.BOOLEAN: True, Scalar.DATE: "2026-01-02"}
    return (usual | {Scalar.TIMESTAMP: "2026-01-02T03:04:05Z"}).get(kind, 1), 1


def values_in(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return int(value is not None) if inner is None else sum(map(values_in, inner))


def test_every_schema_of_iglu_central_gives_a_column_that_keeps_each_value(daemon, clickhouse):
    root = shared("iglu/schemas")
    schemas = {str(path.relative_to(root)): json.loads(path.read_text()) for path in root.glob("*/*/jsonschema/*")}
    columns, contexts, expected = EntityColumns(schemas.get), [], Counter()
    for uri in (f"iglu:{key}" for key in schemas):
        column = columns.column_for(uri, True)
        data, count = sample_of(column.type.item) if column else ({}, 0)
        if isinstance(data, dict):
            data.pop("_schema_version", None)  # The daemon fills this field.
        contexts.append({"schema": uri, "data": data})
        expected.update({column.name: count} if column else {})
    done = load(daemon, clickhouse, [event(0).with_columns(contexts=contexts)], schemas_path=str(root.parent))
    (row,) = clickhouse.rows()
    assert (done.failures, len(expected) > 300) == ([], True)
    assert {name: values_in(value) for name, value in row.items() if name.startswith("contexts_")} == expected


def test_the_manuals_config_and_queries(daemon, clickhouse):
    page, address = (ROOT / "docs" / "clickhouse.md").read_text(), f"127.0.0.1:{free_port()}"
    config, sessions = re.findall(r"```\w+\n(.*?)```", page.replace("shop", clickhouse.database), re.S)
    config = config.replace("localhost:8080", address).replace("http://localhost:8123", clickhouse.url)
    process = daemon.start(config.replace("examples/", f"{ROOT}/examples/"), env={"CLICKHOUSE_PASSWORD": PASSWORD})
    wait_until(lambda: "Listening" in process.log())
    for session in (first := uuid.uuid4(), first, uuid.uuid4()):
        urllib.request.urlopen(f"http://{address}/i?e=pv&p=web&tv=1&sid={session}").close()
    wait_until(lambda: clickhouse.count() == 3)
    assert [count for _, count in clickhouse.select(sessions)] == [2]


def test_try_shows_the_table_and_its_rows_without_connecting(daemon):
    Path(daemon.folder, "sample.tsv").write_bytes(lines_of([event(0, "cart"), with_entity(1, "unknown", {})]))
    done = daemon.run(NOWHERE.config(), b"", "try", "--json", "--show", "3", "sample.tsv")
    head, _, rows = (report := json.loads(done.stdout))["request"].partition("\n\n")
    assert f"{CART} Array(Tuple(_schema_version Nullable(String), items Array(" in head
    assert report["tables"] == {"default.events": 1, f"default.events, with {CART}": 1}
    assert json.loads(rows)[CART] == event(0, "cart").row[CART]
    assert "com.acme/unknown/jsonschema/1-0-0 cannot be found" in json.dumps(report)


@pytest.mark.parametrize(
    ("config", "mistake"),
    [
        (NOWHERE.config(url="http://ann:a-private-value@127.0.0.1:9"), "the url takes no login"),
        (NOWHERE.config(password="a-private-value\n"), "password has a control character"),
        (NOWHERE.config("failure_target"), "failure records are not events"),
        (block("source", "http", hcl(url="127.0.0.1:9")) + NOWHERE.config(), 'buffer { path = "spool" }'),
        (block("source", "http", hcl(url="127.0.0.1:9")) + NOWHERE.config(max_insert_seconds=0), None),
    ],
    ids=range(5),
)
def test_mistakes_in_a_config(daemon, config, mistake):
    done = daemon.run(config, b"", "validate")
    said = done.stderr + done.stdout.decode()
    assert (done.status, (mistake or "") in said, "a-private-value" in said) == (1 if mistake else 0, True, False), said


def _struct(fields):
    return StructType(tuple(StructField(name, kind, (name,)) for name, kind in fields.items()))


FIELDS = st.dictionaries(
    st.text("a_`'\\(), ", min_size=1, max_size=4),
    st.recursive(
        st.sampled_from(Scalar),
        lambda inner: inner.map(ListType) | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(_struct),
        max_leaves=4,
    ),
    min_size=2,
)


@given(FIELDS)
def test_a_tuple_gains_the_missing_fields_and_loses_none(fields):
    first, *rest = fields.items()
    whole, head, tail = (type_text(_struct(dict(some))) for some in (fields.items(), [first], rest))
    assert type_for_both(head, tail) == type_for_both(whole, tail) == whole
    with pytest.raises(OtherTypeError):
        type_for_both(whole, type_text(_struct({first[0]: ListType(first[1])})))
