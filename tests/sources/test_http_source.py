import contextlib
import gzip
import http.client
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.command import DATA_ONLY, block, hcl, read_lines, wait_until
from tests.support.journal import Journal

GATED = block("target", "scripted", 'gate = "open"')


class Server:
    def __init__(self, daemon, rest=DATA_ONLY, **options):
        self.process = daemon.start(block("source", "http", hcl(url="127.0.0.1:0", **options)) + rest)
        self.port = int(wait_until(lambda: re.search(r"port=(\d+)", self.process.log()))[1])

    def post(self, body, path="/", method="POST", **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
            return connection.getresponse().status

    def send(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection

    @property
    def lines(self):
        return read_lines(self.process.out)


def head(length, more=b""):
    return b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n%b\r\n" % (length, more)


def test_each_line_is_a_message_and_is_written_before_the_answer(daemon):
    server = Server(daemon)
    assert (server.post(b"a\r\n\n[1, 2]"), server.lines) == (202, [b"a", b"[1, 2]"])
    assert server.post(b"") == server.post(gzip.compress(b"b"), Content_Encoding="gzip") == 202
    assert server.lines[2:] == [b"b"]


@pytest.mark.parametrize(("path", "statuses"), [("/in", [202, 404, 404]), ("/in/", [404, 202, 404])])
def test_paths_and_methods(daemon, path, statuses):
    server = Server(daemon, path=path)
    assert [server.post(b"a", asked) for asked in ("/in?x=1", "/in/deep", "/inner")] == statuses
    assert server.post(None, path, "GET") == 405


def test_a_refused_request_delivers_nothing(daemon):
    server = Server(daemon, request_batch_limit=2, max_body_bytes=100, read_timeout_ms=500)
    assert server.post(b"a\nb\nc") == 400
    assert server.post(iter([b"a\n", b"x" * 99])) == 413
    assert server.post(gzip.compress(b"a\n" + b"x" * 30_000), Content_Encoding="gzip") == 413
    assert server.post(gzip.compress(b"a\nb")[:-9], Content_Encoding="gzip") == 400
    assert server.post(b"a", Content_Encoding="br") == 415
    assert server.post(b"not gzip", Content_Encoding="gzip") == 400
    with server.send(head(10**12) + b"a\n") as huge, server.send(head(50) + b"a\n") as slow:
        assert (huge.recv(12), slow.recv(12)) == (b"HTTP/1.1 413", b"HTTP/1.1 408")
    with server.send(b"POST / HTTP/1.1\r\nHo") as silent:
        assert silent.recv(12) == b""
    server.send(head(50) + b"a\n").close()
    assert (server.post(b"y\n" + b"z" * 98), server.lines) == (202, [b"y", b"z" * 98])
    assert "Traceback" not in server.process.log()


def test_a_sender_that_waits_to_continue(daemon):
    with Server(daemon).send(head(1, b"Expect: 100-continue\r\n")) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"a")
        assert connection.recv(12) == b"HTTP/1.1 202"


def test_an_unwritten_message_gets_503_and_then_there_is_no_room(daemon):
    server = Server(daemon, GATED + "engine { max_in_flight_messages = 1 }", ack_timeout_ms=300)
    assert server.post(b"a") == 503
    with server.send(head(50)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 503"
    (daemon.folder / "open").touch()
    wait_until(lambda: server.post(b"b") == 202)


def test_an_open_request_finishes_at_shutdown(daemon):
    server = Server(daemon, GATED, ack_timeout_ms=60_000)
    answer = ThreadPoolExecutor().submit(server.post, b"a")
    wait_until(lambda: Journal(daemon.folder)["try target"])
    server.process.terminate()
    wait_until(lambda: "Starting graceful shutdown" in server.process.log())
    (daemon.folder / "open").touch()
    assert (answer.result(), daemon.finish(server.process).status) == (202, 0)


def test_it_outlasts_an_outage_of_the_target_by_default(daemon):
    target = block("target", "scripted", hcl(answers={"a": ["transient"] * 8}))
    assert Server(daemon, target + "retry {\n transient { delay_ms = 1 }\n}").post(b"a") == 202


def test_addresses_that_cannot_be_used(daemon):
    assert "not a URL" in daemon.run(block("source", "http", 'url = "http://localhost:9000"')).stderr
    done = daemon.run(block("source", "http", hcl(url=f"127.0.0.1:{Server(daemon).port}")))
    assert (done.status, done.stderr.count("\n")) == (1, 2)
    assert "already in use" in done.stderr
