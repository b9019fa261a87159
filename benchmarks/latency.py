"""The time from writing an event to the daemon's stdin until it has arrived at a server on loopback."""

import contextlib
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks.jobs import TO_JSON
from benchmarks.measure import ENVIRONMENT
from benchmarks.peers import put_schemas_for
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.event import Event
from tests.support.clickhouse import serve_clickhouse
from tests.support.command import block, chain, hcl, wait_until
from tests.support.databases import serve_database
from tests.support.receiver import Receiver, Request

_NUMBER = BY_NAME["txn_id"].index

# It gives the steps and the target, and notes when each event's number arrives.
Destination = Callable[[Path, dict[int, float]], contextlib.AbstractContextManager[str]]


@contextlib.contextmanager
def to_http(events: Path, arrivals: dict[int, float]) -> Iterator[str]:
    def answer(request: Request) -> int:
        now = time.perf_counter()
        receiver.requests.clear()
        arrivals.update((int(number), now) for number in re.findall(rb'"txn_id":(\d+)', request.body))
        return 200

    with Receiver() as receiver:
        receiver.answer = answer
        yield chain(TO_JSON.steps) + block("target", "http", hcl(url=receiver.url))


@contextlib.contextmanager
def to_postgresql(events: Path, arrivals: dict[int, float]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, serve_database("postgresql") as server:
        put_schemas_for(events, Path(folder))
        warehouse = server.new_warehouse()
        with warehouse.connect() as reader:

            def numbers() -> list[int]:
                has_table = reader.execute("SELECT to_regclass('atomic.events')").fetchone()[0]
                return [number for (number,) in reader.execute("SELECT txn_id FROM atomic.events")] if has_table else []

            with polling(numbers, arrivals):
                yield warehouse.target(schemas_path=folder)


@contextlib.contextmanager
def to_clickhouse(events: Path, arrivals: dict[int, float]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, serve_clickhouse() as server:
        put_schemas_for(events, Path(folder))

        def numbers() -> list[int]:
            return [number for (number,) in server.select("SELECT txn_id FROM $db.events")] if server.count() else []

        with polling(numbers, arrivals):
            yield server.config(schemas_path=folder)


@contextlib.contextmanager
def polling(numbers: Callable[[], list[int]], arrivals: dict[int, float]) -> Iterator[None]:
    """An event has arrived when a query first finds it. There is one every 20 ms."""
    ended = threading.Event()

    def poll() -> None:
        is_the_last = False
        while not is_the_last:
            is_the_last = ended.wait(0.02)
            arrivals.update(dict.fromkeys(set(numbers()) - arrivals.keys(), time.perf_counter()))

    (thread := threading.Thread(target=poll)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def latencies_ms(
    executable: str, events: Path, per_second: int, seconds: int, to: Destination = to_http
) -> list[float]:
    """Sorted. Each counts from when its event was due, so a sender that is held up hides nothing."""
    with events.open("rb") as file:
        sample = [Event.parse(line[:-1]) for line in islice(file, 1000)]
    numbered = zip(range(per_second * seconds + 1), cycle(sample))
    first, *lines = (event.with_texts({_NUMBER: str(number)}).to_tsv() + b"\n" for number, event in numbered)
    arrivals: dict[int, float] = {}

    with to(events, arrivals) as blocks:
        config = events.with_name("latency.hcl")
        config.write_text('log_level = "warning"\n' + blocks)
        with subprocess.Popen([executable, "-c", config], stdin=subprocess.PIPE, env=ENVIRONMENT, bufsize=0) as daemon:
            daemon.stdin.write(first)  # it is not counted: it waits for the daemon to start
            wait_until(lambda: arrivals)
            start, sent = time.perf_counter(), 0
            while sent < len(lines):
                time.sleep(max(start + sent / per_second - time.perf_counter(), 0))
                due = int((time.perf_counter() - start) * per_second) + 1
                daemon.stdin.write(b"".join(lines[sent:due]))
                sent = max(sent, due)
    if daemon.returncode or len(arrivals) != len(lines) + 1:
        raise SystemExit(f"latency: {len(arrivals) - 1} of {len(lines)} events arrived")
    return sorted((arrivals[at + 1] - start - at / per_second) * 1000 for at in range(len(lines)))
