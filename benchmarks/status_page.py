"""Measures what the status page costs a daemon that has three routes, of which one is stuck with a full queue."""

import json
import tempfile
from pathlib import Path

import psutil

from tests.support.command import Command, block, chain, free_port, hcl, route, step, wait_until
from tests.support.reporters import probe

_WAITING = 5000
_REQUESTS = 300
# An open page asks every 3 s. The daemon glances at its counters every 2 s, which is a small part of an answer's work.
_ANSWERS_PER_SECOND = 1 / 3 + 1 / 2


def share_of_a_core() -> float:
    """Return the CPU time of an open page and its history, which does not depend on the rate of messages."""
    steps = step("jq", jq_command=".")
    down = block("target", "http", hcl(url=f"http://127.0.0.1:{free_port()}"))
    routes = route("down", down, steps) + "".join(route(name, block("target", "silent"), steps) for name in "ab")
    config = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\nretry {\n transient { max_attempts = 0 }\n}\n'
    with tempfile.TemporaryDirectory() as folder:
        command = Command(Path(folder))
        try:
            process = command.start(config + chain(steps) + routes)
            process.stdin.write(b"{}\n" * _WAITING)
            process.stdin.flush()
            wait_until(lambda: f"{_WAITING:,} messages wait" in probe(process, "/status")[1])
            daemon = psutil.Process(process.pid)
            before = sum(daemon.cpu_times()[:2])
            for _ in range(_REQUESTS):
                if json.loads(probe(process, "/status")[1])["trunk"][0]["total"] != _WAITING:
                    raise SystemExit("the status page gave a wrong count")
            return float(sum(daemon.cpu_times()[:2]) - before) / _REQUESTS * _ANSWERS_PER_SECOND
        finally:
            command.kill_all()
