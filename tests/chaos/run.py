"""`make chaos`: numbered events through the real command under a seeded schedule of faults, and then a count."""

import contextlib
import random
import re
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import click

from tests.chaos.faults import CLEAN_FAULTS, kill_daemon, reload
from tests.chaos.feeds import FEEDS
from tests.chaos.stage import Stage
from tests.chaos.step import fates
from tests.support.command import wait_until

_RECOVERY_SECONDS = 90
# A kill may repeat what was in flight, and what was finished in this time before it.
_SECONDS_OF_WORK = 1
_FEW = 2000


@dataclass
class Account:
    source: str
    events: int
    faults: int
    restarts: int
    missing: int
    misplaced: int
    after_clean_stops: int
    past_the_bound_of_a_kill: int
    all_duplicates: int

    @property
    def is_clean(self):
        return not (self.missing or self.misplaced or self.after_clean_stops or self.past_the_bound_of_a_kill)


def run_source(name, *, events, rounds, seed, folder, commit_seconds=0.5):
    """Clean stops and reloads, then kills, and then each kind of fault once in each round."""
    rng, folder = random.Random(f"{seed} {name}"), folder / name
    folder.mkdir()
    clean, kills = CLEAN_FAULTS * min(rounds, 3), min(rounds, 3)
    schedule = [fault for _ in range(rounds) for fault in rng.sample(FEEDS[name].faults, len(FEEDS[name].faults))]
    with contextlib.ExitStack() as stack:
        stage = Stage(folder, stack, FEEDS[name](folder, stack), at_once=max(-(-events // len(schedule)), 20))
        for fault in clean:
            _strike(stage, fault, rng, _FEW)
        after_clean_stops = _duplicates(_when_settled(stage))
        past_the_bound = sum(_repeated_by_a_kill(stage, _SECONDS_OF_WORK + commit_seconds) for _ in range(kills))
        stage.is_impatient = True
        for fault in [reload, *schedule]:
            _strike(stage, fault, rng)
        arrived, expected = _when_settled(stage), _expected(stage)
        crashes = re.findall(r"unexpected \w+Error.*|Traceback.*", stage.log())
        assert not crashes, f"{name}: {crashes[0]}"
        counts = stage.sent, len(clean) + kills + 1 + len(schedule), stage.exits.total()
        lost = len(expected - arrived.keys()), len(arrived.keys() - expected)
        return Account(name, *counts, *lost, after_clean_stops, past_the_bound, _duplicates(arrived))


def _strike(stage, fault, rng, most=None):
    stage.writing.clear()
    stage.put_more(most)
    # Only a fault that finds messages in flight can lose one.
    assert stage.writing.wait(_RECOVERY_SECONDS), f"no recovery before {fault.__name__}; see {stage.disk.parent}"
    time.sleep(rng.uniform(0, 0.1))
    fault(stage, rng.uniform(0.3, 2))


def _repeated_by_a_kill(stage, seconds):
    """Of the events that had all arrived so long before it. The flow goes on meanwhile."""
    stage.put_more(_FEW)
    before, old, deadline = _when_settled(stage), stage.sent, time.monotonic() + seconds
    while time.monotonic() < deadline:
        stage.put_more(_FEW // 100)
        time.sleep(0.1)
    daemon = stage.daemon
    kill_daemon(stage, 0)
    wait_until(lambda: stage.daemon is not daemon)
    stage.put_more(_FEW)  # they come after all that is repeated
    return sum(count for (_, number), count in (_when_settled(stage) - before).items() if number < old)


def _duplicates(arrived):
    return arrived.total() - len(arrived)


def _expected(stage):
    expected = {(fate, number) for number in range(stage.sent) for fate in fates(number)}
    kept = [(fate, number) for fate, number in expected if fate.startswith("kept")]
    return expected | {(f"{fate} on {name}", number) for fate, number in kept for name in stage.feed.other_routes}


def _when_settled(stage):
    """Once all has arrived, or nothing new has for longer than any lease."""
    expected, count, deadline = _expected(stage), 0, time.monotonic() + _RECOVERY_SECONDS / 2
    while True:
        stage.wait_for_a_lull()
        if len(arrived := stage.arrived()) > count:
            count, deadline = len(arrived), time.monotonic() + _RECOVERY_SECONDS / 2 + stage.sent / 50_000
        if expected <= arrived.keys() or time.monotonic() > deadline:
            return arrived
        time.sleep(0.2)


def _run_share(name, events, **options):
    return run_source(
        name, events=int(events * FEEDS[name].share / sum(feed.share for feed in FEEDS.values())), **options
    )


@click.command()
@click.option("--source", "sources", type=click.Choice(list(FEEDS)), multiple=True, default=list(FEEDS))
@click.option("--events", default=1_000_000, show_default=True, help="At least, over all sources.")
@click.option("--rounds", default=3, show_default=True, help="Each source gets each kind of fault this often.")
@click.option("--seed", default=1, show_default=True)
@click.option("--at-once", default=3, show_default=True, help="How many sources run side by side.")
def main(sources, events, rounds, seed, at_once):
    folder = Path(tempfile.mkdtemp(prefix="snowbridge-chaos-"))
    print(f"Logs are under {folder}\n", file=sys.stderr)
    print("| " + " | ".join(Account.__annotations__).replace("_", " ") + " |\n| ---" + " | --:" * 8 + " |")
    is_clean = True
    with ProcessPoolExecutor(at_once) as processes:
        options = {"rounds": rounds, "seed": seed, "folder": folder}
        for run in as_completed([processes.submit(_run_share, name, events, **options) for name in sources]):
            if run.exception():  # the other sources' counts are still worth having
                traceback.print_exception(run.exception())
                is_clean = False
                continue
            name, *counts = vars(account := run.result()).values()
            print(f"| `{name}` | " + " | ".join(f"{count:,}" for count in counts) + " |", flush=True)
            is_clean &= account.is_clean
    sys.exit(0 if is_clean else 1)


if __name__ == "__main__":
    main()
