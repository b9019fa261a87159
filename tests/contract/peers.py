"""The other end of each connector. A new connector joins the contract with a class here and a line in conftest.py."""

import contextlib
import gzip
import http.client
import json
import threading
import time

from tests.chaos.proxy import Proxy
from tests.support.command import block, free_port, hcl, read_lines
from tests.support.events import line
from tests.support.object_stores import all_lines_in
from tests.support.receiver import Receiver


class Peer:
    """A source's peer has `config()` and `put(messages)`. A target's has `config(role, **options)` and `received()`."""

    servers = ("",)  # names of fixtures
    carries_only_text = False
    added_bytes = 0  # what its config adds to each message before the target
    slow = False  # if so, the tests of draining send fewer messages

    def __init__(self, daemon):
        self.folder = daemon.folder
        self._daemon = daemon

    def start(self, config):
        self.process = self._daemon.start(config)
        return self.process

    def close(self):
        pass


class StdinSource(Peer):
    def config(self):
        return ""

    def put(self, messages):
        self._lines = b"".join(message + b"\n" for message in messages)

    def start(self, config):
        (self.folder / "in").write_bytes(self._lines)
        with (self.folder / "in").open("rb") as file:
            return self._daemon.start(config, stdin=file)


class FileSource(Peer):
    def config(self):
        return block("source", "file", hcl(path="in"))

    def put(self, messages):
        (self.folder / "in").write_bytes(b"\n".join(messages))


class HttpSource(Peer):
    """Senders that repeat a request until it is accepted, as the protocol asks."""

    path, accepted = "/", 202

    def __init__(self, daemon):
        super().__init__(daemon)
        self._port = free_port()
        self._closed = False
        self._accepted = []

    def config(self):
        return block("source", "http", hcl(url=f"127.0.0.1:{self._port}", ack_timeout_ms=100_000))

    def put(self, messages):
        for sender in range(8):
            threading.Thread(target=self._send, args=(messages[sender::8],), daemon=True).start()

    def acknowledged(self):
        return len(self._accepted)

    def close(self):
        self._closed = True

    def _send(self, messages):
        for message in messages:
            while not self._closed and self._post(message) != self.accepted:
                time.sleep(0.05)
            self._accepted.append(message)

    def _post(self, body):
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
            connection.request("POST", self.path, body)
            return connection.getresponse().status


class CollectorSource(HttpSource):
    path, accepted = "/vendor/v1", 200
    carries_only_text = True  # the step below reads the body as text

    def config(self):
        script = "def main(message):\n    message.data = decode_payload(message.data).body.encode()\n    return message"
        (self.folder / "body.py").write_text(f"from snowbridge_py.snowplow.payload import decode_payload\n{script}")
        return super().config().replace('"http" {', '"collector" {\npre_termination_seconds = 0') + block(
            "transform", "python", hcl(script_path="body.py")
        )


class KafkaPeer(Peer):
    servers = ("mock_kafka", "real_kafka")

    def __init__(self, daemon, kafka):
        super().__init__(daemon)
        self._kafka = kafka
        self._topic = kafka.new_topic()

    def outage(self):
        return self._kafka.outage()


class KafkaSource(KafkaPeer):
    def config(self):
        return self._kafka.source(self._topic)

    def put(self, messages):
        self._kafka.put(self._topic, messages, partition=0)

    def acknowledged(self):
        return self._kafka.committed(self._topic)


class StdoutTarget(Peer):
    def config(self, role="target", **options):
        return block(role, "stdout", hcl(data_only_output=True, **options))

    def received(self):
        return read_lines(self.process.out)


class FileTarget(Peer):
    def config(self, role="target", **options):
        (self.folder / "disk").mkdir(exist_ok=True)
        return block(role, "file", hcl(path="disk/out", **options))

    def received(self):
        return read_lines(self.folder / "disk" / "out")

    @contextlib.contextmanager
    def outage(self):
        (self.folder / "disk").rename(self.folder / "away")
        yield
        (self.folder / "away").rename(self.folder / "disk")


class HttpTarget(Peer):
    carries_only_text = True

    def __init__(self, daemon):
        super().__init__(daemon)
        self._receiver = Receiver().__enter__()
        self._receiver.answer = self._answer
        self._received = []
        self._down = False
        self._refusals = set()

    def config(self, role="target", **options):
        return block(role, "http", hcl(url=self._receiver.url, **options))

    def received(self):
        return self._received.copy()

    def failing_in_part(self):
        """A body that outgrows the limit is split, so one batch takes several requests. The second is refused."""
        (self.folder / "padded").write_text('[{{range $n, $e := .}}{{if $n}},{{end}}{{printf "%100q" $e}}{{end}}]')
        self._refusals = {2}
        return self.config(template_file="padded", batching={"max_batch_bytes": 500})

    @contextlib.contextmanager
    def outage(self):
        self._down = True
        yield
        self._down = False

    def close(self):
        self._receiver.__exit__()

    def _answer(self, request):
        if self._down or len(self._receiver.requests) in self._refusals:
            return None
        self._received += [json.dumps(item, ensure_ascii=False).encode() for item in json.loads(request.body)]
        return 200


class KafkaTarget(KafkaPeer):
    def config(self, role="target", **options):
        return self._kafka.target(self._topic, role, **{"extra_config": {"message.timeout.ms": 2000}} | options)

    def received(self):
        return [record.value() for record in self._kafka.records(self._topic)]

    def failing_in_part(self):
        """The client's queue takes only some of a batch."""
        return self.config(extra_config={"queue.buffering.max.messages": 4, "linger.ms": 100})


class ArchiveSource(Peer):
    """Each message is an object of its own, so that the checkpoint can count them."""

    def config(self):
        return block("source", "archive", hcl(url="in", checkpoint="progress"))

    def put(self, messages):
        (folder := self.folder / "in").mkdir(exist_ok=True)
        for number, message in enumerate(messages, len(list(folder.iterdir()))):
            (folder / f"{number:05}").write_bytes(gzip.compress(message))

    def acknowledged(self):
        state = self.folder / "progress" / "shard-0-of-1" / "state.json"
        return len(json.loads(state.read_text())["done"]) if state.exists() else 0


class ArchiveTarget(FileTarget):
    def config(self, role="target", **options):
        return block(role, "archive", hcl(url="disk", max_file_seconds=1, **options))

    def received(self):
        return all_lines_in(self.folder / "disk")


class TablePeer(Peer):
    """Its target takes only events, so a step makes each message the `se_label` of one."""

    carries_only_text = True
    slow = True
    _EVENT = line(collector_tstamp="2026-01-02 03:04:05", event_id="1", v_collector="c", v_etl="e", se_label="%b")
    added_bytes = len(_EVENT % b"")

    def as_events(self):
        (self.folder / "iglu" / "schemas").mkdir(parents=True, exist_ok=True)
        script = f"def main(message):\n    message.data = {self._EVENT!r} % message.data\n    return message"
        (self.folder / "as_event.py").write_text(script)
        return block("transform", "python", hcl(script_path="as_event.py"))


class PostgreSqlTarget(TablePeer):
    servers = ("real_postgresql",)

    def __init__(self, daemon, warehouse):
        super().__init__(daemon)
        self._warehouse, self._proxy = warehouse, Proxy(warehouse.server.port)

    def config(self, role="target", **options):
        return self.as_events() + self._warehouse.target(role, url=self._warehouse.url(self._proxy.port), **options)

    def received(self):
        return [row["se_label"].encode() for row in self._warehouse.rows()]

    def outage(self):
        return self._proxy.down()

    def close(self):
        self._proxy.__exit__()


class ClickHouseTarget(TablePeer):
    servers = ("clickhouse_engine",)

    def __init__(self, daemon, engine):
        super().__init__(daemon)
        self._database, self._proxy = engine.with_a_new_database(), Proxy(engine.port)

    def config(self, role="target", **options):
        return self.as_events() + self._database.config(role, url=f"http://{self._proxy.address}", **options)

    def received(self):
        """It reads the table and not the view, which would hide a repeat."""
        if not self._database.count("events_raw"):
            return []
        return [label.encode() for (label,) in self._database.select("SELECT se_label FROM $db.events_raw")]

    def outage(self):
        return self._proxy.down()

    def close(self):
        self._proxy.__exit__()
