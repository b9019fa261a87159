"""`make chaos`: numbered events through the real command under a seeded schedule of faults, and then a count."""

import contextlib
import random
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from tests.chaos.feeds import FEEDS
from tests.chaos.stage import Stage
from tests.chaos.step import fates

_RECOVERY_SECONDS = 90


@dataclass
class Account:
    source: str
    events: int
    faults: int
    restarts: int
    missing: int
    misplaced: int
    duplicates: int

    @property
    def is_clean(self):
        return not (self.missing or self.misplaced)


def run_source(name, *, events, rounds, seed, folder):
    """Each kind of fault comes once in each round."""
    rng, folder = random.Random(f"{seed} {name}"), folder / name
    folder.mkdir()
    kinds = FEEDS[name].faults
    schedule = [fault for _ in range(rounds) for fault in rng.sample(kinds, len(kinds))]
    faults = len(schedule)
    with contextlib.ExitStack() as stack:
        stage = Stage(folder, stack, FEEDS[name](folder, stack), at_once=max(events // faults, 20))
        for fault in schedule:
            stage.writing.clear()
            stage.put_more()
            # Only a fault that finds messages in flight can lose one.
            assert stage.writing.wait(_RECOVERY_SECONDS), f"{name} did not recover before {fault.__name__}"
            time.sleep(rng.uniform(0, 0.1))
            fault(stage, rng.uniform(0.3, 2))
        expected = {(fate, number) for number in range(stage.sent) for fate in fates(number)}
        kept = [(fate, number) for fate, number in expected if fate.startswith("kept")]
        expected |= {(f"{fate} on {name}", number) for fate, number in kept for name in stage.feed.other_routes}
        arrived = _when_settled(stage, expected)
        crashes = re.findall(r"unexpected \w+Error.*|Traceback.*", (folder / "log").read_text())
        assert not crashes, f"{name}: {crashes[0]}"
        missing, misplaced = len(expected - arrived.keys()), len(arrived.keys() - expected)
        return Account(
            name, stage.sent, faults, stage.exits.total(), missing, misplaced, arrived.total() - len(arrived)
        )


def _when_settled(stage, expected):
    """Once all has arrived, or nothing new has for longer than any lease."""
    count, deadline = 0, time.monotonic() + _RECOVERY_SECONDS / 2
    while not expected <= (arrived := stage.arrived()).keys() and time.monotonic() < deadline:
        if len(arrived) > count:
            count, deadline = len(arrived), time.monotonic() + _RECOVERY_SECONDS / 2
        time.sleep(1)
    return arrived


def _run_share(name, events, **options):
    return run_source(name, events=int(events * FEEDS[name].share), **options)


@click.command()
@click.option("--source", "sources", type=click.Choice(list(FEEDS)), multiple=True, default=list(FEEDS))
@click.option("--events", default=1_000_000, show_default=True, help="At least, over all sources.")
@click.option("--rounds", default=3, show_default=True, help="Each source gets each kind of fault this often.")
@click.option("--seed", default=1, show_default=True)
def main(sources, events, rounds, seed):
    folder = Path(tempfile.mkdtemp(prefix="snowbridge-chaos-"))
    print(f"Logs are under {folder}\n", file=sys.stderr)
    print("| " + " | ".join(Account.__annotations__) + " |\n| ---" + " | --:" * 6 + " |")
    is_clean = True
    with ProcessPoolExecutor(3) as processes:
        for account in processes.map(
            partial(_run_share, events=events, rounds=rounds, seed=seed, folder=folder), sources
        ):
            name, *counts = vars(account).values()
            print(f"| `{name}` | " + " | ".join(f"{count:,}" for count in counts) + " |", flush=True)
            is_clean &= account.is_clean
    sys.exit(0 if is_clean else 1)


if __name__ == "__main__":
    main()
