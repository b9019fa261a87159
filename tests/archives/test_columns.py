"""What DuckDB finds in the columns that the command has written."""

import json
from decimal import Decimal

import duckdb
import pytest

from tests.support.command import FAILURE_FILE, block, chain, hcl, step
from tests.support.events import entity, line, wrap
from tests.support.payloads import put_schema, resolver_file

pytestmark = pytest.mark.slow

REQUIRED = {"collector_tstamp": "2026-01-02 03:04:05", "v_collector": "c", "v_etl": "e"}
TEXT = {"type": "string"}
USER = "unstruct_event_com_acme_user_1"


def having(properties, **keywords):
    return {"type": "object", "properties": properties, **keywords}


def user(data, version="1-0-0"):
    return {"unstruct_event": entity("com.acme/user", data, version)}


def publish(daemon, versions):
    for version, schema in versions.items():
        put_schema(daemon.folder / "iglu", "com.acme/user", schema, version)


def load(daemon, events, select, steps="", **options):
    """Returns a row for each event, in their order."""
    target = block("target", "archive", hcl(url="lake", format="parquet", schemas_path="iglu", **options))
    lines = [line(**REQUIRED, event_id=f"{at:03}", **columns) + b"\n" for at, columns in enumerate(events)]
    done = daemon.run(steps + target + FAILURE_FILE, b"".join(lines))
    assert (done.status, done.errors) == (0, [])
    files = f"read_parquet('{daemon.folder}/lake/**/*.parquet', union_by_name = true)"
    return duckdb.sql(f"SELECT {select} FROM {files} ORDER BY event_id").fetchall()


def test_decimals_are_rounded_to_their_scale(daemon):
    publish(daemon, {"1-0-0": having({"paid": {"type": "number", "multipleOf": 0.01, "minimum": -99, "maximum": 99}})})
    amounts = {
        "29.990000000000002": "29.99",
        "29.989999999999995": "29.99",
        "45.505": "45.51",
        "-45.505": "-45.51",
        "-5.551115123125783e-17": "0",
    }
    events = [{"tr_total": text, "ti_price_base": text, **user({"paid": float(text)})} for text in amounts]
    rows = load(daemon, events, f"tr_total, ti_price_base, {USER}.paid")
    assert rows == [(Decimal(text),) * 3 for text in amounts.values()]


def test_keys_that_differ_in_their_letters_get_a_field_each(daemon):
    data = {"名前": "Ann", "住所": "Elm Road", "größe": "M", "grüße": "Hi"}
    publish(daemon, {"1-0-0": having(dict.fromkeys(data, TEXT), additionalProperties=False)})
    expected = {"___f7107db3": "Elm Road", "___7ec26292": "Ann", "gr__e": "M", "gr__e_8285d1ad": "Hi"}
    assert load(daemon, [user(data)], USER) == [(expected,)]


@pytest.mark.parametrize("at_once", [1, 100])
def test_a_field_keeps_its_name_when_a_later_version_adds_a_key_that_sorts_before_it(daemon, at_once):
    publish(daemon, {"1-0-0": having({"grüße": TEXT}), "1-0-1": having({"grüße": TEXT, "größe": {"type": "integer"}})})
    events = [user({"grüße": "Hi", "größe": "M"}), user({"grüße": "Bye", "größe": 7}, "1-0-1")]
    select = f"{USER}.gr__e, {USER}.gr__e_d353a267, {USER}._other_keys"
    rows = load(daemon, events, select, batching={"max_batch_messages": at_once})
    assert rows == [("Hi", None, '{"größe":"M"}'), ("Bye", 7, None)]


def test_spellings_of_one_key_share_a_field_and_a_second_value_is_kept(daemon):
    keys = ["userId", "user_id", "a.b", "a-b"]
    publish(daemon, {"1-0-0": having(dict.fromkeys(keys, TEXT), additionalProperties=False)})
    events = [user({"userId": "1", "a.b": "2"}), user({"user_id": "1"}), user(dict(zip(keys, "1234", strict=True)))]
    rows = load(daemon, events, f"{USER}.user_id, {USER}.a_b, {USER}._other_keys")
    assert rows == [("1", "2", None), ("1", None, None), ("1", "4", '{"user_id":"2","a.b":"3"}')]


def test_keys_that_a_schema_does_not_list_are_kept_at_any_depth_with_exact_numbers(daemon):
    pet = having({"name": TEXT}, additionalProperties=False, patternProperties={"^x-": {}})
    publish(daemon, {"1-0-0": having({"pets": {"type": "array", "items": pet}})})
    numbers = "[0.1234567890123456789012,123456789012345678901234567890,1.10]"
    data = {"pets": [{"name": "Rex", "x-age": "NUMBERS"}, {"name": "Tom"}], "Plan": {"paid": None}}
    contexts = wrap([entity("com.acme/user", data)]).replace('"NUMBERS"', numbers)
    pets = [{"name": "Rex", "_other_keys": f'{{"x-age":{numbers}}}'}, {"name": "Tom", "_other_keys": None}]
    expected = {"_schema_version": "1-0-0", "pets": pets, "_other_keys": '{"Plan":{"paid":null}}'}
    assert load(daemon, [{"contexts": contexts}], "contexts_com_acme_user_1") == [([expected],)]


def redacting(field):
    return step("opensnowcat", filters={"transform": {"fields": {field: {"strategy": "redact"}}}})


@pytest.mark.parametrize(
    ("masking", "left"),
    [
        (redacting("com.acme.user.more.to"), '{"more":{"to":"[REDACTED]"}}'),
        (redacting("com.acme.user"), '{"more":{"to":"[REDACTED]"}}'),
        (step("scrub", detect={"email": "redact"}), '{"more":{"to":"[REDACTED]"}}'),
        (step("keep", fields=[*REQUIRED, "event_id", "com.acme.user.plan"]), None),
    ],
    ids=["a rule for the key", "a rule for the entity", "scrub", "keep"],
)
def test_masking_covers_keys_that_a_schema_does_not_list(daemon, masking, left):
    publish(daemon, {"1-0-0": having({"plan": TEXT})})
    events = [user({"plan": "free", "more": {"to": "ann@example.com"}})]
    assert load(daemon, events, f"{USER}._other_keys", chain(masking)) == [(left,)]


def test_scrub_covers_the_names_of_such_keys(daemon):
    publish(daemon, {"1-0-0": having({"plan": TEXT})})
    scrub = chain(step("scrub", detect={"email": "redact"}))
    assert load(daemon, [user({"ann@example.com": 1})], f"{USER}._other_keys", scrub) == [('{"[REDACTED]":1}',)]


@pytest.mark.parametrize("at_once", [1, 100])
def test_versions_with_gaps_between_them_share_their_column(daemon, at_once):
    keys = {"1-0-4": "a", "1-0-9": "b", "1-3-2": "c"}
    publish(daemon, {version: having({key: TEXT}, additionalProperties=False) for version, key in keys.items()})
    events = [user({key: version}, version) for version, key in keys.items()]
    rows = load(daemon, events, f"{USER}.a, {USER}.b, {USER}.c", batching={"max_batch_messages": at_once})
    assert rows == [("1-0-4", None, None), (None, "1-0-9", None), (None, None, "1-3-2")]


def serve(daemon, receiver, find):
    """`find` takes a version of the user's schema, and returns the schema or None."""

    def answer(request):
        schema = find(request.path.rpartition("/")[2])
        return (200, json.dumps(schema).encode()) if schema else 404

    receiver.answer = answer
    (daemon.folder / "iglu" / "schemas").mkdir(parents=True)
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url))


def test_a_registry_may_have_gaps_and_huge_versions(daemon, receiver):
    serve(daemon, receiver, dict.fromkeys(["1-0-4", "1-0-999999"], having({"a": TEXT})).get)
    options = {"resolver_path": "resolver.json", "always_unstruct_events": ["iglu:com.acme/user/jsonschema/1-0-4"]}
    events = [user({"a": "near"}, "1-0-4"), user({"a": "far"}, "1-0-999999")]
    rows = load(daemon, events, f"{USER}.a, struct_extract(COLUMNS('_recovered_1_0_999999_'), 'a')", **options)
    assert (rows, len(receiver.requests) < 60) == ([("near", None), (None, "far")], True)


def test_a_version_that_fills_a_gap_while_the_daemon_runs_loses_nothing(daemon, receiver):
    versions, asked = {"1-0-1": having({"b": TEXT}, additionalProperties=False)}, []

    def find(version):
        schema = versions.get(version)
        asked.append(version)
        if asked[-2:] == ["1-0-1", "1-0-0"]:
            versions["1-0-0"] = having({"a": TEXT}, additionalProperties=False)
        return schema

    serve(daemon, receiver, find)
    events = [user({"b": "new"}, "1-0-1"), user({"a": "old"})]
    rows = load(daemon, events, f"{USER}.a, {USER}.b", resolver_path="resolver.json")
    assert rows == [(None, "new"), ("old", None)]
