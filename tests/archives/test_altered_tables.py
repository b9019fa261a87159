"""Users drop and rename a table's columns, and edit their schemas. DuckDB is the reader."""

import pytest
from pyiceberg.types import DoubleType, NestedField, StringType, StructType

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


def schema_of(value):
    if isinstance(value, dict):
        properties = {key: schema_of(one) for key, one in value.items()}
        return {"type": "object", "properties": properties, "additionalProperties": False}
    return {"type": "array", "items": schema_of(value[0])} if isinstance(value, list) else {"type": TYPES[type(value)]}


def load_order(lake, number, version="1-0-0", schema=None, name="com.acme/order", **data):
    """Unless a schema is given, it is edited to fit the data."""
    put_schema(lake.daemon.folder / "iglu", name, schema or schema_of(data), version)
    return lake.load(line(**REQUIRED, event_id=str(number), unstruct_event=entity(name, data, version)))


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


def test_a_name_that_a_field_had_for_a_while_is_free_for_a_new_one(lake):
    load_order(lake, 0, mail="m0")
    rename(lake, f"{ORDER}.mail", "contact")
    rename(lake, f"{ORDER}.contact", "mail")
    load_order(lake, 1, contact="c1", mail="m1")
    assert orders(lake)[1] == [(ORDER, {"mail": "m1", "contact": "c1"})]


@pytest.mark.parametrize(
    ("dropped", "renamed", "left"), [("contact", "contact_recovered", "c2"), ("contact_recovered", "contact", "m2")]
)
def test_a_drop_stops_only_the_values_that_went_to_that_field(lake, dropped, renamed, left):
    load_order(lake, 0, mail="m0")
    rename(lake, f"{ORDER}.mail", "contact")
    load_order(lake, 1, mail="m1", contact="c1")
    drop(lake, f"{ORDER}.{dropped}")
    rename(lake, f"{ORDER}.{renamed}", "left")
    load_order(lake, 2, mail="m2", contact="c2")
    assert orders(lake)[2] == [(ORDER, {"left": left})]


def test_an_entity_whose_own_name_says_recovered_is_like_any_other(lake):
    load_order(lake, 0, name="com.acme/cart_recovered", total=1)
    drop(lake, "unstruct_event_com_acme_cart_recovered_1")
    load_order(lake, 1, name="com.acme/cart_recovered_email", total=1)
    assert [value for _, value in orders(lake)[1]] == [{"total": 1}]


def test_a_type_can_be_edited_back_and_forth(lake):
    load_order(lake, 0, total="0")
    for number, total in enumerate([1, "2", 3], 1):
        load_order(lake, number, total=total)
        drop(lake, ORDER)
        rename(lake, lake.table.schema().fields[-1].name, ORDER)
        assert orders(lake)[number] == [(ORDER, {"total": total})]


@pytest.mark.parametrize("version", ["1-0-0", "1-0-1"])
def test_a_recovered_column_stays_dropped_when_its_schema_gets_a_description(lake, version):
    load_order(lake, 0, total=1)
    load_order(lake, 1, version, total="1")
    drop(lake, lake.table.schema().fields[-1].name)
    load_order(lake, 2, version, schema_of({"total": "2"}) | {"description": "An order"}, total="2")
    assert orders(lake)[1:] == [[], []]


def test_a_dropped_field_does_not_come_back_in_a_list_or_in_json_text(lake):
    buyer = {"id": 1, "eMail": "a@example.com"}
    load_order(lake, 0, buyer=buyer)
    drop(lake, f"{ORDER}.buyer.e_mail")
    load_order(lake, 1, buyer=[buyer])
    load_order(lake, 2, schema={"type": "object", "properties": {"buyer": {}}}, buyer=[buyer, 2.5])
    load_order(lake, 3, schema={"type": "object", "properties": {"total": {}}}, buyer=buyer, note="n")
    assert [row[0][1] for row in orders(lake)[1:]] == [
        {"buyer": [{"id": 1}]},
        {"buyer": '[{"id":1},2.5]'},
        {"_other_keys": '{"buyer":{"id":1},"note":"n"}'},
    ]


def test_a_dropped_field_of_a_context_does_not_go_on_among_the_other_keys(lake):
    def load(number, listed):
        schema = schema_of(dict.fromkeys(listed, "")) | {"additionalProperties": True}
        put_schema(lake.daemon.folder / "iglu", "com.acme/user", schema)
        users = [entity("com.acme/user", {"id": "u", "email": "a@example.com"} | more) for more in ({}, {"n": 1})]
        lake.load(line(**REQUIRED, event_id=str(number), contexts=users))

    load(0, ["id", "email"])
    drop(lake, "contexts_com_acme_user_1.element.email")
    load(1, ["id"])
    users = lake.rows("event_id, contexts_com_acme_user_1 AS users")[1]["users"]
    assert [(one["id"], one.get("_other_keys")) for one in users] == [("u", None), ("u", '{"n":1}')]


def test_the_values_of_a_dropped_column_do_not_go_to_the_one_that_it_replaced(lake):
    lake.load(events([0]))
    rename(lake, "user_id", "user_id_old")
    lake.table.update_schema().add_column("user_id", StringType()).commit()
    lake.load(events([1]))
    drop(lake, "user_id")
    assert "user_id was dropped" in lake.load(events([2])).stderr
    assert [row.get("user_id_old") for row in lake.rows("event_id, user_id_old")] == ["üser-0", None, None]


def test_a_field_that_gets_its_name_back_is_filled_again(lake):
    load_order(lake, 0, total=1, mail="m0")
    rename(lake, f"{ORDER}.mail", "old")
    lake.table.update_schema().add_column((ORDER, "mail"), StringType()).commit()
    drop(lake, f"{ORDER}.mail")
    load_order(lake, 1, total=1, mail="m1")
    rename(lake, f"{ORDER}.old", "mail")
    load_order(lake, 2, total=1, mail="m2")
    rename(lake, f"{ORDER}.mail", "last")
    load_order(lake, 3, total=1, mail="m3")
    load_order(lake, 4, total=1.5, mail="m4")
    assert [row[0][1].get("last") for row in orders(lake)] == ["m0", None, "m2", "m3", None]
    assert orders(lake)[4][0][1]["mail"] == "m4"


def test_a_drop_makes_no_new_column_after_an_edit_was_undone(lake):
    for number, total in enumerate([1, 1.5, 1]):
        load_order(lake, number, total=total, email="a@example.com")
    drop(lake, f"{ORDER}.email")
    load_order(lake, 3, total=3, email="a@example.com")
    assert orders(lake)[3] == [(ORDER, {"total": 3})]


def test_an_entity_does_not_fall_back_to_a_column_that_has_lost_a_live_field(lake):
    load_order(lake, 0, total=1, count=1)
    load_order(lake, 1, total=1.5, count=1)
    drop(lake, f"{ORDER}.total")
    load_order(lake, 2, total="x", count=1)
    assert orders(lake)[2] == [(f"{ORDER}_recovered", {"total": "x", "count": 1})]


def test_a_field_of_a_table_that_is_taken_over_keeps_its_meaning_before_an_event_has_it(lake):
    load_order(lake, 0, email="0@example.com", email_hash="h0")
    lake.table.transaction().remove_properties("snowbridge-py.field-names").commit_transaction()
    load_order(lake, 1, email="1@example.com")
    drop(lake, f"{ORDER}.email")
    rename(lake, f"{ORDER}.email_hash", "email")
    load_order(lake, 2, email="2@example.com")
    assert "example.com" not in str(orders(lake))


@pytest.mark.parametrize("drops_the_first", [False, True])
def test_a_recovered_column_that_is_added_again_is_filled(lake, drops_the_first):
    load_order(lake, 0, total=1)
    load_order(lake, 1, total=1.5)
    if drops_the_first:
        drop(lake, ORDER)
    drop(lake, name := lake.table.schema().fields[-1].name)
    lake.table.update_schema().add_column(name, StructType(NestedField(1, "total", DoubleType()))).commit()
    load_order(lake, 2, total=2.5)
    assert orders(lake)[2] == [(f"{ORDER}_recovered", {"total": 2.5})]


def test_a_drop_concerns_one_key_although_others_in_its_script_are_as_long(lake):
    load_order(lake, 0, 住所="Elm Road", 名前="Ann")
    drop(lake, f"{ORDER}.___f7107db3")
    schema = schema_of({"名前": ""}) | {"additionalProperties": True}
    load_order(lake, 1, schema=schema, 住所="Oak Road", 名前="Bob", 数量=3)
    assert orders(lake)[1] == [(ORDER, {"___7ec26292": "Bob", "_other_keys": '{"数量":3}'})]


@pytest.mark.parametrize(("stored", "reason"), [('{"version":2}', "has version 2; upgrade"), ("{", "is damaged")])
def test_names_that_cannot_be_read_stop_the_daemon(lake, stored, reason):
    lake.load(events([0]))
    lake.table.transaction().set_properties({"snowbridge-py.field-names": stored}).commit_transaction()
    done = lake.daemon.run(parquet(**lake.options), b"")
    assert (done.status, f"snowbridge-py.field-names {reason}" in done.stderr) == (1, True)
