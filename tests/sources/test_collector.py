import base64
import json
import signal
import uuid

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.payload import ENVELOPE_TEXTS, SCHEMA, Envelope, Payload, decode_payload, encode_payload
from tests.support.certificates import Certificates
from tests.support.collector import TP2, Collector
from tests.support.command import block, chain, free_port, hcl, read_lines, step, wait_until
from tests.support.events import columns_of
from tests.support.journal import GATED
from tests.support.payloads import EXAMPLE_SCHEMAS, body

pytestmark = pytest.mark.slow

ID = str(uuid.uuid4())


def test_a_post_is_recorded_before_it_is_answered(daemon):
    collector = Collector(
        daemon, paths={"/a": TP2}, cookie={"domains": ["op.test", "shop.test"], "fallback_domain": "f.test"}
    )
    headers = {"Origin": "https://www.shop.test:8443", "Cookie": f'sp={ID}; odd="x"; b=1', "Content_Type": "Text/Plain"}
    answer = collector.ask(
        "POST", "/a?x=%7C|", b"\xff{", X_Forwarded_For="192.0.2.7, 10.0.0.1", User_Agent="é".encode(), **headers
    )
    (payload,) = collector.payloads
    assert (answer.status, answer.body, answer.headers["Access-Control-Allow-Origin"]) == (
        200,
        b"ok",
        headers["Origin"],
    )
    assert (payload.path, payload.querystring, payload.body, payload.user_agent) == (TP2, "x=%7C|", "\ufffd{", "é")
    assert (payload.ip_address, payload.hostname, payload.network_user_id) == ("192.0.2.7", "127.0.0.1", ID)
    assert (f"Cookie: sp={ID};b=1" in payload.headers, payload.headers[-1]) == (True, "text/plain")
    attributes = {
        "domain": "shop.test",
        "path": "/",
        "max-age": "31536000",
        "secure": True,
        "httponly": True,
        "samesite": "None",
    }
    assert (answer.cookie.value, {key: value for key, value in answer.cookie.items() if value}) == (ID, attributes)
    assert collector.ask("GET", "/i").cookie["domain"] == "f.test"


@given(st.lists(st.text(max_size=5), min_size=10, max_size=10), st.lists(st.text(max_size=5), max_size=3))
def test_an_envelope_gives_the_bytes_of_the_plain_encoder(texts, headers):
    *fields, text = texts
    envelope = Envelope(7, [line.encode() for line in headers], tuple(field.encode() for field in fields))
    named = {name: field or None for name, field in zip([*ENVELOPE_TEXTS, "body"], texts, strict=True)}
    payload = Payload(**named, timestamp=7, encoding="UTF-8", headers=headers, schema=SCHEMA)
    assert envelope.around(text.encode()) == encode_payload(payload)


def test_routes(daemon):
    collector = Collector(daemon)
    pixel, preflight = (
        collector.ask("GET", "/i?e=pv&page=" + "x" * 30_000, Cookie="sp=junk"),
        collector.ask("OPTIONS", "/a/b/c"),
    )
    assert (pixel.body[:6], len(pixel.body), pixel.headers["Content-Type"]) == (b"GIF89a", 43, "image/gif")
    assert str(uuid.UUID(pixel.cookie.value, version=4)) == collector.payloads[0].network_user_id
    allowed = [preflight.headers[f"Access-Control-Allow-{name}"] for name in ("Origin", "Credentials", "Headers")]
    assert allowed == ["*", "true", "Content-Type, SP-Anonymous"]
    routes = {
        "HEAD /ice.png": 200,
        "GET /health": 200,
        "GET /sink-health": 200,
        "GET /": 404,
        "POST /i": 405,
        "PUT /a/b": 405,
    }
    routes |= {"GET /r/tp2?u=http://a": 404, f"GET /a/b?nuid={ID}": 200}
    assert {route: collector.ask(*route.split()).status for route in routes} == routes
    assert [(p.path, p.network_user_id == ID) for p in collector.payloads[1:]] == [("/ice.png", False), ("/a/b", True)]


def test_anonymous_tracking_and_opting_out(daemon):
    collector = Collector(daemon, opt_out_cookie={"name": "dnt", "value": "1|yes"})
    addresses = dict.fromkeys(
        ["X_Forwarded_For", "x_real_ip", "Forwarded", "CF_Connecting_IP", "CloudFront_Viewer_Address", "Remote_Addr"],
        "192.0.2.7",
    )
    known = collector.ask("GET", "/i", SP_Anonymous="*", Cookie=f"sp={ID}; dnt=10", **addresses)
    assert (known.cookie["max-age"], collector.ask("GET", f"/i?nuid={ID}", SP_Anonymous="*").cookie) == ("0", None)
    opted_out = collector.ask("POST", TP2, b"{}", Cookie="dnt=yes")
    assert (opted_out.status, opted_out.cookie, len(collector.payloads)) == (200, None, 2)
    assert {(p.ip_address, p.network_user_id) for p in collector.payloads} == {("unknown", str(uuid.UUID(int=0)))}
    assert ("192.0.2.7" in repr(collector.payloads), ID in repr(collector.payloads[0])) == (False, False)


def test_redirects_go_only_to_listed_hosts(daemon):
    collector = Collector(daemon, redirect_hosts=["shop.test"])
    answer = collector.ask("GET", "/r/tp2?u=https://Shop.test/%C3%A9%3Fa%3D%2520%0D")
    assert (answer.status, answer.headers["Location"]) == (302, "https://Shop.test/%C3%A9?a=%20%0D")
    for url in [
        "",
        "//shop.test",
        "https://shop.test.evil.test",
        "https://shop.test@evil.test",
        "https://evil.test%5C@shop.test",
        "https://shop.test/%0AX:1",
    ]:
        assert collector.ask("GET", f"/r/tp2?u={url}").status == 400
    assert len(collector.payloads) == 1


def test_large_requests_that_cannot_be_split(daemon):
    collector = Collector(daemon)
    assert [collector.ask("POST", TP2, b"x" * size).status for size in (MIB, 3 * MIB)] == [200, 200]
    records = map(json.loads, read_lines(daemon.folder / "failed-events.jsonl"))
    assert [len(decode_payload(base64.b64decode(one["data"]["payload"])).body) for one in records] == [MIB, 3 * MIB]
    assert (collector.ask("POST", TP2, Content_Length=str(64 * MIB + 1)).status, collector.payloads) == (413, [])


@pytest.mark.parametrize(("options", "limit"), [({}, MIB), ({"batching": {"max_message_bytes": 100_000}}, 75_000)])
def test_a_full_queue_is_split_for_the_collectors_limit_or_the_targets(daemon, options, limit):
    collector = Collector(daemon, block("target", "file", hcl(path="out", **options)))
    events = [{"e": "pv", "eid": str(number), "page": "é" * 500} for number in range(10_000)]
    assert collector.ask("POST", TP2, body(*events), Cookie=f"sp={ID}").status == 200
    records = list(map(base64.b64decode, read_lines(daemon.folder / "out")))
    payloads = list(map(decode_payload, records))
    assert [event for payload in payloads for event in json.loads(payload.body)["data"]] == events
    assert (max(map(len, records)) <= limit, {payload.network_user_id for payload in payloads}) == (True, {ID})


@pytest.mark.parametrize("odd", [{"page": "cut \ud83d"}, {"co": "0," * 300}], ids=["half an emoji", "many commas"])
def test_odd_events_do_not_keep_a_queue_from_being_split(daemon, odd):
    collector = Collector(daemon)
    assert collector.ask("POST", TP2, body(*[{"url": "u" * 200} | odd] * 10_000)).status == 200
    assert sum(len(json.loads(payload.body)["data"]) for payload in collector.payloads) == 10_000


def test_the_answers_that_operators_choose(daemon):
    root = {"headers": {"Location": "https://shop.test/privacy"}}
    options = {"root_response": root, "hsts": {}, "cors_max_age_seconds": -1, "cookie": {"client_name": "sp_js"}}
    collector = Collector(daemon, redirect_hosts=["shop.test"], **options)
    robots, home, missing = (collector.ask("GET", path) for path in ("/robots.txt", "/", "/nothing"))
    assert robots.body.split(b"\n\n")[1] == b"User-agent: Googlebot\nDisallow: /"
    assert (home.status, home.headers["Location"], collector.payloads) == (302, "https://shop.test/privacy", [])
    assert missing.headers["Strict-Transport-Security"] == "max-age=31536000; includeSubDomains"
    assert collector.ask("OPTIONS", TP2).headers["Access-Control-Max-Age"] == "-1"
    answer = collector.ask("GET", "/r/tp2?u=https://shop.test/%3Fid%3D%24%7BSP_NUID%7D", Cookie=f"sp={ID}")
    main, client = answer.headers.get_all("Set-Cookie")
    assert (answer.headers["Location"], main) == (
        f"https://shop.test/?id={ID}",
        client.replace("_js", "") + "; HttpOnly",
    )
    expired = collector.ask("GET", "/i", Cookie=f"sp={ID}", SP_Anonymous="*").headers.get_all("Set-Cookie")
    assert ["Max-Age=0" in cookie for cookie in expired] == [True, True]


@pytest.mark.parametrize(
    ("options", "address"),
    [
        ({}, "198.51.100.1"),
        ({"trusted_proxies": 0}, "127.0.0.1"),
        ({"trusted_proxies": 1}, "192.0.2.2"),
        ({"trusted_proxies": 2}, "192.0.2.1"),
        ({"trusted_proxies": 4}, "127.0.0.1"),
        ({"client_ip_header": "X-Client"}, "2001:db8::1"),
        ({"client_ip_header": "Absent"}, "127.0.0.1"),
    ],
)
def test_enrich_agrees_with_the_chosen_address(daemon, options, address):
    collector = Collector(daemon, steps=chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS)), **options)
    headers = {"X_Forwarded_For": "198.51.100.1, 192.0.2.1, 192.0.2.2", "X_Client": "2001:db8::1"}
    collector.ask("GET", "/i?e=pv&p=web&tv=1", Forwarded="for=198.51.100.2", **headers)
    assert columns_of(read_lines(collector.process.out)[0])["user_ipaddress"] == address


def test_tls_beside_a_redirect(daemon):
    files, port = Certificates(daemon.folder), free_port()
    tls = {"cert_file": files.server_file, "key_file": files.server_file, "url": f"127.0.0.1:{port}", "redirect": True}
    collector = Collector(daemon, tls=tls)
    wait_until(lambda: collector.process.log().count("Listening") == 2)
    answer = requests.post(f"http://127.0.0.1:{collector.port}{TP2}?a=%2F", b"sent", verify=files.ca_file)
    assert (answer.status_code, answer.url) == (200, f"https://127.0.0.1:{port}{TP2}?a=%2F")
    assert ([payload.body for payload in collector.payloads], collector.ask("GET", "/health").status) == (["sent"], 200)


def test_after_sigterm_it_goes_on_while_health_fails(daemon):
    collector = Collector(daemon, pre_termination_seconds=3)
    collector.process.terminate()
    wait_until(lambda: collector.ask("GET", "/health").status == 503)
    answer = collector.ask("GET", "/i")
    assert (answer.status, answer.headers["Connection"], collector.process.wait(60)) == (200, "close", 0)


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGTERM, signal.SIGINT]])
def test_ctrl_c_does_not_wait_for_a_load_balancer(daemon, signals):
    process = Collector(daemon, pre_termination_seconds=1000).process
    for number in signals:
        process.send_signal(number)
        wait_until(lambda: "Stopping in" in process.log() or "shutdown" in process.log())
    assert process.wait(60) == 0


def test_a_redirect_happens_even_if_it_cannot_be_recorded(daemon):
    collector = Collector(daemon, GATED, redirect_hosts=["shop.test"], ack_timeout_ms=100)
    assert collector.ask("GET", "/r/tp2?u=https://shop.test").status == 302


@pytest.mark.parametrize("room", [1, 100])
def test_without_a_write_the_answer_is_503(daemon, room):
    collector = Collector(daemon, GATED + f"engine {{ max_in_flight_messages = {room} }}", ack_timeout_ms=300)
    answer = collector.ask("POST", TP2, b"{}", Origin="https://shop.test")
    assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (503, "https://shop.test")
    assert [collector.ask("GET", path).status for path in ("/health", "/sink-health")] == [
        200,
        503 if room == 1 else 200,
    ]
