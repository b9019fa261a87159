import contextlib
import gzip
import http.client
import json
import re
import signal
import threading
import time
import zlib

import psutil
import pytest

from tests.support.command import DATA_ONLY, block, chain, free_port, hcl, is_gone, route, step, wait_until
from tests.support.reporters import probe

pytestmark = pytest.mark.slow

PROBES = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'


def config(count, source, receiver, *, steps="", extra="", **options):
    target = block("target", "http", hcl(url=receiver.url, **options))
    return f"engine {{ pipelines = {count} }}\n{source}{chain(steps)}{target}{block('failure_target', 'silent')}{extra}"


def listener(port):
    return block("source", "http", hcl(url=f"127.0.0.1:{port}", pre_termination_seconds=0))


def start(daemon, text, *arguments):
    process = daemon.start(text + PROBES, *arguments)
    wait_until(lambda: probe(process, "/ready")[0] == 200)
    return process


def post(port, numbers, padding=0):
    """Each on a connection of its own, so that every pipeline gets some."""
    for number in numbers:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/", json.dumps({"n": number, "padding": "x" * padding}))
        assert connection.getresponse().status == 202
        connection.close()


def arrived(receiver, key="n"):
    return sorted(item[key] for request in receiver.requests for item in json.loads(request.body) if key in item)


def test_a_port_is_shared_under_one_set_of_probes_signals_and_reloads(daemon, receiver):
    port = free_port()
    process = start(daemon, config(3, listener(port), receiver))
    post(port, range(60))
    metrics = probe(process, "/metrics")[1]
    assert "snowbridge_messages_read_total 60.0" in metrics
    assert 'snowbridge_route_messages_total{outcome="kept",route="default"} 60.0' in metrics
    assert re.findall(r"snowbridge_(?:state|info)\{.*\} ([1-9].*)", metrics) == ["1.0", "1.0"]
    assert "cannot listen" in daemon.run(config(2, listener(port), receiver)).stderr

    renaming = step("jq", jq_command="{m: .n}")
    for count, outcome, times in ((2, "changes the number of pipelines", 1), (3, "Reloaded the config", 3)):
        (daemon.folder / "config.hcl").write_text(config(count, listener(port), receiver, steps=renaming) + PROBES)
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: process.log().count(outcome) == times)  # noqa: B023
    post(port, range(30))

    for member in [process, *psutil.Process(process.pid).children()]:  # as systemd does
        member.terminate()
    done = daemon.finish(process)
    assert (done.status, done.totals["kept"]) == (0, 90)
    assert (arrived(receiver), arrived(receiver, "m")) == (list(range(60)), list(range(30)))
    assert len(re.findall(r'each route" pipeline=\d .*kept=[1-9]', done.stderr)) == 3


def test_fewer_pipelines_drain_every_part_of_a_buffer(daemon, receiver):
    port, buffer = free_port(), 'buffer {\n path = "spool"\n max_bytes = 1000000\n}\n'
    receiver.answer = lambda request: 503
    process = start(daemon, config(3, listener(port), receiver, extra=buffer))
    post(port, range(60))
    assert 'snowbridge_buffer_max_bytes{route=""} 1e+06' in probe(process, "/metrics")[1]
    members = psutil.Process(process.pid).children()
    process.kill()
    wait_until(lambda: all(map(is_gone, members)))
    receiver.requests.clear()
    receiver.answer = lambda request: 200
    process = start(daemon, config(1, listener(port), receiver, extra=buffer))
    wait_until(lambda: arrived(receiver) == list(range(60)))
    assert (process.log().count("Taking over"), list(daemon.folder.glob("spool/pipeline-*"))) == (2, [])


def test_an_archive_is_divided_and_the_rate_is_a_total(daemon, receiver):
    (daemon.folder / "in").mkdir()
    for number in range(24):
        (daemon.folder / "in" / f"{number}.txt").write_text(json.dumps({"n": number}))
    times = []
    receiver.answer = lambda request: times.append(time.monotonic()) or 200
    limits = {"max_requests_per_second": 12, "batching": {"max_batch_messages": 1}}
    text = config(2, block("source", "archive", hcl(url="in", checkpoint="progress")), receiver, **limits)
    done = daemon.run(text)
    assert (done.status, done.totals["read"], arrived(receiver)) == (0, 24, list(range(24)))
    assert times[-1] - times[0] > 21 / 12
    assert daemon.run(text).totals["read"] == 0


def test_more_pipelines_divide_a_backlog_that_is_more_than_one_share(daemon, receiver):
    port, buffer = free_port(), 'buffer {\n path = "spool"\n max_bytes = 100000\n}\n'
    receiver.answer = lambda request: 503
    process = start(daemon, config(1, listener(port), receiver, extra=buffer))
    post(port, range(60), padding=1000)
    process.kill()
    process.wait()
    process = start(daemon, config(2, listener(port), receiver, extra=buffer))
    post(port, range(60, 80))
    receiver.requests.clear()
    receiver.answer = lambda request: 200
    wait_until(lambda: set(arrived(receiver)) == set(range(80)))


def put_object(daemon, pipeline, data, ending="txt"):
    """Under a name that falls to this one of two pipelines."""
    (daemon.folder / "in").mkdir(exist_ok=True)
    name = next(name for number in range(99) if zlib.crc32((name := f"{number}.{ending}").encode()) % 2 == pipeline)
    (daemon.folder / "in" / name).write_bytes(data)


def as_lines(numbers):
    return b"".join(b'{"n": %d}\n' % number for number in numbers)


ARCHIVE, ONE_BY_ONE = block("source", "archive", hcl(url="in")), {"max_batch_messages": 1, "max_concurrent_batches": 1}


def test_a_broken_object_does_not_stop_the_other_pipelines(daemon, receiver):
    put_object(daemon, 0, gzip.compress(b"")[:-4], "gz")
    put_object(daemon, 1, as_lines(range(5000)))
    done = daemon.run(config(2, ARCHIVE, receiver))
    assert (done.status, done.cause, arrived(receiver)) == (1, "Pipeline 0 failed", list(range(5000)))


def test_a_pipeline_that_has_finished_still_counts_and_another_one_watches(daemon, receiver):
    put_object(daemon, 0, as_lines(range(7)))
    put_object(daemon, 1, as_lines([7]))
    receiver.answer = lambda request: 503 if b"7" in request.body and request.path != "/mended" else 200
    text = config(2, ARCHIVE, receiver, extra="retry {\n transient {\n max_attempts = 999\n }\n}\n")
    process = daemon.start(text + PROBES, "--watch")
    wait_until(lambda: len(set(arrived(receiver))) == 8)
    wait_until(
        lambda: (
            "snowbridge_messages_in_flight 1.0" in (metrics := probe(process, "/metrics")[1])
            and "read_total 8.0" in metrics
        )
    )
    (daemon.folder / "config.hcl").write_text(text.replace(receiver.url, f"{receiver.url}/mended") + PROBES)
    done = daemon.finish(process)
    assert (done.status, done.totals["kept"]) == (0, 8)


def test_a_reload_that_one_pipeline_refuses_is_taken_by_none(daemon, receiver):
    def text(port, path, **routes):
        routes = {"main": f"{receiver.url}/{path}"} | routes
        targets = "".join(route(name, block("target", "http", hcl(url=url))) for name, url in routes.items())
        engine = "engine {\n pipelines = 2\n shutdown_timeout_seconds = 2\n}\n"
        return engine + listener(port) + targets + block("failure_target", "silent")

    def reload(new, outcome):
        before = process.log().count(outcome)
        (daemon.folder / "config.hcl").write_text(new + PROBES)
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: process.log().count(outcome) == before + 2)

    def paths_taken(port):
        receiver.requests.clear()
        post(port, range(20))
        return {request.path for request in receiver.requests}

    old_port, new_port, released = free_port(), free_port(), threading.Event()
    process = start(daemon, text(old_port, "old", ads=f"{receiver.url}/ads"))
    receiver.answer = lambda request: 200 if request.path != "/ads" or released.wait(60) else 500
    with contextlib.closing(connection_to(member(process, 1), old_port)) as held:
        held.request("POST", "/", "{}")
        wait_until(lambda: "/ads" in {request.path for request in receiver.requests})
        reload(text(new_port, "new"), "The reload was refused")
        released.set()
    assert "pipeline 1 has refused it: the target of route ads did not drain" in process.log()
    assert paths_taken(old_port) == {"/old", "/ads"}
    reload(text(new_port, "new"), "Reloaded the config")
    assert paths_taken(new_port) == {"/new"}


def member(process, index):
    return next(one for one in psutil.Process(process.pid).children() if one.cmdline()[-1].startswith(f"{index}/"))


def connection_to(pipeline, port):
    while True:
        (connection := http.client.HTTPConnection("127.0.0.1", port)).request("GET", "/")
        connection.getresponse().read()
        if connection.sock.getsockname() in [tuple(one.raddr) for one in pipeline.net_connections()]:
            return connection
        connection.close()


def test_when_one_pipeline_dies_all_stop_and_a_first_signal_lets_them_drain(daemon, receiver):
    process, released = start(daemon, config(2, listener(port := free_port()), receiver)), threading.Event()
    receiver.answer = lambda request: released.wait(60) and 200
    with contextlib.closing(connection_to(member(process, 0), port)) as held:
        held.request("POST", "/", "{}")
        wait_until(lambda: receiver.requests)
        member(process, 1).kill()
        wait_until(lambda: "Starting graceful shutdown" in process.log())
        process.terminate()
        time.sleep(0.3)
        released.set()
        assert held.getresponse().status == 202
    assert daemon.finish(process).cause == "Pipeline 1 ended with signal 9, so all have stopped"


def test_a_pipeline_that_hangs_does_not_keep_the_daemon_from_stopping(daemon, receiver):
    text = config(2, listener(free_port()), receiver).replace("= 2 }", "= 2\n shutdown_timeout_seconds = 1\n}")
    process = start(daemon, text.replace("engine {", "engine {\n"))
    member(process, 1).suspend()
    process.terminate()
    assert daemon.finish(process).cause == "Pipeline 1 ended with signal 9, so all have stopped"


def test_a_config_from_a_pipe_is_refused(daemon, receiver):
    done = daemon.run(None, config(2, ARCHIVE, receiver).encode(), "--config", "/dev/stdin")
    assert (done.status, "it must be a file and not a pipe" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DATA_ONLY, "this source cannot be divided"),
        (listener(1), "the target writes to stdout"),
        (listener(1) + block("target", "silent") + block("failure_target", "file", 'path = "f"'), "writes to a file"),
    ],
)
def test_what_cannot_be_divided_is_refused(daemon, text, cause):
    done = daemon.run("engine { pipelines = 2 }\n" + text, b"", "validate")
    assert (done.status, cause in done.stderr) == (1, True)


def test_the_closing_totals_leave_out_what_a_buffer_delivered_during_the_stop(daemon, receiver):
    port, may_answer = free_port(), threading.Event()
    receiver.answer = lambda request: may_answer.wait(60) and 200
    process = start(daemon, config(2, listener(port), receiver, extra='buffer { path = "spool" }\n'))
    post(port, [1])
    wait_until(lambda: receiver.requests)
    process.terminate()
    wait_until(lambda: probe(process, "/ready")[1] == "stopping")
    may_answer.set()
    totals = daemon.finish(process).totals
    assert (totals["kept"], totals["buffered"]) == (1, 0)
