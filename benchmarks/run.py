"""`make bench`: the whole daemon beside its release and bare loops over Snowplow's SDKs. Try ARGS="--help"."""

import compileall
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median

import click

from benchmarks.chart import bar_chart
from benchmarks.earlier import install_commit
from benchmarks.figures import FIGURES, spread
from benchmarks.jobs import ALL_ENRICHMENTS, GO_SDK, JOBS, MAIN_JOBS, PYTHON_SDK, TO_JSON, Job
from benchmarks.measure import Measurement
from benchmarks.running import CACHE, OURS, WITHOUT_ACCELERATOR, run_job
from tests.support.command import ROOT
from tests.support.databases import postgresql_programs
from tests.support.tools import go_program

RELEASE = "ce4845c"

# For each round: ours, ours without the accelerator, and the earlier commit's.
Rounds = list[tuple[Measurement, Measurement | None, Measurement | None]]


def run_rounds(jobs: list[Job], count: int, rounds: int, earlier: str) -> dict[Job, Rounds]:
    """A job's contenders run one after the other, since a shared machine's speed drifts within a minute."""
    results: dict[Job, Rounds] = defaultdict(list)
    for number in range(rounds):
        for job in (job for job in jobs if not number or job.command or job in MAIN_JOBS or len(jobs) < len(MAIN_JOBS)):
            is_compared = job.is_in_the_release and not job.command
            plain = run_job(job, count, WITHOUT_ACCELERATOR) if is_compared and not number else None
            results[job].append(
                (run_job(job, count, OURS), plain, run_job(job, count, [earlier]) if is_compared else None)
            )
    return results


def print_table(results: dict[Job, Rounds], commit: str) -> None:
    heads = ["job", "events per CPU-second", f"times {commit}", "the same without the accelerator"]
    print(f"| {' | '.join(heads)} | events per second | main process | peak MB |\n| ---{' | --:' * 6} |")
    for job, rounds in results.items():
        ours, (_, plain, theirs) = [run for run, *_ in rounds], rounds[0]
        cells = [
            job.name,
            f"{median(run.rate for run in ours):,.0f}",
            spread((run.rate / other.rate for run, _, other in rounds), ".2f") if theirs else "",
            f"{plain.rate / theirs.rate:.2f}" if plain and theirs else "",
            f"{median(run.speed for run in ours):,.0f}",
            "" if job.command else f"{median(run.main_cpu_seconds / run.cpu_seconds for run in ours):.0%}",
            f"{max(run.peak_mb for run in ours):.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def print_loops(results: dict[Job, Rounds]) -> None:
    for loop in (job for job in results if job.command and TO_JSON in results):
        pairs = [(ours[0], theirs[0]) for ours, theirs in zip(results[TO_JSON], results[loop], strict=True)]
        print(
            f"| TSV to JSON, times {loop.name}, per CPU-second | {spread((a.rate / b.rate for a, b in pairs), '.1f')} |"
        )
        print(f"| the same, per second | {spread((a.speed / b.speed for a, b in pairs), '.1f')} |")


def runnable_jobs() -> list[Job]:
    jobs = [PYTHON_SDK, *JOBS]
    if shutil.which("go"):
        jobs.insert(1, replace(GO_SDK, command=(str(go_program(ROOT / "benchmarks" / "go_sdk_loop")),)))
    else:
        print("Without Go, the loop over its SDK is left out.\n")
    if not (shutil.which("java") and shutil.which("mvn")):
        print("Without Java and Maven, the Kafka and YAUAA jobs are left out.\n")
        jobs = [job for job in jobs if job.peer != "kafka" and job is not ALL_ENRICHMENTS]
    if not postgresql_programs():
        print("Without PostgreSQL, its job is left out.\n")
        jobs = [job for job in jobs if job.peer != "postgresql"]
    return jobs


@click.command()
@click.option("--events", "count", default=100_000, show_default=True, help="The usual length of a job's input.")
@click.option("--rounds", default=3, show_default=True, help="How often the main jobs run.")
@click.option(
    "--only", multiple=True, help=f"Only the jobs whose names hold this text, or one of {', '.join(FIGURES)}."
)
@click.option("--chart", type=click.Path(path_type=Path), help="Write the main jobs' rates there, as SVG.")
@click.option("--against", default=RELEASE, show_default=True, metavar="COMMIT", help="The earlier contender.")
def main(count: int, rounds: int, only: tuple[str, ...], chart: Path | None, against: str) -> None:
    for folder in ("snowbridge_py", "sources", "targets", "transforms"):  # as an installer would
        compileall.compile_dir(ROOT / folder, quiet=1)
    earlier = install_commit(against, CACHE)
    jobs = [job for job in runnable_jobs() if not only or any(text in job.name for text in only)]
    print_table(results := run_rounds(jobs, count, rounds, earlier), against)
    if chart:
        # Where no JSON is made or read, a bar would dwarf the others.
        charted = [job for job in results if job.command or job in MAIN_JOBS[2:]]
        rates = {job.name: median(run.rate for run, *_ in results[job]) / 1000 for job in charted}
        chart.write_text(bar_chart("Thousands of events per CPU-second", rates, [PYTHON_SDK.name, GO_SDK.name]))
    print("\n| figure | median (range) |\n| --- | --- |")
    print_loops(results)
    for figures in (figures for name, figures in FIGURES.items() if not only or name in only):
        for name, value in figures(count, rounds, earlier):
            print(f"| {name} | {value} |", flush=True)


if __name__ == "__main__":
    main()
