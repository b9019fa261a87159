"""From parameters and headers to columns."""

import base64
import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import WRITERS
from snowbridge_py.transforms.enrich.parameters import BODY_PARAMETERS
from snowbridge_py.transforms.enrich.tracker_json import from_base64
from snowbridge_py.transforms.enrich.urls import split_url
from tests.support.events import entity, line, shared, wrap
from tests.support.payloads import SP, in_base64, payload, post

ID = "0F8FAD5B-D9CB-469F-A165-70867728950E"


def test_what_every_event_gets(enrich):
    fields = {"user_agent": "a\tb\r\n", "referer_uri": "https://shop.test/a b?_sp=d1.5", "network_user_id": ID}
    (event,) = enrich(
        payload(querystring="e=pv;res=10x20&vp=3x4&ds=5x6&dtm=1000&stm=1678&refr=about:blank&aid", **fields)
    )
    assert (uuid.UUID(event.pop("event_id")).version, event.pop("etl_tstamp") > "2026") == (4, True)
    assert event.pop("v_etl").startswith("snowbridge-py-")
    assert event == {
        "event": "page_view",
        "v_collector": "demo-1.0.0",
        "user_ipaddress": "192.0.2.7",
        "useragent": "a    b",
        "collector_tstamp": "2026-01-02 03:04:05.678",
        "derived_tstamp": "2026-01-02 03:04:05.000",
        "dvce_created_tstamp": "1970-01-01 00:00:01.000",
        "dvce_sent_tstamp": "1970-01-01 00:00:01.678",
        "dvce_screenwidth": "10",
        "dvce_screenheight": "20",
        "br_viewwidth": "3",
        "br_viewheight": "4",
        "doc_width": "5",
        "doc_height": "6",
        "network_userid": ID.lower(),
        "page_url": "https://shop.test/a%20b?_sp=d1.5",
        "page_urlscheme": "https",
        "page_urlhost": "shop.test",
        "page_urlport": "443",
        "page_urlpath": "/a%20b",
        "page_urlquery": "_sp=d1.5",
        "page_referrer": "about:blank",
        "refr_urlscheme": "about",
        "refr_urlport": "80",
        "refr_domain_userid": "d1",
        "refr_device_tstamp": "1970-01-01 00:00:00.005",
        "event_vendor": SP,
        "event_name": "page_view",
        "event_format": "jsonschema",
        "event_version": "1-0-0",
    }


def test_conversions(enrich):
    rows = [
        *(
            ("se_va", text, "se_value", out)
            for text, out in [("19.90", "19.90"), ("%2B5", "5"), (".5", "0.5"), ("007.10", "7.10")]
        ),
        *(
            ("tr_tt", text, "tr_total", out)
            for text, out in [("1e3", "1000"), ("-0", "0"), ("1e-7", "0.0000001"), ("NULL", None)]
        ),
        ("vid", "%2B007", "domain_sessionidx", "7"),
        ("dtm", "-1", "dvce_created_tstamp", "1969-12-31 23:59:59.999"),
        ("ttm", "0&dtm=1&stm=2", "derived_tstamp", "1970-01-01 00:00:00.000"),
        ("dtm", "9&stm=2", "derived_tstamp", "2026-01-02 03:04:05.678"),
        ("dtm", "0&stm=99999999999999", "derived_tstamp", "2026-01-02 03:04:05.678"),
        ("sid", ID, "domain_sessionid", ID.lower()),
        ("page", "a%09b%0A%7F+%2520|{%ff%", "page_title", "a    b %20|{\ufffd%"),
        ("ip", "1.2.3.4,+5.6.7.8", "user_ipaddress", "1.2.3.4"),
        ("ip", "", "user_ipaddress", None),
        ("tnuid", "t&nuid=n", "network_userid", "t"),
        ("se_ca", "new&ev_ca=old", "se_category", "new"),
        ("e", "ev", "event_vendor", "com.google.analytics"),
        ("e", "ue", "event_name", None),
        ("url", "http://a/?_sp=d.soon", "refr_domain_userid", None),
        ("url", "http://a:b/", "page_urlscheme", None),
    ]
    for name, text, column, expected in rows:
        (event,) = enrich(payload(querystring=f"e=pv&{name}={text}"))
        assert ("event_id" in event, event.get(column)) == (True, expected), (name, text)


def test_all_conversion_errors_make_one_message(enrich):
    bad = {"vid": "5.0", "tid": str(2**31), "pp_mix": "٣", "se_va": "1_0", "tr_tt": "1e9999", "dtm": "-62135596800001"}
    bad |= {"eid": "x", "p": "fridge", "cookie": "true", "res": "1x", "ti_pr": ""}
    (row,) = enrich(post(bad))
    assert (row["kind"], sorted(row.reports)) == (
        "schema_violations",
        [(n, "atomic_field_parse_error") for n in sorted(bad)],
    )
    assert [row["kind"] for row in enrich(post({"e": "ad"}, {"e": "xx"}))] == [
        "enrichment_failures",
        "schema_violations",
    ]


def test_lengths_are_in_utf16_and_can_be_changed(enricher):
    long = post({"aid": "🎉" * 128, "vid": "1", "tid": "2"})
    (row,) = enricher()(long)
    assert (row.reports, row["payload"]["enriched"]["domain_sessionidx"]) == (
        [("app_id", "atomic_field_length_exceeded")],
        1,
    )
    for options in ({"atomic_fields_limits": {"app_id": 256}}, {"accept_invalid": True}):
        assert enricher(**options)(long)[0]["app_id"] == "🎉" * 128


@pytest.mark.parametrize(
    ("headers", "address"),
    [
        (["Forwarded: for=1.1.1.1", "x-forwarded-for: unknown, 2.2.2.2:80"], "2.2.2.2"),
        (['Forwarded: proto=http;For="[2001:DB8::1]:47"', "X-Forwarded-For: none"], "2001:db8::1"),
        (["Forwarded: for=1.1.1.1", "SP-Anonymous: *"], "192.0.2.7"),
    ],
)
def test_forwarded_addresses(enrich, headers, address):
    assert enrich(post({}, headers=headers))[0]["user_ipaddress"] == address


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("https://u:p@Shop.test:8443/a b?x=1#f", "https|Shop.test|8443|/a%20b|x=1|f"),
        ("https://shop.test?#", "https|shop.test|443|||"),
        ("http://shop.test/a|b?d=50%", "http|shop.test|80|/a%7Cb|d=50%25|"),
        ("http://[::1]:81/é?a[]=$1#/x?y", "http|[::1]|81|/é|a[]=$1|/x?y"),
        ("HTTPS://a_b.tést/?a[]=$+%41#/x#y=", "HTTPS|a_b.tést|443|/|a%5B%5D=%24+%41|%2Fx%23y%3D"),
        ("cart/view?x=1", "||80|cart/view|x=1|"),
        ("file:///a", "file||80|/a||"),
    ],
)
def test_urls(url, parts):
    assert "|".join(split_url(url)[1:]) == parts


@given(st.text(alphabet="ah:/?#[]@%|1 é", max_size=20))
def test_a_repaired_url_needs_no_repair(text):
    if url := split_url(text):
        assert split_url(url.text) == url


@given(st.text(), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]), st.sampled_from(["", "=junk"]))
def test_base64(text, encode, tail):
    assert from_base64(" \né".join(encode(text.encode()).decode().rstrip("=")) + tail) == text


def test_no_value_shifts_a_column_or_spoils_the_json(enrich):
    texts = st.text(alphabet="1x\t\n\r\0é.-e", max_size=6)

    @given(st.dictionaries(st.sampled_from(sorted(BODY_PARAMETERS - {"e", "p"})), texts, max_size=3), texts)
    def check(parameters, text):
        fields = dict.fromkeys(["user_agent", "referer_uri", "ip_address"], text) | {"collector": f"c{text}"}
        (event,) = enrich(post(parameters, **fields))  # which fails unless there are 131 columns
        if "kind" not in event:
            assert not set("".join(event.values())) & set("\n\r\0")
            WRITERS["json"](Event.parse(line(**event)))

    check()


def test_body_parameters_are_those_of_the_schema():
    schema = json.loads(shared(f"iglu/schemas/{SP}/payload_data/jsonschema/1-0-4").read_text())
    assert set(schema["items"]["properties"]) == BODY_PARAMETERS


def test_json_is_written_anew_with_its_digits(enrich):
    product = (
        '{"schema": "iglu:com.acme/product/jsonschema/1-0-0",\n\t"data": {"sku": "\\u00e9\\t\\ud83c", "price": 1.10}}'
    )
    wrapped = {"schema": f"iglu:{SP}/contexts/jsonschema/1-0-0", "data": ["?"]}
    (event,) = enrich(post({"cx": in_base64(json.dumps(wrapped).replace('"?"', product)), "co": "ignored"}))
    written = '{"schema":"iglu:com.acme/product/jsonschema/1-0-0","data":{"sku":"é\\t\ufffd","price":1.10}}'
    assert event["contexts"] == f'{{"schema":"iglu:{SP}/contexts/jsonschema/1-0-1","data":[{written}]}}'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "invalid json"),
        (wrap([entity("com.acme/product", json.loads("[" * 48 + "]" * 48))]), "deeper than 50"),
        ("[" * 200_000, "deeper than 50"),
        ("5", "INVALID_DATA_PAYLOAD"),
        (wrap(entity("a/b", {})), "schemaCriterion"),
        (wrap([]), "minItems"),
        (wrap([{"schema": "iglu:a/b/c/1-0-0"}]), "required"),
        (wrap([entity("../../x", {})]), "INVALID_IGLUURI"),
        (wrap([entity("a/b", {}, "1-0")]), "INVALID_SCHEMAVER"),
        (wrap([entity("a/b", {})]), "NotFound"),
        (
            wrap([entity("com.acme/product", {"sku": "x" * 600})]),
            '"path": "$.sku", "keyword": "maxLength", "targets": ["16"]',
        ),
        (wrap([entity("com.acme/visit", {"id": "no UUID"})]), "format"),
        (wrap([entity("com.acme/product", {"sku": "a", "price": 1})]).replace(":1}", ":1e999}"), "cannot be read"),
    ],
    ids=range(13),
)
def test_bad_json_fails_only_its_event_and_is_kept_whole(enrich, text, said):
    row, event = enrich(post({"co": text}, {}))
    assert (row["kind"], row["payload"]["enriched"]["contexts"], event["event"]) == (
        "schema_violations",
        text,
        "page_view",
    )
    assert said in json.dumps(row.messages)
