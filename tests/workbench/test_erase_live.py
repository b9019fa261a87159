"""Erasing from buffers, `file` targets and the memory of running daemons."""

import asyncio
import contextlib
import fcntl
import gzip
import json
import os
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from snowbridge_py.config import registry
from snowbridge_py.connectors.packed_records import pack
from snowbridge_py.engine.buffer import clean_copy
from snowbridge_py.engine.buffer.erasure import sifting_steps
from snowbridge_py.engine.buffer.rereading import Rereading
from snowbridge_py.engine.buffer.rows import OpenRow, Row
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.store import BufferStore
from snowbridge_py.engine.buffer.stored_messages import StoredMessages
from snowbridge_py.engine.control.presence import Presence
from snowbridge_py.engine.flow.acknowledgement import Acknowledger, Token
from snowbridge_py.engine.flow.budgets import Budget
from snowbridge_py.engine.flow.sifting import sift_batches
from snowbridge_py.engine.flow.tracking import History, TrackedBatch
from snowbridge_py.monitoring.counters import Reads
from snowbridge_py.plan.loading import load_config
from snowbridge_py.plan.people import ListedPeople, PeopleByPlace
from snowbridge_py.plugin import MIB, FatalError, Fate, Findings, Message, Messages
from snowbridge_py.support.changes import Changes
from snowbridge_py.workbench.erase.live import MEMORY, Live
from tests.support.command import (
    FAILURE_FILE,
    HASHING,
    block,
    chain,
    free_port,
    hcl,
    read_lines,
    route,
    step,
    wait_until,
)
from tests.support.events import columns_of, line

ALICE = "alice-4711"
PEOPLE = ListedPeople.of({"user_id": [ALICE]})
QUICKLY = "retry {\n transient {\n delay_ms = 20\n max_attempts = 0\n }\n setup { delay_ms = 20 }\n}\n"
AS_JSON = step("spEnrichedToJson")
FAILURES = block("failure_target", "archive", hcl(url="failed"))


def events(numbers):
    """Every third is Alice's."""
    return [line(user_id=f"bob-{n}" if n % 3 else ALICE, app_id=str(n)) for n in numbers]


def others(numbers):
    return [n for n in numbers if n % 3]


def buffer(path="spool"):
    return f'buffer {{ path = "{path}" }}\n'


def files_with_alice(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and ALICE.encode() in path.read_bytes()]


def counts(findings):
    assert not [text for one in findings.values() for text in one.undone]
    return {name: one.matches for name, one in findings.items()}


class Sink:
    """An HTTP receiver that is down until `is_up` is set."""

    def __init__(self, receiver):
        self.receiver, self.is_up, self.numbers, receiver.answer = receiver, False, [], self.answer
        self.target = block("target", "http", hcl(url=receiver.url, batching={"max_concurrent_batches": 1}))

    def answer(self, request):
        if not self.is_up:
            return 503
        self.numbers += [int(event["app_id"]) for event in json.loads(request.body)]
        return 200

    def gets_exactly(self, numbers):
        self.is_up = True
        wait_until(lambda: len(self.numbers) >= len(numbers))
        assert sorted(self.numbers) == list(numbers)


@pytest.fixture
def sink(receiver):
    return Sink(receiver)


@pytest.fixture
def site(daemon, tmp_path_factory, monkeypatch):
    daemon.environment["TMPDIR"] = str(tmp_path_factory.mktemp("t"))
    monkeypatch.setenv("TMPDIR", daemon.environment["TMPDIR"])
    monkeypatch.syspath_prepend(daemon.environment["PYTHONPATH"])
    # An earlier test may have listed the plugins without the scripted ones, and a later one must not find them.
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)
    monkeypatch.chdir(daemon.folder)
    return daemon


def live(config="config.hcl"):
    plan = load_config(config, os.environ).plan
    targets = {target.place: PEOPLE for target in plan.targets}
    return Live(plan, config, PeopleByPlace(PEOPLE, dict.fromkeys(plan.buffers, PEOPLE), targets))


def listening(site, config):
    port = free_port()
    process = site.start(block("source", "http", f'url = "127.0.0.1:{port}"') + config + QUICKLY)
    wait_until(lambda: "name=source port=" in process.log() or process.poll() is not None)
    assert process.poll() is None, process.log()
    process.send = lambda lines: requests.post(f"http://127.0.0.1:{port}", b"\n".join(lines), timeout=60).status_code
    return process


def stop(process):
    process.terminate()
    assert process.wait(60) == 0, process.log()


def test_a_running_daemon_erases_from_both_kinds_of_buffer_and_from_its_retries(site, sink):
    stuck = route("stuck", sink.target, AS_JSON, extra=buffer("own"))
    process = listening(site, buffer() + stuck + route("quick", block("target", "silent")))
    for start in range(0, 300, 30):
        assert process.send(events(range(start, start + 30))) == 202
    wait_until(lambda: sink.receiver.requests and live().search()["buffer of route stuck"].total == 300)
    assert counts(live().search())["buffer of route stuck"] == 100
    assert files_with_alice(site.folder)

    erased = counts(live().erase())
    assert erased["buffer of route stuck"] == 100
    assert erased[MEMORY] > 0
    assert not files_with_alice(site.folder)
    assert not any(counts(live().search()).values())
    assert process.send(events([301])) == 202
    sink.gets_exactly([*others(range(300)), 301])
    stop(process)
    for name in ("spool", "own"):
        with contextlib.closing(sqlite3.connect(site.folder / name / "buffer.sqlite")) as database:
            assert database.execute("SELECT messages, bytes FROM totals").fetchone() == (0, 0)


def test_the_command_reaches_a_daemon_that_masks_after_its_list_has_changed_and_it_has_reloaded(site, sink):
    (listed := site.folder / "erased.txt").write_text("somebody\n")
    steps = chain(step("suppress", fields=["user_id"], list="erased.txt"), HASHING, AS_JSON)
    process = listening(site, steps + route("stuck", sink.target, extra=buffer()) + FAILURE_FILE)
    assert process.send(events(range(30))) == 202
    with (site.folder / "config.hcl").open("a") as config:
        config.write(route("added", block("target", "file", 'path = "out.jsonl"')))
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Reloaded the config" in process.log())
    listed.write_text(f"somebody\n{ALICE}\n")
    options = "--config", "config.hcl", "--field", "user_id", "--list", "erased.txt", "--apply", "--json"
    done = site.run(None, b"", "erase", *options)
    assert done.status == 0, done.stdout
    assert {one["name"]: one["erased"] for one in json.loads(done.stdout)["stores"]}["buffer of route stuck"] == 10
    sink.gets_exactly(others(range(30)))
    assert ALICE not in process.log()


def test_each_routes_progress_survives_in_the_buffer_of_a_stopped_daemon(site, sink):
    out = site.folder / "out.tsv"
    config = (
        buffer() + route("stuck", sink.target, AS_JSON) + route("file", block("target", "file", 'path = "out.tsv"'))
    )
    process = listening(site, config)
    assert process.send(events(range(30))) == 202
    wait_until(lambda: len(read_lines(out)) == 30)
    stop(process)
    out.unlink()

    erased = live().erase()
    assert counts(erased) == {"buffer after the source": 10, MEMORY: 0}
    assert "no daemon of this config was asked" in erased[MEMORY].remarks[0]
    assert not files_with_alice(site.folder)
    process = listening(site, config)
    assert process.send(events([31])) == 202
    sink.gets_exactly([*others(range(30)), 31])
    stop(process)
    assert [columns_of(one)["app_id"] for one in read_lines(out)] == ["31"]


def test_every_pipeline_of_a_supervisor_is_asked(site, sink):
    config = "engine { pipelines = 2 }\n" + buffer() + chain(AS_JSON) + sink.target + FAILURES
    process = listening(site, config)
    wait_until(lambda: len(list(Path(site.environment["TMPDIR"]).glob("*/*.card"))) == 2)
    counts(live().search())  # A pipeline answers once it has started.
    for start in range(0, 120, 3):
        assert process.send(events(range(start, start + 3))) == 202
    assert counts(live().erase())["buffer after the source"] == 40
    assert not files_with_alice(site.folder)
    sink.gets_exactly(others(range(120)))
    stop(process)


def test_it_waits_for_a_write_in_flight_and_acknowledges_what_it_drops(site, sink):
    may_answer, answer = threading.Event(), sink.answer
    sink.receiver.answer = lambda request: may_answer.wait(60) and answer(request)
    process = listening(site, chain(AS_JSON) + sink.target)
    with ThreadPoolExecutor() as threads:
        sending = threads.submit(process.send, events(range(9)))
        wait_until(lambda: sink.receiver.requests)
        erasing = threads.submit((one := live()).erase)
        with pytest.raises(TimeoutError):
            erasing.result(0.7)
        may_answer.set()
        assert counts(erasing.result(60)) == counts(one.findings) == {MEMORY: 3}
        sink.gets_exactly(others(range(9)))
        assert sending.result(60) == 202


def archived(folder):
    return [one for path in folder.rglob("*.gz") for one in gzip.decompress(path.read_bytes()).splitlines()]


def test_an_open_window_is_stored_before_the_stores_are_erased(site):
    archive = block("target", "archive", hcl(url="lake", max_file_seconds=3000))
    process = listening(site, buffer() + archive)
    assert process.send(events(range(30))) == 202
    wait_until(lambda: "has open files" in "".join(live().search()[MEMORY].remarks))
    counts(live().erase())
    assert (stored := archived(site.folder / "lake"))
    assert process.send(events([31])) == 202
    stop(process)
    at_last = archived(site.folder / "lake")
    assert [one for one in at_last if ALICE.encode() in one] == [one for one in stored if ALICE.encode() in one]
    assert sorted(one for one in at_last if ALICE.encode() not in one) == sorted(events([*others(range(30)), 31]))
    assert not files_with_alice(site.folder / "spool")


def test_a_message_that_is_erased_after_its_window_was_abandoned_does_not_come_again():
    async def read_again():
        row = group(events(range(3))).sifted(PEOPLE, Findings())
        source = Rereading(lambda _: asyncio.sleep(0, row), Budget(Changes()))
        opened_row, acknowledged = OpenRow(Row(1, 3, 0)), []
        buffer = SimpleNamespace(ack=acknowledged.extend)
        token = Token([(opened_row, at) for at in range(3)], Acknowledger(buffer, Reads(), pytest.fail))
        source.add(token, token.whole)
        return (await source.read()).messages.data(), acknowledged == [(opened_row, 0)]

    assert asyncio.run(read_again()) == (events([1, 2]), True)


def test_a_daemon_of_other_stores_is_never_asked_and_one_with_other_steps_is_named(site, sink):
    process = listening(site, buffer() + chain(AS_JSON) + sink.target)
    assert process.send(events(range(3))) == 202
    config = (site.folder / "config.hcl").read_text()
    (site.folder / "other.hcl").write_text(config.replace("spool", "elsewhere"))
    assert "no daemon" in live("other.hcl").erase()[MEMORY].remarks[0]
    assert "Erased" not in process.log()

    (site.folder / "config.hcl").write_text(
        config.replace(AS_JSON, step("spEnrichedSetPk", atomic_field="app_id") + AS_JSON)
    )
    assert "with other steps or settings; reload it" in live().search()[MEMORY].undone[0]
    other = live("other.hcl").search()
    assert "does not exist" in other.pop("buffer after the source").undone[0]
    assert counts(other) == {MEMORY: 0}
    process.kill()
    process.wait()
    assert counts(live().erase()) == {"buffer after the source": 1, MEMORY: 0}
    assert not files_with_alice(site.folder)


WAITING_SCRIPT = """
import os, time

def main(message):
    open("begun", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.02)
    return message
"""


def test_messages_that_are_inside_a_step_are_dropped_too(site, sink):
    (site.folder / "wait.py").write_text(WAITING_SCRIPT)
    process = listening(
        site, buffer() + chain(step("python", script_path="wait.py", timeout_sec=60), AS_JSON) + sink.target + FAILURES
    )
    assert process.send(events(range(9))) == 202
    wait_until((site.folder / "begun").exists)
    assert counts(live().erase()) == {"buffer after the source": 3, MEMORY: 3}
    (site.folder / "go").touch()
    sink.gets_exactly(others(range(9)))
    stop(process)


def test_a_request_that_loses_an_event_loses_its_original_too():
    class WithoutAlice:
        def fate_of(self, data):
            return {b"alice": Fate.REMOVED, b"alice,bob": b"bob"}.get(data, Fate.KEPT)

    data = [b"alice", b"alice,bob", b"carol"]
    batch = TrackedBatch(
        Messages.of(list(map(Message, data))), None, [4, 5, 6], [History(original=one) for one in data]
    )
    ((_, rest),) = sift_batches([batch], WithoutAlice(), Findings()).values()
    assert (rest.messages.data(), rest.origins) == ([b"bob", b"carol"], [5, 6])
    assert [one.original for one in rest.histories] == [None, b"carol"]
    row = StoredMessages.of(batch.messages).sifted(WithoutAlice(), Findings())
    assert (row.messages().data(), row.erased) == ([b"", b"bob", b"carol"], {0})


def test_a_buffer_whose_daemon_cannot_be_asked_is_named(site, sink):
    listening(site, "tap { enabled = false }\n" + buffer() + sink.target)
    assert live().erase()["buffer after the source"].undone == ["another daemon is using spool"]


@pytest.mark.parametrize("has_socket", [False, True])
def test_a_daemon_without_a_buffer_that_cannot_be_asked_is_named_until_it_is_killed(site, monkeypatch, has_socket):
    process = listening(site, f"tap {{ {hcl(enabled=has_socket)} }}\n" + block("target", "file", 'path = "out.tsv"'))
    monkeypatch.setenv("TMPDIR", str(site.folder))
    assert f"the daemon {process.pid} writes to these stores and cannot be asked" in live().erase()[MEMORY].undone[0]
    (site.folder / "other.hcl").write_text(block("target", "file", 'path = "other.tsv"'))
    assert counts(live("other.hcl").erase()) == {MEMORY: 0}
    process.kill()
    process.wait()
    assert counts(live().erase()) == {MEMORY: 0}


def test_a_daemon_that_answers_does_not_hide_one_with_its_process_id_in_another_container(site):
    process = listening(site, block("target", "file", 'path = "out.tsv"'))
    assert counts(live().erase()) == {MEMORY: 0}
    with contextlib.closing(Presence(str(process.pid))) as other:
        other.adopt(live()._card)
        assert "cannot be asked" in "".join(live().erase()[MEMORY].undone)


def test_a_replay_that_is_under_way_is_named(site, sink):
    sink.receiver.answer = lambda _: 400
    rules = "response_rules { invalid { http_codes = [400] } }"
    refusing = block("target", "http", f"{hcl(url=sink.receiver.url)}\n{rules}")
    assert site.run(chain(AS_JSON) + refusing + FAILURE_FILE, events([0])[0]).status == 0
    (site.folder / "failed-events.jsonl").rename(site.folder / "old.jsonl")
    sink.receiver.requests.clear()
    sink.receiver.answer = sink.answer
    process = site.start(chain(AS_JSON) + refusing + FAILURE_FILE + QUICKLY, "replay", "old.jsonl")
    wait_until(lambda: sink.receiver.requests or process.poll() is not None)
    assert f"{process.pid} writes to these stores" in "".join(live().erase()[MEMORY].undone), process.log()


def test_packed_records_that_wait_for_room_are_named_until_they_have_passed(site, sink):
    numbers = range(12_000)
    packed = [pack(events(numbers[at : at + 4000]), "zstd", 1).hex() for at in numbers[::4000]]
    # Records wait only if one read brings several, which no broker promises.
    source = block("source", "scripted", hcl(messages=packed, in_hex=True, then="wait"))
    engine = "engine {\n max_in_flight_messages = 100\n shutdown_timeout_seconds = 2\n}\n"
    site.start(engine + source + chain(AS_JSON) + sink.target + FAILURES + QUICKLY)
    wait_until(lambda: sink.receiver.requests, 60)
    found = live().erase()[MEMORY]
    assert "packed records wait" in "".join(found.undone), found
    sink.is_up = True
    wait_until(lambda: set(sink.numbers) >= set(others(numbers)), 60)
    wait_until(lambda: counts(live().search()) == {MEMORY: 0}, 60)


def group(lines):
    return StoredMessages.of(Messages.of([Message(one, key=columns_of(one)["user_id"]) for one in lines], 1))


def opened(folder):
    return contextlib.closing(BufferStore(folder, "buffer", Space(100 * MIB)))


def numbers_in(store):
    rows = store.read(0, 100 * MIB)
    assert store.totals[1:] == (sum(row.messages for row, _ in rows), sum(row.bytes for row, _ in rows))
    kept = [data for _, one in rows for at, data in enumerate(one.messages().data()) if at not in one.erased]
    return [int(columns_of(data)["app_id"]) for data in kept]


def test_delivered_messages_leave_the_free_pages_while_the_buffer_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(clean_copy, "_BYTES_AT_ONCE", 20_000)
    with opened(tmp_path) as store:
        store.delete(store.append([group(events(range(0, 3000, 3)))]))
        rows = store.append([group(events(range(n, n + 30))) for n in range(0, 900, 30)])
        expected, findings = others(range(900)), Findings()
        for number, _ in enumerate(sifting_steps(store, PEOPLE, findings, erases=True)):
            store.append([group(events([new := 1000 + 3 * number]))])
            store.delete([rows.pop(0)])
            expected = [*expected[20:], new]
        assert number > 3
        assert (findings.matches, findings.undone) == (300, [])
        assert numbers_in(store) == expected
        assert not files_with_alice(tmp_path)
        store.keep_only(rows[0], [1, 3, 4])
        assert numbers_in(store) == [expected[0], expected[2], *expected[20:]]


def test_a_second_run_finishes_one_that_was_killed_at_any_step(tmp_path, monkeypatch):
    monkeypatch.setattr(clean_copy, "_BYTES_AT_ONCE", 150_000)
    for steps in range(1, 6):
        with opened(folder := tmp_path / str(steps)) as store:
            store.append([group(events(range(n, n + 300))) for n in range(0, 3000, 300)])
        if not (child := os.fork()):
            try:
                with opened(folder) as store:
                    work = sifting_steps(store, PEOPLE, Findings(), erases=True)
                    os._exit(sum(next(work, False) for _ in range(steps)) * 0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        with opened(folder) as store:
            list(sifting_steps(store, PEOPLE, Findings(), erases=True))
            assert numbers_in(store) == others(range(3000))
        assert os.listdir(folder) == ["buffer.sqlite"]
        assert not files_with_alice(folder)


def test_damaged_data_of_a_buffer_is_named(tmp_path):
    with opened(tmp_path) as store:
        store.append([group(events(range(3)))])
    with contextlib.closing(sqlite3.connect(tmp_path / "buffer.sqlite")) as database, database:
        database.execute("UPDATE groups SET crc = 1")
    with opened(tmp_path) as store:
        list(sifting_steps(store, PEOPLE, before := Findings(), erases=False))
        store.delete([row for row, _ in store.read(0, MIB)])
        list(sifting_steps(store, PEOPLE, after := Findings(), erases=True))
    assert (before.unreadable, before.undone) == (3, [])
    assert "holds damaged data" in after.undone[0]


def file_target(tmp_path, path):
    (config := tmp_path / "config.hcl").write_text(block("target", "file", hcl(path=str(path))))
    built = load_config(str(config), {})
    return built[built.plan.routes[0].target]


def test_a_file_loses_no_append_that_races_with_its_erasure(tmp_path):
    target, is_done = file_target(tmp_path, path := tmp_path / "out.tsv"), threading.Event()

    def append():
        count = 0
        while not is_done.is_set():
            target._append(events([3 * count + 1])[0] + b"\n")
            count += 1
        return count

    with ThreadPoolExecutor() as threads:
        appending = threads.submit(append)
        try:
            for _ in range(10):
                target._append(b"\n".join([*events([0] * 20), b""]))
                target.erase(PEOPLE, findings := Findings())
                assert (findings.matches, findings.files, findings.undone) == (20, 1, [])
        finally:
            is_done.set()
    assert read_lines(path) == events(range(1, 3 * appending.result(), 3))


def test_a_file_keeps_its_mode_its_link_and_all_other_bytes(tmp_path):
    (path := tmp_path / "real.tsv").write_bytes(b"\n".join([*events(range(3)), b"", *events([3, 4])]))
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    (tmp_path / ".real.tsv.erasing").write_bytes(b"left by a killed run\n")
    (tmp_path / "real.tsv.1").touch()
    target = file_target(tmp_path, tmp_path / "link")
    target.search(PEOPLE, found := Findings())
    assert (found.matches, found.total, len(read_lines(path))) == (2, 5, 5)
    target.erase(PEOPLE, erased := Findings())
    assert (tmp_path / "link").read_bytes() == b"\n".join([*events([1, 2]), b"", *events([4])])
    assert path.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(tmp_path)) == ["config.hcl", "link", "real.tsv", "real.tsv.1"]
    assert "rotated files such as" in erased.undone[0]
    assert file_target(tmp_path, "/dev/null").store_name is None


def test_a_file_that_is_rotated_meanwhile_is_not_brought_back(tmp_path, monkeypatch):
    (path := tmp_path / "out.tsv").write_bytes(b"\n".join([*events(range(3)), b""]))
    target, flock = file_target(tmp_path, path), fcntl.flock

    def rotate_first(file, operation):
        if operation == fcntl.LOCK_EX and file.mode == "rb":
            path.rename(tmp_path / "old")
            path.write_bytes(b"new\n")
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", rotate_first)
    with pytest.raises(FatalError, match="was rotated meanwhile"):
        target.erase(PEOPLE, Findings())
    assert path.read_bytes() == b"new\n"
