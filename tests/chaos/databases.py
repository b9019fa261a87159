"""`make chaos-databases`: two replicas load one database under faults. Each event and entity must have one row."""

import contextlib
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import click

from tests.chaos.lake import EventSenders, growing_event, is_the_buffer_empty
from tests.chaos.stores import STORES
from tests.support.command import FAILURE_FILE, QUICK_RETRIES, Command, free_port, wait_until
from tests.support.lake_events import put_schemas

_RECOVERY_SECONDS = 90


@dataclass
class Account:
    database: str
    events: int
    rows: int
    faults: int
    restarts: int
    missing: int
    extra: int
    failed: int


class Replica:
    def __init__(self, folder, stack, target, *, has_a_buffer):
        put_schemas(folder / "iglu")
        self.senders, self.restarts, self._command = EventSenders(folder, stack), 0, Command(folder)
        stack.callback(self._command.kill_all)
        self._config = self.senders.source + target + FAILURE_FILE + QUICK_RETRIES
        self._monitoring = has_a_buffer and f"127.0.0.1:{free_port()}"
        if has_a_buffer:
            self._config += (
                f'buffer {{ path = "spool" }}\nmonitoring {{\n server {{ address = "{self._monitoring}" }}\n}}\n'
            )
        self.daemon = self._command.start(self._config)

    def revive(self):
        """No fault but a kill may end the daemon."""
        if self.daemon.poll() is not None:
            assert self.daemon.returncode == -signal.SIGKILL, self.daemon.log()
            self.daemon, self.restarts = self._command.start(self._config), self.restarts + 1

    def has_stored_all(self):
        return self.senders.is_all_accepted() and (not self._monitoring or is_the_buffer_empty(self._monitoring))

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()

    def stop(self):
        """Returns the failure records of all its runs."""
        self.daemon.terminate()
        return self._command.finish(self.daemon).failures


class DatabaseStage:
    def __init__(self, store, folder, stack, at_once):
        self.store, self.sent, self._at_once = store, 0, at_once
        self.replicas = [
            Replica(folder / name, stack, store.target, has_a_buffer=has_a_buffer)
            for name, has_a_buffer in (("first", True), ("second", store.needs_a_buffer))
        ]

    def put_more(self):
        """Both race for a third of the events. The others go to only one, so that the other cannot hide a loss."""
        numbers = range(self.sent, self.sent + self._at_once)
        for left_out, replica in enumerate(self.replicas):
            replica.senders.put([number for number in numbers if number % 3 != left_out])
        self.sent += self._at_once

    def wait_for(self, condition):
        def is_met():
            for replica in self.replicas:
                replica.revive()
            return condition()

        wait_until(is_met, _RECOVERY_SECONDS)

    def settle(self):
        self.wait_for(lambda: all(replica.has_stored_all() for replica in self.replicas))

    def lose_an_answer(self, meanwhile):
        struck = threading.Event()
        self.store.proxy.lose_the_answer_to(self.store.write_marker, lambda: (meanwhile(), struck.set()))
        self.put_more()
        self.wait_for(struck.is_set)


def lose_the_answer_to_a_write(stage, _):
    stage.lose_an_answer(lambda: None)


def kill_both_after_a_write(stage, _):
    stage.lose_an_answer(lambda: [replica.kill() for replica in stage.replicas])


def kill_one_at_any_time(stage, rng):
    stage.put_more()
    time.sleep(rng.uniform(0, 0.3))
    rng.choice(stage.replicas).kill()


def kill_one_before_its_write_arrives(stage, rng):
    with stage.store.proxy.stalled():
        kill_one_at_any_time(stage, rng)


def cut_the_connections(stage, rng):
    stage.put_more()
    for _ in range(5):
        time.sleep(rng.uniform(0, 0.1))
        stage.store.proxy.cut()


def crash_the_database(stage, rng):
    stage.put_more()
    time.sleep(rng.uniform(0, 0.3))
    stage.store.crash()


FAULTS = [
    *(lose_the_answer_to_a_write, kill_both_after_a_write, kill_one_at_any_time),
    *(kill_one_before_its_write_arrives, cut_the_connections, crash_the_database),
]


def run_database(name, *, events, rounds, seed, folder):
    """Each kind of fault strikes once in each round."""
    rng = random.Random(seed)
    schedule = [fault for _ in range(rounds) for fault in rng.sample(FAULTS, len(FAULTS))]
    with contextlib.ExitStack() as stack:
        store = STORES[name](folder, stack)
        stage = DatabaseStage(store, folder, stack, at_once=-(-events // (len(schedule) + 1)))
        stage.put_more()
        for fault in schedule:
            stage.settle()
            fault(stage, rng)
        stage.settle()
        failed = sum(len(replica.stop()) for replica in stage.replicas)
        stored = Counter(store.stored())
    expected = Counter(row for number in range(stage.sent) for row in store.expected(growing_event(number)))
    missing, extra = (expected - stored).total(), (stored - expected).total()
    restarts = sum(replica.restarts for replica in stage.replicas)
    return Account(name, stage.sent, stored.total(), len(schedule), restarts, missing, extra, failed)


@click.command()
@click.option("--database", "names", type=click.Choice(list(STORES)), multiple=True, default=list(STORES))
@click.option("--events", default=100_000, show_default=True, help="At least, for each database.")
@click.option("--rounds", default=5, show_default=True, help="Each kind of fault strikes this often.")
@click.option("--seed", default=1, show_default=True)
def main(names, events, rounds, seed):
    folder, is_clean = Path(tempfile.mkdtemp(prefix="snowbridge-chaos-")), True
    print(f"Logs are under {folder}\n", file=sys.stderr)
    print("| " + " | ".join(Account.__annotations__) + " |\n| ---" + " | --:" * 7 + " |")
    for name in names:
        (folder / name).mkdir()
        account = run_database(name, events=events, rounds=rounds, seed=seed, folder=folder / name)
        print(f"| `{name}` | " + " | ".join(f"{count:,}" for count in list(vars(account).values())[1:]) + " |")
        is_clean &= not (account.missing or account.extra or account.failed)
    sys.exit(0 if is_clean else 1)


if __name__ == "__main__":
    main()
