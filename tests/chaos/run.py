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

from tests.chaos.faults import CLEAN_FAULTS, kill_daemon, reload, terminate
from tests.chaos.feeds import FEEDS
from tests.chaos.stage import FEW, LATE, SLOW, Stage
from tests.chaos.step import fates, is_refused
from tests.support.command import wait_until

_RECOVERY_SECONDS = 90
# A kill may repeat what was in flight, and what was finished in this time before it.
_SECONDS_OF_WORK = 1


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
        after_clean_stops = _repeated_by_clean_stops(stage, clean, rng)
        past_the_bound = sum(_repeated_by_a_kill(stage, _SECONDS_OF_WORK + commit_seconds) for _ in range(kills))
        stage.is_impatient = True
        for fault in [reload, *schedule]:
            _strike(stage, fault, rng)
        arrived, expected = _when_settled(stage), _expected(stage)
        crashes = re.findall(r"unexpected \w+Error.*|Traceback.*", stage.log())
        assert not crashes, f"{name}: {crashes[0]}"
        counts = stage.sent, len(clean) + kills + 1 + len(schedule), stage.exits.total()
        lost = len(expected - arrived.keys()), len(arrived.keys() - expected)
        return Account(name, *counts, *lost, after_clean_stops, past_the_bound, arrived.total() - len(arrived))


def _strike(stage, fault, rng, most=None):
    stage.writing.clear()
    stage.put_more(most)
    # Only a fault that finds messages in flight can lose one.
    assert stage.writing.wait(_RECOVERY_SECONDS), f"no recovery before {fault.__name__}; see {stage.disk.parent}"
    time.sleep(rng.uniform(0, 0.1))
    fault(stage, rng.uniform(0.3, 2))


def _repeated_by_clean_stops(stage, faults, rng):
    for fault in faults:
        # A reload waits for every route, so only a stop can leave one behind.
        with stage.lagging() if fault is terminate else contextlib.nullcontext():
            _strike(stage, fault, rng, FEW)
    return sum(count - 1 for arrival, count in _when_all_is_stored(stage).items() if _is_bounded(*arrival))


def _repeated_by_a_kill(stage, seconds):
    """Of what had arrived on each route so long before it. Meanwhile the flow goes on, and the lagging routes lag."""
    with stage.lagging():
        stage.put_more(FEW)
        if stage.feed.has_lagging_routes:
            assert stage.slow_route_has_written.wait(_RECOVERY_SECONDS), f"no recovery; see {stage.disk.parent}"
        before, deadline = _when_settled(stage, SLOW, LATE), time.monotonic() + seconds
        while time.monotonic() < deadline:
            stage.put_more(FEW // 100)
            time.sleep(0.1)
        daemon = stage.daemon
        kill_daemon(stage, 0)
    wait_until(lambda: stage.daemon is not daemon)
    stage.put_more(FEW)  # they come after all that is repeated
    since = _when_all_is_stored(stage) - before
    return sum(count for arrival, count in since.items() if arrival in before and _is_bounded(*arrival))


def _is_bounded(fate, number):
    """Progress is kept for whole source messages, and the slow route can be stopped between a message's twins."""
    return not (fate.endswith(f" on {SLOW}") and len(fates(number)) > 1)


def _expected(stage, *routes_left_out):
    made = {(fate, number) for number in range(stage.sent) for fate in fates(number)}
    kept = [(fate, number) for fate, number in made if fate.startswith("kept")]
    routes = [name for name in stage.other_routes if name not in routes_left_out]
    elsewhere = {(f"{fate} on {name}", number) for fate, number in kept for name in routes}
    return {("failed" if is_refused(number) else fate, number) for fate, number in made} | elsewhere


def _when_all_is_stored(stage):
    """A clean stop ends the late route's window."""
    if _expected(stage) <= (arrived := _when_settled(stage, LATE)).keys():
        return arrived
    terminate(stage, 0)
    return _when_settled(stage)


def _when_settled(stage, *routes_left_out):
    """Once all has arrived, or nothing new has for longer than any lease."""
    expected, count, deadline = _expected(stage, *routes_left_out), 0, time.monotonic() + _RECOVERY_SECONDS / 2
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
