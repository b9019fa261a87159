"""Each route keeps its own progress. These run the real command, and count at the receivers."""

import contextlib
import gzip
import json
import os
import time
from collections import Counter

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support.aws import error
from tests.support.command import DATA_ONLY, block, chain, hcl, read_lines, route, step, wait_until
from tests.support.real_kafka import RealKafka
from tests.support.receiver import Receiver

pytestmark = pytest.mark.slow

COUNT = 3000
ALL = Counter(range(COUNT))
RECORDS = [b"%d" % number for number in ALL]
# A stop gives up soon on a route that is down.
BASICS = """
engine { shutdown_timeout_seconds = 2 }
retry {
  transient {
    delay_ms     = 100
    max_attempts = 0
  }
}
"""
# Of each 50 numbers, it fails the first and keeps the next ten.
SORT = """
from snowbridge_py.transforms.python import FILTERED
def main(message):
    return FILTERED if 1 / (int(message.data) % 50) < 0.1 else message
"""
ARCHIVE = route("lake", block("target", "archive", 'url = "lake"'))


class Api(Receiver):
    def __init__(self, name):
        super().__init__()
        self.is_down, self.seconds, self.arrived = False, 0, []
        self.route, self.answer = route(name, block("target", "http", hcl(url=self.url))), self._answer

    def _answer(self, request):
        if self.is_down:
            return 503
        time.sleep(self.seconds)
        self.arrived += json.loads(request.body)
        return 200

    def has_all(self):
        return len(set(self.arrived)) == COUNT


@pytest.fixture
def fast():
    with Api("fast") as api:
        yield api


@pytest.fixture
def slow():
    with Api("slow") as api:
        yield api


def buffered(daemon):
    """A source that gives nothing, and a buffer that has all the records."""
    buffer = 'buffer { path = "spool" }\n'
    filling = daemon.start(buffer + block("target", "scripted", 'gate = "never"') + BASICS)
    filling.stdin.write(b"\n".join([*RECORDS, b""]))
    filling.stdin.flush()
    wait_until(lambda: (daemon.folder / "journal").exists())
    filling.terminate()
    assert daemon.finish(filling).totals["buffered"] == COUNT
    return block("source", "http", 'url = "127.0.0.1:0"') + buffer


@pytest.fixture
def source(request, daemon):
    """The start of a config, whose source has the records."""
    if "kafka" in request.param:
        kafka = request.getfixturevalue(request.param)
        kafka.put(topic := kafka.new_topic(), RECORDS)
        return kafka.source(topic)
    if request.param == "moto":
        aws = request.getfixturevalue("moto")
        aws.put(stream := aws.new_stream(2), RECORDS, key=bytes.decode)
        return aws.kinesis_source(stream)
    if request.param == "archive":
        (daemon.folder / "in").mkdir()
        for start in range(0, COUNT, 1000):
            (daemon.folder / "in" / str(start)).write_bytes(b"\n".join(RECORDS[start : start + 1000]))
        return block("source", "archive", hcl(url="in", checkpoint="progress"))
    return buffered(daemon)


def on(*sources):
    return pytest.mark.parametrize("source", sources, indirect=True)


def run_until(daemon, config, condition):
    process = daemon.start(config + BASICS)
    wait_until(condition)
    process.terminate()
    return daemon.finish(process)


def has_had_time(api):
    """Waits until the run has begun to write, and has had time to repeat something."""
    before = len(api.requests)
    wait_until(lambda: len(api.requests) > before)
    time.sleep(1.5)
    return True


def archived(daemon):
    return Counter(int(line) for file in daemon.folder.glob("lake/**/*.gz") for line in gzip.open(file))


@on("buffer", "mock_kafka", "real_kafka")
def test_a_stop_repeats_nothing_on_a_fast_route_beside_a_slow_one(daemon, source, fast, slow):
    config, slow.seconds = source + fast.route + slow.route, 0.5
    first = run_until(daemon, config, lambda: fast.has_all() and slow.arrived)
    assert (first.status, slow.has_all()) == (0, False)
    slow.seconds = 0
    assert run_until(daemon, config, slow.has_all).status == 0
    assert (Counter(fast.arrived), Counter(slow.arrived)) == (ALL, ALL)


@on("buffer", "mock_kafka", "moto", "archive")
def test_a_crash_repeats_nothing_that_an_api_got_seconds_before_while_an_archive_was_open(daemon, source, fast, slow):
    # A backfill would end, and store its archive, but for a route that is down.
    slow.is_down = True
    process = daemon.start((config := source + fast.route + ARCHIVE + slow.route * ("checkpoint" in source)) + BASICS)
    wait_until(fast.has_all)
    time.sleep(3)
    process.kill()
    process.wait()
    assert "checkpoint" in source or not archived(daemon)
    slow.is_down = False
    run_until(daemon, config.replace('"lake"\n', '"lake"\nmax_file_seconds = 1\n'), lambda: archived(daemon) == ALL)
    assert Counter(fast.arrived) == ALL


@on("buffer", "mock_kafka", "moto", "archive")
def test_three_runs_beside_a_route_that_is_down_store_everything_once(daemon, source, slow):
    (daemon.folder / "sort.py").write_text(SORT)
    others = [block(f"{name}_target", "file", hcl(path=name)) for name in ("filter", "failure")]
    config = source + chain(step("python", script_path="sort.py")) + ARCHIVE + slow.route + "".join(others)
    kept, slow.is_down = Counter(number for number in ALL if 0 < number % 50 <= 10), True

    def counts():
        return [len(read_lines(daemon.folder / name)) for name in ("filter", "failure")]

    expected = [COUNT - kept.total() - COUNT // 50, COUNT // 50]
    for _ in range(3):
        run_until(daemon, config, lambda: has_had_time(slow) and wait_until(lambda: counts() >= expected))
    assert (archived(daemon), counts()) == (kept, expected)
    slow.is_down = False
    run_until(daemon, config, lambda: len(slow.arrived) >= kept.total())
    assert (Counter(slow.arrived), archived(daemon), counts()) == (kept, kept, expected)


def leave_a_note(daemon, source, fast, slow):
    """Returns a config whose second route is up again."""
    slow.is_down = True
    run_until(daemon, config := source + fast.route + slow.route, fast.has_all)
    slow.is_down = False
    return config


def test_notes_move_with_their_rows_to_the_buffers_of_other_pipelines(daemon, fast, slow):
    config = leave_a_note(daemon, buffered(daemon), fast, slow) + block("failure_target", "silent")
    process = daemon.start(config + "engine { pipelines = 2 }\n")
    wait_until(slow.has_all)
    process.terminate()
    assert (daemon.finish(process).status, Counter(fast.arrived)) == (0, ALL)


@on("archive")
def test_the_notes_of_objects_hold_with_another_number_of_pipelines(daemon, source, fast, slow):
    config = leave_a_note(daemon, source, fast, slow) + block("failure_target", "silent")
    assert daemon.run(config + "engine { pipelines = 2 }\n").status == 0
    assert (Counter(fast.arrived), Counter(slow.arrived)) == (ALL, ALL)


@on("archive")
def test_the_note_of_an_object_that_was_replaced_is_ignored(daemon, source, fast, slow):
    config = leave_a_note(daemon, source, fast, slow)
    os.utime(daemon.folder / "in" / "1000", (1, 1))
    assert daemon.run(config).status == 0
    assert Counter(fast.arrived) == ALL + Counter(range(1000, 2000))


def test_a_kafka_note_is_ignored_at_an_offset_that_another_program_committed(daemon, real_kafka, fast, slow):
    real_kafka.put(topic := real_kafka.new_topic(), RECORDS, partition=0)
    config = leave_a_note(daemon, real_kafka.source(topic), fast, slow)
    with contextlib.closing(real_kafka.client(Consumer, **{"group.id": f"app-{topic}"})) as other:
        (stored,) = other.committed([TopicPartition(topic, 0)], timeout=30)
        assert (stored.offset, stored.metadata[:14]) == (0, "snowbridge-py:")
        other.commit(offsets=[TopicPartition(topic, 0, 1000, stored.metadata)], asynchronous=False)
    run_until(daemon, config, lambda: real_kafka.committed(topic) == COUNT)
    assert Counter(fast.arrived) == ALL + Counter(range(1000, COUNT))


@pytest.fixture
def real_kafka_without_metadata(tmp_path_factory):
    with RealKafka(tmp_path_factory.mktemp("kafka"), "offset.metadata.max.bytes=10") as broker:
        yield broker


def test_a_broker_that_refuses_notes_still_gets_the_offsets(daemon, real_kafka_without_metadata):
    kafka = real_kafka_without_metadata
    kafka.put(topic := kafka.new_topic(1), RECORDS)
    holding = block("target", "scripted", hcl(gate="never", gate_for="1000", batching={"max_batch_messages": 100}))
    process = daemon.start(kafka.source(topic) + route("a", holding) + route("b", DATA_ONLY) + BASICS)
    wait_until(lambda: 900 < kafka.committed(topic) <= 1000 and "bytes of metadata" in process.log())


def test_a_kinesis_note_is_ignored_at_a_position_that_another_program_stored(daemon, moto, fast, slow):
    numbers = moto.put(stream := moto.new_stream(), RECORDS)
    config = leave_a_note(daemon, moto.kinesis_source(stream), fast, slow)
    (row,) = moto.rows(stream, "checkpoints").values()
    assert "RouteProgress" in row
    moto.dynamodb.put_item(TableName=f"{stream}_checkpoints", Item=row | {"SequenceNumber": {"S": numbers[999]}})
    run_until(daemon, config, lambda: len(slow.arrived) == COUNT - 1000)
    assert Counter(fast.arrived) == ALL + Counter(range(1000, COUNT))
    assert not any("RouteProgress" in row for row in moto.rows(stream, "checkpoints").values())


def test_a_table_that_refuses_notes_still_gets_the_position(daemon, moto):
    numbers = moto.put(stream := moto.new_stream(), RECORDS)
    moto.faults["UpdateItem"] = lambda request: b"RouteProgress" in request.body and error("AccessDeniedException")
    holding = block("target", "scripted", hcl(gate="open", gate_for="1000"))
    process = daemon.start(moto.kinesis_source(stream) + route("a", holding) + route("b", DATA_ONLY))

    def stored():
        return [row.get("SequenceNumber") for row in moto.rows(stream, "checkpoints").values()]

    wait_until(lambda: "stored without RouteProgress" in process.log() and stored() == [{"S": numbers[999]}])
    (daemon.folder / "open").touch()
    wait_until(lambda: stored() == [{"S": numbers[-1]}])
