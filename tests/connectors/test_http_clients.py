"""Everything that makes HTTP requests treats proxies, certificates and .netrc alike."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.connectors.http.status_line import StatusReader
from snowbridge_py.support.network import proxy_for
from tests.support.certificates import Certificates
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, step, wait_until
from tests.support.events import entity, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, post, put_enrichment, resolver_file
from tests.support.receiver import Receiver

pytestmark = pytest.mark.slow

PAYLOAD = base64.b64encode(post({"co": wrap([entity("a/b", {})])}))


def target(folder, url):
    return block("target", "http", hcl(url=url, raw_body=True))


def webhook(folder, url):
    return f"monitoring {{\n webhook {{\n{hcl(endpoint=url)} }}\n}}\n"


def registry(folder, url):
    (folder / "resolver.json").write_text(resolver_file(url))
    return chain(step("base64Decode"), step("enrich", resolver_path="resolver.json")) + DATA_ONLY


def data_file(folder, url):
    put_enrichment(folder / "on", "referer_parser", {"internalDomains": [], "uri": url, "database": "list.json"})
    return chain(step("base64Decode"), step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path="on")) + DATA_ONLY


@pytest.fixture(params=[target, webhook, registry, data_file])
def start(request, daemon):
    def start(url, **env):
        (daemon.folder / ".netrc").write_text("default login netrc password leaked\n")
        config = request.param(daemon.folder, url) + FAILURE_FILE
        process = daemon.start(config, env={"HOME": str(daemon.folder)} | env)
        process.stdin.write(PAYLOAD + b"\n")
        process.stdin.flush()
        return process

    return start


def first_request(server):
    return wait_until(lambda: server.requests)[0]


@pytest.mark.parametrize(("scheme", "asked"), [("http", "http://sink.invalid/in"), ("https", "sink.invalid:443")])
def test_the_proxy_gets_its_own_credentials_and_no_others(start, receiver, scheme, asked):
    receiver.answer = lambda _: 502
    start(f"{scheme}://sink.invalid/in", **{f"{scheme.upper()}_PROXY": receiver.url.replace("http://", "me:pw@")})
    request = first_request(receiver)
    assert request.path.startswith(asked)
    assert (request.headers["Proxy-Authorization"], request.headers["Authorization"]) == ("Basic bWU6cHc=", None)


def test_ssl_cert_file_is_trusted_and_neither_netrc_nor_a_proxy_is_used_for_loopback(start, receiver, tmp_path):
    files = Certificates(tmp_path)
    with Receiver(tls=files.server_context()) as server:
        start(server.url, SSL_CERT_FILE=files.ca_file, HTTPS_PROXY=receiver.url)
        assert (first_request(server).headers["Authorization"], receiver.requests) == (None, [])


def test_an_unknown_authority_is_refused(start, tmp_path):
    files = Certificates(tmp_path)
    with Receiver(tls=files.server_context()) as server:
        process = start(server.url, REQUESTS_CA_BUNDLE=files.ca_file)
        wait_until(lambda: "x509: " in process.log())
    assert server.requests == []


def test_a_proxys_200_for_the_tunnel_is_no_delivery(daemon, receiver):
    receiver.answer = lambda _: b"HTTP/1.1 200 Connection established\r\n\r\n"
    retry = "retry = " + json.dumps({"transient": {"delay_ms": 1, "max_attempts": 1}})
    done = daemon.run(target(None, "https://sink.invalid") + retry, b"1", env={"HTTPS_PROXY": receiver.url})
    assert (done.status, {request.method for request in receiver.requests}) == (1, {"CONNECT"})


def test_a_webhook_is_not_repeated_after_a_2xx_status(daemon, receiver):
    receiver.answer = lambda _: b"HTTP/1.1 200 OK\r\nno colon\r\n\r\n"
    done = daemon.run(webhook(None, receiver.url))
    assert (len(receiver.requests), "failed to send" in done.stderr) == (1, False)


def test_which_hosts_use_the_proxy(monkeypatch):
    for name in ("https_proxy", "no_proxy", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", ".inner.invalid, 192.0.2.0/24")
    direct = ["https://a.inner.invalid", "https://192.0.2.7", "https://localhost", "https://[::1]", "http://a.invalid"]
    assert [proxy_for(url) for url in ["https://a.invalid", *direct]] == ["http://proxy.invalid", *[None] * 5]


@given(
    interim=st.lists(st.sampled_from([b"HTTP/1.1 100\r\n\r\n", b"HTTP/1.1 103 Hints\nA: HTTP/1.1 200 OK\n\n"])),
    status=st.integers(200, 599),
    rest=st.binary(),
    size=st.integers(1, 100),
)
def test_the_final_status_is_read_once_however_it_arrives(interim, status, rest, size):
    data, seen = b"%bHTTP/1.1 %d %bHTTP/1.1 200 OK\r\n" % (b"".join(interim), status, rest), []
    reader = StatusReader(seen.append)
    for at in range(0, len(data), size):
        reader.feed(data[at : at + size])
    assert seen == [status]
