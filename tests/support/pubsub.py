"""Pub/Sub on loopback: a gRPC fake of our own, and Google's `pstest`. Each has one topic and one subscription."""

import base64
import contextlib
import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import grpc
from google.iam.v1 import iam_policy_pb2
from google.protobuf.empty_pb2 import Empty
from google.pubsub_v1 import types
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from tests.support.command import block, hcl
from tests.support.tools import go_program

TOPIC, SUBSCRIPTION = "projects/shop/topics/events", "projects/shop/subscriptions/events"
_ANY_SIZE = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


@dataclass
class Stored:
    data: bytes
    attributes: dict
    deliveries: int = 0
    acks: int = 0
    leased_until: float = 0


class PubSub:
    address: str

    @property
    def environment(self):
        return {"PUBSUB_EMULATOR_HOST": self.address, "NO_GCE_CHECK": "true"}

    def source(self, **options):
        usual = {"project_id": "shop", "subscription_id": "events", "min_extension_period_seconds": 10}
        return block("source", "pubsub", hcl(**usual | options))

    def target(self, role="target", **options):
        return block(role, "pubsub", hcl(**{"project_id": "shop", "topic_name": "events"} | options))

    def put(self, values):
        with grpc.insecure_channel(self.address, _ANY_SIZE) as channel:
            for at in range(0, len(values), 1000):
                messages = [{"data": value} for value in values[at : at + 1000]]
                PublisherGrpcTransport(channel=channel).publish(types.PublishRequest(topic=TOPIC, messages=messages))

    def acknowledged(self):
        return sum(message.acks > 0 for message in self.messages())


class FakePubSub(PubSub):
    """`faults[method](request)` may fail the call with a status code, or with a dict of reasons by ack id."""

    def __enter__(self):
        self._stored = []
        self._lock = threading.Lock()
        self.faults = {}
        self.calls = []
        self.stream_seconds = float("inf")  # after which a stream is closed with UNAVAILABLE
        self.granted = ["pubsub.topics.publish", "pubsub.subscriptions.consume"]
        self._serve(0)
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def messages(self):
        return self._stored.copy()

    def let_leases_lapse(self):
        for message in self._stored:
            message.leased_until = 0

    @contextlib.contextmanager
    def outage(self):
        self._server.stop(0).wait()
        yield
        self._serve(self.address.rpartition(":")[2])

    def _serve(self, port):
        def unary(name, request_class, serve):
            def handle(request, context):
                self._admit(name, request, context)
                with self._lock:
                    return serve(request, context).SerializeToString()

            return name, grpc.unary_unary_rpc_method_handler(handle, request_class.FromString)

        pull = grpc.stream_stream_rpc_method_handler(self._pull, types.StreamingPullRequest.pb().FromString)
        services = {
            "google.pubsub.v1.Publisher": [
                unary("GetTopic", types.GetTopicRequest.pb(), lambda *_: Empty()),
                unary("Publish", types.PublishRequest.pb(), self._publish),
            ],
            "google.pubsub.v1.Subscriber": [
                unary("GetSubscription", types.GetSubscriptionRequest.pb(), lambda *_: Empty()),
                unary("Acknowledge", types.AcknowledgeRequest.pb(), self._acknowledge),
                unary("ModifyAckDeadline", types.ModifyAckDeadlineRequest.pb(), self._extend),
                ("StreamingPull", pull),
            ],
            "google.iam.v1.IAMPolicy": [
                unary("TestIamPermissions", iam_policy_pb2.TestIamPermissionsRequest, self._test)
            ],
        }
        handlers = [grpc.method_handlers_generic_handler(name, dict(methods)) for name, methods in services.items()]
        self._server = grpc.server(ThreadPoolExecutor(32), handlers, options=_ANY_SIZE)
        self.address = f"127.0.0.1:{self._server.add_insecure_port(f'127.0.0.1:{port}')}"
        self._server.start()

    def _admit(self, name, request, context):
        self.calls.append((name, request, context.peer()))
        fault = self.faults.get(name, lambda _: None)(request)
        if isinstance(fault, dict):  # as an exactly-once subscription answers
            status = status_pb2.Status(code=grpc.StatusCode.INVALID_ARGUMENT.value[0], message="as the test asks")
            status.details.add().Pack(error_details_pb2.ErrorInfo(reason="EXACTLY_ONCE_ACKID_FAILURE", metadata=fault))
            context.abort_with_status(rpc_status.to_status(status))
        elif fault:
            context.abort(fault, "as the test asks")
        if getattr(request, "topic", TOPIC) != TOPIC or getattr(request, "subscription", SUBSCRIPTION) != SUBSCRIPTION:
            context.abort(grpc.StatusCode.NOT_FOUND, "Resource not found")

    def _test(self, request, _):
        return iam_policy_pb2.TestIamPermissionsResponse(permissions=set(request.permissions) & set(self.granted))

    def _publish(self, request, context):
        long_value = any(len(value.encode()) > 1024 for m in request.messages for value in m.attributes.values())
        if long_value or request.ByteSize() > 10_000_000 or len(request.messages) > 1000:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "The request is past a limit")
        self._stored += [Stored(message.data, dict(message.attributes)) for message in request.messages]
        return types.PublishResponse.pb()(message_ids=["1"] * len(request.messages))

    def _acknowledge(self, request, _):
        for number in request.ack_ids:
            self._stored[int(number)].acks += 1
        return Empty()

    def _extend(self, request, _):
        for number in request.ack_ids:
            self._stored[int(number)].leased_until = time.monotonic() + request.ack_deadline_seconds
        return Empty()

    def _pull(self, requests, context):
        opening = next(requests)
        self._admit("StreamingPull", opening, context)
        ours, oldest, opened_at = set(), 0, time.monotonic()
        while context.is_active():
            if time.monotonic() - opened_at > self.stream_seconds:
                context.abort(grpc.StatusCode.UNAVAILABLE, "The service was unable to fulfill your request")
            response = types.StreamingPullResponse.pb()()
            with self._lock:
                now = time.monotonic()
                ours = {n for n in ours if not self._stored[n].acks and self._stored[n].leased_until > now}
                while oldest < len(self._stored) and self._stored[oldest].acks:
                    oldest += 1
                unacknowledged = (n for n in range(oldest, len(self._stored)) if not self._stored[n].acks)
                free = (n for n in unacknowledged if self._stored[n].leased_until <= now)
                for number in list(islice(free, max(opening.max_outstanding_messages - len(ours), 0))):
                    message = self._stored[number]
                    message.deliveries += 1
                    message.leased_until = now + opening.stream_ack_deadline_seconds
                    ours.add(number)
                    content = {"data": message.data, "publish_time": {"seconds": 1_700_000_000}}
                    response.received_messages.add(ack_id=str(number), message=content)
            if response.received_messages:
                yield response.SerializeToString()
            else:
                time.sleep(0.02)


class Pstest(PubSub):
    def __enter__(self):
        program = go_program(Path(__file__).with_name("pstest"))
        self._process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.address = self._process.stdout.readline().strip()
        with grpc.insecure_channel(self.address) as channel:
            PublisherGrpcTransport(channel=channel).create_topic(types.Topic(name=TOPIC))
            subscription = types.Subscription(name=SUBSCRIPTION, topic=TOPIC, ack_deadline_seconds=10)
            SubscriberGrpcTransport(channel=channel).create_subscription(subscription)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def messages(self):
        print(file=self._process.stdin, flush=True)
        found = json.loads(self._process.stdout.readline()) or []
        return [Stored(base64.b64decode(m["Data"]), m["Attributes"] or {}, m["Deliveries"], m["Acks"]) for m in found]

    def let_leases_lapse(self):
        """They do so in real time."""
