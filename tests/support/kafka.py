"""What tests do with a Kafka cluster, and librdkafka's mock of one."""

import contextlib
import os
import signal
import subprocess
import sys
import time
import uuid

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from tests.support.command import block, hcl

_SERVE_MOCK = """
import sys, confluent_kafka
client = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
(broker,) = client.list_topics(timeout=30).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


def _patiently(ask):
    """A broker that has just started, or made a topic, refuses requests until it leads its partitions."""

    def patient(*arguments):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with contextlib.suppress(KafkaException):
                return ask(*arguments)
            time.sleep(0.1)
        return ask(*arguments)

    return patient


class Kafka:
    address: str
    # A member that was killed holds up its group for this long.
    session_ms = 3000

    def client(self, client_class, **properties):
        return client_class({"bootstrap.servers": self.address, "log_level": 0} | properties)

    def source(self, topic, **options):
        quick = {"session.timeout.ms": self.session_ms, "heartbeat.interval.ms": 300}
        usual = {"brokers": self.address, "consumer_name": "app", "offsets_initial": -2, "extra_config": quick}
        return block("source", "kafka", hcl(topic_name=topic, **usual | options))

    def target(self, topic, role="target", **options):
        return block(role, "kafka", hcl(topic_name=topic, **{"brokers": self.address} | options))

    def put(self, topic, values, **fields):
        producer, errors = self.client(Producer, **{"queue.buffering.max.messages": 0, "linger.ms": 20}), []
        for value in values:
            producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error), **fields)
        assert producer.flush(100) == 0
        assert not any(errors)

    @_patiently
    def ends(self, topic):
        with contextlib.closing(self.client(Consumer, **{"group.id": "test"})) as consumer:
            partitions = consumer.list_topics(topic, timeout=30).topics[topic].partitions
            return {p: consumer.get_watermark_offsets(TopicPartition(topic, p), timeout=30) for p in partitions}

    def records(self, topic):
        ends = self.ends(topic)
        with contextlib.closing(
            self.client(Consumer, **{"group.id": "test", "fetch.queue.backoff.ms": 10})
        ) as consumer:
            consumer.assign([TopicPartition(topic, partition, low) for partition, (low, _) in ends.items()])
            for _ in range(sum(high - low for low, high in ends.values())):
                record = consumer.poll(30)
                assert not record.error()
                yield record

    @_patiently
    def committed(self, topic, group=None):
        """The sum of the group's offsets."""
        partitions = [TopicPartition(topic, partition) for partition in self.ends(topic)]
        with contextlib.closing(self.client(Consumer, **{"group.id": group or f"app-{topic}"})) as consumer:
            return sum(max(partition.offset, 0) for partition in consumer.committed(partitions, timeout=30))


class MockKafka(Kafka):
    """In a process of its own, so that it can be stopped. Topics have four partitions of about 5 MB."""

    # It waits 3 s before a group's first assignment, and never answers a member whose session ends meanwhile.
    session_ms = 4500

    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE_MOCK], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.address = self._process.stdout.readline().decode().strip()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def new_topic(self):
        topic = uuid.uuid4().hex
        self.client(Producer).list_topics(topic, timeout=30)
        return topic

    @contextlib.contextmanager
    def outage(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)
