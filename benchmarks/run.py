"""`make bench`: the whole daemon beside a bare loop over Snowplow's SDK. Pass options as ARGS="--rounds 1"."""

import compileall
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import click

from benchmarks.chart import bar_chart
from benchmarks.collector import bare_rate, collector_rate
from benchmarks.earlier import install_commit
from benchmarks.enrichments import enrich_steps
from benchmarks.jobs import (
    ALL_ENRICHMENTS,
    BASELINE,
    JOBS,
    MASKED,
    NO_STEP,
    ONE_ROUTE,
    THREE_ROUTES,
    TO_JSON,
    WITHOUT_COPIES,
    Job,
)
from benchmarks.latency import latencies_ms
from benchmarks.measure import ENVIRONMENT, Measurement, measure
from benchmarks.peers import start_peer, start_reporters
from tests.support.command import DATA_ONLY, EXECUTABLE, ROOT, block, chain, route

CACHE = ROOT / ".cache"


def events_file(count: int, kind: str = "events") -> Path:
    path = CACHE / f"{kind}-{count}.txt"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            subprocess.run([sys.executable, "-m", f"benchmarks.make_{kind}", str(count)], stdout=file, check=True)
        path.with_suffix(".part").rename(path)
    return path


def run_job(job: Job, count: int, repeats: int = 1, blocks: str = "", executable: str = EXECUTABLE) -> Measurement:
    events, config = events_file(count, job.reads), CACHE / f"bench-{threading.get_ident()}.hcl"
    routes = "".join(route(f"r{number}", block("target", "silent")) for number in range(job.silent_routes))
    with start_peer(job.peer, events) as peer, enrich_steps(job.enrichments) as enriching:
        ends = routes or (peer.config if peer else DATA_ONLY)
        config.write_text(chain(enriching + job.steps) + blocks + ends + block("failure_target", "silent"))
        command = list(job.command) or [executable, "--config", str(config)]
        result = measure(command, events, repeats, getattr(peer, "finished", None))
        config.unlink()
        if peer:
            result.lines, result.samples = peer.output()
    with events.open("rb") as lines:
        expected = repeats * (sum(map(job.keeps, lines)) if job.keeps else count)
    if routes:
        is_right = re.findall(r'msg="Route r.*kept=(\d+)', result.log) == [str(expected)] * job.silent_routes
    else:
        is_right = result.lines == expected and bool(result.samples) and all(map(job.check, result.samples))
    if not is_right:
        raise SystemExit(f"{job.name}: wrong output ({result.lines} lines, expected {expected})\n{result.log}")
    return result


def side_by_side(first: Callable[[], Measurement], second: Callable[[], Measurement]) -> float:
    """The CPU time of the first over that of the second. They run at once, so that the machine's drift hits both."""
    with ThreadPoolExecutor() as threads:
        one, other = threads.map(lambda run: run().cpu_seconds, [first, second])
    return one / other


def print_comparison(jobs: list[Job], count: int, rounds: int, commit: str) -> None:
    earlier, latest = install_commit(commit, CACHE), install_commit("HEAD", CACHE)
    print(f"| job | events per CPU-second, times {commit} |\n| --- | --: |")
    for job in (job for job in jobs if not (job.silent_routes or job.enrichments or job.peer == "parquet")):
        events_file(count, job.reads)
        theirs, ours = (partial(run_job, job, count, executable=one) for one in (earlier, latest))
        ratios = [
            theirs().cpu_seconds / ours().cpu_seconds if job.peer else side_by_side(theirs, ours) for _ in range(rounds)
        ]
        print(f"| {job.name} | {spread(ratios, '.2f')} |", flush=True)


def cost_of_reporters(count: int) -> float:
    """The share of the rate that they cost."""
    with start_reporters() as blocks:
        return 1 - side_by_side(partial(run_job, TO_JSON, count), partial(run_job, TO_JSON, count, blocks=blocks))


def collector_figures(rounds: int) -> Iterator[tuple[str, str]]:
    if not shutil.which("wrk"):
        yield "the collector", "left out, since wrk is not installed"
        return
    CACHE.mkdir(exist_ok=True)
    pairs = [(collector_rate(CACHE), bare_rate(CACHE)) for _ in range(2 * rounds - 1)]
    yield "collector with a buffer, requests a second", spread([ours for ours, _ in pairs], ",.0f")
    yield "the same, as a share of a bare aiohttp handler's", spread([ours / bare for ours, bare in pairs], ".0%")


def start_up_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([EXECUTABLE], input=b"one line\n", env=ENVIRONMENT, capture_output=True, check=True)
    return time.perf_counter() - start


@dataclass
class Round:
    run: Measurement
    events: int
    # The mean of the baseline's rates just before and after. A shared machine's speed drifts within a minute.
    baseline_rate: float
    baseline_speed: float

    @property
    def rate(self) -> float:
        """For each CPU-second."""
        return self.events / self.run.cpu_seconds

    @property
    def speed(self) -> float:
        """For each second."""
        return self.events / self.run.seconds

    @property
    def ratio(self) -> float:
        return self.rate / self.baseline_rate


def run_rounds(jobs: list[Job], count: int, rounds: int) -> dict[Job, list[Round]]:
    def baseline() -> Round:
        run = run_job(BASELINE, sample := max(count // 10, 1))
        results[BASELINE].append(Round(run, sample, sample / run.cpu_seconds, sample / run.seconds))
        return results[BASELINE][-1]

    results: dict[Job, list[Round]] = {job: [] for job in [BASELINE, *jobs]}
    before = baseline()
    for job in jobs * rounds:
        run, after = run_job(job, count), baseline()
        results[job].append(Round(run, count, (before.rate + after.rate) / 2, (before.speed + after.speed) / 2))
        before = after
    return results


def print_table(results: dict[Job, list[Round]]) -> None:
    print("| job | times the SDK | range | events per CPU-second | events per second | main process | peak MB |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for job, rounds in results.items():
        ratios = [one.ratio for one in rounds]
        cells = [
            job.name,
            f"{median(ratios):.2f}",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            f"{median(one.rate for one in rounds):,.0f}",
            f"{median(one.speed for one in rounds):,.0f}",
            f"{median(one.run.main_cpu_seconds / one.run.cpu_seconds for one in rounds):.0%}",
            f"{max(one.run.peak_mb for one in rounds):.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def spread(values: list[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def figures(results: dict[Job, list[Round]], count: int, rounds: int) -> Iterator[tuple[str, str]]:
    plain, masked = results[TO_JSON], results[MASKED]
    yield "TSV to JSON, times the SDK per CPU-second", spread([one.ratio for one in plain], ".2f")
    yield "the same, per second", spread([one.speed / one.baseline_speed for one in plain], ".2f")
    yield (
        "masked, as a share of that rate",
        spread([m.ratio / p.ratio for m, p in zip(masked, plain, strict=True)], ".0%"),
    )
    following, not_following = partial(run_job, MASKED, count), partial(run_job, WITHOUT_COPIES, count)
    yield (
        "following copies, as a share of the masked job's CPU time",
        spread([1 - side_by_side(not_following, following) for _ in range(rounds)], ".0%"),
    )
    yield "no step, times the SDK per CPU-second", spread([one.ratio for one in results[NO_STEP]], ".1f")
    yield (
        "the main process's share of the CPU time",
        spread([o.run.main_cpu_seconds / o.run.cpu_seconds for o in plain], ".1%"),
    )
    for per_second in (100, 5000):
        waits = latencies_ms(events_file(count), per_second, seconds=10)
        percentiles = f"{median(waits):.1f} ms; {waits[len(waits) * 99 // 100]:.1f} ms; {waits[-1]:.0f} ms"
        yield f"latency to HTTP at {per_second:,} a second: median; 99%; longest", percentiles
    part = max(count // 40, 1)
    for name, job, repeats in (("as many", TO_JSON, 100), ("as large", replace(TO_JSON, reads="large_events"), 10)):
        pairs = [(run_job(TO_JSON, part, 10), run_job(job, part, repeats)) for _ in range(rounds)]
        growth = spread([tenfold.seconds / once.seconds for once, tenfold in pairs], ".1f")
        yield (
            f"events ten times {name}: growth of time; peak memory",
            f"{growth}; {max(t.peak_mb for _, t in pairs):.0f} MB",
        )
    three, one = partial(run_job, THREE_ROUTES, count), partial(run_job, ONE_ROUTE, count)
    yield "CPU time of three routes, times one", spread([side_by_side(three, one) for _ in range(rounds)], ".2f")
    yield from collector_figures(rounds)
    yield "rate lost with all reporters on", spread([cost_of_reporters(count) for _ in range(2 * rounds)], ".1%")
    yield (
        "seconds from start to exit, for one line and no config",
        spread([start_up_seconds() for _ in range(9)], ".2f"),
    )


@click.command()
@click.option("--events", "count", default=200_000, show_default=True)
@click.option("--rounds", default=3, show_default=True, help="Each round runs every job once.")
@click.option("--only", multiple=True, help="Run the baseline and the jobs whose names hold this text, and no more.")
@click.option("--chart", type=click.Path(path_type=Path), help="Write the first column there, as SVG.")
@click.option("--against", metavar="COMMIT", help="Compare each job at HEAD and at that commit, installed alike.")
def main(count: int, rounds: int, only: tuple[str, ...], chart: Path | None, against: str | None) -> None:
    for folder in ("snowbridge_py", "sources", "targets", "transforms"):  # as an installer would
        compileall.compile_dir(ROOT / folder, quiet=1)
    jobs = [job for job in JOBS if not only or any(text in job.name for text in only)]
    if not (shutil.which("java") and shutil.which("mvn")):
        print("Without Java and Maven, the Kafka and YAUAA jobs are left out.\n")
        jobs = [job for job in jobs if job.peer != "kafka" and job is not ALL_ENRICHMENTS]
    if only == ("collector",):
        print("\n".join(map(": ".join, collector_figures(rounds))))
        return
    if against:
        print_comparison(jobs, count, rounds, against)
        return
    results = run_rounds(jobs, count, rounds)
    print_table(results)
    if chart:
        # Without a step there is no JSON, and its bar would dwarf the others.
        ratios = {job.name: median(one.ratio for one in runs) for job, runs in results.items() if job is not NO_STEP}
        chart.write_text(bar_chart("Events per CPU-second, times the Python SDK loop", ratios, BASELINE.name))
    if not only:
        print("\n| figure | median (range) |\n| --- | --- |")
        for name, value in figures(results, count, rounds):
            print(f"| {name} | {value} |", flush=True)


if __name__ == "__main__":
    main()
