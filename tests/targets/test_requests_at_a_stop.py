"""At a stop or a reload, a request that has been sent gets its answer, and a wait for a turn ends at once."""

import fcntl
import itertools
import signal
import subprocess
import termios
import threading
import time

import pytest

from tests.support.command import FAILURE_FILE, block, hcl, route, wait_until
from tests.support.receiver import Receiver
from tests.support.vendors import Ga4
from tests.support.vendors.events import event_id, page_view

pytestmark = pytest.mark.slow

COUNT = 5


class Throttling:
    """A server that keeps its first answer back, refuses the second request for 300 s, and stores all the others."""

    def __init__(self, server):
        self.url, self.may_answer, self._stored = server.url, threading.Event(), []
        self._numbers, server.answer = itertools.count(), self._answer

    def _answer(self, request):
        if (number := next(self._numbers)) == 1:
            return 429, b"", {"Retry-After": 300}
        self._stored.append(request.body)
        if number == 0:
            self.may_answer.wait(60)
        return 204

    @property
    def counts(self):
        return [b"".join(self._stored).count(event_id(number).encode()) for number in range(COUNT)]


@pytest.fixture
def servers():
    with Receiver() as first, Receiver() as second:
        yield Throttling(first), Throttling(second)


def config(servers, timeout_millis=60_000):
    options = {"request_timeout_in_millis": timeout_millis, "batching": {"max_batch_messages": 1}}
    with Ga4() as mock:
        ga4 = mock.target_block(url=servers[0].url, **options)
    http = block("target", "http", hcl(url=servers[1].url, raw_body=True, **options))
    routes = [route(name, f'buffer {{ path = "{name}" }}\n{one}') for name, one in {"ga4": ga4, "http": http}.items()]
    return "".join(routes) + FAILURE_FILE + "engine { shutdown_timeout_seconds = 200 }\n"


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), "little")


def start_throttled(daemon, servers):
    """Each route gets a request in flight, one that waits for its retry, and some that wait for their turn."""
    process = daemon.start(config(servers), stdin=subprocess.PIPE)

    def give(numbers):
        process.stdin.write(b"".join(page_view(number) + b"\n" for number in numbers))
        process.stdin.flush()

    give(range(2))
    wait_until(lambda: process.log().count("Throttle target write error") == 2)
    give(range(2, COUNT))
    wait_until(lambda: not unread_bytes(process.stdin))
    return process


def answer_after(seconds, servers):
    """The time is longer than what a write gets that has no time limit of its own."""
    time.sleep(seconds)
    for server in servers:
        server.may_answer.set()


def test_a_stop_during_a_throttle_repeats_nothing(daemon, servers):
    process = start_throttled(daemon, servers)
    process.terminate()
    answer_after(6.5, servers)
    assert daemon.finish(process, seconds=60).status == 0
    assert [sum(server.counts) for server in servers] == [1, 1]
    assert daemon.run(config(servers), b"").status == 0
    assert [server.counts for server in servers] == [[1] * COUNT] * 2


def test_a_reload_during_a_throttle_repeats_nothing(daemon, servers):
    process = start_throttled(daemon, servers)
    (daemon.folder / "config.hcl").write_text(config(servers, timeout_millis=50_000))
    process.send_signal(signal.SIGHUP)
    answer_after(4, servers)
    wait_until(lambda: all(0 not in server.counts for server in servers))
    process.terminate()
    assert daemon.finish(process, seconds=60).status == 0
    assert [server.counts for server in servers] == [[1] * COUNT] * 2


def test_a_stop_during_a_reload_that_waits_for_an_answer_repeats_nothing(daemon, servers):
    process = start_throttled(daemon, servers)
    (daemon.folder / "config.hcl").write_text(config(servers, timeout_millis=50_000))
    process.send_signal(signal.SIGHUP)
    time.sleep(4)  # Nothing shows that the reload has begun to wait. An earlier stop must work too.
    process.terminate()
    answer_after(1, servers)
    done = daemon.finish(process, seconds=60)
    assert done.status == 0
    assert "keeps running" not in done.stderr
    assert daemon.run(config(servers), b"").status == 0
    assert [server.counts for server in servers] == [[1] * COUNT] * 2
