"""Thrift, compressed batches and adapters."""

import base64
import gzip
import json
import struct
import tracemalloc
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.connectors.files.compression import zstd
from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.payload import Payload, decode_payload, encode_payload
from tests.support.events import entity, wrap
from tests.support.payloads import PAGE_VIEW, SP, body, in_base64, payload, post, put_schema

EXAMPLE = base64.b64decode(
    "CwBkAAAACTE5Mi4wLjIuNwoAyAAAAZt8qY8uCwDSAAAABVVURi04CwDcAAAACmRlbW8tMS4wLjALAUAAAAACL2kLAUoAAAATZT1wdiZwPXdlYiZhaWQ9"
    "c2hvcAt6aQAAAEFpZ2x1OmNvbS5zbm93cGxvd2FuYWx5dGljcy5zbm93cGxvdy9Db2xsZWN0b3JQYXlsb2FkL3RocmlmdC8xLTAtMAA="
)
FORMAT = "collector_payload_format_violation"
PRODUCT = entity("com.acme/product", {"sku": "A"})


def batch(*payloads):
    return b"\1\1" + b"".join(struct.pack("!I", len(one)) + one for one in payloads)


def kinds(found):
    return [one.get("kind") or one["event"] for one in found]


def test_the_wire_format():
    assert payload(querystring="e=pv&p=web&aid=shop") == EXAMPLE


@given(st.builds(Payload, body=st.text(), headers=st.lists(st.text()), timestamp=st.integers(-(2**63), 2**63 - 1)))
def test_a_payload_reads_back_and_no_part_of_it_does(sent):
    data = encode_payload(sent)
    assert decode_payload(data) == sent
    for length in range(0, len(data), 3):
        with pytest.raises(ValueError, match=r"too early|past its end"):
            decode_payload(data[:length])


def test_unknown_fields_are_skipped():
    nested = b"\x0c\0\1" + b"\x02\0\1\1" + b"\x0d\0\2\x0b\x08\0\0\0\1" + b"\0\0\0\1k\0\0\0\7" + b"\0"
    assert decode_payload(nested + b"\x0e\0\3\x04\0\0\0\1" + bytes(8) + EXAMPLE) == decode_payload(EXAMPLE)


def test_any_damage_gives_an_event_or_a_valid_bad_row(enrich):
    whole = post({"co": wrap([PRODUCT]), "url": "http://a/?_sp=a.1"}, headers=["Cookie: a=b"], querystring="aid=x")

    @given(st.lists(st.tuples(st.integers(0, len(whole) - 1), st.binary(max_size=3)), min_size=1, max_size=4))
    def check(changes):
        data = bytearray(whole)
        for at, new in changes:
            data[at : at + 1] = new
        assert enrich(bytes(data))

    check()


@pytest.mark.parametrize(
    "record",
    [
        b"",
        EXAMPLE[:-10],
        EXAMPLE + EXAMPLE,
        b"\x0b\0\x64\x7f\xff\xff\xffshort",
        b"\x0f\x01\x5e\x0b\xff\xff\xff\xff",
        b"\x0f\0\1\x0c\xff\xff\xff\xff\0",
        b"\x0c\0\1" * 100_000,
        payload(schema="iglu:other/x/thrift/1-0-0"),
        payload(path="/a/b/c"),
        payload(encoding=None),
        gzip.compress(b"\2\1"),
        b"\x1f\x8bnot gzip",
    ],
    ids=range(12),
)
def test_a_broken_record_is_kept_whole_in_its_row(enrich, record):
    (row,) = enrich(record)
    assert (row["kind"], base64.b64decode(row["payload"])) == (FORMAT, record)


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_batches(enrich, compress):
    assert kinds(enrich(compress(batch(EXAMPLE, b"junk", EXAMPLE)))) == ["page_view", FORMAT, "page_view"]
    assert kinds(enrich(compress(batch(EXAMPLE) + b"\xff\xff\xff\xffliar"))) == ["page_view", FORMAT]
    assert kinds(enrich(compress(batch(EXAMPLE)) + compress(EXAMPLE)[:-9])) == ["page_view", FORMAT]
    assert kinds(enrich(compress(batch(bytes(10_000_001), EXAMPLE)))) == ["size_violation", "page_view"]
    assert kinds(enrich(compress(batch(*[b""] * 100_001)))) == ["size_violation"]


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_a_bomb_is_refused_within_a_memory_cap(enrich, compress):
    bomb = compress(b"\1\1") + compress(bytes(8 * MIB)) * 200
    tracemalloc.start()
    (row,) = enrich(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (row["kind"], base64.b64decode(row["payload"]), peak < 100 * MIB) == ("size_violation", bomb, True)


def test_a_request_cannot_multiply_itself_without_bound(enrich):
    assert kinds(enrich(post(*[{}] * 10_000, querystring="&".join(map("{}=1".format, range(5000)))))) == [
        "size_violation"
    ]
    agent = post(*[{}] * 6000, user_agent="x" * 1000, referer_uri="http://a/" + "y" * 2900)
    assert kinds(enrich(gzip.compress(batch(agent, agent)))) == ["size_violation"]


def test_bad_rows_leave_room_for_good_events(enrich):
    found = enrich(record := post({}, *[{"p": "bad"}] * 6000, {"co": "\x80" * 10**6}, {}))
    assert (kinds(found), base64.b64decode(found[1]["payload"])) == (
        ["page_view", "size_violation", "page_view"],
        record,
    )


def test_one_bad_item_costs_no_other(enrich):
    items = [
        PAGE_VIEW | {"aid": "a"},
        PAGE_VIEW | {"vid": json.loads("[" * 60 + "]" * 60)},
        {"e": "pv"},
        PAGE_VIEW | {"cv": "x"},
        5,
        PAGE_VIEW,
    ]
    first, *rows, last = enrich(
        payload(path=f"{SP}/tp2/", body=body(*items), content_type="text/plain", querystring="uid=u")
    )
    assert (first["app_id"], first["user_id"], last["user_id"]) == ("a", "u", "u")
    assert [row.reports[0][1] for row in rows] == ["type", "required", "additionalProperties", "type"]
    assert [json.loads(row["payload"]["body"])["data"] for row in rows] == [[item] for item in items[1:5]]


@pytest.mark.parametrize(
    ("fields", "kind", "key"),
    [
        ({}, "adapter_failures", "expectation"),
        ({"path": f"/{'v' * 99}/{'1' * 99}", "querystring": "a=" + "x" * 999}, "adapter_failures", "expectation"),
        ({"path": "/com.snowplowanalytics.iglu/v1", "querystring": "schema=iglu:a/b/c/0"}, "adapter_failures", "json"),
        ({"path": "/r/tp2", "querystring": "e=pv"}, "tracker_protocol_violations", "expectation"),
        ({"path": f"/{SP}/tp2"}, "tracker_protocol_violations", "expectation"),
        ({"path": f"/{SP}/tp2", "body": "{"}, "tracker_protocol_violations", "value"),
        ({"path": f"/{SP}/tp2", "body": "[" * 100_000}, "tracker_protocol_violations", "value"),
        ({"path": f"/{SP}/tp2", "body": "[1.5e999]"}, "tracker_protocol_violations", "json"),
        ({"path": f"/{SP}/tp2", "body": wrap([])}, "tracker_protocol_violations", "schemaCriterion"),
        ({"path": f"/{SP}/tp2", "body": body()}, "tracker_protocol_violations", "schemaKey"),
    ],
    ids=range(10),
)
def test_refused_requests(enrich, fields, kind, key):
    (row,) = enrich(payload(headers=["authorization: s3cret", "X: " + "y" * 9000], network_user_id="junk", **fields))
    assert (row["kind"], key in row.messages[0], "s3cret" in json.dumps(row)) == (kind, True, False)
    assert key == "json" or fields.get("querystring", "") in json.dumps(row)


def test_redirects(enricher, tmp_path):
    put_schema(tmp_path, f"{SP}/uri_redirect", {})
    put_schema(tmp_path, "com.acme/product", {})
    enrich, redirect = enricher(schemas_path="."), entity(f"{SP}/uri_redirect", {"uri": "https://a/?b"})
    (alone,) = enrich(payload(path="/r/tp2", querystring="u=https://a/%3Fb"))
    assert (json.loads(alone["unstruct_event"])["data"], alone["v_tracker"], alone["platform"]) == (
        redirect,
        "r-tp2",
        "web",
    )
    (viewed,) = enrich(payload(path="/r/tp2", querystring=f"u=https://a/%3Fb&e=pv&cx={in_base64(wrap([PRODUCT]))}"))
    assert json.loads(viewed["contexts"])["data"] == [redirect, PRODUCT]


@pytest.mark.parametrize(
    ("query", "fields", "platform", "data"),
    [
        ({"schema": PRODUCT["schema"], "sku": "A", "uid": ""}, {}, "app", [{"sku": "A", "uid": None}]),
        ({"schema": PRODUCT["schema"], "p": "tv"}, {"body": '[{"a": 1}, {"b": 2}]'}, "tv", [{"a": 1}, {"b": 2}]),
        (
            {"schema": PRODUCT["schema"]},
            {"body": "a=1+2", "content_type": "application/x-www-form-urlencoded"},
            "srv",
            [{"a": "1 2"}],
        ),
        ({}, {"body": json.dumps(PRODUCT)}, "app", [{"sku": "A"}]),
    ],
)
def test_the_iglu_adapter(enricher, tmp_path, query, fields, platform, data):
    put_schema(tmp_path, "com.acme/product", {})
    record = payload(path="/com.snowplowanalytics.iglu/v1", querystring=urlencode(query | {"aid": "hook"}), **fields)
    events = enricher(schemas_path=".")(record)
    assert [json.loads(event["unstruct_event"])["data"]["data"] for event in events] == data
    assert {(e["platform"], e["app_id"], e["event_name"], e.get("user_id")) for e in events} == {
        (platform, "hook", "product", None)
    }
