import base64
import contextlib
import http.client
import uuid
from http.cookies import SimpleCookie

import pytest

from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.payload import decode_payload
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, free_port, hcl, read_lines, step, wait_until
from tests.support.journal import GATED

TP2 = "/com.snowplowanalytics.snowplow/tp2"
ID = str(uuid.uuid4())


class Collector:
    def __init__(self, daemon, rest=DATA_ONLY, **options):
        self._port = free_port()
        source = block("source", "collector", hcl(url=f"127.0.0.1:{self._port}", **options))
        self._process = daemon.start(source + chain(step("base64Encode")) + FAILURE_FILE + rest)
        wait_until(lambda: "Listening" in self._process.log())

    def ask(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
            response = connection.getresponse()
            response.body = response.read()
            response.cookie = SimpleCookie(response.headers["Set-Cookie"] or "").get("sp")
            return response

    @property
    def payloads(self):
        return [decode_payload(base64.b64decode(line)) for line in read_lines(self._process.out)]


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


def test_routes(daemon):
    collector = Collector(daemon)
    pixel, preflight = (
        collector.ask("GET", "/i?e=pv&page=" + "x" * 30_000, Cookie="sp=junk"),
        collector.ask("OPTIONS", "/a/b/c"),
    )
    assert (pixel.body[:6], len(pixel.body), pixel.headers["Content-Type"]) == (b"GIF89a", 43, "image/gif")
    assert uuid.UUID(pixel.cookie.value) == uuid.UUID(collector.payloads[0].network_user_id)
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
        ["X_Forwarded_For", "x_real_ip", "Forwarded", "CF_Connecting_IP", "CloudFront_Viewer_Address"], "192.0.2.7"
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


def test_large_requests(daemon):
    collector = Collector(daemon)
    assert collector.ask("POST", TP2, b"x" * MIB).status == 200
    assert b"size_violation" in read_lines(daemon.folder / "failed-events.jsonl")[0]
    assert (collector.ask("POST", TP2, Content_Length=str(2 * MIB + 1)).status, collector.payloads) == (413, [])


@pytest.mark.parametrize("room", [1, 100])
def test_without_a_write_the_answer_is_503(daemon, room):
    collector = Collector(daemon, GATED + f"engine {{ max_in_flight_messages = {room} }}", ack_timeout_ms=300)
    answer = collector.ask("POST", TP2, b"{}", Origin="https://shop.test")
    assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (503, "https://shop.test")
    assert [collector.ask("GET", path).status for path in ("/health", "/sink-health")] == [
        200,
        503 if room == 1 else 200,
    ]
