"""The time from writing an event to the daemon's stdin until its request reaches a server on loopback."""

import re
import subprocess
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.jobs import TO_JSON
from benchmarks.measure import ENVIRONMENT
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.event import Event
from tests.support.command import block, chain, hcl, wait_until
from tests.support.receiver import Receiver, Request

_NUMBER = BY_NAME["txn_id"].index


def latencies_ms(executable: str, events: Path, per_second: int, seconds: int) -> list[float]:
    """Sorted. Each counts from when its event was due, so a sender that is held up hides nothing."""
    with events.open("rb") as file:
        sample = [Event.parse(line[:-1]) for line in islice(file, 1000)]
    numbered = zip(range(per_second * seconds + 1), cycle(sample))
    first, *lines = (event.with_texts({_NUMBER: str(number)}).to_tsv() + b"\n" for number, event in numbered)
    arrivals: dict[int, float] = {}

    def answer(request: Request) -> int:
        now = time.perf_counter()
        receiver.requests.clear()
        arrivals.update((int(number), now) for number in re.findall(rb'"txn_id":(\d+)', request.body))
        return 200

    with Receiver() as receiver:
        receiver.answer = answer
        config = events.with_name("latency.hcl")
        config.write_text(
            'log_level = "warning"\n' + chain(TO_JSON.steps) + block("target", "http", hcl(url=receiver.url))
        )
        with subprocess.Popen([executable, "-c", config], stdin=subprocess.PIPE, env=ENVIRONMENT, bufsize=0) as daemon:
            daemon.stdin.write(first)  # it is not counted: it waits for the daemon to start
            wait_until(lambda: arrivals)
            start, sent = time.perf_counter(), 0
            while sent < len(lines):
                time.sleep(max(start + sent / per_second - time.perf_counter(), 0))
                due = int((time.perf_counter() - start) * per_second) + 1
                daemon.stdin.write(b"".join(lines[sent:due]))
                sent = max(sent, due)
    if daemon.returncode or len(arrivals) != len(lines) + 1:
        raise SystemExit(f"latency: {len(arrivals) - 1} of {len(lines)} events arrived")
    return sorted((arrivals[at + 1] - start - at / per_second) * 1000 for at in range(len(lines)))
