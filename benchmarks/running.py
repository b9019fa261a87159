"""Runs one job once, and checks what came out."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks.enrichments import enrich_steps
from benchmarks.jobs import Job, is_tsv
from benchmarks.measure import Measurement, measure
from benchmarks.peers import start_peer
from tests.support.command import DATA_ONLY, EXECUTABLE, ROOT, block, chain, route

CACHE = ROOT / ".cache"
OURS = (EXECUTABLE,)
WITHOUT_ACCELERATOR = ("env", "SNOWBRIDGE_PY_ACCELERATOR=off", EXECUTABLE)


def events_file(count: int, kind: str = "events") -> Path:
    path = CACHE / f"{kind}-{count}.txt"
    # Vendors refuse old events.
    if not path.exists() or (kind.startswith("recent_") and time.time() - path.stat().st_mtime > 86_400):
        CACHE.mkdir(exist_ok=True)
        with (part := path.with_suffix(f".{os.getpid()}")).open("wb") as file:
            subprocess.run([sys.executable, "-m", f"benchmarks.make_{kind}", str(count)], stdout=file, check=True)
        part.rename(path)
    return path


def run_job(job: Job, usual_count: int, program: Sequence[str] = OURS, blocks: str = "") -> Measurement:
    count, repeats = max(int(usual_count * min(job.length, 1)), 1), max(int(job.length), 1)
    events, config = events_file(count, job.reads), CACHE / f"bench-{threading.get_ident()}.hcl"
    routes = "".join(route(f"r{number}", block("target", "silent")) for number in range(job.silent_routes))
    with start_peer(job.peer, events) as peer, enrich_steps(job.enrichments) as enriching:
        ends = routes or (peer.config if peer else "" if job.prints_keys else DATA_ONLY)
        config.write_text(chain(enriching + job.steps) + blocks + ends + block("failure_target", "silent"))
        command = list(job.command) or [*program, "--config", str(config)]
        result = measure(command, events, repeats, getattr(peer, "finished", None))
        config.unlink()
        if peer:
            result.lines, result.samples = peer.output()
    result.events = count * repeats
    with events.open("rb") as lines:
        expected = repeats * (sum(map(job.keeps, lines)) if job.keeps else count)
    if routes:
        is_right = re.findall(r'msg="Route r.*kept=(\d+)', result.log) == [str(expected)] * job.silent_routes
        run_job(replace(job, silent_routes=0, length=1), min(count, 1000), program)  # shows what the steps make
    else:
        kept = [line for line in result.samples if job.keeps and is_tsv(line)]
        is_right = result.lines == expected and bool(result.samples) and all(map(job.check, result.samples))
        is_right &= all(map(job.keeps or bool, kept))
    if not is_right:
        raise SystemExit(f"{job.name}: wrong output ({result.lines} lines, expected {expected})\n{result.log}")
    return result


def passes_untouched(job: Job, count: int = 200) -> bool:
    """Whether the job's check would be content with a program that only copies its input."""
    with events_file(count, job.reads).open("rb") as file, contextlib.suppress(ValueError, LookupError):
        lines = [line[:-1] for line in islice(file, count)]
        return all(map(job.keeps or bool, lines)) and (bool(job.silent_routes) or all(map(job.check, lines)))
    return False


def side_by_side(first: Callable[[], Measurement], second: Callable[[], Measurement]) -> float:
    """The CPU time of the first over that of the second. They run at once, so that the machine's drift hits both."""
    with ThreadPoolExecutor() as threads:
        one, other = threads.map(lambda run: run().cpu_seconds, [first, second])
    return one / other
