"""`make soak`: steady traffic with everything on, to see whether anything grows and whether every event arrives."""

import contextlib
import http.client
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from statistics import median

import click
import psutil
import pyarrow.parquet as pq

from benchmarks.jobs import COLLECTOR, ENRICHMENT, MASKING, opensnowcat
from benchmarks.make_events import AGENTS
from tests.support.command import (
    ROOT,
    Command,
    block,
    chain,
    free_port,
    hcl,
    own_mb,
    read_lines,
    route,
    step,
    wait_until,
)
from tests.support.events import entity, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, SP, body
from tests.support.receiver import Receiver
from tests.support.reporters import StatsdServer, all_reporters, probe, sentry_dsn

_PER_REQUEST, _REQUESTS_PER_SECOND, _RELOAD_SECONDS, _PARTS = 20, 10, 300, 6
_SCRIPT = 'function main(i) { if (i.Data.txn_id % 100 === 2) throw "no"; return i; }'
_SECRET = b"example.com"


def _config(port, sink_url, version):
    shared = chain(
        step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path=str(COLLECTOR / "enrichments")),
        opensnowcat("tsv", MASKING),
        step("scrub", detect={"email": "redact", "ip": "anonymize_ip", "card": "redact", "phone": "redact"}),
    )
    scripts = [
        step("jsEnrichment", script=ENRICHMENT),
        step("python", script_path=str(ROOT / "benchmarks" / "steps.py"), function="shout_app_id"),
        step("js", snowplow_mode=True, script=_SCRIPT),
        step("jq", jq_command="{txn_id, app_id, user_id, page_url, contexts_com_acme_user_1}"),
    ]
    skipped = [f"iglu:{SP}/ua_parser_context/jsonschema/*-*-*"]
    lake = hcl(url="lake", format="parquet", schemas_path=EXAMPLE_SCHEMAS, skip_schemas=skipped, max_file_seconds=30)
    return (
        block("source", "collector", hcl(url=f"127.0.0.1:{port}", pre_termination_seconds=0))
        + 'buffer { path = "spool" }\n'
        + shared
        + route(
            "api",
            block("target", "http", hcl(url=f"{sink_url}/{version}")),
            *scripts,
            extra='buffer { path = "own" }\n',
        )
        + route("lake", block("target", "archive", lake))
        + block("failed_events_target", "file", 'path = "failed.tsv"').replace("{\n", "{\ntransform {}\n", 1)
        + block("failure_target", "file", 'path = "failures"')
    )


def _event(rng, number):
    """Of each hundred, the second is invalid and the third fails in a script."""
    address = f"user{rng.randrange(10**7)}@example.com"
    user = entity("com.acme/user", {"email": 5 if number % 100 == 1 else address, "plan": "plus"})
    url = f"https://shop.test/{rng.randrange(10**7)}?utm_source=news" + f"&to={address}" * (number % 10 == 5)
    agent = f"{rng.choice(AGENTS[:3])[2]} Build/{rng.randrange(1000)}"
    return PAGE_VIEW | {"tid": str(number), "aid": "shop", "uid": address, "url": url, "ua": agent, "co": wrap([user])}


class _Sink:
    def __init__(self, receiver):
        self.numbers, self.leaks, self._receiver = Counter(), 0, receiver
        receiver.answer = self._answer

    def _answer(self, request):
        self._receiver.requests.clear()
        self.numbers.update(item["txn_id"] for item in json.loads(request.body) if item["app_id"] == "SHOP")
        self.leaks += request.body.count(_SECRET)
        return 200


def _sample(daemon):
    family = [main := psutil.Process(daemon.pid), *main.children()]
    return {
        "MB, all processes": sum(map(own_mb, family)),
        "MB, the main process": own_mb(main),
        "processes": len(family),
        "file descriptors": sum(process.num_fds() for process in family),
        "threads": sum(process.num_threads() for process in family),
        "tasks": float(re.search(r"^snowbridge_tasks (.*)", probe(daemon, "/metrics")[1], re.MULTILINE)[1]),
    }


def _drive(daemon, port, seconds, reload):
    """Returns the number of events, and the samples."""
    connection, start, samples, rng = (
        http.client.HTTPConnection("127.0.0.1", port),
        time.monotonic(),
        [],
        random.Random(1),
    )
    for number in count():
        if number % (5 * _REQUESTS_PER_SECOND) == 0:
            connection.close()  # so that connections come and go too
            with contextlib.suppress(psutil.NoSuchProcess):  # one that a reload has started
                samples.append(_sample(daemon))
        if number % (_RELOAD_SECONDS * _REQUESTS_PER_SECOND) == 10 * _REQUESTS_PER_SECOND:
            reload(number)
        if time.monotonic() - start > seconds:
            return number * _PER_REQUEST, samples
        time.sleep(max(start + number / _REQUESTS_PER_SECOND - time.monotonic(), 0))
        events = [_event(rng, number * _PER_REQUEST + at) for at in range(_PER_REQUEST)]
        connection.request("POST", f"/{SP}/tp2", body(*events))
        with connection.getresponse() as response:
            assert (response.status, response.read()) == (200, b"ok")
    return None


def _wrong_counts(folder, sink, sent):
    """For each destination: the events that it lacks, has twice or must not have; and the addresses that it holds."""

    def wrong(found, *absent):
        expected = Counter(number for number in range(sent) if number % 100 not in absent)
        return (found - expected).total() + (expected - found).total()

    in_lake, leaks = Counter(), sink.leaks
    for table in map(pq.read_table, folder.glob("lake/**/*.parquet")):
        in_lake.update(table["txn_id"].to_pylist())
        leaks += (
            str(table.select(["user_id", "page_url", "contexts_com_acme_user_1"]).to_pydict()).encode().count(_SECRET)
        )
    failed = read_lines(folder / "failed.tsv")
    return {
        "wrong at the API": wrong(sink.numbers, 1, 2),
        "wrong in the lake": wrong(in_lake, 1),
        "wrong among failed events": wrong(Counter(int(line.split(b"\t")[7]) for line in failed), 0, *range(2, 100)),
        "failure records too many": len(read_lines(folder / "failures")) - sum(n % 100 in (1, 2) for n in range(sent)),
        "addresses in clear": leaks + b"".join(failed).count(_SECRET),
    }


@click.command()
@click.option("--minutes", default=60.0, show_default=True)
def main(minutes):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api, reports = stack.enter_context(Receiver()), stack.enter_context(Receiver())
        statsd = stack.enter_context(contextlib.closing(StatsdServer()))
        command, port, sink = Command(folder), free_port(), _Sink(api)
        stack.callback(command.kill_all)
        reporters = all_reporters(reports.url, statsd.address, sentry_dsn(reports), seconds=5)

        def reload(version):
            """Of a target alone, since new workers would hide a leak in the old ones."""
            (folder / "config.hcl").write_text(_config(port, api.url, version) + reporters)
            daemon.send_signal(signal.SIGHUP)

        daemon = command.start(_config(port, api.url, 0) + reporters)
        wait_until(lambda: "name=source" in daemon.log() or daemon.poll() is not None)
        assert daemon.poll() is None, daemon.log()
        command.start(None, "tap", "--pid", str(daemon.pid), stdout=subprocess.DEVNULL)
        sent, samples = _drive(daemon, port, 60 * minutes, reload)
        wait_until(
            lambda: sum(map(float, re.findall(r"buffer_messages{.*} (.*)", probe(daemon, "/metrics")[1]))) == 0, 90
        )
        daemon.terminate()
        done, wrong = command.finish(daemon), _wrong_counts(folder, sink, sent)
    print(f"{sent:,} events and {done.stderr.count('Reloaded the config')} reloads; status {done.status}; {wrong}\n")
    ends = [f"{minutes * (part + 1) / _PARTS:g}" for part in range(_PARTS)]
    print(f"| median until minute | {' | '.join(ends)} |\n| ---" + " | --:" * _PARTS + " |")
    is_flat, length = True, len(samples) // _PARTS
    for name in samples[0]:
        medians = [median(one[name] for one in samples[at * length : (at + 1) * length]) for at in range(_PARTS)]
        print(f"| {name} | " + " | ".join(f"{value:.0f}" for value in medians) + " |")
        is_flat &= medians[-1] <= 1.02 * medians[_PARTS // 2] + 2  # caches fill in the first half
    sys.exit(0 if is_flat and not done.status and not any(wrong.values()) else 1)


if __name__ == "__main__":
    main()
