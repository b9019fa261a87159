"""`make bench`: the whole daemon beside a bare loop over Snowplow's SDK. Pass options as ARGS="--rounds 1"."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import click

from benchmarks.jobs import BASELINE, JOBS, TO_JSON, Job
from benchmarks.measure import ENVIRONMENT, Measurement, measure
from benchmarks.peers import start_peer, start_reporters
from tests.support.command import DATA_ONLY, EXECUTABLE, chain

CACHE = Path(__file__).parent.parent / ".cache"


def events_file(count: int, kind: str = "events") -> Path:
    path = CACHE / f"{kind}-{count}.txt"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            subprocess.run([sys.executable, "-m", f"benchmarks.make_{kind}", str(count)], stdout=file, check=True)
        path.with_suffix(".part").rename(path)
    return path


def run_job(job: Job, count: int, repeats: int = 1, blocks: str = "") -> Measurement:
    events, config = events_file(count, job.reads), CACHE / f"bench-{threading.get_ident()}.hcl"
    with start_peer(job.route, events) as peer:
        config.write_text('log_level = "warning"\n' + chain(job.steps) + blocks + (peer.config if peer else DATA_ONLY))
        command = list(job.command) or [EXECUTABLE, "--config", str(config)]
        result = measure(command, events, repeats, getattr(peer, "finished", None))
        config.unlink()
        if peer:
            result.lines, result.first_line = peer.output()
    with events.open("rb") as lines:
        expected = repeats * (sum(map(job.keeps, lines)) if job.keeps else count)
    if result.lines != expected or not job.check(result.first_line):
        raise SystemExit(f"{job.name}: wrong output ({result.lines} lines, expected {expected})")
    return result


def cost_of_reporters(count: int) -> float:
    """The share of the rate that they cost. Both daemons run at once, so that the machine's drift hits both."""
    events_file(count)
    with start_reporters() as blocks, ThreadPoolExecutor() as threads:
        plain, reporting = threads.map(lambda extra: run_job(TO_JSON, count, blocks=extra), ["", blocks])
    return 1 - plain.cpu_seconds / reporting.cpu_seconds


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

    @property
    def rate(self) -> float:
        return self.events / self.run.cpu_seconds


def run_rounds(jobs: list[Job], count: int, rounds: int) -> dict[Job, list[Round]]:
    def baseline() -> float:
        sample = max(count // 10, 1)
        run = run_job(BASELINE, sample)
        results[BASELINE].append(Round(run, sample, sample / run.cpu_seconds))
        return sample / run.cpu_seconds

    results: dict[Job, list[Round]] = {job: [] for job in [BASELINE, *jobs]}
    before = baseline()
    for job in jobs * rounds:
        run, after = run_job(job, count), baseline()
        results[job].append(Round(run, count, (before + after) / 2))
        before = after
    return results


def print_table(results: dict[Job, list[Round]]) -> None:
    print("| job | times the SDK | range | events per CPU-second | events per second | main process | peak MB |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for job, rounds in results.items():
        ratios = [one.rate / one.baseline_rate for one in rounds]
        cells = [
            job.name,
            f"{median(ratios):.2f}",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            f"{median(one.rate for one in rounds):,.0f}",
            f"{median(one.events / one.run.seconds for one in rounds):,.0f}",
            f"{median(one.run.main_cpu_seconds / one.run.cpu_seconds for one in rounds):.0%}",
            f"{max(one.run.peak_mb for one in rounds):.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


@click.command()
@click.option("--events", "count", default=200_000, show_default=True)
@click.option("--rounds", default=3, show_default=True, help="Each round runs every job once.")
@click.option("--only", multiple=True, help="Run the baseline and the jobs whose names hold this text.")
def main(count: int, rounds: int, only: tuple[str, ...]) -> None:
    jobs = [job for job in JOBS if not only or any(text in job.name for text in only)]
    if not (shutil.which("java") and shutil.which("mvn")):
        print("Without Java and Maven, the Kafka job is left out.\n")
        jobs = [job for job in jobs if job.route != "kafka"]
    results = run_rounds(jobs, count, rounds)
    print_table(results)
    if only:
        return
    once, tenfold = results[TO_JSON][-1].run, run_job(TO_JSON, count, repeats=10)
    print(
        f"\nTen times the events, {TO_JSON.name}: {tenfold.seconds / once.seconds:.1f} times the time, "
        f"{tenfold.peak_mb:.0f} MB against {once.peak_mb:.0f} MB."
    )
    costs = [cost_of_reporters(count) for _ in range(rounds)]
    print(f"All reporters on, {TO_JSON.name}: {median(costs):.1%} slower ({min(costs):.1%} to {max(costs):.1%}).")
    print(f"One line through an empty config, start to exit: {median(start_up_seconds() for _ in range(5)):.2f} s.")


if __name__ == "__main__":
    main()
