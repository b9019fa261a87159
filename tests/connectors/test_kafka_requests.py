"""What the Kafka target puts on the wire, as a proxy in front of the mock cluster sees it."""

import time

import pytest

from tests.support.command import block, hcl, wait_until
from tests.support.events import shop_events
from tests.support.kafka_proxy import METADATA, PRODUCE, KafkaProxy

pytestmark = pytest.mark.slow

TEXT = b" ".join(shop_events(50))


@pytest.fixture
def proxy(mock_kafka):
    with KafkaProxy(mock_kafka) as relay:
        yield relay


@pytest.fixture
def write(daemon, mock_kafka, proxy):
    def write(**options):
        topic = mock_kafka.new_topic()
        done = daemon.run(mock_kafka.target(topic, brokers=proxy.address, **options), TEXT)
        assert done.status == 0, done.stderr
        assert [record.value() for record in mock_kafka.records(topic)] == [TEXT]
        return done, proxy.seen(PRODUCE)[-1]

    return write


@pytest.mark.parametrize(
    ("options", "codec"),
    [
        ({}, "none"),
        ({"compress": True}, "snappy"),
        ({"compression_type": "snappy"}, "snappy"),
        ({"compression_type": "lz4", "compress": True}, "lz4"),
    ],
)
def test_compression_type_wins_over_compress_which_warns(write, options, codec):
    done, request = write(**options)
    assert request.codec == codec
    assert ("compress is deprecated" in done.stderr) == ("compress" in options)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_higher_level_makes_a_smaller_request(write, codec):
    (_, low), (done, high) = (write(compression_type=codec, compression_level=level) for level in (1, 19))
    assert low.codec == high.codec == codec
    assert len(high.frame) < len(low.frame) - 100
    assert "compression_level is lowered" in done.stderr


def test_the_client_waits_for_its_backoff_before_a_retry(write, proxy):
    proxy.closes_on = lambda request: proxy.seen(PRODUCE) == [request]
    write(producer_retry_backoff_millis=3000)
    first, second = proxy.seen(PRODUCE)
    assert second.at - first.at > 2.3  # librdkafka varies the wait by a fifth.


@pytest.mark.parametrize(("millis", "is_frequent"), [(100, True), (0, False), (3_600_000, False)])
def test_metadata_is_refreshed_as_often_as_asked(daemon, mock_kafka, proxy, millis, is_frequent):
    options = {"brokers": proxy.address, "metadata_refresh_frequency_millis": millis}
    process = daemon.start(mock_kafka.target(mock_kafka.new_topic(), **options))
    process.stdin.write(b"a\n")
    process.stdin.flush()
    wait_until(lambda: proxy.seen(PRODUCE))
    before = len(proxy.seen(METADATA))
    time.sleep(2.5)
    refreshes = len(proxy.seen(METADATA)) - before
    assert refreshes > 5 if is_frequent else refreshes == 0


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ({"compression_type": "brotli"}, 1, "must be one of gzip, snappy, lz4, zstd"),
        ({"compression_type": "snappy", "compression_level": 3}, 0, "compression_level has no effect"),
        ({"producer_retry_backoff_millis": 0}, 1, "at least 1"),
        ({"metadata_refresh_frequency_millis": 3_600_001}, 1, "at most 3600000"),
    ],
)
def test_options_that_cannot_have_their_effect(daemon, options, status, text):
    done = daemon.run(block("target", "kafka", hcl(brokers="127.0.0.1:1", topic_name="t", **options)), b"", "validate")
    assert done.status == status
    assert text in done.stderr
