import http.client
import json
import re
import signal
import time

import psutil
import pytest

from tests.support.command import DATA_ONLY, block, chain, free_port, hcl, is_gone, step, wait_until
from tests.support.reporters import probe

PROBES = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'


def config(count, source, receiver, *, steps="", extra="", **options):
    target = block("target", "http", hcl(url=receiver.url, **options))
    return f"engine {{ pipelines = {count} }}\n{source}{chain(steps)}{target}{block('failure_target', 'silent')}{extra}"


def listener(port):
    return block("source", "http", hcl(url=f"127.0.0.1:{port}", pre_termination_seconds=0))


def start(daemon, text):
    process = daemon.start(text + PROBES)
    wait_until(lambda: probe(process, "/ready")[0] == 200)
    return process


def post(port, numbers):
    """Each on a connection of its own, so that every pipeline gets some."""
    for number in numbers:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/", json.dumps({"n": number}))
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
    assert len(re.findall(r'pipeline has ended" pipeline=\d .* kept=[1-9]', done.stderr)) == 3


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


def test_when_one_pipeline_dies_all_stop(daemon, receiver):
    process = start(daemon, config(2, listener(free_port()), receiver))
    psutil.Process(process.pid).children()[-1].kill()
    assert re.fullmatch(r"Pipeline \d ended with signal 9, so all have stopped", daemon.finish(process).cause)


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
