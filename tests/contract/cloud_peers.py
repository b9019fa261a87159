"""The other end of each connector to a cloud service."""

import itertools
import json

import grpc

from tests.contract.peers import Peer


class CloudPeer(Peer):
    def __init__(self, daemon, server):
        super().__init__(daemon)
        self.server = server

    def outage(self):
        return self.server.outage()


class KinesisPeer(CloudPeer):
    servers = ("moto", "kinesalite")
    slow = True

    def __init__(self, daemon, aws):
        super().__init__(daemon, aws)
        self._stream = aws.new_stream()


class KinesisSource(KinesisPeer):
    def __init__(self, daemon, aws):
        super().__init__(daemon, aws)
        aws.new_tables(self._stream)
        self._numbers = []

    def config(self):
        return self.server.kinesis_source(self._stream, get_records_limit=50)

    def put(self, messages):
        self._numbers += self.server.put(self._stream, messages)

    def acknowledged(self):
        rows = self.server.rows(self._stream, "checkpoints").values()
        return sum(self._numbers.index(row["SequenceNumber"]["S"]) + 1 for row in rows if "SequenceNumber" in row)


class KinesisTarget(KinesisPeer):
    def config(self, role="target", **options):
        return self.server.use(role, "kinesis", stream_name=self._stream, **options)

    def received(self):
        return [record["Data"] for record in self.server.records(self._stream)]

    def failing_in_part(self):
        """Of the first request, one record fails and one is throttled."""

        def partly(request):
            del self.server.faults["PutRecords"]
            asked = json.loads(request.body)
            _, body = self.server.forward(request, json.dumps(asked | {"Records": asked["Records"][2:]}))
            failed = [{"ErrorCode": code} for code in ("InternalFailure", "ProvisionedThroughputExceededException")]
            return 200, json.dumps({"FailedRecordCount": 2, "Records": failed + json.loads(body)["Records"]}).encode()

        self.server.faults["PutRecords"] = partly
        return self.config()


class SqsPeer(CloudPeer):
    servers = ("moto",)
    slow = carries_only_text = True

    def __init__(self, daemon, aws):
        super().__init__(daemon, aws)
        self._queue = aws.new_queue()
        self._messages = []


class SqsSource(SqsPeer):
    def config(self):
        options = {"visibility_timeout_seconds": 5, "concurrent_receives": 2, "max_outstanding_messages": 100}
        return self.server.use("source", "sqs", queue_name=self._queue, **options)

    def put(self, messages):
        self.server.send(self._queue, messages)
        self._messages += messages

    def acknowledged(self):
        return len(self._messages) - sum(self.server.queued(self._queue))


class SqsTarget(SqsPeer):
    def config(self, role="target", **options):
        return self.server.use(role, "sqs", queue_name=self._queue, **options)

    def received(self):
        self._messages += [message["Body"].encode() for message in self.server.receive(self._queue)]
        return self._messages.copy()

    def failing_in_part(self):
        """Of the first request, one entry fails and one is missing from the answer."""

        def partly(request):
            del self.server.faults["SendMessageBatch"]
            asked = json.loads(request.body)
            _, body = self.server.forward(request, json.dumps(asked | {"Entries": asked["Entries"][2:]}))
            failed = [{"Id": asked["Entries"][0]["Id"], "SenderFault": False, "Code": "InternalError"}]
            return 200, json.dumps(json.loads(body) | {"Failed": failed}).encode()

        self.server.faults["SendMessageBatch"] = partly
        return self.config()


class PubSubSource(CloudPeer):
    servers = ("fake_pubsub", "pstest")

    def config(self):
        return self.server.source(max_outstanding_messages=200)

    def start(self, config):
        self.server.let_leases_lapse()
        return super().start(config)

    def put(self, messages):
        self.server.put(messages)

    def acknowledged(self):
        return self.server.acknowledged()


class PubSubTarget(CloudPeer):
    servers = ("fake_pubsub", "pstest")

    def config(self, role="target", **options):
        return self.server.target(role, **options)

    def received(self):
        return [message.data for message in self.server.messages()]

    def failing_in_part(self):
        """The first request is refused, so it is halved. The second half meets an outage."""
        codes = iter([grpc.StatusCode.INVALID_ARGUMENT, None, grpc.StatusCode.UNAVAILABLE])
        self.server.faults["Publish"] = lambda _: next(codes, None)
        return self.config()


class EventHubTarget(CloudPeer):
    servers = ("fake_eventhub",)

    def config(self, role="target", **options):
        return self.server.target(role, **{"context_timeout_in_seconds": 5} | options)

    def received(self):
        return self.server.received()

    def failing_in_part(self):
        """A batch takes several sends. The second is refused, and so is the client's own repeat of it."""
        self.server.max_message_size = 400
        sends = itertools.count(1)
        self.server.refusal = lambda *_: next(sends) in (2, 3) and "com.microsoft:server-busy"
        return self.config()
