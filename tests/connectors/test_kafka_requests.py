"""What the Kafka target puts on the wire, as a proxy in front of the mock cluster sees it."""

import time

import pytest

from snowbridge_py.targets.kafka import KafkaTargetSettings
from tests.support.certificates import Certificates
from tests.support.command import block, chain, hcl, step, wait_until
from tests.support.events import line, shop_events
from tests.support.kafka_proxy import METADATA, PRODUCE, KafkaProxy
from tests.support.reporters import probe

pytestmark = pytest.mark.slow

TEXT = b" ".join(shop_events(50))
OFTEN = {"metadata_refresh_frequency_millis": 100}
EVENT_HUBS = {"sasl_username": "$ConnectionString"}
PLAIN = {"enable_sasl": True, "sasl_algorithm": "plaintext", "sasl_username": "a", "sasl_password": "hunter2"}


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
        ({"idempotent": True, "extra_config": {"max.in.flight": 6}}, 1, "`max.in.flight` must be set <= 5"),
        (PLAIN, 1, "write enable_tls = true, or false"),
        (PLAIN | {"sasl_algorithm": "sha256", "extra_config": {"sasl.mechanism": "PLAIN"}}, 1, "write enable_tls"),
        (PLAIN | {"sasl_algorithm": "sha256"}, 0, ""),
        (PLAIN | {"enable_tls": False}, 0, ""),
        (PLAIN | {"skip_verify_tls": True}, 0, ""),
        (PLAIN | {"extra_config": {"security.protocol": "sasl_ssl"}}, 0, ""),
    ],
)
def test_what_validate_says(daemon, options, status, text):
    done = daemon.run(block("target", "kafka", hcl(brokers="127.0.0.1:1", topic_name="t", **options)), b"", "validate")
    assert done.status == status
    assert text in done.stderr


def test_ready_reports_brokers_that_stay_away(daemon, mock_kafka, proxy):
    probes = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'
    process = daemon.start(mock_kafka.target(mock_kafka.new_topic(), brokers=proxy.address, **OFTEN) + probes)
    wait_until(lambda: probe(process, "/ready")[0] == 200)
    proxy.closes_on = lambda request: True
    wait_until(lambda: probe(process, "/ready") == (503, f"stuck: no Kafka broker at {proxy.address} can be reached"))


def test_validate_connects_to_nothing(daemon, mock_kafka, proxy):
    extra_config = {"bootstrap.servers": proxy.address, "group.protocol": "consumer"}
    config = mock_kafka.source("t", brokers=proxy.address, extra_config=extra_config)
    config += mock_kafka.target("t", brokers=proxy.address, extra_config={"metadata.broker.list": proxy.address})
    done = daemon.run(config, b"", "validate")
    assert (done.status, done.stderr, proxy.requests) == (0, "", [])


@pytest.mark.parametrize("name", ["ca_file", "skip_verify_tls", "extra_config"])
def test_a_tls_option_alone_sends_nothing_in_the_clear(daemon, mock_kafka, name):
    ca_file, topic = Certificates(daemon.folder).ca_file, mock_kafka.new_topic()
    option = {name: {"ca_file": ca_file, "skip_verify_tls": True, "extra_config": {"ssl.ca.location": ca_file}}[name]}
    done = daemon.run(mock_kafka.target(topic, **option), b"refused")
    assert (done.status, "write enable_tls = false" in done.stderr) == (1, True), done.stderr
    assert daemon.run(mock_kafka.target(topic, enable_tls=False, **option), b"chosen").status == 0
    assert [record.value() for record in mock_kafka.records(topic)] == [b"chosen"]


def test_no_request_is_too_long_for_event_hubs(daemon, mock_kafka, proxy):
    proxy.closes_on = lambda request: len(request.frame) > 1_046_528
    topic = mock_kafka.new_topic()
    fitting = [line(app_id="a", se_label="x" * size) for size in (1_045_000, 520_000, 520_000, 10_000)]
    too_long = [line(app_id="a", se_label="x" * 1_047_000), line(app_id="k" * 2000, se_label="x" * 1_043_000)]
    target = mock_kafka.target(topic, brokers=proxy.address, **EVENT_HUBS)
    done = daemon.transform(step("spEnrichedSetPk", atomic_field="app_id"), too_long + fitting, target)
    assert sorted(record.value() for record in mock_kafka.records(topic)) == sorted(fitting)
    assert {record["data"]["failure"]["actualSizeBytes"] for record in done.failures} == set(map(len, too_long))
    assert not any(map(proxy.closes_on, proxy.requests))


def test_a_failure_record_is_split_to_fit_event_hubs(daemon, mock_kafka, proxy):
    proxy.closes_on = lambda request: len(request.frame) > 1_046_528
    topic = mock_kafka.new_topic()
    failures = mock_kafka.target(topic, "failure_target", brokers=proxy.address, **EVENT_HUBS)
    assert daemon.run(chain(step("base64Decode")) + failures, b"!" * 1_500_000).status == 0
    assert sum(record.value().count(b"!") for record in mock_kafka.records(topic)) == 1_500_000


@pytest.mark.parametrize(
    ("brokers", "limit"), [("shop.servicebus.windows.net:9093", 1_045_504), ("servicebus.example:9093", 1_048_576)]
)
def test_event_hubs_is_known_by_its_host_too(brokers, limit):
    assert KafkaTargetSettings(brokers=brokers, topic_name="t").limits().max_message_bytes == limit
