"""`make chaos-lake`: events with ids go to an Iceberg table under faults. After `compact`, each must have one row."""

import contextlib
import random
import re
import signal
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import click
import requests

from tests.chaos.feeds import Http
from tests.chaos.proxy import Proxy
from tests.support.command import QUICK_RETRIES, Command, block, free_port, hcl, wait_until
from tests.support.duck import table_rows
from tests.support.lake_events import event, lines_of, put_schemas, without
from tests.support.object_stores import S3_ENVIRONMENT, Bucket, serve_minio
from tests.support.real_iceberg import CatalogFront, adds_a_snapshot, refusal, serve_rest_catalog

_TABLE = "atomic.events"
_RECOVERY_SECONDS = 90
_ENTITIES = [(), ("cart",), ("user",), ("cart with coupon", "page"), ("checkout", "user")]
_COMPACT = ("compact", "--config", "compact.hcl", "--include-open")


@dataclass
class Account:
    events: int
    faults: int
    restarts: int
    repeats_before_compact: int
    missing: int
    wrong: int
    repeats_after_compact: int

    @property
    def is_clean(self):
        """A run without repeats has proved nothing about `compact`."""
        return self.repeats_before_compact > 0 and not (self.missing or self.wrong or self.repeats_after_compact)


def growing_event(number):
    """New entities come as the run goes on, so that faults also strike while columns are added."""
    return event(number, *_ENTITIES[number % min(1 + number // 100, len(_ENTITIES))])


class EventSenders(Http):
    def _body(self, numbers):
        return lines_of(map(growing_event, numbers))


def is_the_buffer_empty(monitoring_address):
    with contextlib.suppress(requests.ConnectionError):
        metrics = requests.get(f"http://{monitoring_address}/metrics", timeout=30).text
        return re.search(r"^snowbridge_buffer_messages\S* 0(\.0)?$", metrics, re.MULTILINE)


class LakeStage:
    """The daemon reaches MinIO through a proxy, and the catalog through a front at which a fault can catch a commit."""

    def __init__(self, folder, stack, at_once):
        self.sent, self.restarts, self._at_once = 0, 0, at_once
        port = stack.enter_context(serve_minio(folder))
        self.store = stack.enter_context(Proxy(port))
        self._bucket = Bucket(port, self.store.address)
        self._catalog = stack.enter_context(serve_rest_catalog(folder, self._bucket.endpoint))
        self.front = stack.enter_context(CatalogFront(self._catalog))
        self._senders = EventSenders(folder, stack)
        self.command = Command(folder)
        self.command.environment |= S3_ENVIRONMENT
        stack.callback(self.command.kill_all)

        put_schemas(folder / "iglu")
        iceberg = {"table": _TABLE, "catalog": {"type": "rest", "uri": self.front.url}}
        target = hcl(**self._bucket.options(), schemas_path="iglu", iceberg=iceberg, max_file_seconds=1)
        self._monitoring = f"127.0.0.1:{free_port()}"
        self._config = (
            self._senders.source
            + 'buffer { path = "spool" }\n'
            + block("target", "archive", target)
            + f'monitoring {{\n server {{ address = "{self._monitoring}" }}\n}}\n'
            + QUICK_RETRIES
        )
        (folder / "compact.hcl").write_text(self._config)
        self.daemon = self.command.start(self._config)

    def put_more(self):
        self._senders.put(range(self.sent, self.sent + self._at_once))
        self.sent += self._at_once

    def wait_for(self, condition):
        """Meanwhile the daemon is started again if it was killed. No other fault may end it."""

        def is_met():
            if self.daemon.poll() is not None:
                assert self.daemon.returncode == -signal.SIGKILL, self.daemon.log()
                self.daemon, self.restarts = self.command.start(self._config), self.restarts + 1
            return condition()

        wait_until(is_met, _RECOVERY_SECONDS)

    def settle(self):
        """Waits until the daemon holds every event to be stored, so that one which it lost counts as missing."""
        self.wait_for(lambda: self._senders.is_all_accepted() and is_the_buffer_empty(self._monitoring))

    def at_the_next_commit(self, answer, operation=b'"append"'):
        """Sends more events, and returns once `answer(request)` has dealt with a commit of this operation."""
        first, struck = threading.Lock(), threading.Event()

        def catch(request):
            if not (adds_a_snapshot(request) and operation in request.body and first.acquire(blocking=False)):
                return self.front.forward(request)
            try:
                return answer(request)
            finally:
                struck.set()

        self.front.answer = catch
        self.put_more()
        self.wait_for(struck.is_set)
        self.front.requests.clear()

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()

    def files_listed_twice(self):
        """A commit that was made twice would leave them, and `compact` would hide that among the other repeats."""
        paths = [task.file.file_path for task in self._catalog.client().load_table(_TABLE).scan().plan_files()]
        return len(paths) - len(set(paths))

    def rows(self):
        return table_rows(self._catalog.metadata_location(_TABLE), s3_endpoint=self._bucket.endpoint)


def kill_before_a_commit(stage, _):
    """Files are left that are not in the table."""
    stage.at_the_next_commit(lambda request: stage.kill())


def kill_after_a_commit(stage, _):
    """The commit's events were not acknowledged, so they come again."""

    def commit_and_kill(request):
        stage.front.forward(request)
        stage.kill()

    stage.at_the_next_commit(commit_and_kill)


def kill_at_any_time(stage, seconds):
    stage.put_more()
    time.sleep(seconds)
    stage.kill()


def lose_a_commits_answer(stage, _):
    def commit_and_hang_up(request):
        stage.front.forward(request)

    stage.at_the_next_commit(commit_and_hang_up)


def answer_a_commit_with_an_error(stage, _):
    def commit_and_fail(request):
        stage.front.forward(request)
        return refusal(504, "GatewayTimeout", "the catalog was too slow")

    stage.at_the_next_commit(commit_and_fail)


def restart_the_catalog(stage, seconds):
    stage.front.answer = lambda request: None
    stage.put_more()
    time.sleep(1 + seconds)  # The window ends after a second.
    stage.front.answer = stage.front.forward


def restart_the_store(stage, seconds):
    with stage.store.down():
        stage.put_more()
        time.sleep(1 + seconds)


def stall_the_store_and_cut_it(stage, seconds):
    with stage.store.stalled():
        stage.put_more()
        time.sleep(1 + seconds)
        stage.store.cut()


def kill_compact_after_a_commit(stage, _):
    """It runs beside the daemon, and has done one of the partitions."""

    def commit_and_kill(request):
        stage.front.forward(request)
        compact.kill()

    for _ in range(2):  # A partition needs two files.
        stage.put_more()
        stage.settle()
    compact = stage.command.start(None, *_COMPACT)
    stage.at_the_next_commit(commit_and_kill, b'"replace"')


FAULTS = [
    *(kill_before_a_commit, kill_after_a_commit, kill_at_any_time, kill_compact_after_a_commit),
    *(lose_a_commits_answer, answer_a_commit_with_an_error, restart_the_catalog),
    *(restart_the_store, stall_the_store_and_cut_it),
]


def run_lake(*, events, rounds, seed, folder):
    """Each kind of fault strikes once in each round. A last kill leaves repeats, whatever was compacted before."""
    rng = random.Random(seed)
    schedule = [*(fault for _ in range(rounds) for fault in rng.sample(FAULTS, len(FAULTS))), kill_after_a_commit]
    with contextlib.ExitStack() as stack:
        stage = LakeStage(folder, stack, at_once=-(-events // len(schedule)))
        stage.put_more()
        for fault in schedule:
            stage.settle()
            fault(stage, rng.uniform(0.3, 1.5))
        stage.settle()
        stage.daemon.terminate()
        stage.command.finish(stage.daemon)

        assert not stage.files_listed_twice(), f"a window was committed twice; see {folder}"
        repeats_before = _repeats(stage.rows())
        done = stage.command.finish(stage.command.start(None, *_COMPACT), seconds=600)
        assert done.status == 0, done.stderr
        rows = stage.rows()
    expected = {row["event_id"]: row for row in (growing_event(number).row for number in range(stage.sent))}
    missing = len(expected.keys() - {row["event_id"] for row in rows})
    wrong = sum(row != expected.get(row["event_id"]) for row in without(rows, "load_tstamp"))
    return Account(stage.sent, len(schedule), stage.restarts, repeats_before, missing, wrong, _repeats(rows))


def _repeats(rows):
    return len(rows) - len({row["event_id"] for row in rows})


@click.command()
@click.option("--events", default=100_000, show_default=True, help="At least.")
@click.option("--rounds", default=5, show_default=True, help="Each kind of fault strikes this often.")
@click.option("--seed", default=1, show_default=True)
def main(events, rounds, seed):
    folder = Path(tempfile.mkdtemp(prefix="snowbridge-chaos-"))
    print(f"Logs are under {folder}\n", file=sys.stderr)
    account = run_lake(events=events, rounds=rounds, seed=seed, folder=folder)
    print("| " + " | ".join(vars(account)).replace("_", " ") + " |\n" + "| --: " * len(vars(account)) + "|")
    print("| " + " | ".join(f"{count:,}" for count in vars(account).values()) + " |")
    sys.exit(0 if account.is_clean else 1)


if __name__ == "__main__":
    main()
