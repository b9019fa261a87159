"""AWS on loopback: moto, and kinesalite for Kinesis, behind one address at which a test can inject faults."""

import contextlib
import http.client
import json
import subprocess
import sys
import threading
import time
import uuid

import botocore.config
import botocore.session

from tests.support.command import block, hcl
from tests.support.receiver import Receiver
from tests.support.tools import npm_packages

REGION = "eu-west-1"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}
TABLE_KEYS = {"clients": "ID", "checkpoints": "Shard", "metadata": "Key"}

_SERVE_MOTO = """
import gc, logging, sys
gc.set_threshold(50_000)
from moto.server import ThreadedMotoServer
logging.disable()
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""
_SERVE_KINESALITE = """
const options = {createStreamMs: 0, updateStreamMs: 0, shardLimit: 1000};
const server = require(process.argv[1])(options).listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
"""
_SESSION = botocore.session.get_session()


@contextlib.contextmanager
def _serving(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def serve_moto():
    return _serving(sys.executable, "-c", _SERVE_MOTO)


def serve_kinesalite():
    return _serving("node", "-e", _SERVE_KINESALITE, npm_packages("kinesalite", "kinesalite@3.3.3") / "kinesalite")


def error(code, message="as the test asks", status=400):
    return status, json.dumps({"__type": code, "message": message}).encode()


class Aws(Receiver):
    """`faults[operation](request)` may return an answer for the daemon, or None to let its call pass."""

    def __init__(self, moto_port, kinesis_port=None):
        super().__init__()
        self._moto_port, self._kinesis_port = moto_port, kinesis_port or moto_port
        self._one_at_a_time = threading.Lock()  # moto's conditions and receives are not atomic
        self._down = False
        self.faults = {}
        self.answer = self._answer
        self.sqs, self.dynamodb, self.kinesis = map(self._client, ("sqs", "dynamodb", "kinesis"))

    def use(self, role, plugin, **options):
        return block(role, plugin, hcl(region=REGION, custom_aws_endpoint=self.url, **options))

    def calls(self, operation):
        """The parameters of the daemon's calls."""
        return [json.loads(r.body) for r in self.requests.copy() if _operation(r) == operation and not _is_ours(r)]

    def forward(self, request, body=None):
        is_kinesis = request.headers.get("X-Amz-Target", "").startswith("Kinesis")
        connection = http.client.HTTPConnection("127.0.0.1", self._kinesis_port if is_kinesis else self._moto_port)
        headers = {name: value for name, value in request.headers.items() if name != "Content-Length"}
        with self._one_at_a_time, contextlib.closing(connection):
            connection.request("POST", request.path, body or request.body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    @contextlib.contextmanager
    def outage(self):
        self._down = True
        yield
        self._down = False

    def new_queue(self, **attributes):
        name = uuid.uuid4().hex
        self.sqs.create_queue(QueueName=name, Attributes={key: str(value) for key, value in attributes.items()})
        return name

    def send(self, queue, bodies):
        for at in range(0, len(bodies), 10):
            entries = [{"Id": str(n), "MessageBody": body.decode()} for n, body in enumerate(bodies[at : at + 10])]
            assert not self.sqs.send_message_batch(QueueUrl=queue, Entries=entries).get("Failed")

    def receive(self, queue):
        """The messages that are visible. They are then hidden for good."""
        options = {"MaxNumberOfMessages": 10, "VisibilityTimeout": 3600, "MessageAttributeNames": ["All"]}
        while messages := self.sqs.receive_message(QueueUrl=queue, **options).get("Messages"):
            yield from messages

    def queued(self, queue):
        """The counts of visible and of hidden messages."""
        found = self.sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
        return int(found["ApproximateNumberOfMessages"]), int(found["ApproximateNumberOfMessagesNotVisible"])

    def new_stream(self, shards=1):
        name = uuid.uuid4().hex
        self.kinesis.create_stream(StreamName=name, ShardCount=shards)
        self.wait_until_active(name)
        return name

    def wait_until_active(self, stream):
        self.kinesis.get_waiter("stream_exists").wait(StreamName=stream, WaiterConfig={"Delay": 0.1})

    def shards(self, stream):
        return self.kinesis.list_shards(StreamName=stream)["Shards"]

    def put(self, stream, values, key=lambda value: "key"):
        """Returns the sequence numbers."""
        numbers = []
        for at in range(0, len(values), 500):
            records = [{"Data": value, "PartitionKey": key(value)} for value in values[at : at + 500]]
            numbers += [
                r["SequenceNumber"] for r in self.kinesis.put_records(StreamName=stream, Records=records)["Records"]
            ]
        return numbers

    def records(self, stream):
        for shard in self.shards(stream):
            start = {"StreamName": stream, "ShardId": shard["ShardId"], "ShardIteratorType": "TRIM_HORIZON"}
            page = {"NextShardIterator": self.kinesis.get_shard_iterator(**start)["ShardIterator"]}
            while (page := self.kinesis.get_records(ShardIterator=page["NextShardIterator"]))["Records"]:
                yield from page["Records"]

    def kinesis_source(self, stream, **options):
        """Its tables are named after the stream."""
        quick = {"shard_check_freq_seconds": 1, "leader_action_freq_seconds": 1, "create_tables": True}
        return self.use("source", "kinesis", stream_name=stream, app_name=stream, **quick | options)

    def new_tables(self, app, keys=TABLE_KEYS):
        for suffix, key in keys.items():
            self.dynamodb.create_table(
                TableName=f"{app}_{suffix}",
                KeySchema=[{"AttributeName": key, "KeyType": "HASH"}],
                AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"}],
                BillingMode="PAY_PER_REQUEST",
            )

    def rows(self, app, suffix):
        """By key, as DynamoDB types them."""
        return {row[TABLE_KEYS[suffix]]["S"]: row for row in self.dynamodb.scan(TableName=f"{app}_{suffix}")["Items"]}

    def _client(self, service):
        config = botocore.config.Config(proxies={})
        return _SESSION.create_client(
            service, REGION, endpoint_url=self.url, aws_access_key_id="test", aws_secret_access_key="-", config=config
        )

    def _answer(self, request):
        operation = _operation(request)
        if _is_ours(request):
            return self.forward(request)
        if self._down:
            return None
        if (fault := self.faults.get(operation)) and (answer := fault(request)):
            return answer
        if operation != "ReceiveMessage":
            return self.forward(request)
        # A long poll must not hold the lock.
        answer = self.forward(request, json.dumps(json.loads(request.body) | {"WaitTimeSeconds": 0}))
        time.sleep(0 if b"ReceiptHandle" in answer[1] else 0.1)
        return answer


def _operation(request):
    return request.headers.get("X-Amz-Target", "AssumeRole").rpartition(".")[2]


def _is_ours(request):
    return "Credential=test/" in request.headers["Authorization"]
