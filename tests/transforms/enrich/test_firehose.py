"""CloudFront's logs, as Firehose posts them to the collector."""

import base64
import gzip
import json
import time
from random import Random

import pytest

from snowbridge_py.snowplow.payload import Envelope, decode_payload
from snowbridge_py.sources.collector.splitting import encode_in_runs
from tests.support.collector import Collector
from tests.support.command import chain, read_lines, step
from tests.support.enrichments import derived_entities, run_enrich
from tests.support.events import columns_of
from tests.support.payloads import EXAMPLE_SCHEMAS, payload, put_enrichment

PATH, JSON = "/com.amazon.aws.cloudfront/firehose", "application/json"
ENTRY = {
    "timestamp(ms)": "1767323000000",
    "c-ip": "198.51.100.9",
    "x-host-header": "shop.example",
    "cs-uri-stem": "/a",
    "cs-uri-query": "b=c",
    "cs(Referer)": "https://finder.test/?q=a%2520b+c",
    "cs(User-Agent)": "Quillbot/1.0%2520(x)",
}
SENDER = {
    "user_agent": "Amazon Kinesis Data Firehose Agent/1.0",
    "referer_uri": "https://sender.test/",
    "network_user_id": "6f9619ff-8b86-4011-b42d-00c04fc964ff",
    "headers": ["X-Forwarded-For: 192.0.2.8", "X-Amz-Firehose-Access-Key: s3cret"],
}


def record(entry):
    return {"data": base64.b64encode(json.dumps(entry).encode() + b"\n").decode()}


def batch(*records):
    return json.dumps({"requestId": 'id"1', "timestamp": 1, "records": records})


def request(body, content_type=JSON, query=None):
    return payload(path=PATH, body=body, content_type=content_type, querystring=query, **SENDER)


def test_each_entry_is_a_page_view_of_its_own_visitor(daemon, folder):
    put_enrichment(folder, "http_header_extractor_config", {"headersPattern": ".*"})
    absent = dict.fromkeys(ENTRY, "-") | {"c-ip": 5, "cs-uri-stem": "/a", "timestamp(ms)": 1767323000000}
    odd = {"x-host-header": "shop.example", "cs(Referer)": "https://a.test/%2520%zz", "timestamp(ms)": "1.5"}
    done = run_enrich(
        daemon, request(batch(*map(record, (ENTRY, absent))), query="aid=shop&p=web"), request(batch(record(odd)))
    )
    full, empty, other = done.events
    names = "page_url page_referrer useragent user_ipaddress dvce_sent_tstamp network_userid".split()  # noqa: SIM905
    assert [[event.get(name) for name in names] for event in done.events] == [
        [
            "https://shop.example/a?b=c",
            "https://finder.test/?q=a b c",
            "Quillbot/1.0%20(x)",
            "198.51.100.9",
            "2026-01-02 03:03:20.000",
            None,
        ],
        [None] * 6,
        ["https://shop.example/", "https://a.test/%2520%zz", None, None, None, None],
    ]
    assert [full[name] for name in ("event", "platform", "v_tracker", "app_id", "derived_tstamp")] == [
        *("page_view", "srv", "com.amazon.aws.cloudfront/firehose", "shop", "2026-01-02 03:04:05.678")
    ]
    assert (other["app_id"], derived_entities(empty)) == ("cloudfront", [])


def test_a_request_that_cannot_be_read_is_one_bad_row(daemon):
    good = record(ENTRY)
    bodies = ["{", "[]", "{}", batch(), '{"records": 5}']
    bodies += [batch(good, bad) for bad in (5, {}, {"data": "é"}, {"data": "e30"}, {"data": "YSBi"})]
    done = run_enrich(daemon, request(batch(good), "text/plain"), *map(request, bodies))
    assert (done.events, {row["schema"].split("/")[1] for row in done.failures}) == ([], {"adapter_failures"})
    assert [row["data"]["payload"]["body"] for row in done.failures] == [batch(good), *bodies]
    assert ("records[1].data" in done.rows[-1][0]["expectation"], "s3cret" in str(done.failures)) == (True, False)


def test_json_that_is_no_entry_fails_alone(daemon):
    done = run_enrich(daemon, request(batch(record(5), record(ENTRY))))
    assert (len(done.events), json.loads(done.failures[0]["data"]["payload"]["body"])) == (1, {"records": [record(5)]})


def test_the_collector_confirms_a_batch_that_it_has_split_and_stored(daemon):
    steps = chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS))
    collector = Collector(daemon, steps=steps, max_payload_bytes=4000, paths={"/logs": PATH}, ack_timeout_ms=60_000)
    many = batch(*(record(ENTRY | {"cs-uri-stem": f"/{number}"}) for number in range(100))).encode()
    began = time.time_ns() // 10**6
    answers = [
        collector.ask("POST", PATH, batch(record(ENTRY)), Content_Type=JSON),
        collector.ask("POST", "/logs", gzip.compress(many), Content_Type=JSON, Content_Encoding="gzip"),
        collector.ask("POST", PATH, "{", Content_Type=JSON, X_Amz_Firehose_Request_Id='id"1'),
    ]
    for answer in answers:
        said = json.loads(answer.body)
        assert (answer.status, answer.headers["Content-Type"], said.pop("requestId")) == (200, JSON, 'id"1')
        assert (type(said["timestamp"]), began <= said.pop("timestamp") <= time.time() * 1000, said) == (int, True, {})
    paths = [columns_of(line)["page_urlpath"] for line in read_lines(collector.process.out)]
    assert paths == ["/a", *(f"/{number}" for number in range(100))]
    assert len(read_lines(daemon.folder / "failed-events.jsonl")) == 1


def test_the_collector_stores_no_access_key(daemon):
    collector = Collector(daemon, ack_timeout_ms=60_000)
    collector.ask(
        "POST", PATH, batch(record(ENTRY)), Content_Type=JSON, X_Amz_Firehose_Access_Key="s3cret", X_Other="seen"
    )
    stored = str(collector.payloads[0].headers).encode()
    assert (b"seen" in stored, b"s3cret" in stored) == (True, False)


@pytest.mark.parametrize("seed", range(20))
def test_splitting_keeps_every_record_in_order_and_within_the_limit(seed):
    chance = Random(seed)
    records = [{"data": "A" * chance.randrange(600)} for _ in range(chance.randrange(1, 80))]
    limit = chance.randrange(1024, 5000)
    parts = encode_in_runs(Envelope(1, [], (None,) * 9), batch(*records).encode(), limit, PATH)
    bodies = [json.loads(decode_payload(part).body) for part in parts]
    assert ([one for body in bodies for one in body["records"]], max(map(len, parts)) <= limit) == (records, True)
    assert {(body["requestId"], body["timestamp"]) for body in bodies} == {('id"1', 1)}
