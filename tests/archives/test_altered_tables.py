"""Users drop and rename a table's columns, and edit their schemas. DuckDB is the reader."""

import pytest
from pyiceberg.types import StringType

from tests.support.events import entity, line
from tests.support.lake_events import events
from tests.support.lakes import ICEBERG, Lake, parquet
from tests.support.payloads import put_schema

pytestmark = pytest.mark.slow

REQUIRED = {"collector_tstamp": "2026-01-02 03:04:05", "v_collector": "c", "v_etl": "e"}
ORDER = "unstruct_event_com_acme_order_1"
TYPES = {str: "string", int: "integer", float: "number"}


@pytest.fixture
def lake(daemon):
    return Lake(daemon, iceberg=ICEBERG)


def load_order(lake, number, version="1-0-0", **data):
    """The schema is edited to fit the data."""
    properties = {key: {"type": TYPES[type(value)]} for key, value in data.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    put_schema(lake.daemon.folder / "iglu", "com.acme/order", schema, version)
    return lake.load(line(**REQUIRED, event_id=str(number), unstruct_event=entity("com.acme/order", data, version)))


def orders(lake):
    """For each event, its one column's name without a digest, and its value."""
    rows = lake.rows("event_id, COLUMNS('unstruct_event.*')")
    return [[(name[: len(ORDER) + 10], value) for name, value in row.items() if name != "event_id"] for row in rows]


def drop(lake, path):
    lake.table.update_schema().delete_column(path).commit()


def rename(lake, path, name):
    lake.table.update_schema().rename_column(path, name).commit()


@pytest.mark.parametrize("dropped", [ORDER, f"{ORDER}.total"])
def test_a_recovered_column_goes_on_filling_when_the_old_one_is_tidied(lake, dropped):
    load_order(lake, 0, total=1, count=1)
    load_order(lake, 1, total=1.5, count=1)
    drop(lake, dropped)
    load_order(lake, 2, total=2.5, count=2)
    load_order(lake, 3, total=3.5, count=3.5)
    assert orders(lake)[1:] == [
        [(f"{ORDER}_recovered", {"total": total, "count": count})] for total, count in ((1.5, 1), (2.5, 2), (3.5, 3.5))
    ]


def test_a_recovered_column_can_take_the_old_ones_name(lake):
    load_order(lake, 0, total=1)
    load_order(lake, 1, total=1.5)
    drop(lake, ORDER)
    rename(lake, lake.table.schema().fields[-1].name, ORDER)
    load_order(lake, 2, total=2.5)
    assert orders(lake) == [[], [(ORDER, {"total": 1.5})], [(ORDER, {"total": 2.5})]]


def test_a_dropped_field_does_not_come_back_in_a_recovered_column(lake):
    load_order(lake, 0, total=1, email="0@example.com")
    drop(lake, f"{ORDER}.email")
    load_order(lake, 1, total=1.5, email="1@example.com")
    drop(lake, ORDER)
    assert f"{ORDER}.email was dropped" in load_order(lake, 2, total=2.5, email="2@example.com").stderr
    recovered = lake.table.schema().fields[-1].name
    lake.table.update_schema().add_column((recovered, "email"), StringType()).commit()
    load_order(lake, 3, total=3.5, email="3@example.com")
    assert [row[0][1] for row in orders(lake)[1:]] == [
        {"total": 1.5},
        {"total": 2.5},
        {"total": 3.5, "email": "3@example.com"},
    ]


def test_renamed_columns_go_on_filling_when_one_takes_the_others_name(lake):
    lake.load(events([0]))
    rename(lake, "user_id", "login")
    rename(lake, "page_url", "user_id")
    assert "dropped" not in lake.load(events([1])).stderr
    assert lake.rows("event_id, login, user_id") == [
        {"event_id": one.row["event_id"], "login": one.row["user_id"], "user_id": one.row["page_url"]}
        for one in events([0, 1])
    ]


def test_a_column_of_the_users_own_that_takes_a_name_is_filled(lake):
    lake.load(events([0]))
    lake.table.update_schema().add_column("user_id_new", StringType()).commit()
    rename(lake, "user_id", "user_id_old")
    rename(lake, "user_id_new", "user_id")
    lake.load(events([1]))
    rows = lake.rows("event_id, user_id, user_id_old")
    assert [(row.get("user_id_old"), row.get("user_id")) for row in rows] == [("üser-0", None), (None, "üser-1")]


def test_a_new_field_whose_name_a_rename_has_taken_gets_another(lake):
    load_order(lake, 0, mail="m0")
    rename(lake, f"{ORDER}.mail", "contact")
    assert f"its values go to {ORDER}.contact_recovered" in load_order(lake, 1, mail="m1", contact="c1").stderr
    load_order(lake, 2, mail="m2", contact="c2")
    assert [row[0][1] for row in orders(lake)] == [
        {"contact": "m0"},
        {"contact": "m1", "contact_recovered": "c1"},
        {"contact": "m2", "contact_recovered": "c2"},
    ]


def test_a_struct_whose_only_field_is_dropped_stops_nothing(lake):
    load_order(lake, 0, total=1)
    drop(lake, f"{ORDER}.total")
    load_order(lake, 1, total=2)
    lake.compact("--include-open")
    load_order(lake, 2, total=3, note="n")
    assert orders(lake) == [[], [], [(ORDER, {"note": "n"})]]


def test_a_field_that_takes_a_dropped_ones_name_never_gets_its_values(lake):
    load_order(lake, 0, total=1, email="0@example.com", email_hash="h0")
    drop(lake, f"{ORDER}.email")
    rename(lake, f"{ORDER}.email_hash", "email")
    load_order(lake, 1, total=1, email="1@example.com")
    load_order(lake, 2, total=1, email="2@example.com", email_hash="h2")
    assert [row[0][1].get("email") for row in orders(lake)] == ["h0", None, "h2"]


@pytest.mark.parametrize(("dropped", "left"), [(f"{ORDER}.email", [{"total": "1"}]), (ORDER, [])])
def test_what_was_dropped_does_not_come_back_with_a_version_that_breaks_its_schema(lake, dropped, left):
    load_order(lake, 0, total=1, email="0@example.com")
    drop(lake, dropped)
    load_order(lake, 1, "1-0-1", total="1", email="1@example.com")
    assert list(lake.rows("event_id, COLUMNS('unstruct_event.*|v_etl')")[1].values()) == ["1", "e", *left]


@pytest.mark.parametrize(("stored", "reason"), [('{"version":2}', "has version 2; upgrade"), ("{", "is damaged")])
def test_names_that_cannot_be_read_stop_the_daemon(lake, stored, reason):
    lake.load(events([0]))
    lake.table.transaction().set_properties({"snowbridge-py.field-names": stored}).commit_transaction()
    done = lake.daemon.run(parquet(**lake.options), b"")
    assert (done.status, f"snowbridge-py.field-names {reason}" in done.stderr) == (1, True)
