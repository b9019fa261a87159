"""A start that cannot work stops with one line that names the resource. Snowbridge's narrow roles do work."""

import re
import subprocess
import sys
import time

import grpc
import pytest

from tests.support.aws import error
from tests.support.command import DATA_ONLY, block, hcl, lines_once, wait_until

pytestmark = pytest.mark.slow

ROLE = "arn:aws:iam::123456789012:role/bridge"


@pytest.mark.parametrize(
    ("role", "plugin", "options", "name"),
    [
        ("source", "kinesis", {"stream_name": "gone", "app_name": "app"}, 'Kinesis stream "gone"'),
        ("target", "kinesis", {"stream_name": "gone"}, 'Kinesis stream "gone"'),
        ("source", "sqs", {"queue_name": "gone"}, 'SQS queue "gone"'),
        ("failure_target", "sqs", {"queue_name": "gone"}, 'SQS queue "gone"'),
    ],
)
def test_aws(daemon, moto, role, plugin, options, name):
    config = moto.use(role, plugin, **options)
    assert f"{name} does not exist" in daemon.run(config).cause
    moto.faults = dict.fromkeys(
        ["DescribeStream", "PutRecords", "GetQueueUrl"], lambda _: error("AccessDeniedException")
    )
    assert f"{name} denies access" in daemon.run(config).cause


def test_no_aws_credentials(daemon, moto):
    del daemon.environment["AWS_ACCESS_KEY_ID"], daemon.environment["AWS_SECRET_ACCESS_KEY"]
    cause = daemon.run(moto.use("target", "sqs", queue_name="q")).cause
    assert cause == 'Failed to open target: no AWS credentials were found for the SQS queue "q"'


@pytest.mark.parametrize(
    ("options", "environment", "region"),
    [
        ({}, {"AWS_REGION": "eu-west-2", "AWS_DEFAULT_REGION": "eu-west-3"}, "eu-west-2"),
        ({}, {"AWS_REGION": "", "AWS_DEFAULT_REGION": "eu-west-3"}, "eu-west-3"),
        ({"region": "eu-north-1"}, {"AWS_REGION": "eu-west-2"}, "eu-north-1"),
    ],
)
def test_the_region_comes_from_the_option_or_else_the_environment(daemon, moto, options, environment, region):
    config = block("target", "sqs", hcl(queue_name="gone", role_arn=ROLE, custom_aws_endpoint=moto.url, **options))
    assert "does not exist" in daemon.run(config, env=environment).cause
    scopes = {re.search(r"/([\w-]+/\w+)/aws4_request", one.headers["Authorization"])[1] for one in moto.requests}
    assert scopes == {f"{region}/sts", f"{region}/sqs"}


@pytest.mark.parametrize(("value", "said"), [("", "or the environment variable AWS_REGION"), ("a/b", "in AWS_REGION")])
def test_a_missing_or_malformed_region_is_a_config_error(daemon, value, said):
    done = daemon.run(block("target", "sqs", 'queue_name = "q"'), b"", "validate", env={"AWS_REGION": value})
    assert (done.status, said in done.stderr) == (1, True)


def test_a_role_that_may_only_put_records(daemon, moto):
    moto.faults["DescribeStream"] = lambda _: error("AccessDeniedException")
    moto.faults["PutRecords"] = lambda request: b'"DryRun": true' in request.body and error("DryRunOperationException")
    stream = moto.new_stream()
    assert daemon.run(moto.use("target", "kinesis", stream_name=stream), b"one").status == 0
    assert [record["Data"] for record in moto.records(stream)] == [b"one"]


def test_a_role_is_assumed_and_its_credentials_renew(daemon, moto):
    def short_lived(request):
        status, body = moto.forward(request)
        soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 60)).encode()
        return status, re.sub(rb"(?<=<Expiration>)[^<]*", soon, body)

    def keys():
        sends = [request for request in moto.requests if "SendMessageBatch" in request.headers.get("X-Amz-Target", "")]
        return {re.search(r"Credential=(\w+)", request.headers["Authorization"])[1] for request in sends}

    moto.faults["AssumeRole"] = short_lived
    process = daemon.start(moto.use("target", "sqs", queue_name=moto.new_queue(), role_arn=ROLE))
    process.stdin.write(b"one\n")
    process.stdin.flush()
    wait_until(keys)
    assert daemon.finish(process, b"two").status == 0
    assert [key[:4] for key in keys()] == ["ASIA", "ASIA"]

    denial = b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
    moto.faults["AssumeRole"] = lambda _: (403, denial)
    assert f"the role {ROLE}" in daemon.run(moto.use("target", "sqs", queue_name="q", role_arn=ROLE)).cause


def test_pubsub(daemon, fake_pubsub):
    assert "projects/shop/topics/gone does not exist" in daemon.run(fake_pubsub.target(topic_name="gone")).cause
    assert "subscriptions/gone does not exist" in daemon.run(fake_pubsub.source(subscription_id="gone")).cause
    fake_pubsub.faults = dict.fromkeys(["GetTopic", "GetSubscription"], lambda _: grpc.StatusCode.PERMISSION_DENIED)
    assert daemon.run(fake_pubsub.target(), b"one").status == 0
    assert lines_once(daemon.start(fake_pubsub.source() + DATA_ONLY), bool) == [b"one"]
    fake_pubsub.granted = []
    assert "topics/events denies access" in daemon.run(fake_pubsub.target()).cause


def test_no_google_credentials(daemon, fake_pubsub):
    del daemon.environment["PUBSUB_EMULATOR_HOST"]
    daemon.environment["GOOGLE_APPLICATION_CREDENTIALS"] = "absent.json"
    assert "no Google credentials were found for the Pub/Sub topic" in daemon.run(fake_pubsub.target()).cause
    (daemon.folder / "key.json").write_text('{"private_key": "s3cret"}')
    assert "key.json is not a service-account key" in daemon.run(fake_pubsub.target(credentials_path="key.json")).cause


def test_eventhub(daemon, fake_eventhub):
    assert 'the event hub "gone" does not exist' in daemon.run(fake_eventhub.target(name="gone")).cause
    refused = daemon.run(fake_eventhub.target(), env=fake_eventhub.environment("stranger"))
    assert ('"events" refuses the credentials' in refused.cause, "s3cret" in refused.stderr) == (True, False)
    assert "is malformed" in daemon.run(fake_eventhub.target(), env={"EVENTHUB_CONNECTION_STRING": "s3cret"}).cause
    assert (
        "no credentials were found" in daemon.run(fake_eventhub.target(), env={"EVENTHUB_CONNECTION_STRING": ""}).cause
    )


def test_an_sdk_is_imported_only_when_a_config_names_it():
    script = "import sys, snowbridge_py.cli as cli; cli.main(['validate'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env={}).split()
    assert not {"aiobotocore", "azure", "grpc", "confluent_kafka"} & set(loaded)
