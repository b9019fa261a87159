"""The buffer, through the real command."""

import contextlib
import http.client
import json
import re
import resource
import shutil
import signal
import sqlite3

import pytest
import requests

from tests.support.collector import Collector
from tests.support.command import (
    DATA_ONLY,
    FAILURE_FILE,
    block,
    hcl,
    read_lines,
    route,
    step,
    use,
    wait_until,
)
from tests.support.journal import Journal, scripted
from tests.support.reporters import all_reporters, probe

QUICKLY = "retry {\n transient { delay_ms = 20 }\n setup { delay_ms = 20 }\n}\n"
PROBES = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'


def buffer(path="spool", **options):
    return f"buffer {{\n{hcl(path=path, **options)}}}\n"


def to(receiver, **options):
    return block("target", "http", hcl(url=receiver.url, batching={"max_concurrent_batches": 1}, **options))


def only_source(*arguments, **options):
    return scripted(*arguments, **options).split("target {")[0]


def size_of_spool(daemon):
    total = 0
    for path in (daemon.folder / "spool").glob("*"):
        with contextlib.suppress(FileNotFoundError):  # the daemon has just deleted it
            total += path.stat().st_size
    return total


@pytest.fixture
def sink(receiver):
    """It is down until `up` is set."""

    def answer(request):
        if not receiver.up:
            return 503
        receiver.arrived += json.loads(request.body)
        return 200

    receiver.up, receiver.arrived, receiver.answer = False, [], answer
    return receiver


@pytest.fixture
def backlog(daemon, sink):
    """Leaves the numbers from 0 in a buffer, in rows of their own."""

    def leave(count, number=signal.SIGTERM, padding=0):
        process = daemon.start(buffer() + to(sink) + PROBES + block("source", "http", 'url = "127.0.0.1:0"'))
        port = wait_until(lambda: re.search(r"name=source port=(\d+)", process.log()))[1]
        for text in map(str, range(count)):
            assert requests.post(f"http://127.0.0.1:{port}", " " * padding + text).status_code == 202
        process.send_signal(number)
        return daemon.finish(process)

    return leave


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_a_backlog_outlives_the_daemon_and_drains_in_order(daemon, sink, backlog, number, status):
    assert backlog(30, number=number).status == status
    sink.up = True
    done = daemon.run(buffer() + to(sink), b"30")
    assert (done.status, done.totals["buffered"], sink.arrived) == (0, 0, list(range(31)))
    assert (daemon.folder / "spool").stat().st_mode & 0o777 == 0o700


def test_the_source_is_acknowledged_while_one_route_is_down_and_the_others_go_on(daemon, sink):
    routes = route("ads", to(sink), extra=buffer()) + route("lake", block("target", "file", 'path = "lake"'))
    limits = "engine { max_in_flight_messages = 100 }\n"
    process = daemon.start(only_source([""], source="repeat = 5000\nper_read = 50") + routes + limits + QUICKLY)
    wait_until(lambda: len(Journal(daemon.folder)["ack"]) == 5000)
    assert (len(read_lines(daemon.folder / "lake")), process.poll()) == (5000, None)
    sink.up = True
    assert (daemon.finish(process).status, sink.arrived) == (0, list(range(5000)))


def test_a_clean_stop_repeats_nothing(daemon, sink):
    sink.up, usual = True, sink.answer
    sink.answer = lambda request: usual(request) if len(sink.arrived) < 100 else 503
    process = daemon.start(buffer() + to(sink))
    process.stdin.write(b"".join(b"%d\n" % number for number in range(300)))
    process.stdin.close()
    wait_until(lambda: "Retrying" in process.log())
    process.terminate()
    assert (process.wait(60), "buffered=200" in process.log()) == (0, True)
    sink.answer = usual
    assert (daemon.run(buffer() + to(sink)).status, sink.arrived) == (0, list(range(300)))


def test_a_routes_buffer_keeps_keys_and_headers_and_nothing_unmasked(daemon, sink):
    script = "def main(m):\n m.data, m.key, m.headers = b'1', 'k', {'X-A': 'b'}\n return m"
    (daemon.folder / "mask.py").write_text(script)
    steps, forwarding = step("python", script_path="mask.py"), 'failure_parser { format = "event_forwarding" }\n'
    process = daemon.start(route("ads", to(sink), steps, extra=buffer()) + forwarding)
    process.stdin.write(b"ann@example.com\n")
    process.stdin.flush()
    wait_until(lambda: sink.requests)
    process.kill()
    process.wait()
    assert not any(b"ann@" in path.read_bytes() for path in (daemon.folder / "spool").iterdir())
    sink.answer, invalid = lambda _: 400, {"rule": {"type": "invalid", "http_codes": [400]}}
    config = route("ads", to(sink, dynamic_headers=True, response_rules=invalid), steps, extra=buffer()) + forwarding
    assert (len(daemon.run(config).failures), sink.requests[-1].headers["X-A"]) == (1, "b")
    (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "old")
    (daemon.folder / "spool").rename(daemon.folder / "unused")
    replayed = daemon.run(route("ads", DATA_ONLY, steps, use("base64Encode"), extra=buffer()), b"", "replay", "old")
    assert (replayed.lines, (daemon.folder / "spool").exists()) == ([b"MQ=="], False)


def test_too_long_a_line_passes_through_it_to_the_failure_target(daemon):
    done = daemon.run(buffer() + DATA_ONLY + FAILURE_FILE, b"a\n" + b"x" * 17_000_000 + b"\nb\n")
    assert (done.lines, done.failures[0]["data"]["failure"]["actualSizeBytes"]) == ([b"a", b"b"], 17_000_000)


@pytest.mark.slow
def test_a_listener_is_ready_while_there_is_room_and_refuses_at_once_when_there_is_none(daemon, sink, statsd):
    sink.answer = lambda request: 200 if sink.up or b"iglu:" in request.body else 401
    setup = {"rule": {"type": "setup", "http_codes": [401]}}
    reporters = all_reporters(sink.url, statsd.address, "")
    rest = buffer(max_bytes=20_000) + to(sink, raw_body=True, response_rules=setup) + QUICKLY + reporters
    collector = Collector(daemon, rest, ack_timeout_ms=60_000)
    assert collector.ask("GET", "/i").status == 200
    wait_until(lambda: any(b"/alert/" in request.body and b"401" in request.body for request in sink.requests))
    assert probe(collector.process, "/ready")[0] == collector.ask("GET", "/sink-health").status == 200
    wait_until(lambda: collector.ask("GET", "/i?" + "x" * 2000).status == 503)
    assert collector.ask("GET", "/sink-health").status == 503
    assert "the buffer after the source is full" in probe(collector.process, "/ready")[1]
    metrics = dict(re.findall(r'snowbridge_buffer_(\w+){route=""} (.*)', probe(collector.process, "/metrics")[1]))
    assert (float(metrics["bytes"]) > 17_000, float(metrics["oldest_age_seconds"]) > 0) == (True, True)
    wait_until(lambda: any(name == "buffer_bytes" and value for name, value in statsd.values("g")))
    sink.up = True
    wait_until(lambda: collector.ask("GET", "/i").status == 200)


@pytest.mark.slow
def test_another_source_waits_for_room(daemon, sink):
    source = only_source([""], source="repeat = 5000\nper_read = 50")
    process = daemon.start(source + buffer(max_bytes=10_000) + to(sink) + QUICKLY)
    wait_until(lambda: len(sink.requests) > 4)
    assert 0 < len(Journal(daemon.folder)["read"]) < 1000
    sink.up = True
    assert (daemon.finish(process).status, sink.arrived) == (0, list(range(5000)))


def test_a_disk_that_refuses_writes_gives_503_and_then_recovers(daemon):
    collector = Collector(daemon, buffer() + block("target", "silent"), steps="", ack_timeout_ms=500)
    resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    answers = [collector.ask("GET", "/i").body for _ in range(2)]
    assert (b"not all written" in answers[0], b"too many" in answers[1]) == (True, True)
    resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: collector.ask("GET", "/i").status == 200)


@pytest.mark.slow
def test_a_target_that_cannot_be_opened_does_not_keep_a_listener_from_starting(daemon):
    collector = Collector(daemon, buffer() + block("target", "file", 'path = "later/out"'))
    assert collector.ask("GET", "/i").status == 200
    (daemon.folder / "later").mkdir()
    wait_until(lambda: read_lines(daemon.folder / "later" / "out"))


@pytest.mark.slow
def test_space_is_given_back_while_it_runs(daemon, sink):
    process = daemon.start(buffer() + to(sink) + QUICKLY)
    process.stdin.write((b'"' + b"x" * 50_000 + b'"\n') * 1000)
    process.stdin.flush()

    wait_until(lambda: size_of_spool(daemon) > 50_000_000)
    sink.answer = lambda _: sink.requests.clear() or 200
    wait_until(lambda: size_of_spool(daemon) < 200_000)


@pytest.mark.parametrize(
    ("max_bytes", "request_bytes"), [(20_000_000, 8300), (5_000_000, 5500), (40_000_000, 17_000), (20_000_000, 900_000)]
)
@pytest.mark.slow
def test_the_folder_stays_near_its_limit(daemon, sink, max_bytes, request_bytes):
    process = daemon.start(buffer(max_bytes=max_bytes) + to(sink) + block("source", "http", 'url = "127.0.0.1:0"'))
    port, largest = wait_until(lambda: re.search(r"name=source port=(\d+)", process.log()))[1], 0
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while True:
            connection.request("POST", "/", b"1" * request_bytes)
            (response := connection.getresponse()).read()
            largest = max(largest, size_of_spool(daemon))
            if response.status == 503:
                break
    assert 0.85 * max_bytes < largest < 1.1 * max_bytes


@pytest.mark.slow
def test_a_file_that_is_over_a_lowered_limit_shrinks_with_its_backlog(daemon, sink):
    process = daemon.start(buffer() + to(sink))
    process.stdin.write((b'"' + b"x" * 50_000 + b'"\n') * 400)
    process.stdin.flush()
    wait_until(lambda: size_of_spool(daemon) > 20_000_000)
    process.kill()
    process.wait()
    sink.answer = lambda request: (
        sink.arrived.extend(json.loads(request.body)) or (200 if len(sink.arrived) < 300 else 503)
    )
    daemon.start(buffer(max_bytes=10_000_000) + to(sink))
    wait_until(lambda: size_of_spool(daemon) < 11_000_000)


def test_a_damaged_row_is_set_aside_and_the_rest_flows(daemon, sink, backlog):
    backlog(5)
    with contextlib.closing(sqlite3.connect(daemon.folder / "spool" / "buffer.sqlite")) as database, database:
        database.execute("UPDATE groups SET body = ? WHERE id = 3", [b"flipped"])
    sink.up = True
    done = daemon.run(buffer() + to(sink), b"5")
    assert (done.status, sink.arrived, "Row 3 of the buffer" in done.stderr) == (0, [0, 1, 3, 4, 5], True)
    assert [one.read_bytes() for one in (daemon.folder / "spool" / "damaged").iterdir()] == [b"flipped"]


@pytest.mark.parametrize(("number", "is_cut"), [(0, False), (10, False), (19, False), (19, True)])
@pytest.mark.slow
def test_a_damaged_page_costs_only_its_own_rows(daemon, sink, backlog, number, is_cut):
    backlog(20, padding=5000)
    data = bytearray((path := daemon.folder / "spool" / "buffer.sqlite").read_bytes())
    start = data.rindex(b" " * 20 + b"%d\n" % number) // 16384 * 16384
    data[start : None if is_cut else start + 16384] = b"" if is_cut else bytes(16384)
    path.write_bytes(data)
    sink.up = True
    done = daemon.run(buffer() + to(sink), b"20")
    assert (done.status, "is damaged, so what can be read" in done.stderr, done.totals["buffered"]) == (0, True, 0)
    assert (sink.arrived == sorted(set(sink.arrived)), len(sink.arrived) >= 18, sink.arrived[-1]) == (True, True, 20)
    assert ("error" in daemon.run(buffer() + to(sink)).stderr, len(list(path.parent.glob("damaged/*")))) == (False, 1)


def test_a_folder_that_is_deleted_under_it_is_made_again(daemon, sink):
    process = daemon.start(buffer() + to(sink))
    process.stdin.write(b"1\n")
    process.stdin.flush()
    wait_until(lambda: sink.requests)
    shutil.rmtree(daemon.folder / "spool")
    wait_until(lambda: "was moved or deleted" in process.log())
    process.kill()
    process.wait()
    sink.up = True
    assert (daemon.run(buffer() + to(sink)).status, sink.arrived) == (0, [1])


@pytest.mark.slow
def test_folders_that_it_must_not_use(daemon, sink, backlog):
    first = Collector(daemon, buffer())
    assert "another daemon is using spool" in daemon.run(buffer()).cause
    first.process.kill()
    assert ". holds other files" in daemon.run(buffer(".")).cause
    assert "a folder of its own" in daemon.run(buffer() + route("a", DATA_ONLY, extra=buffer("./spool"))).stderr
    backlog(1)
    assert "holds messages of the buffer after the source" in daemon.run(route("a", DATA_ONLY, extra=buffer())).cause
    with contextlib.closing(sqlite3.connect(daemon.folder / "spool" / "buffer.sqlite")) as database:
        database.execute("PRAGMA user_version = 4")
    assert "has format 4, which needs a newer" in daemon.run(buffer()).cause


def test_other_commands_leave_it_alone(daemon):
    config = buffer() + route("a", DATA_ONLY, extra=buffer("own"))
    assert [daemon.run(config, b"a", *command).status for command in (["validate"], ["try", "-"])] == [0, 0]
    assert not any((daemon.folder / name).exists() for name in ("spool", "own"))
