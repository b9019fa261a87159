"""The Kafka source and target beyond the contract, on the mock cluster."""

import contextlib
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support.command import DATA_ONLY, block, chain, free_port, hcl, read_lines, step, wait_until
from tests.support.events import line
from tests.support.journal import Journal

pytestmark = pytest.mark.slow


def sarama_partition(key, count):
    digest = 0x811C9DC5
    for byte in key:
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return abs(digest - 2**32 * (digest >= 2**31)) % count


@pytest.mark.parametrize("options", [{}, {"compress": True, "idempotent": True}, {"force_sync_producer": True}])
def test_keys_partitions_and_headers(daemon, mock_kafka, options):
    assert sarama_partition(b"alice", 12) == 5
    topic = mock_kafka.new_topic()
    steps = step("spEnrichedSetPk", atomic_field="user_id") + step("opensnowcat", set_metadata={"app": "app_id"})
    daemon.transform(
        steps, [line(app_id="é", user_id=f"user{n}") for n in range(40)], mock_kafka.target(topic, **options)
    )
    records = list(mock_kafka.records(topic))
    assert {record.key() for record in records} == {b"user%d" % number for number in range(40)}
    assert all(record.partition() == sarama_partition(record.key(), 4) for record in records)
    assert records[0].headers() == [("app", "é".encode())]


@pytest.mark.parametrize("preserve_key", [True, False])
def test_two_topics_a_tombstone_and_a_binary_key(daemon, mock_kafka, preserve_key):
    one, other, out = (mock_kafka.new_topic() for _ in range(3))
    mock_kafka.put(one, [None], key=b"\xff\x00")
    mock_kafka.put(other, [b"a"])
    source = mock_kafka.source(f"{one},{other}", preserve_key=preserve_key)
    daemon.start(source + chain(step("base64Encode")) + mock_kafka.target(out))
    wait_until(lambda: all(mock_kafka.committed(topic, f"app-{one},{other}") for topic in (one, other)))
    keys = {record.value() or b"": record.key() for record in mock_kafka.records(out)}
    assert (len(keys[b"YQ=="]), keys[b""] == b"\xff\x00") == (36, preserve_key)


def test_a_new_group_can_start_at_the_newest_record(daemon, mock_kafka):
    topic = mock_kafka.new_topic()
    mock_kafka.put(topic, [b"old"])
    process = daemon.start(mock_kafka.source(topic, offsets_initial=-1) + block("target", "stdout"))
    wait_until(lambda: mock_kafka.put(topic, [b"new"], timestamp=1772600767120) or read_lines(process.out))
    assert b"old" not in process.out.read_bytes()
    assert b"TimeCreated:2026-03-04 05:06:07.12 +0000 UTC" in process.out.read_bytes()


def test_membership_is_kept_while_the_target_is_down(daemon, mock_kafka):
    topic, messages = mock_kafka.new_topic(), [b"%d" % number for number in range(3000)]
    mock_kafka.put(topic, messages)
    session_ms = mock_kafka.session_ms
    timeouts = {"session.timeout.ms": session_ms, "heartbeat.interval.ms": 300, "max.poll.interval.ms": session_ms}
    target = block("target", "scripted", 'gate = "open"') + "engine { max_in_flight_messages = 10 }"
    process = daemon.start(mock_kafka.source(topic, extra_config=timeouts) + target)
    wait_until(lambda: Journal(daemon.folder)["try target"])
    time.sleep(session_ms / 1000 + 2)
    (daemon.folder / "open").touch()
    wait_until(lambda: mock_kafka.committed(topic) == 3000)
    assert sorted(Journal(daemon.folder)["target"]) == sorted(message.decode() for message in messages)
    assert process.log().count("partitions assigned") == 1


def test_a_failure_record_is_split_to_fit_with_its_key(daemon, mock_kafka):
    topic = mock_kafka.new_topic()
    config = chain(step("base64Decode")) + mock_kafka.target(
        topic, "failure_target", batching={"max_message_bytes": 2000}
    )
    assert daemon.run(config + DATA_ONLY, b"!" * 5000).status == 0
    records = list(mock_kafka.records(topic))
    assert sum(record.value().count(b"!") for record in records) == 5000
    assert 1700 < max(len(record.value()) + len(record.key()) for record in records) < 1950


@pytest.mark.parametrize(("host", "cause"), [("127.0.0.1", "Connection refused"), ("a..invalid", "Failed to resolve")])
def test_a_broker_that_cannot_be_reached_is_one_line(daemon, host, cause):
    # A name with an empty label fails before any name server is asked.
    done = daemon.run(block("target", "kafka", hcl(brokers=f"{host}:{free_port()}", topic_name="t")))
    assert (done.status, done.stderr.count("\n")) == (1, 2)
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"offsets_initial": 0}, "at most -1"),
        ({"enable_sasl": True}, "needs sasl_username"),
        ({"enable_sasl": True, "sasl_username": "a", "sasl_password": "hunter2", "sasl_algorithm": "md5"}, "one of"),
        ({"extra_config": {"fetch.min.byte": 1}}, "no property fetch.min.byte"),
        ({"extra_config": {"fetch.min.bytes": "hunter2"}}, "refuses its value"),
        ({"extra_config": {"enable.auto.offset.store": True}}, "delivery depends on it"),
        ({"extra_config": {"group.protocol": "consumer", "session.timeout.ms": 9000}}, "`session.timeout.ms` is not"),
        ({"extra_config": {"max.poll.interval.ms": 5000}}, "must be >= `session.timeout.ms`"),
    ],
)
def test_config_errors(daemon, mock_kafka, options, error):
    done = daemon.run(mock_kafka.source("t", **options), b"", "validate")
    assert (done.status, done.stderr.count("\n")) == (1, 1)
    assert error in done.stderr
    assert "hunter2" not in done.stderr


def test_a_group_that_starts_at_the_newest_record_keeps_its_place_before_any_write(daemon, mock_kafka):
    topic = mock_kafka.new_topic()
    mock_kafka.put(topic, [b"old"], partition=0)
    process = daemon.start(mock_kafka.source(topic, offsets_initial=-1) + block("target", "scripted", 'gate = "never"'))
    wait_until(lambda: "partitions assigned" in process.log())
    mock_kafka.put(topic, [b"in flight"], partition=0)
    process.kill()
    mock_kafka.put(topic, [b"meanwhile"], partition=1)
    process = daemon.start(mock_kafka.source(topic, offsets_initial=-1) + DATA_ONLY)
    wait_until(lambda: sorted(read_lines(process.out)) == [b"in flight", b"meanwhile"])


def test_a_rebalance_waits_for_writes_in_flight(daemon, mock_kafka):
    topic = mock_kafka.new_topic()
    mock_kafka.put(topic, [b"a"])
    first = daemon.start(mock_kafka.source(topic) + block("target", "scripted", 'gate = "open"'))
    wait_until(lambda: Journal(daemon.folder)["try target"])
    daemon.start(mock_kafka.source(topic) + DATA_ONLY)
    time.sleep(2)  # for the other's join to reach it
    (daemon.folder / "open").touch()
    wait_until(lambda: first.log().count("partitions assigned") >= 2)
    assert "a" in Journal(daemon.folder)["target"]


def test_sigterm_during_an_outage_is_clean_if_all_is_committed(daemon, mock_kafka):
    process = daemon.start(mock_kafka.source(mock_kafka.new_topic()))
    wait_until(lambda: "partitions assigned" in process.log())
    with mock_kafka.outage():
        process.terminate()
        assert daemon.finish(process).status == 0


def test_commits_follow_a_log_that_has_started_again_below_the_groups_offset(daemon, mock_kafka):
    topic = mock_kafka.new_topic()
    mock_kafka.put(topic, [b"a", b"b"], partition=0)
    with contextlib.closing(mock_kafka.client(Consumer, **{"group.id": f"app-{topic}"})) as consumer:
        consumer.commit(offsets=[TopicPartition(topic, 0, 1000)], asynchronous=False)
    daemon.start(mock_kafka.source(topic) + DATA_ONLY)
    wait_until(lambda: mock_kafka.committed(topic) == 2, 20)
    mock_kafka.put(topic, [b"c"], partition=0)
    wait_until(lambda: mock_kafka.committed(topic) == 3, 20)


def test_a_hand_over_does_not_wait_for_a_broker_that_has_gone_silent(daemon, mock_kafka):
    topic = mock_kafka.new_topic()
    mock_kafka.put(topic, [b"a"])
    first = daemon.start(mock_kafka.source(topic) + block("target", "scripted", 'gate = "open"'))
    wait_until(lambda: Journal(daemon.folder)["try target"])
    second = daemon.start(mock_kafka.source(topic) + DATA_ONLY)
    wait_until(lambda: "Starting" in second.log())
    time.sleep(2)  # The other's join reaches the first meanwhile.
    with mock_kafka.outage():
        (daemon.folder / "open").touch()
        wait_until(lambda: "read again after this rebalance" in first.log(), 20)
