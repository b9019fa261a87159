"""What ordinary and hostile visitors send to a listener."""

import contextlib
import gzip
import http.client
import itertools
import resource
import signal
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.connectors.http.request_heads import RequestHeads
from tests.support.collector import TP2, Collector
from tests.support.command import DATA_ONLY, block, chain, free_port, hcl, read_lines, step, wait_until
from tests.support.events import columns_of, entity, wrap
from tests.support.journal import GATED, Journal
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, body, resolver_file

pytestmark = pytest.mark.slow

ENRICH = chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS))


def statuses(connection, count):
    answers = b""
    while answers.count(b"HTTP/1.1 ") < count and (more := connection.recv(65536)):
        answers += more
    return [int(answer[:3]) for answer in answers.split(b"HTTP/1.1 ")[1:]]


@pytest.fixture
def many_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 2000), before[1]))
    with contextlib.ExitStack() as connections:
        yield connections.enter_context
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_large_headers_are_recorded_up_to_the_limit(daemon):
    collector = Collector(daemon)
    many = {f"X_{number}": "v" * 100 for number in range(300)}
    assert collector.ask("GET", "/i", Cookie="consent=" + "c" * 70_000, **many).status == 200
    assert sum(map(len, collector.payloads[0].headers)) > 100_000
    refused = collector.ask("GET", "/i", Origin="https://shop.test", Cookie="c" * 140_000)
    assert (refused.status, refused.headers["Access-Control-Allow-Origin"]) == (400, "https://shop.test")


def test_raw_bytes_in_the_query_are_recorded_wherever_the_request_stands(daemon):
    collector = Collector(daemon, steps=ENRICH)
    get = "GET /i?e=pv&p=web&tv=1&page=Käse und Brot HTTP/1.1\r\nHost: a\r\nX-Odd: a\x01b\r\n c\r\n".encode()
    get += b"User-Agent: a\r\nuser-agent: b\r\nContent-Encoding: UTF-8\r\n\r\n"
    events = body(PAGE_VIEW | {"page": "post"}).encode()
    head = f"POST {TP2} HTTP/1.1\r\nHost: a\r\n".encode()
    with collector.send(get + head + b"Content-Length: %d\r\n\r\n%b" % (len(events), events) + get) as connection:
        assert statuses(connection, 3) == [200] * 3
        connection.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(events), events))
        assert statuses(connection, 1) == [200]
        connection.sendall(get)
        assert statuses(connection, 1) == [200]
    titles = [columns_of(line)["page_title"] for line in read_lines(collector.process.out)]
    assert titles == ["Käse und Brot", "post"] * 2 + ["Käse und Brot"]


def test_the_http_source_takes_them_too(daemon):
    process = daemon.start(block("source", "http", hcl(url=f"127.0.0.1:{(port := free_port())}")) + DATA_ONLY)
    wait_until(lambda: "Listening" in process.log())
    request = f"POST /?from=Köln HTTP/1.1\r\nHost: a\r\nCookie: {'c' * 20_000}\r\nContent-Length: 2\r\n\r\nä"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(request.encode())
        assert (statuses(connection, 1), read_lines(process.out)) == ([202], ["ä".encode()])


@given(st.lists(st.tuples(st.booleans(), st.binary(max_size=8) | st.just(b"\xe4\r\n\r\n")), max_size=4), st.data())
def test_only_heads_change_however_the_bytes_arrive(requests, data):
    def stream(odd_letter):
        head = b"POST /%b HTTP/1.1\r\ncontent-LENGTH: %d\r\n\r\n%b"
        return b"".join(head % (odd_letter * is_odd, len(text), text) for is_odd, text in requests)

    sent, heads = stream(b"\xe4"), RequestHeads(100, 100)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(sent)), max_size=6)) | {0, len(sent)})
    assert b"".join(heads.feed(sent[start:end]) for start, end in itertools.pairwise(cuts)) == stream(b"%E4")
    assert (len(heads.sizes), heads.is_in_request) == (len(requests), False)


def test_the_short_cut_records_and_answers_as_aiohttp_does(daemon):
    collector = Collector(daemon, hsts={}, trusted_proxies=1, cookie={"domains": ["shop.test"], "client_name": "js"})
    headers = ["Origin: https://a.shop.test", "user-AGENT: a: b", "X-Forwarded-For: 192.0.2.1, 192.0.2.2"]
    headers += ["SP-Anonymous: *", "Content-Type: Text/Plain", "Connection: Keep-Alive", "Referer: r", "X-A:  b "]
    taken = []

    def outcome(request, last_piece):
        """Only a request that arrives whole can take the short cut."""
        with collector.send(request[: len(request) - last_piece]) as connection:
            time.sleep(0.02 * bool(last_piece))
            connection.sendall(request[len(request) - last_piece :])
            (answer := http.client.HTTPResponse(connection)).begin()
            taken.append("Server" not in answer.headers)
            lines = sorted(pair for pair in answer.getheaders() if pair[0] not in ("Date", "Server"))
            return answer.status, lines, answer.read(), msgspec.structs.replace(collector.payloads[-1], timestamp=0)

    @settings(max_examples=60)
    @given(
        st.sampled_from(["GET /i", "GET /a/b/", f"POST {TP2}", "POST /a/../b", "POST /i"]),
        st.text("a=&%?+|#", max_size=5),
        st.lists(st.sampled_from(headers), unique=True),
        st.binary(max_size=5),
    )
    def check(start, query, chosen, data):
        lines = [f"{start}?{query} HTTP/1.1", "Host: c.test:80", f"Content-Length: {len(data)}", *chosen]
        request = "\r\n".join([*lines, f'Cookie: sp={uuid.UUID(int=7)}; odd="x"', "", ""]).encode() + data
        assert outcome(request, 0) == outcome(request, len(data) + 1)

    check()
    assert 10 < sum(taken) < len(taken) - 10


def test_a_request_that_follows_a_short_cut_is_answered_after_it(daemon):
    collector = Collector(daemon, GATED, ack_timeout_ms=60_000)
    with collector.send(b"GET /i HTTP/1.1\r\nHost: a\r\n\r\n") as connection:
        wait_until(lambda: Journal(daemon.folder)["try target"])
        connection.sendall(b"GET /nothing HTTP/1.1\r\nHost: a\r\n\r\n")
        (daemon.folder / "open").touch()
        assert statuses(connection, 2) == [200, 404]


def test_idle_connections_leave_room_for_workers_and_real_requests(daemon, many_files):
    start = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))}
    collector = Collector(daemon, start=start)
    idle = [many_files(collector.send(b"")) for _ in range(1100)]
    assert (collector.ask("GET", "/i").status, len(collector.payloads), idle[0].recv(1)) == (200, 1, b"")
    idle[-1].sendall(b"GET /i HTTP/1.1\r\nHost: a\r\n\r\n")
    assert statuses(idle[-1], 1) == [200]


def test_heads_that_never_end_take_bounded_memory(daemon, many_files):
    collector = Collector(daemon, read_timeout_ms=60_000)
    for headers in [7] * 1000 + [120] * 100:
        many_files(collector.send(b"GET /i HTTP/1.1\r\n" + (b"X-Large: " + b"x" * 16_000 + b"\r\n") * headers))
    assert (collector.ask("GET", "/i").status, collector.peak_mb() < 200) == (200, True)


def test_a_client_that_reads_no_answers_is_closed_like_an_idle_one(daemon):
    collector = Collector(daemon, max_connections=1)
    with collector.send(b"") as deaf:
        deaf.settimeout(1)
        with contextlib.suppress(TimeoutError):
            deaf.sendall(b"GET /robots.txt HTTP/1.1\r\nHost: a\r\n\r\n" * 1_000_000)
        assert collector.ask("GET", "/i").status == 200


def test_a_stalled_upload_gives_way_to_a_smaller_one(daemon):
    collector, size = Collector(daemon), 64 * 2**20
    with collector.send(
        b"POST /a/b HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%b" % (size, bytes(size - 1))
    ) as big:
        time.sleep(0.5)
        assert collector.ask("POST", TP2, body(*[{"url": "u" * 1000}] * 2200)).status == 200
        assert statuses(big, 1) == [408]


def test_a_silent_connection_lasts_until_the_idle_timeout(daemon):
    collector = Collector(daemon, read_timeout_ms=100, idle_timeout_seconds=3)
    with collector.send(b"") as silent, collector.send(b"GET /i HT") as slow:
        assert slow.recv(1) == b""
        silent.sendall(b"GET /i HTTP/1.1\r\nHost: a\r\n\r\n")
        assert statuses(silent, 2) == [200]


def test_small_requests_that_become_a_great_deal_take_bounded_memory(daemon):
    collector = Collector(
        daemon, block("target", "silent"), ENRICH.replace("{", "{\nworker_pool = 2", 1), ack_timeout_ms=100_000
    )
    packed = gzip.compress(body(*[PAGE_VIEW] * 3500).encode())
    headers = {"Content_Encoding": "gzip", "User_Agent": "u" * 1000, "Referer": "https://a/?" + "r" * 4000}
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: collector.ask("POST", TP2, packed, **headers).status, range(8)))
    assert (answers, collector.peak_mb() < 400) == ([200] * 8, True)
    collector.process.send_signal(signal.SIGINT)
    assert daemon.finish(collector.process).totals["kept"] == 28_000


@pytest.mark.parametrize("answer", [403, (200, b"<html>")])
def test_an_unknown_schema_at_a_static_registry_is_a_bad_row(daemon, receiver, answer):
    receiver.answer = lambda _: answer
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url).replace(', "apikey": "k3y"', ""))
    collector = Collector(daemon, steps=chain(step("enrich", resolver_path="resolver.json")), ack_timeout_ms=60_000)
    assert collector.ask("POST", TP2, body(PAGE_VIEW | {"co": wrap([entity("a/b", 1)])}, PAGE_VIEW)).status == 200
    (row,) = read_lines(daemon.folder / "failed-events.jsonl")
    assert (b"ResolutionError" in row, len(read_lines(collector.process.out))) == (True, 1)
