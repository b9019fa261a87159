"""The command against a real server. Every result is read back with psycopg."""

import json
import re
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import pytest

from snowbridge_py.snowplow.warehouse.names import column_name, field_name
from snowbridge_py.targets.postgresql.layout import shortened
from tests.support.command import FAILURE_FILE, wait_until
from tests.support.databases import PASSWORD
from tests.support.events import entity, line, shared
from tests.support.payloads import put_schema

PATIENT = "retry {\n setup { delay_ms = 50 }\n transient {\n delay_ms = 50\n max_attempts = 0\n }\n}\n"
TEXT, INTEGER, TIME = {"type": "string"}, {"type": "integer"}, {"type": "string", "format": "date-time"}
SECRET = "ann@example.com"


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def event(name, *contexts, **columns):
    required = {"collector_tstamp": "2026-01-02 03:04:05.678", "v_collector": "c", "v_etl": "e"}
    return line(**required | {"event_id": name, "contexts": list(contexts) or ""} | columns) + b"\n"


def cart(version="1-0-0", **data):
    return entity("com.acme/cart", data, version)


def fields(warehouse, table):
    rows = sorted(warehouse.rows(table), key=lambda row: (row["root_id"], row["root_index"]))
    ours = r"schema_(vendor|name|format|version)|root_(id|tstamp|key|index)"
    return [{name: value for name, value in row.items() if not re.fullmatch(ours, name)} for row in rows]


def send(process, *events):
    process.stdin.write(b"".join(events))
    process.stdin.flush()


@pytest.fixture
def iglu(tmp_path):
    put_schema(folder := tmp_path / "iglu", "com.acme/cart", closed(size=INTEGER))
    put_schema(folder, "com.acme/cart", closed(size=INTEGER, couponCode=TEXT), "1-0-1")
    return folder


@pytest.fixture
def warehouse(real_postgresql, iglu):
    return real_postgresql


@pytest.fixture
def load(daemon, warehouse):
    def load(*events, **options):
        done = daemon.run(warehouse.target(**options) + FAILURE_FILE, b"".join(events))
        assert done.status == 0, done.stderr
        return done

    return load


def test_the_tables_and_their_values(load, warehouse, iglu):
    price = {"type": "number", "multipleOf": 0.01, "minimum": 0, "maximum": 999}
    address = closed(city=TEXT, since=TEXT | {"format": "date"})
    order = closed(
        address=address, paidAt=TIME, price=price, tags={"type": "array"}, xmin=TEXT, xmin_=TEXT, rootId=TEXT
    )
    put_schema(iglu, "com.acme/order", order)
    put_schema(iglu, "com.acme/cart", closed(size=TEXT), "1-0-2")
    put_schema(iglu, "com.acme/ping", closed())
    put_schema(iglu, "com.acme/any", {})
    data = {"address": {"city": "", "since": "0001-02-03"}, "paidAt": "2026-01-02T05:00:00+02:00", "price": 1.005}
    data |= {"tags": [{"aB": 1.5}, None], "xmin": "a", "xmin_": "b", "rootId": "c"}
    columns = {"tr_total": "45.505", "se_value": "1e-400", "br_cookies": "T", "txn_id": "+7"}
    columns |= {"derived_tstamp": "2026-01-02 03:04:05.999999999", "unstruct_event": entity("com.acme/order", data)}
    others = entity("a/skipped", 1), entity("com.acme/ping", {}), entity("com.acme/any", [1]), cart("1-0-2", size="L")
    first = event("a", cart(size=1), *others, derived_contexts=[cart("1-0-1", couponCode="x")], **columns)
    always = ["iglu:com.acme/order/jsonschema/1-0-0"]
    assert not load(first, skip_schemas=["iglu:a/skipped/jsonschema/*-*-*"], always_contexts=always).failures

    (row,) = warehouse.rows()
    assert abs(row["load_tstamp"] - datetime.now(UTC).replace(tzinfo=None)) < timedelta(hours=1)
    assert [row[name] for name in list(columns)[:5]] == [
        Decimal("45.51"),
        0,
        True,
        7,
        datetime(2026, 1, 2, 3, 4, 5, 999999),
    ]
    root = {"root_id": "a", "root_tstamp": row["collector_tstamp"], "root_key": row["event_key"]}
    root |= {"schema_vendor": "com.acme", "schema_name": "cart", "schema_format": "jsonschema"}
    assert warehouse.rows("com_acme_cart_1") == [
        root | {"schema_version": "1-0-0", "root_index": 1, "size": 1},
        root | {"schema_version": "1-0-1", "root_index": 6, "coupon_code": "x"},
    ]
    assert fields(warehouse, "com_acme_order_1") == [
        {"address.city": "", "address.since": date(1, 2, 3), "paid_at": datetime(2026, 1, 2, 3)}
        | {"price": Decimal("1.01"), "tags": '[{"aB":1.5},null]', "xmin_": "a", "xmin__": "b", "root_id_": "c"}
    ]
    (recovered,) = (name for name in warehouse.tables() if name.startswith("com_acme_cart_1_recovered_1_0_2_"))
    small = [fields(warehouse, name) for name in (recovered, "com_acme_ping_1", "com_acme_any_1")]
    assert (small, warehouse.rows("com_acme_order_1")[0]["root_index"]) == (
        [[{"size": "L"}], [{}], [{"data": "[1]"}]],
        0,
    )


def test_text_stays_text(load, warehouse, iglu):
    key = 'a"; DROP TABLE events; --%s'
    put_schema(iglu, "com.acme/note", closed(at=TIME, list={"type": "array"}, **{key: TEXT}))
    texts = ["None", "\\N", "\\.", "\n\\.\n", "a\tb\r", "\\", "'\"%s$1", "é🎉\x0b\x1c\u2028", "a\0b", "\\u0000"]
    notes = [entity("com.acme/note", {key: text, "list": [text]}) for text in texts]
    notes += [entity("com.acme/note", {"at": at}) for at in ("0001-01-01T00:00:00+01:00", "9999-12-31T23:30:00-01:00")]
    plain = [text for text in texts if not re.search("[\t\n]", text)] + ["a\rb"]
    done = load(event("notes", *notes), *(event(text, cart(), app_id=text) for text in plain), schema='a "%s" $1')
    warehouse.execute('ALTER SCHEMA "a ""%s"" $1" RENAME TO atomic')

    def stored(some):
        return [text.replace("\0", "\ufffd") for text in some]

    query = f"SELECT {field_name(key)}, list::jsonb ->> 0, at::text FROM atomic.com_acme_note_1 ORDER BY root_index"
    times = [(None, None, "0001-12-31 23:00:00 BC"), (None, None, "10000-01-01 00:30:00")]
    assert (done.failures, warehouse.query(query)) == ([], [(text, text, None) for text in stored(texts)] + times)
    joined = warehouse.query("SELECT app_id FROM atomic.events JOIN atomic.com_acme_cart_1 ON root_id = event_id")
    assert sorted(text for (text,) in joined) == sorted(stored(plain))


def test_a_repeat_is_accepted_and_changes_nothing(load, warehouse):
    first, again = event("a", cart(size=1)), event("a", cart(size=1), v_etl="later", derived_contexts=[cart(size=2)])
    assert load(first, again, event("a", cart(size=3))).totals["kept"] == 3
    before = warehouse.rows()
    assert load(again, event("b", cart(size=4)), first).totals["kept"] == 3
    assert (warehouse.rows()[:2], warehouse.ids()) == (before, ["a", "a", "b"])
    assert sorted(row["size"] for row in warehouse.rows("com_acme_cart_1")) == [1, 3, 4]


def test_a_writer_that_loses_a_race_stores_the_rest_at_once(daemon, load, warehouse):
    load(event("a"))
    warehouse.execute("CREATE TABLE kept AS TABLE atomic.events", "TRUNCATE atomic.events")
    with warehouse.connect() as rival, rival.transaction():
        rival.execute("INSERT INTO atomic.events TABLE kept")
        send(process := daemon.start(warehouse.target() + FAILURE_FILE), event("a"), event("b"))
        wait_until(lambda: warehouse.query("SELECT 1 FROM pg_locks WHERE NOT granted"))
    done = daemon.finish(process)
    assert (done.status, done.failures, "level=warn" in done.stderr, warehouse.ids()) == (0, [], False, ["a", "b"])


def test_one_bad_event_fails_alone_and_no_error_quotes_a_value(load, warehouse, iglu):
    for name, width in (("wide", 1100), ("wider", 1700)):
        put_schema(iglu, f"com.acme/{name}", closed(**{f"f{at}": INTEGER for at in range(width)}))
    put_schema(iglu, "com.acme/Cart", closed(size=INTEGER))
    put_schema(iglu, "com.acme/edited", closed(at=TEXT | {"format": "date"}))
    load(event("first", cart(size=1), entity("com.acme/edited", {}), user_id=SECRET))
    put_schema(iglu, "com.acme/edited", closed(at=TIME))
    warehouse.execute(
        "CREATE UNIQUE INDEX one_each ON atomic.events (user_id)",
        "ALTER TABLE atomic.com_acme_cart_1 ADD CONSTRAINT small CHECK (size < 9)",
    )
    bad = {
        "dvce_sent_tstamp is not a timestamp": event("x", dvce_sent_tstamp="now"),
        "com_acme_cart_1.size is not a 64-bit integer": event("x", cart(size=SECRET)),
        "iglu:a/b/jsonschema/1-0-0 cannot be found": event("x", entity("a/b", SECRET)),
        "both give the table com_acme_cart_1": event("x", entity("com.acme/Cart", {})),
        "com_acme_edited_1.at is date": event("x", entity("com.acme/edited", {"at": "2026-01-02T03:04:05Z"})),
        "constraint one_each": event("x", user_id=SECRET),
        "constraint small": event("x", cart("1-0-1", size=9, couponCode=SECRET)),
        "54000": event("x", entity("com.acme/wide", {f"f{at}": at for at in range(1100)})),
        "54011": event("x", entity("com.acme/wider", {})),
    }
    good = [event(str(at), cart(size=2), entity("com.acme/edited", {})) for at in range(len(bad))]
    done = load(*(one for pair in zip(good, bad.values(), strict=True) for one in pair))
    reasons = [json.dumps(record["data"]["failure"]) for record in done.failures]
    assert [sum(part in reason for reason in reasons) for part in bad] == [1] * len(bad), reasons
    assert (warehouse.ids(), len(warehouse.rows("com_acme_cart_1"))) == ([*"012345678", "first"], 10)
    assert SECRET not in done.stderr + "".join(reasons)


FULL_DISK = """
    CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '%', NEW USING ERRCODE = '53100'; END $$;
    CREATE TRIGGER fail BEFORE INSERT ON atomic.com_acme_cart_1 FOR EACH ROW EXECUTE FUNCTION fail()
"""
PARTITIONED = """
    ALTER TABLE atomic.events RENAME TO old;
    CREATE TABLE atomic.events (LIKE atomic.old INCLUDING ALL) PARTITION BY RANGE (collector_tstamp);
    GRANT ALL ON atomic.events TO {0}
"""
HANG_UP = "; SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = '{0}'"
TROUBLES = {
    "53100": (FULL_DISK, "DROP TRIGGER fail ON atomic.com_acme_cart_1"),
    "no right": ("REVOKE INSERT ON atomic.events FROM {0}", "GRANT INSERT ON atomic.events TO {0}"),
    "42501": ("REVOKE SELECT ON atomic.events FROM {0}", "GRANT SELECT ON atomic.events TO {0}"),
    "25006": ("ALTER USER {0} SET default_transaction_read_only = on" + HANG_UP, "ALTER USER {0} RESET ALL"),
    "no partition": (PARTITIONED, "CREATE TABLE atomic.rest PARTITION OF atomic.events DEFAULT"),
    "authentication": ("ALTER USER {0} PASSWORD 'other'" + HANG_UP, f"ALTER USER {{0}} PASSWORD '{PASSWORD}'"),
}


def test_trouble_at_the_server_fails_no_event(daemon, warehouse):
    send(process := daemon.start(warehouse.target() + FAILURE_FILE + PATIENT), event("first", cart()))
    wait_until(warehouse.rows)
    for sign, (cause, cure) in TROUBLES.items():
        warehouse.execute(cause.format(warehouse.name))
        send(process, event(sign, cart("1-0-1", couponCode=SECRET)))
        wait_until(lambda sign=sign: sign in process.log())
        assert sign not in warehouse.ids()
        warehouse.execute(cure.format(warehouse.name))
        wait_until(lambda sign=sign: sign in warehouse.ids())
    done = daemon.finish(process)
    assert (done.status, done.failures, SECRET in done.stderr, PASSWORD in done.stderr) == (0, [], False, False)


def test_a_new_column_waits_for_a_long_query_and_what_is_dropped_is_made_again(daemon, warehouse):
    impatient = "retry {\n transient {\n delay_ms = 10\n max_attempts = 1\n }\n}\n"
    send(process := daemon.start(warehouse.target() + impatient), event("a", cart()))
    wait_until(warehouse.rows)
    with warehouse.connect() as reader, reader.transaction():
        reader.execute("TABLE atomic.com_acme_cart_1")
        send(process, event("b", cart("1-0-1")))
        wait_until(lambda: "holds up a change to the table atomic.com_acme_cart_1" in process.log())
    wait_until(lambda: warehouse.ids() == ["a", "b"])
    warehouse.execute("DROP SCHEMA atomic CASCADE")
    assert (daemon.finish(process, event("c", cart())).status, warehouse.ids()) == (0, ["c"])


def send_past_waiting_events(process, warehouse, rounds):
    """Each round is a write of its own, which leaves one event behind."""
    for at in rounds:
        send(process, event(f"waits {at}", cart("1-0-1")), event(f"passes {at}", cart()))
        wait_until(lambda at=at: f"passes {at}" in warehouse.ids())


COUNT_ALTERS = """
    CREATE SEQUENCE alters; GRANT ALL ON alters TO PUBLIC;
    CREATE FUNCTION count_one() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('alters'); END $$;
    CREATE EVENT TRIGGER counter ON ddl_command_start WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION count_one()
"""


def test_events_pass_those_that_wait_for_a_long_query_which_costs_one_lock_wait(daemon, warehouse):
    send(process := daemon.start(warehouse.target() + FAILURE_FILE), event("first", cart()))
    wait_until(warehouse.rows)
    warehouse.execute(COUNT_ALTERS)
    with warehouse.connect() as reader, reader.transaction():
        reader.execute("TABLE atomic.com_acme_cart_1")
        send_past_waiting_events(process, warehouse, range(25))
        # The daemon closes its connection after each look at a table that is still locked.
        ended = "SELECT sessions - numbackends FROM pg_stat_database WHERE datname = current_database()"
        with warehouse.connect() as watcher:
            before = watcher.execute(ended).fetchone()
            wait_until(lambda: watcher.execute(ended).fetchone() > before)
        assert (len(warehouse.ids()), warehouse.query("SELECT last_value, is_called FROM alters")) == (26, [(1, True)])
    done = daemon.finish(process)
    assert (done.status, done.failures, len(warehouse.ids())) == (0, [], 51)


def test_events_pass_those_that_wait_for_the_owner_and_a_kill_loses_none(daemon, load, warehouse):
    load(event("first", cart()))
    warehouse.execute(
        f"CREATE USER {(user := f'{warehouse.name}_loader')} PASSWORD '{PASSWORD}'",
        f"GRANT USAGE ON SCHEMA atomic TO {user}; GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA atomic TO {user}",
    )
    buffer = 'buffer { path = "spool" }\n'
    process = daemon.start(warehouse.target(url=warehouse.url(user=user)) + buffer + FAILURE_FILE)
    send_past_waiting_events(process, warehouse, range(25))
    process.kill()
    process.wait()
    assert len(warehouse.ids()) == 26
    done = daemon.run(warehouse.target() + buffer + FAILURE_FILE, b"")
    assert (done.status, done.failures, len(warehouse.ids())) == (0, [], 51)


@pytest.mark.parametrize(("gives_up", "status", "failures"), [("false", 1, 0), ("true", 0, 1)])
def test_events_that_wait_for_the_owner_use_their_attempts(daemon, load, warehouse, gives_up, status, failures):
    load(event("first", cart()))
    warehouse.execute(
        "ALTER TABLE atomic.com_acme_cart_1 OWNER TO admin", f"GRANT ALL ON atomic.com_acme_cart_1 TO {warehouse.name}"
    )
    retry = f"retry {{\n setup {{\n delay_ms = 10\n invalid_after_max = {gives_up}\n }}\n}}\n"
    done = daemon.run(warehouse.target() + FAILURE_FILE + retry, event("a", cart("1-0-1")) + event("b", cart()))
    assert (done.status, len(done.failures), warehouse.ids()) == (status, failures, ["b", "first"])


def test_without_the_right_to_ddl_the_logged_statements_are_enough(daemon, warehouse):
    warehouse.execute(f"CREATE USER {(user := f'{warehouse.name}_loader')} PASSWORD '{PASSWORD}'")
    config = 'log_format = "json"\n' + warehouse.target(url=warehouse.url(user=user)) + FAILURE_FILE + PATIENT
    process, scripts = daemon.start(config), []

    def run_what_is_logged():
        for text in process.log().split("\n")[:-1]:
            if (script := json.loads(text).get("sql")) and script not in scripts:
                warehouse.execute(script)
                scripts.append(script)

    for count, version in enumerate(("1-0-0", "1-0-1"), 1):
        send(process, event(version, cart(version)))
        wait_until(lambda count=count: run_what_is_logged() or len(warehouse.rows()) == count)
    done = daemon.finish(process)
    assert (done.status, done.failures) == (0, [])
    assert [script.split(" ")[:2] for script in scripts] == [
        ["CREATE", "SCHEMA"],
        ["DO", "$$"],
        ["ALTER", "TABLE"],
    ]
    with psycopg.connect(warehouse.url(user=user)) as loader, pytest.raises(psycopg.errors.InsufficientPrivilege):
        loader.execute("SELECT user_id FROM atomic.events")


def logged_sql(process):
    return [script for text in process.log().split("\n")[:-1] if (script := json.loads(text).get("sql"))]


def test_only_the_events_of_a_table_without_the_right_to_insert_wait_for_the_logged_grant(daemon, warehouse):
    process = daemon.start('log_format = "json"\n' + warehouse.target() + FAILURE_FILE + PATIENT)
    send(process, event("first", cart()))
    wait_until(warehouse.rows)
    warehouse.execute(f"REVOKE INSERT ON atomic.com_acme_cart_1 FROM {warehouse.name}")
    for at in range(6):
        send(process, event(f"waits {at}", cart()), event(f"passes {at}"))
        wait_until(lambda at=at: f"passes {at}" in warehouse.ids())
    (script,) = logged_sql(process)
    assert ('GRANT INSERT ON "atomic"."com_acme_cart_1"' in script, len(warehouse.ids())) == (True, 7)
    warehouse.execute(script)
    done = daemon.finish(process)
    assert (done.status, done.failures, len(warehouse.ids()), len(warehouse.rows("com_acme_cart_1"))) == (0, [], 13, 7)


def test_the_logged_statements_can_be_run_together_and_again(daemon, load, warehouse):
    load(schema=(schema := "a$$ $_$"))
    warehouse.execute(
        f"CREATE USER {(user := f'{warehouse.name}_loader')} PASSWORD '{PASSWORD}'",
        f'GRANT USAGE ON SCHEMA "{schema}" TO {user}; GRANT SELECT, INSERT ON "{schema}".events TO {user}',
    )
    target = warehouse.target(url=warehouse.url(user=user), schema=schema)
    process = daemon.start('log_format = "json"\n' + target + FAILURE_FILE + PATIENT)
    send(process, event("a", cart()), event("b", cart("1-0-1", couponCode="x")))
    wait_until(lambda: len(logged_sql(process)) == 2)
    warehouse.execute("".join(logged_sql(process) * 2))
    assert daemon.finish(process).status == 0
    assert warehouse.query(f'SELECT coupon_code FROM "{schema}".com_acme_cart_1 ORDER BY root_id') == [(None,), ("x",)]
    assert warehouse.query("SELECT count(*) FROM pg_indexes WHERE tablename = 'com_acme_cart_1'") == [(1,)]


def test_what_cannot_work_stops_the_start(daemon, load, warehouse):
    def cause(**options):
        return daemon.run(warehouse.target(**options), event("a")).cause

    assert cause(url=warehouse.url(password="wr0ng")).endswith("PostgreSQL: password authentication failed")
    warehouse.execute(f"CREATE DATABASE {warehouse.name}_old ENCODING 'LATIN1' TEMPLATE template0")
    assert "has the encoding LATIN1" in cause(url=f"{warehouse.url()}_old")
    load()
    for change, complaint in (
        (
            "ALTER TABLE atomic.events ALTER derived_tstamp TYPE timestamptz",
            "has derived_tstamp as timestamp with time",
        ),
        ("ALTER TABLE atomic.events DROP event_key", 'another loader made it; set another "schema"'),
        ("COMMENT ON TABLE atomic.events IS 'snowbridge-py layout 2'", "a later release"),
    ):
        warehouse.execute(change)
        assert complaint in cause()


def test_a_commit_is_durable_whatever_the_servers_default(load, warehouse):
    load()
    warehouse.execute("ALTER TABLE atomic.events ADD mode text DEFAULT current_setting('synchronous_commit')")
    load(event("a"))
    assert warehouse.rows()[0]["mode"] == "on"


def test_every_schema_of_iglu_central_gives_a_table_that_can_be_written(load, warehouse):
    root = shared("iglu/schemas")
    uris = [f"iglu:{path.relative_to(root)}" for path in root.glob("*/*/jsonschema/*")]
    contexts = [{"schema": uri, "data": None} for uri in uris]
    assert not load(event("a", *contexts), schemas_path=str(root.parent)).failures
    parts = "'iglu:' || concat_ws('/', schema_vendor, schema_name, schema_format, schema_version)"
    children = [name for name in warehouse.tables() if name != "events"]
    stored = warehouse.query(" UNION ALL ".join(f'SELECT {parts} FROM atomic."{name}"' for name in children))
    assert sorted(uri for (uri,) in stored) == sorted(uris)


def assert_columns_hold(row, given, place):
    """`given` is as flattened JSON has it."""

    def leaves(data, start=""):
        for key, value in data.items():
            if isinstance(value, dict) and start + field_name(key) not in row:
                yield from leaves(value, f"{start}{field_name(key)}.")
            elif value is not None:
                yield start + field_name(key), value

    expected = dict(leaves(given))
    assert row.keys() == expected.keys(), place
    for name, value in expected.items():
        stored = float(row[name]) if isinstance(row[name], Decimal) else row[name]
        if isinstance(stored, datetime):
            stored, value = stored.replace(tzinfo=UTC), datetime.fromisoformat(value)
        assert stored == value or json.loads(stored) == value, f"{place}.{name}"


def test_real_events_read_back_as_their_flattened_json(load, warehouse):
    assert not load(shared("corpus/real/media.tsv").read_bytes(), schemas_path=str(shared("iglu"))).failures
    flat = [json.loads(text) for text in shared("corpus/real/media.flat.jsonl").read_bytes().splitlines()]
    children = defaultdict(lambda: defaultdict(list))
    for table in set(warehouse.tables()) - {"events"}:
        in_order = sorted(warehouse.rows(table), key=lambda row: (row["root_id"], row["root_index"]))
        for row, own in zip(in_order, fields(warehouse, table), strict=True):
            uri = row["schema_vendor"], row["schema_name"], int(row["schema_version"][0])
            name = column_name(*uri, is_context=row["root_index"] > 0)
            assert table == shortened(re.sub("^(contexts|unstruct_event)_", "", name))
            children[row["root_key"]][name].append(own)
    in_order = (sorted(some, key=lambda one: one["event_id"]) for some in (warehouse.rows(), flat))
    for row, given in zip(*in_order, strict=True):
        del row["load_tstamp"]
        for name, entities in children[row.pop("event_key")].items():
            expected = given.pop(name)
            for one, data in zip(entities, expected if isinstance(expected, list) else [expected], strict=True):
                assert_columns_hold(one, data, name)
        assert_columns_hold(row, given, "event")
    assert {"com_snowplowanalytics_mobile_screen_view_1", "com_snowplowanalytics_snowplow_client_session_1"} < set(
        warehouse.tables()
    )
