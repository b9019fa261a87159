"""What Kinesis, SQS, Pub/Sub and Event Hubs can never accept goes to the failure target, and the rest arrives."""

import json
import time

import pytest

from snowbridge_py.plugin import MIB, FatalError
from snowbridge_py.targets.eventhub.credentials import client_maker
from tests.support.aws import error
from tests.support.command import FAILURE_FILE, block, chain, step

NO_RETRIES = "retry {\n transient {\n delay_ms = 0\n max_attempts = 1\n }\n}\n"
_SHAPE = """
import json
def main(message):
    asked = json.loads(message.data)
    message.data = asked.get("data", "x").encode("latin-1") * asked.get("times", 1)
    message.key = asked.get("key")
    message.attributes.update(asked.get("attributes", {}))
    return message
"""


@pytest.fixture
def send(daemon):
    """Runs a config on messages that are described by their data, key and attributes."""
    (daemon.folder / "shape.py").write_text(_SHAPE)

    def send(config, *messages):
        config += chain(step("python", script_path="shape.py")) + ("" if "failure_target" in config else FAILURE_FILE)
        done = daemon.run(config, "".join(json.dumps(message) + "\n" for message in messages).encode())
        assert done.status == 0, done.stderr
        return done

    return send


def reasons(done):
    return sorted(
        (r["data"]["failure"].get("errors") or [r["data"]["failure"]["expectation"]])[0] for r in done.failures
    )


def test_kinesis_counts_keys(send, moto):
    stream = moto.new_stream()
    full = {"times": MIB - 4, "key": "éé"}
    done = send(moto.use("target", "kinesis", stream_name=stream), full, full | {"key": "ééé"}, {"key": "k" * 257}, {})
    assert sorted((len(r["PartitionKey"]), len(r["Data"])) for r in moto.records(stream)) == [(2, MIB - 4), (36, 1)]
    assert [("partition key too" in why, "at most 256 characters" in why) for why in reasons(done)] == [
        (True, False),
        (False, True),
    ]


def test_kinesis_as_the_failure_target_takes_the_record_of_any_message(send, moto):
    stream = moto.new_stream()
    config = moto.use("target", "kinesis", stream_name=stream) + moto.use(
        "failure_target", "kinesis", stream_name=stream
    )
    send(config, {"key": "k" * 257}, {"times": 2 * MIB, "key": "🎉" * 256})
    payloads = [json.loads(record["Data"])["data"]["payload"] for record in moto.records(stream)]
    assert "".join(payloads) == "x" * (2 * MIB + 1)


def test_kinesis_throttling_uses_up_no_attempts_and_a_refusal_costs_one_record(send, moto):
    throttles = [error("ProvisionedThroughputExceededException")] * 4
    refusal = error("ValidationException", "Value 'bad' is not allowed")
    moto.faults["PutRecords"] = lambda r: (throttles and throttles.pop()) or (b'"bad"' in r.body and refusal)
    stream = moto.new_stream()
    done = send(
        moto.use("target", "kinesis", stream_name=stream) + NO_RETRIES, {"key": "a"}, {"key": "bad"}, {"key": "b"}
    )
    assert [record["PartitionKey"] for record in moto.records(stream)] == ["a", "b"]
    assert ("Value 'bad'" in done.errors[0], "Value 'bad'" in done.stderr) == (True, False)


def test_sqs(send, moto):
    queue = moto.new_queue(MaximumMessageSize=2000)
    good = {"data": "good", "attributes": {"app.id": "é", "empty": ""}}
    not_text = [{"data": "\xff"}, {"data": "\0"}, {"data": ""}]
    attributes = [{"attributes": {"AWS.x": "1"}}, {"attributes": dict.fromkeys("abcdefghijk", "1")}]
    too_long = [{"times": 2001}, {"times": 2000, "attributes": {"a": "b"}}]
    done = send(
        moto.use("target", "sqs", queue_name=queue, batching={"max_batch_messages": 50}),
        *not_text,
        *[good] * 11,
        *attributes,
        *too_long,
    )
    received = [(message["Body"], message["MessageAttributes"]) for message in moto.receive(queue)]
    assert received == [("good", {"app.id": {"DataType": "String", "StringValue": "é"}})] * 11
    assert [reason[:12] for reason in reasons(done)] == ["Expected pay"] * 2 + ["SQS cannot c"] * 2 + [
        "SQS takes on"
    ] * 3


def test_sqs_with_a_role_that_cannot_read_the_queues_limit(send, moto):
    moto.faults["GetQueueAttributes"] = lambda _: error("AccessDenied")
    queue = moto.new_queue(MaximumMessageSize=256 * 1024)
    config = moto.use("target", "sqs", queue_name=queue) + moto.use("failure_target", "sqs", queue_name=queue)
    send(config, {"times": 300_000}, {})
    small, *parts = sorted((message["Body"] for message in moto.receive(queue)), key=len)
    assert (small, "".join(json.loads(part)["data"]["payload"] for part in parts)) == ("x", "x" * 300_000)


def test_pubsub(send, fake_pubsub):
    big, good = {"times": 5_100_000}, {"attributes": {"app_id": "shop"}}
    done = send(fake_pubsub.target(), big, big, {"times": 10**7}, {"data": ""}, {"attributes": {"a": "v" * 1025}}, good)
    stored = sorted((len(message.data), message.attributes) for message in fake_pubsub.messages())
    assert stored == [(1, {"app_id": "shop"}), (5_100_000, {}), (5_100_000, {})]
    assert [reason[:11] for reason in reasons(done)] == ["Expected pa", "Pub/Sub tak", "the Pub/Sub"]


def test_eventhub_groups_by_key_within_the_tiers_limit(send, fake_eventhub):
    fake_eventhub.max_message_size = 1000
    keyed = [{"data": data, "key": key} for data, key in ("1a", "2b", "3a")]
    long_key = {"times": 250, "key": "é" * 128}
    done = send(fake_eventhub.target(), {}, *keyed, {}, long_key, long_key, {"key": "k" * 129}, {"times": 900})
    assert fake_eventhub.sends == [
        (None, [b"x", b"x"]),
        (b"a", [b"1", b"3"]),
        (b"b", [b"2"]),
        *[("é".encode() * 128, [b"x" * 250])] * 2,
    ]
    assert [reason[:13] for reason in reasons(done)] == ["Expected payl", "the partition"]


def test_eventhub_without_keys_and_with_a_lower_limit_than_it_announced(send, fake_eventhub):
    fake_eventhub.refusal = lambda _, bodies: b"big" in bodies and "amqp:link:message-size-exceeded"
    done = send(fake_eventhub.target(set_eh_partition_key=False), {"key": "k" * 129}, {"data": "big"})
    assert (fake_eventhub.sends, len(done.failures)) == ([(None, [b"x"])], 1)


def test_eventhub_takes_its_time_over_many_keys_and_fails_only_what_is_refused(send, fake_eventhub):
    fake_eventhub.refusal = lambda _, bodies: time.sleep(0.1) or (b"bad" in bodies and "com.microsoft:argument-error")
    keyed = [{"key": str(number)} for number in range(40)]
    done = send(fake_eventhub.target(context_timeout_in_seconds=3), *keyed, {}, {"data": "bad"})
    assert (len(fake_eventhub.received()), len(done.failures), "Transient" in done.stderr) == (41, 1, False)


def test_eventhub_hosts():
    key = {"EVENTHUB_KEY_NAME": "name", "EVENTHUB_KEY_VALUE": "key"}
    principal = {"AZURE_TENANT_ID": "t", "AZURE_CLIENT_ID": "c", "AZURE_CLIENT_SECRET": "s"}
    host, _, credential = client_maker("shop", "events", key | principal).args
    assert (host, credential.policy) == ("shop.servicebus.windows.net", "name")
    host, _, credential = client_maker("shop", "events", principal | {"AZURE_ENVIRONMENT": "AzureChinaCloud"}).args
    assert (host, type(credential).__name__) == ("shop.servicebus.chinacloudapi.cn", "ClientSecretCredential")
    with pytest.raises(FatalError, match="cannot read AZURE_CERTIFICATE_PATH"):
        client_maker("shop", "events", principal | {"AZURE_CLIENT_SECRET": "", "AZURE_CERTIFICATE_PATH": "none"})


def test_mistakes_in_a_config(daemon):
    config = (
        block("source", "kinesis", 'region = "r"\nstream_name = "s"\napp_name = "a"\nstart_timestamp = "today"')
        + block("target", "kinesis", 'region = "EU West"\nstream_name = "s"\nbatching { max_batch_messages = 501 }')
        + block("filter_target", "sqs", 'region = "r"\nqueue_name = "q.fifo"\ncustom_aws_endpoint = "localhost:1"')
        + block("failure_target", "pubsub", 'project_id = "p"\ntopic_name = "projects/p/topics/t"')
    )
    said = daemon.run(config, b"", "validate").stderr
    for text in ("a UTC time", "a region", "at most 500", "FIFO", "http://", "short name"):
        assert text in said
