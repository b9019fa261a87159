"""The config that `fields --suggest` writes misses little, and leaves every event valid and loadable."""

import json

import duckdb
import jsonschema_rs
import pytest

from benchmarks.masking_rates import harmless_values, masked_as_suggested, planted_values
from snowbridge_py.privacy.catalogue import entries
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, hcl, read_lines, route
from tests.support.events import columns_of, entities_of, entity, line, shared

pytestmark = pytest.mark.slow

SECRET = {"PII_SALT": "sixteen bytes or more"}


@pytest.mark.parametrize("held_out", [False, True])
def test_planted_values_are_masked_or_named(held_out):
    outcome = masked_as_suggested(values := planted_values(held_out=held_out))
    assert len(values) >= 200
    assert len(outcome.changed) >= 0.95 * len(values)
    assert {one.field for one in outcome.unchanged} <= outcome.named_fields


@pytest.mark.parametrize(("held_out", "most"), [(False, 0.005), (True, 0.03)])
def test_look_alikes_stay(held_out, most):
    outcome = masked_as_suggested(values := harmless_values(held_out=held_out))
    assert len(values) >= 5000
    assert len(outcome.changed) < most * len(values)


def faults_in(event):
    """Draft 4 does not know the format `uuid`, so a later draft checks the formats."""
    columns = columns_of(event)
    entities = [
        one for name in ("contexts", "derived_contexts") for one in json.loads(columns.get(name, "{}")).get("data", [])
    ]
    entities += [json.loads(columns["unstruct_event"])["data"]] if "unstruct_event" in columns else []
    for one in entities:
        if (path := shared("iglu/schemas") / one["schema"].removeprefix("iglu:")).exists():
            schema = {key: value for key, value in json.loads(path.read_text()).items() if key != "$schema"}
            errors = jsonschema_rs.Draft202012Validator(schema, validate_formats=True).iter_errors(one["data"])
            yield from ((one["schema"], error.instance_path) for error in errors)


def masked_and_loaded(daemon, events):
    """Returns the masked lines, and the number of rows in Parquet."""
    sample = b"\n".join(events)
    config = daemon.run(None, sample, "fields", "--suggest", "-").stdout.decode()
    lake = hcl(url="lake", format="parquet", schemas_path=str(shared("iglu")))
    config += route("lake", block("target", "archive", lake)) + route("tsv", block("target", "file", hcl(path="tsv")))
    done = daemon.run(config + FAILURE_FILE, sample, env=SECRET)
    assert (done.status, done.errors) == (0, []), done.stderr
    ((rows,),) = duckdb.sql(
        f"SELECT count(*) FROM read_parquet('{daemon.folder}/lake/*.parquet', union_by_name=true)"
    ).fetchall()
    return read_lines(daemon.folder / "tsv"), rows


def test_real_events_stay_valid_and_load(daemon):
    events = shared("corpus/real/media.tsv").read_bytes().splitlines()
    masked, rows = masked_and_loaded(daemon, events)
    assert (rows, [fault for event in masked for fault in faults_in(event)]) == (73, [])
    raw = {columns_of(events[0])[name].encode() for name in ("domain_userid", "network_userid", "user_ipaddress")}
    assert [value for value in raw if value in b"".join(masked)] == []


def test_planted_events_stay_valid(daemon):
    events = list(dict.fromkeys(one.line for one in planted_values(held_out=False)))
    config = daemon.run(None, b"\n".join(events), "fields", "--suggest", "-").stdout.decode()
    masked = daemon.run(config + DATA_ONLY, b"\n".join(events), env=SECRET).lines
    assert [list(faults_in(event)) for event in masked] == [list(faults_in(event)) for event in events]


def test_no_rule_of_the_catalogue_is_one_that_parquet_refuses(daemon):
    def nested(path):
        key, _, rest = path.partition(".")
        return {key: nested(rest) if rest else "x"}

    personal = [one for one in entries() if one.schema and one.verdict.is_personal]
    events = [line(contexts=[entity("/".join(one.schema.rsplit(".", 1)), nested(one.path))]) for one in personal]
    config = daemon.run(None, b"\n".join(events), "fields", "--suggest", "-").stdout.decode()
    assert all(one.name in config for one in personal)
    lake = block("target", "archive", hcl(url="lake", format="parquet", schemas_path=str(shared("iglu"))))
    done = daemon.run(config + lake, b"", "validate", env=SECRET)
    assert done.status == 0, done.stderr


def test_no_field_gets_the_pseudonym_of_a_redaction(daemon):
    merges = {"BIRTHDAY": "03/12", "EMAIL": "ann@example.com"}
    event = line(contexts=[entity("com.mailchimp/subscribe", {"data": {"merges": merges}})])
    daemon.environment.update(SECRET)
    config = daemon.run(None, event, "fields", "--suggest", "-").stdout.decode()
    (masked,) = daemon.run(config + DATA_ONLY, event).lines
    assert b'"EMAIL":"[REDACTED]"' in masked


def test_a_key_that_is_text_or_an_object_is_masked_once(daemon):
    old = {"customer": "cust-1001", "shipping_address": "1 High St"}
    new = {"customer": {"id": "cust-1001"}, "shipping_address": {"recipient": {"email": "ann@example.com"}}}
    events = b"\n".join(line(contexts=[entity("com.acme/order", data)]) for data in (old, new))
    daemon.environment.update(SECRET)
    config = daemon.run(None, events, "fields", "--suggest", "-").stdout.decode()
    old, new = (entities_of(one)[0]["data"] for one in daemon.run(config + DATA_ONLY, events).lines)
    assert new == {"customer": {"id": old["customer"]}, "shipping_address": {"recipient": {"email": "[REDACTED]"}}}
    assert old["customer"] != "cust-1001"
