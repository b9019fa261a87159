"""What is measured beside the rates of the jobs."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, median

from benchmarks.collector import bare_rate, collector_rate
from benchmarks.erasure import erasure_cost
from benchmarks.jobs import JQ, ONE_ROUTE, PAGE_VIEWS, THREE_ROUTES, TO_JSON, is_page_view
from benchmarks.lake import commit_seconds
from benchmarks.latency import latencies_ms, to_clickhouse, to_postgresql
from benchmarks.measure import ENVIRONMENT
from benchmarks.peers import start_reporters
from benchmarks.running import CACHE, events_file, run_job, side_by_side
from benchmarks.status_page import share_of_a_core
from tests.support.command import EXECUTABLE, block, chain, hcl
from tests.support.databases import postgresql_programs

Figures = Iterator[tuple[str, str]]
# Two pipelines get half of these each.
_OBJECTS = [f"{name}.tsv" for name in "01289a"]


def spread(values: Iterable[float], form: str) -> str:
    found = sorted(values)
    return f"{median(found):{form}}" + f" ({found[0]:{form}} to {found[-1]:{form}})" * (len(found) > 1)


def collector_figures(count: int, rounds: int, released: str) -> Figures:
    if not shutil.which("wrk"):
        yield "the collector", "left out, since wrk is not installed"
        return
    pairs = [(collector_rate(CACHE), bare_rate(CACHE)) for _ in range(rounds)]
    yield "the collector with a buffer, requests a second", spread((ours for ours, _ in pairs), ",.0f")
    yield "the same, as a share of a bare aiohttp handler's", spread((ours / bare for ours, bare in pairs), ".0%")


def latency_figures(count: int, rounds: int, released: str) -> Figures:
    for per_second, executable, whose in (
        (100, EXECUTABLE, ""),
        (100, released, " in the release"),
        (5000, EXECUTABLE, ""),
    ):
        waits = latencies_ms(executable, events_file(count), per_second, seconds=10)
        yield f"latency to HTTP at {per_second:,} a second{whose}: median; 99%; longest", _percentiles(waits)


def postgresql_figures(count: int, rounds: int, released: str) -> Figures:
    if postgresql_programs():
        waits = latencies_ms(EXECUTABLE, events_file(count), 100, seconds=10, to=to_postgresql)
        yield "until a query of PostgreSQL finds an event, at 100 a second: median; 99%; longest", _percentiles(waits)


def clickhouse_figures(count: int, rounds: int, released: str) -> Figures:
    waits = latencies_ms(EXECUTABLE, events_file(count), 100, seconds=10, to=to_clickhouse)
    yield "until a query of ClickHouse finds an event, at 100 a second: median; 99%; longest", _percentiles(waits)


def _percentiles(waits: list[float]) -> str:
    return f"{median(waits):.1f} ms; {waits[len(waits) * 99 // 100]:.1f} ms; {waits[-1]:.0f} ms"


def pipeline_figures(count: int, rounds: int, released: str) -> Figures:
    events = events_file(count)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, events.open("rb") as lines:
        expected, config = len(_OBJECTS) * sum(map(is_page_view, lines)), Path(folder, "config.hcl")
        for name in _OBJECTS:
            Path(folder, name).hardlink_to(events)

        def seconds(pipelines: int, cores: str) -> float:
            source = block("source", "archive", hcl(url=folder, glob="*.tsv"))
            silent = block("target", "silent") + block("failure_target", "silent")
            config.write_text(f"engine {{ pipelines = {pipelines} }}\n{source}{chain(PAGE_VIEWS + JQ.steps)}{silent}")
            start, command = time.perf_counter(), ["taskset", "--cpu-list", cores, EXECUTABLE, "--config", config]
            log = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True).stderr
            if re.findall(r" kept=(\d+)", log)[-1] != str(expected):
                raise SystemExit(f"pipelines: expected {expected} events\n{log}")
            return time.perf_counter() - start

        yield "two pipelines on two cores, times one on one core", f"{seconds(1, '0') / seconds(2, '0,1'):.2f}"


def growth_figures(count: int, rounds: int, released: str) -> Figures:
    part, once = max(count // 40, 1), replace(TO_JSON, length=10)
    for name, job in (("as many", replace(once, length=100)), ("as large", replace(once, reads="large_events"))):
        usual, tenfold = run_job(once, part), run_job(job, part)
        growth = f"{tenfold.seconds / usual.seconds:.1f} times; {tenfold.peak_mb:.0f} MB"
        yield f"events ten times {name}: time; peak memory", growth


def overhead_figures(count: int, rounds: int, released: str) -> Figures:
    three, one = partial(run_job, THREE_ROUTES, count), partial(run_job, ONE_ROUTE, count)
    yield "CPU time of three routes, times one", spread((side_by_side(three, one) for _ in range(rounds)), ".2f")
    plain = partial(run_job, replace(TO_JSON, length=5), count)
    with start_reporters() as blocks:
        costs = [1 - side_by_side(plain, partial(plain, blocks=blocks)) for _ in range(rounds)]
    yield "rate lost with all reporters on, their start-up included", spread(costs, ".0%")
    yield "seconds from start to exit, for one line and no config", spread((_start_up() for _ in range(9)), ".2f")


def lake_figures(count: int, rounds: int, released: str) -> Figures:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        seconds = commit_seconds(Path(folder))
    for name, own in (("a day", seconds.after_a_day), ("a simulated year", seconds.after_a_year)):
        yield f"CPU-seconds of an Iceberg commit after {name}: mean; most", f"{mean(own):.2f}; {max(own):.2f}"
    yield "the mean after a year, times that after a day", f"{seconds.ratio:.2f}"


def erasure_figures(count: int, rounds: int, released: str) -> Figures:
    for is_table, kind in ((False, "a folder"), (True, "a table")):
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            cost = erasure_cost(Path(folder), count * 10, is_table=is_table)
        name = f"erasing 100 people from {count * 10:,} rows of Parquet in {kind}: CPU-seconds; peak memory"
        yield name, f"{cost.cpu_seconds:.1f}; {cost.peak_mb:.0f} MB"


def status_figures(count: int, rounds: int, released: str) -> Figures:
    yield (
        "an open status page and its history, as a share of a core",
        spread((share_of_a_core() for _ in range(rounds)), ".2%"),
    )


def _start_up() -> float:
    start = time.perf_counter()
    subprocess.run([EXECUTABLE], input=b"one line\n", env=ENVIRONMENT, capture_output=True, check=True)
    return time.perf_counter() - start


FIGURES = {
    "latency": latency_figures,
    "pipelines": pipeline_figures,
    "collector": collector_figures,
    "growth": growth_figures,
    "overhead": overhead_figures,
    "status page": status_figures,
    "PostgreSQL": postgresql_figures,
    "ClickHouse": clickhouse_figures,
    "lake": lake_figures,
    "erase": erasure_figures,
}
