"""`make soak`: steady traffic through every kind of script, to see whether anything grows."""

import contextlib
import http.client
import re
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from statistics import median

import click
import psutil

from benchmarks.jobs import ENRICHMENT, MASKING, opensnowcat
from tests.support.command import ROOT, Command, block, chain, free_port, hcl, step, wait_until
from tests.support.events import shop_events
from tests.support.receiver import Receiver
from tests.support.reporters import StatsdServer, all_reporters, probe, sentry_dsn

_PER_REQUEST, _REQUESTS_PER_SECOND = 25, 20
_STEPS = chain(
    step("jsEnrichment", script=ENRICHMENT),
    opensnowcat("tsv", MASKING),
    step("python", script_path=str(ROOT / "benchmarks" / "steps.py"), function="shout_app_id"),
    step("js", snowplow_mode=True, script='function main(i) { if (i.Data.app_id === "BLOG") throw "no"; return i; }'),
    step("jq", jq_command="{app_id, event_id, page_url}"),
)


def _sample(daemon):
    family = [main := psutil.Process(daemon.pid), *main.children()]
    return {
        "MB": sum(process.memory_info().rss for process in family) / 1e6,
        "file descriptors": sum(process.num_fds() for process in family),
        "threads": sum(process.num_threads() for process in family),
        "tasks": float(re.search(r"^snowbridge_tasks (.*)", probe(daemon, "/metrics")[1], re.MULTILINE)[1]),
    }


def _drive(daemon, port, sink, seconds):
    events = [*shop_events(5000), b"not an event"]
    bodies = cycle([b"\n".join(events[at : at + _PER_REQUEST]) for at in range(0, len(events), _PER_REQUEST)])
    connection, start, samples = http.client.HTTPConnection("127.0.0.1", port), time.monotonic(), []
    for number, body in enumerate(bodies):
        if number % (5 * _REQUESTS_PER_SECOND) == 0:
            connection.close()  # so that connections come and go too
            sink.requests.clear()
            samples.append(_sample(daemon))
        if time.monotonic() - start > seconds:
            break
        time.sleep(max(start + number / _REQUESTS_PER_SECOND - time.monotonic(), 0))
        connection.request("POST", "/", body)
        with connection.getresponse() as response:
            assert (response.status, response.read()) == (202, b"")
    return samples


@click.command()
@click.option("--minutes", default=15.0, show_default=True)
def main(minutes):
    with tempfile.TemporaryDirectory() as folder, Receiver() as sink, contextlib.closing(StatsdServer()) as statsd:
        command, port = Command(Path(folder)), free_port()
        config = (
            block("source", "http", hcl(url=f"127.0.0.1:{port}")) + _STEPS + block("target", "http", hcl(url=sink.url))
        )
        config += block("failure_target", "http", hcl(url=sink.url))
        daemon = command.start(config + all_reporters(sink.url, statsd.address, sentry_dsn(sink), seconds=5))
        try:
            wait_until(lambda: "name=source" in daemon.log())
            samples = _drive(daemon, port, sink, 60 * minutes)
            daemon.terminate()
            done = command.finish(daemon)
        finally:
            command.kill_all()
    print(f"{done.totals['read']:,} events. Medians of each fifth of the run:\n")
    print("| | 1 | 2 | 3 | 4 | 5 |\n| ---" + " | --:" * 5 + " |")
    is_flat, fifth = done.status == 0, len(samples) // 5
    for name in samples[0]:
        medians = [median(sample[name] for sample in samples[at * fifth : (at + 1) * fifth]) for at in range(5)]
        print(f"| {name} | " + " | ".join(f"{value:.0f}" for value in medians) + " |")
        is_flat &= medians[-1] <= 1.05 * medians[1] + 2  # the first fifth warms up
    sys.exit(0 if is_flat else 1)


if __name__ == "__main__":
    main()
