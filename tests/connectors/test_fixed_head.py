"""The client for many small POSTs sends and reads what the ordinary client does."""

import asyncio
import gzip
import ssl

import pytest

from snowbridge_py.connectors.http import client, fixed_head
from snowbridge_py.connectors.http.client import SUCCESSES, HttpClient
from snowbridge_py.connectors.http.fixed_head import FixedHeadClient
from snowbridge_py.plugin import HttpUrl
from tests.support.certificates import Certificates
from tests.support.receiver import Receiver, Stall

HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer key"}
NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def exchanges(server, answers, is_fixed, *, tls=NO_AUTHORITIES, headers=HEADERS, seconds=30):
    """Posts twice, since a connection that is left in a bad state shows in the next request."""
    url = HttpUrl(f"{server.url}/in?key=a%2Fb")

    async def post():
        one = FixedHeadClient(tls, seconds, url, headers) if is_fixed else HttpClient(tls, seconds)
        responses = [await one.post(url, body, headers, SUCCESSES) for body in (b"first", b"second" * 100_000)]
        await one.close()
        return responses

    server.requests.clear()
    server.answer_in_turn(*answers)
    return asyncio.run(post()), [(one.path, dict(one.headers), one.body) for one in server.requests]


@pytest.mark.parametrize(
    "answer",
    [
        204,
        (429, b"slow down", {"Retry-After": 7}),
        (200, gzip.compress(b"packed", mtime=0), {"Content-Encoding": "gzip"}),
        (200, b"not packed", {"Content-Encoding": "gzip"}),
        (200, b"x" * 3_000_000),
        (302, b"", {"Location": "/login"}),
        b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\nup to the end",
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut",
        b"not HTTP\r\n\r\n",
        None,
    ],
    ids=lambda answer: repr(answer)[:40],
)
def test_both_clients_make_the_same_of_an_answer(receiver, answer):
    responses, requests = exchanges(receiver, [answer], True)
    assert (responses, requests) == exchanges(receiver, [answer], False)
    assert (responses[1].status, len(requests)) == (200, 2)


def test_a_late_answer_is_not_taken_for_that_of_the_next_request(receiver):
    (late, following), _ = exchanges(receiver, [Stall(b"HTTP/1.1 500"), 201], True, seconds=0.5)
    assert (late.status, "deadline exceeded" in late.body, following.status in (0, 201)) == (0, True, True)


def test_a_redirect_that_keeps_the_body_is_followed(receiver):
    responses, requests = exchanges(receiver, [(308, b"", {"Location": "/new"})] * 2, True)
    assert ([one.status for one in responses], requests[2][::2]) == ([200, 200], ("/new", b"first"))


def test_a_certificate_is_checked(tmp_path):
    files = Certificates(tmp_path)
    with Receiver(tls=files.server_context()) as server:
        responses, requests = exchanges(server, [], True)
        assert ("x509: " in responses[0].body, requests) == (True, [])
        responses, _ = exchanges(server, [], True, tls=ssl.create_default_context(cafile=files.ca_file))
        assert [one.status for one in responses] == [200, 200]


def test_a_proxy_is_used(receiver, monkeypatch):
    with Receiver() as proxy:
        for module in (client, fixed_head):
            monkeypatch.setattr(module, "proxy_of", lambda _: proxy.url)
        exchanges(receiver, [], True)
        assert (len(proxy.requests), receiver.requests) == (2, [])


def test_a_header_with_a_line_break_is_not_sent(receiver):
    assert exchanges(receiver, [], True, headers={"A": "b\r\nC: d"})[1] == []
