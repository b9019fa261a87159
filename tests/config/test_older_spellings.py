"""One pipeline, as each major version of Snowbridge spells it."""

import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plan.loading import load_config
from snowbridge_py.plugin import Limits
from tests.support.command import block
from tests.support.configs import target_of

SOURCE = 'brokers = "a:1"\ntopic_name = "t"\nconsumer_name = "c"\noffsets_initial = -2\n'
KAFKA = 'brokers = "a:1"\ntopic_name = "bad"\n'
HTTP = 'url = "https://sink.invalid"\n'
TWO_BLOCKS = block("transform", "base64Decode") + block("transform", "spEnrichedToJson")
OLD_KAFKA = block("failure_target", "kafka", KAFKA + "byte_limit = 5000\nflush_messages = 7\nflush_frequency = 0")
OLD_KAFKA = OLD_KAFKA.replace("{\n", '{\nformat = "snowplow"\n', 1)
OLD_COMMON = block("source", "kafka", SOURCE + "concurrent_writes = 3") + TWO_BLOCKS + OLD_KAFKA
OLD_HTTP = HTTP + 'headers = "{\\"A\\": \\"b\\"}"\nrequest_timeout_in_seconds = 2\n'
OLD_SIZES = "request_max_messages = 10\nrequest_byte_limit = 9000\nmessage_byte_limit = 800\n"
RULES_3 = "response_rules {\n setup { http_codes = [401] }\n invalid { http_codes = [400] }\n}\n"
RULES_4 = """response_rules {
  rule {
    type = "invalid"
    http_codes = [400]
  }
  rule {
    type = "setup"
    http_codes = [401]
  }
}
"""
BATCHING_5 = """batching {
  max_batch_messages = 10
  max_batch_bytes = 9000
  max_message_bytes = 800
  max_concurrent_batches = 3
}"""
VERSIONS = {
    2: OLD_COMMON + block("target", "http", OLD_HTTP + "byte_limit = 800") + "licence { accept = true }",
    3: OLD_COMMON + block("target", "http", OLD_HTTP + OLD_SIZES + RULES_3),
    4: OLD_COMMON + block("target", "http", OLD_HTTP + OLD_SIZES + RULES_4 + "request_timeout_in_millis = 0"),
    5: block("source", "kafka", SOURCE)
    + 'transform {\n use "base64Decode" {}\n use "spEnrichedToJson" {}\n}\n'
    + block("target", "http", HTTP + 'headers = { A = "b" }\nrequest_timeout_in_millis = 2000\n' + RULES_4 + BATCHING_5)
    + block("failure_target", "kafka", KAFKA + "batching = { max_message_bytes = 5000, max_batch_messages = 7 }"),
}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.hcl").write_text(text)
        return load_config(str(tmp_path / "config.hcl"), {})

    return load


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_validates(daemon, version):
    done = daemon.run(VERSIONS[version], b"", "validate")
    assert (done.status, "older spelling" in done.stderr) == (0, version < 5)


@pytest.mark.parametrize("version", [3, 4])
def test_versions_3_and_4_mean_what_5_does(load, version):
    old, new = load(VERSIONS[version]), load(VERSIONS[5])
    assert (target_of(old).settings, old[old.plan.failure_target].limits) == (
        target_of(new).settings,
        new[new.plan.failure_target].limits,
    )
    assert [step.name for step in old.plan.shared_steps] == [step.name for step in new.plan.shared_steps]


def test_version_2_sends_each_message_alone_and_unchanged(daemon, receiver):
    done = daemon.run(
        block("target", "http", f'url = "{receiver.url}"\nheaders = ""\nbyte_limit = 5'), b"a b c\nd\nlonger"
    )
    assert sorted(request.body for request in receiver.requests) == [b"a b c", b"d"]
    assert b"size_violation" in done.stdout


def test_an_old_batch_limit_may_be_below_the_message_limit(load):
    assert target_of(load(block("target", "kafka", KAFKA + "flush_bytes = 2"))).limits.max_batch_bytes == 2


def test_millis_win_over_seconds(load):
    assert (
        target_of(
            load(block("target", "http", OLD_HTTP + "request_timeout_in_millis = 7"))
        ).settings.request_timeout_in_millis
        == 7
    )


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (OLD_SIZES + BATCHING_5, "which is already set"),
        ('headers = "hunter2"', "JSON text of an object"),
        ('request_timeout_in_seconds = "soon"', "expected a number"),
    ],
)
def test_mistakes(load, options, error):
    with pytest.raises(InvalidConfigError, match=error):
        load(block("target", "http", HTTP + options))


def test_the_cloud_connectors(load):
    hub = 'namespace = "n"\nname = "h"\nchunk_message_limit = 7\nmessage_byte_limit = 900\n'
    config = load(
        block("source", "pubsub", 'project_id = "p"\nsubscription_id = "s"\nconcurrent_writes = 3')
        + block("target", "eventhub", hub + "chunk_byte_limit = 800\nbatch_byte_limit = 700")
        + block("filter_target", "kinesis", 'region = "r"\nstream_name = "s"\nrequest_max_messages = 9')
    )
    assert target_of(config).limits == Limits(max_batch_messages=7, max_batch_bytes=700, max_message_bytes=900)
    assert (
        config.source.settings.streaming_pull_goroutines,
        config[config.plan.filter_target].limits.max_batch_messages,
    ) == (3, 9)
