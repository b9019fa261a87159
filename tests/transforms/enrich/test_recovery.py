import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.payload import decode_payload
from snowbridge_py.snowplow.raw_events import rebuild_payload, recoverable
from snowbridge_py.snowplow.requests import parse_query
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl
from tests.support.enrichments import as_lines, enrich_steps, run_enrich
from tests.support.events import columns_of, entity, wrap
from tests.support.payloads import in_base64, payload, post, put_enrichment, put_schema

ITEM = entity("com.shop/item", {"email": "ann@example.com", "note": 'é🎉;&+ "' * 400})
REQUEST = {"user_agent": "Firefox", "headers": ["Cookie: a=b", "X-Long: " + "x" * 9000], "collector": "c" * 40}


def replay(daemon, rows=None, *options):
    records = daemon.folder / "records"
    (daemon.folder / "failed-events.jsonl").rename(records)
    if rows:
        records.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return daemon.run(chain(enrich_steps(daemon.folder)) + DATA_ONLY + FAILURE_FILE, b"", "replay", "records", *options)


def without_etl_time(line):
    return columns_of(line) | {"etl_tstamp": ""}


@pytest.fixture
def hashing(daemon, folder):
    rule = {"field": "contexts", "schemaCriterion": "iglu:com.shop/item/jsonschema/1-*-*", "jsonPath": "$.email"}
    pii = [{"pojo": {"field": "user_id"}}, {"json": rule, "optional": True}]
    strategy = {"pseudonymize": {"hashFunction": "MD5", "salt": "0123456789abcdef"}}
    put_enrichment(folder, "pii_enrichment_config", {"pii": pii, "strategy": strategy})
    put_enrichment(folder, "cookie_extractor_config", {"cookies": ["a"]})
    put_schema(daemon.folder / "iglu", "com.shop/other", {})


@pytest.mark.usefixtures("hashing")
@pytest.mark.parametrize("options", [(), ("--no-transforms",)])
def test_a_mended_schema_gives_the_event_that_would_have_been(daemon, options):
    requests = [
        post({"cx": in_base64(wrap([ITEM])), "uid": "ann", "url": "https://shop.test/?" + "q" * 600}, **REQUEST),
        payload(path="/com.snowplowanalytics.iglu/v1", body=json.dumps(ITEM), querystring="aid=hook"),
    ]
    failed = run_enrich(daemon, *requests)
    assert len(failed.failures) == 2
    put_schema(daemon.folder / "iglu", "com.shop/item", {})

    replayed = replay(daemon, None, *options)
    assert replayed.status == 0, replayed.stderr
    assert b"ann@example.com" not in replayed.lines[0]
    direct = run_enrich(daemon, *requests).lines
    assert list(map(without_etl_time, replayed.lines)) == list(map(without_etl_time, direct))


def test_a_row_that_was_written_in_parts(daemon):
    put_schema(daemon.folder / "iglu", "com.shop/other", {})
    limit = "batching { max_message_bytes = 3000 }"
    small = block("failure_target", "file", hcl(path="failed-events.jsonl") + limit)
    first = daemon.run(chain(enrich_steps(daemon.folder)) + DATA_ONLY + small, as_lines(post({"co": wrap([ITEM])}))[0])
    put_schema(daemon.folder / "iglu", "com.shop/item", {})
    (line,) = replay(daemon).lines
    assert (len(first.failures) > 3, json.loads(columns_of(line)["contexts"])["data"]) == (True, [ITEM])


def test_a_row_that_lacks_a_part_is_not_sent_and_enrichs_own_is(daemon):
    put_schema(daemon.folder / "iglu", "com.shop/other", {})
    (row,) = run_enrich(daemon, post({"co": wrap([ITEM])})).failures
    put_schema(daemon.folder / "iglu", "com.shop/item", {})

    def with_parameters(parameters, artifact="snowbridge-py"):
        copy = json.loads(json.dumps(row))
        copy["data"]["payload"]["raw"]["parameters"] = parameters
        copy["data"]["processor"]["artifact"] = artifact
        return copy

    listed = row["data"]["payload"]["raw"]["parameters"]
    whole = [*listed[:3], {"name": "co", "value": wrap([ITEM])}]
    rows = [
        with_parameters(listed[:4]),
        with_parameters(listed[:-2] + listed[-1:]),
        with_parameters(whole, "snowplow-enrich-kafka"),
    ]
    done = replay(daemon, rows)
    said = " ".join(done.stderr.split())
    assert (done.status, len(done.lines)) == (1, 1)
    assert "no longer holds all of its request: it lacks the whole of co" in said
    assert "it lacks one of its numbered parameters" in said


_TEXTS = st.text(max_size=4) | st.text("%&;+=# 25я", max_size=4)
_NAMES = st.sampled_from(["e", "", "n" * 512, "n" * 513, "snowbridge-py.uncut.1/1", "snowbridge-py.uncut"]) | st.text(
    max_size=3
)


@given(st.dictionaries(_NAMES, st.builds(str.__mul__, _TEXTS, st.sampled_from([1, 128, 512])), min_size=1))
def test_any_parameters_come_back(parameters):
    raw = recoverable({"headers": [], "timestamp": "2026-01-02T03:04:05.678Z"}, parameters)
    assert all(len(text) <= 512 for pair in raw["parameters"] for text in pair.values())
    rebuilt = decode_payload(rebuild_payload(raw, None, is_ours=True))
    assert (parse_query(rebuilt.querystring), rebuilt.timestamp) == (parameters, 1767323045678)
    assert "%D1" not in rebuilt.querystring  # or a large request in Cyrillic would grow past the limit
