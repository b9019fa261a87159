"""For each source that can redeliver: its peer, behind a proxy, and how numbered events get in."""

import base64
import contextlib
import gzip
import http.client
import json
import queue
import threading
import time
from collections import Counter
from pathlib import Path

import grpc
from pyiceberg.catalog import load_catalog

from tests.chaos.faults import ARCHIVE_FAULTS, BUFFER_FAULTS, FAULTS, PIPELINE_FAULTS
from tests.chaos.proxy import Proxy
from tests.support import aws
from tests.support.command import block, free_port, hcl, read_lines, route, step
from tests.support.object_stores import S3_ENVIRONMENT, Bucket, lines_in, serve_minio
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, SP, body
from tests.support.pubsub import FakePubSub
from tests.support.real_kafka import RealKafka


class Feed:
    """Has `source`, the config's block; `proxy`; and `put(numbers)`. `share` is its part of a run's events."""

    share: float
    first_steps = ""
    other_routes = ()
    # Whether the stage adds a slow route and an archive with a long window. The source must keep each route's progress.
    has_lagging_routes = False
    faults = FAULTS
    pipelines = 1

    def __init__(self, folder, stack):
        self.environment = {}

    def put_singly(self, numbers):
        """Each in a source message of its own, which is the unit of a route's progress."""
        self.put(numbers)

    def restarted(self):
        """A peer that keeps its data in memory stays up, and its proxy goes down."""
        return self.proxy.down()

    def throttled(self):
        return contextlib.nullcontext()

    def daemon_died(self):
        pass

    def targets(self, http):
        """The config's blocks for kept events, given the `target` block that leads to the HTTP server."""
        return route("http", http) if self.has_lagging_routes else http

    def arrived_elsewhere(self):
        """Each (fate, number) that has reached a route of `other_routes`."""
        return []


def _texts(numbers):
    return [b"%d" % number for number in numbers]


@contextlib.contextmanager
def _faulty(server, operations, fault):
    server.faults = dict.fromkeys(operations, lambda _: fault)
    yield
    server.faults = {}


class Kafka(Feed):
    share = 0.45

    def __init__(self, folder, stack):
        super().__init__(folder, stack)
        self._kafka = RealKafka(folder)
        self.proxy = stack.enter_context(Proxy(self._kafka.plain_port))
        self._kafka.address = self.proxy.address
        self._topic = stack.enter_context(self._kafka).new_topic()
        self.source = self._kafka.source(self._topic)

    def put(self, numbers):
        self._kafka.put(self._topic, _texts(numbers))

    def restarted(self):
        return self._kafka.outage()


class Routes(Kafka):
    """Kafka to three routes: the HTTP server, a topic and a file. The last two have steps of their own."""

    share = 0.2
    other_routes = ("topic", "file")
    has_lagging_routes = True

    def __init__(self, folder, stack):
        super().__init__(folder, stack)
        self._copy, self._file = self._kafka.new_topic(), folder / "disk" / "kept"

    def targets(self, http):
        topic = self._kafka.target(self._copy, extra_config={"message.timeout.ms": 3000})
        return (
            route("http", http)
            + route("topic", topic, step("base64Encode"))
            + route("file", block("target", "file", 'path = "link/kept"'), step("base64Encode"), step("base64Decode"))
        )

    def arrived_elsewhere(self):
        texts = [("topic", base64.b64decode(record.value())) for record in self._kafka.records(self._copy)]
        # Half a line was not acknowledged.
        texts += [("file", line) for line in read_lines(self._file) if line.endswith(b"]")]
        return [(f"{fate} on {name}", number) for name, text in texts for fate, number in [json.loads(text)]]


class _OnAws(Feed):
    def __init__(self, folder, stack, *kinesis_port):
        self.environment = aws.ENVIRONMENT
        self._aws = stack.enter_context(aws.Aws(stack.enter_context(aws.serve_moto()), *kinesis_port))
        self.proxy = stack.enter_context(Proxy(self._aws.server_port))
        self._aws.url = f"http://{self.proxy.address}"

    def throttled(self):
        operations = ["GetRecords", "UpdateItem", "Scan", "ReceiveMessage", "DeleteMessageBatch"]
        return _faulty(self._aws, operations, aws.error("ThrottlingException"))


class Kinesis(_OnAws):
    share = 0.07
    has_lagging_routes = True

    def __init__(self, folder, stack):
        super().__init__(folder, stack, stack.enter_context(aws.serve_kinesalite()))
        self._stream = self._aws.new_stream(shards=3)
        self.source = self._aws.kinesis_source(self._stream, client_name="only")

    def put(self, numbers):
        self._aws.put(self._stream, _texts(numbers), key=bytes.decode)


class Sqs(_OnAws):
    share = 0.00025  # moto's SQS slows down with the length of its queue

    def __init__(self, folder, stack):
        super().__init__(folder, stack)
        self._queue = self._aws.new_queue()
        self.source = self._aws.use("source", "sqs", queue_name=self._queue, visibility_timeout_seconds=3)

    def put(self, numbers):
        self._aws.send(self._queue, _texts(numbers))


class PubSub(Feed):
    share = 0.2

    def __init__(self, folder, stack):
        self._server = stack.enter_context(FakePubSub())
        self.proxy = stack.enter_context(Proxy(self._server.address.rpartition(":")[2]))
        self.environment = self._server.environment | {"PUBSUB_EMULATOR_HOST": self.proxy.address}
        self.source = self._server.source()

    def put(self, numbers):
        self._server.put(_texts(numbers))

    def restarted(self):
        return self._server.outage()

    def throttled(self):
        return _faulty(self._server, ["Acknowledge", "ModifyAckDeadline"], grpc.StatusCode.RESOURCE_EXHAUSTED)

    def daemon_died(self):
        self._server.let_leases_lapse()  # as they would in 10 s


class Http(Feed):
    """Senders that repeat a request until it is accepted, and then forget it."""

    share = 0.23
    name, path, accepted = "http", "/", 202

    def __init__(self, folder, stack):
        super().__init__(folder, stack)
        self.proxy = stack.enter_context(Proxy(port := free_port()))
        self.source = block("source", self.name, hcl(url=f"127.0.0.1:{port}", pre_termination_seconds=1))
        self._bodies, self._ended = queue.Queue(), threading.Event()
        self.statuses = Counter()
        stack.callback(self._ended.set)
        for _ in range(32):
            threading.Thread(target=self._send, daemon=True).start()

    def put(self, numbers):
        for at in range(0, len(numbers), 50):
            self._bodies.put(self._body(numbers[at : at + 50]))

    def is_all_accepted(self):
        return not self._bodies.unfinished_tasks

    def _body(self, numbers):
        return b"\n".join(_texts(numbers))

    def _send(self):
        connection = http.client.HTTPConnection(self.proxy.address)
        for text in iter(self._bodies.get, None):
            while not (self._ended.is_set() or self._post(connection, text) == self.accepted):
                time.sleep(0.2)
            self._bodies.task_done()

    def _post(self, connection, text):
        try:
            connection.request("POST", self.path, text)
            with connection.getresponse() as response:
                response.read()
                self.statuses[response.status] += 1
                return response.status
        except (OSError, http.client.HTTPException):
            connection.close()


class Collector(Http):
    share = 0.06
    name, path, accepted = "collector", f"/{SP}/tp2", 200
    first_steps = step("enrich", schemas_path=EXAMPLE_SCHEMAS)

    def _body(self, numbers):
        return body(*(PAGE_VIEW | {"tid": str(number)} for number in numbers)).encode()


class Buffered(Collector):
    """A buffer after the collector, and another before the target."""

    faults = FAULTS + BUFFER_FAULTS
    has_lagging_routes = True

    def put_singly(self, numbers):
        for number in numbers:
            self.put([number])

    def targets(self, http):
        return 'buffer { path = "spool" }\n' + route("http", http, extra='buffer { path = "own-spool" }\n')


class Archive(Feed):
    """From objects on MinIO, with a checkpoint, to the HTTP server, to lines on MinIO and to an Iceberg table."""

    share = 0.05
    other_routes = ("lines", "table")
    faults = FAULTS + ARCHIVE_FAULTS
    has_lagging_routes = True

    def __init__(self, folder, stack):
        self.environment, self.folder = S3_ENVIRONMENT, folder
        port = stack.enter_context(serve_minio(folder))
        self.proxy = stack.enter_context(Proxy(port))
        self._bucket = Bucket(port, self.proxy.address)
        self._bucket.store.put("in/0", b"\n")
        self.source = block("source", "archive", hcl(**self._bucket.options("in"), checkpoint="progress"))

    def put(self, numbers):
        for at in range(0, len(numbers), 500):
            self._bucket.store.put(f"in/{numbers[at]}.gz", gzip.compress(b"\n".join(_texts(numbers[at : at + 500]))))

    def targets(self, http):
        lines = hcl(**self._bucket.options("lines"), max_file_seconds=1)
        iceberg = {"table": "a.b", "catalog": {"type": "sql", "uri": "sqlite:///catalog.db"}}
        table = hcl(url="table", schemas_path=EXAMPLE_SCHEMAS, iceberg=iceberg, max_file_seconds=1)
        as_event = step("python", script_path=str(Path(__file__).with_name("step.py")), function="as_event")
        return (
            route("http", http)
            + route("lines", block("target", "archive", lines))
            + route("table", block("target", "archive", table), as_event)
        )

    def arrived_elsewhere(self):
        texts = [("lines", line) for data in self._bucket.objects("lines").values() for line in lines_in(data)]
        table = load_catalog("default", type="sql", uri=f"sqlite:///{self.folder}/catalog.db").load_table("a.b")
        texts += [
            ("table", text) for text in table.scan(selected_fields=["event_id"]).to_arrow()["event_id"].to_pylist()
        ]
        return [(f"{fate} on {name}", number) for name, text in texts for fate, number in [json.loads(text)]]


def _in_pipelines(feed, share):
    own_faults = [fault for fault in feed.faults if fault not in FAULTS]
    changes = {"pipelines": 2, "share": share, "faults": PIPELINE_FAULTS + own_faults, "has_lagging_routes": True}
    return type(feed.__name__, (feed,), changes)


FEEDS = {
    feed.__name__.lower(): feed for feed in (Kafka, Routes, Kinesis, Sqs, PubSub, Http, Collector, Buffered, Archive)
}
FEEDS |= {
    f"{name}-pipelines": _in_pipelines(FEEDS[name], share)
    for name, share in {"kafka": 0.1, "kinesis": 0.03, "buffered": 0.03, "archive": 0.02}.items()
}
