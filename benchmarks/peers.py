"""The servers of the HTTP and Kafka jobs. Their CPU time is not counted."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tests.support.command import block, hcl
from tests.support.real_kafka import RealKafka
from tests.support.receiver import Receiver, Request
from tests.support.reporters import StatsdServer, all_reporters, sentry_dsn


class HttpSink:
    def __init__(self, receiver: Receiver) -> None:
        self.config = block("target", "http", hcl(url=receiver.url))
        self._receiver, self._counts, self._samples = receiver, [], []
        receiver.answer = self._answer

    def _answer(self, request: Request) -> int:
        self._receiver.requests.clear()
        if len(self._counts) % 100 == 0:
            self._samples.append(json.dumps(json.loads(request.body)[0]).encode())
        self._counts.append(request.body.count(b'{"app_id":'))
        return 200

    def output(self) -> tuple[int, list[bytes]]:
        return sum(self._counts), self._samples


class KafkaRoute:
    def __init__(self, kafka: RealKafka, events: Path) -> None:
        self._kafka, source, self._target = kafka, kafka.new_topic(), kafka.new_topic()
        with events.open("rb") as lines:
            kafka.put(source, (line[:-1] for line in lines))
        self._count = self._size(source)
        self.config = kafka.source(source) + kafka.target(self._target)

    def finished(self) -> bool:
        return self._size(self._target) >= self._count

    def output(self) -> tuple[int, list[bytes]]:
        return self._size(self._target), [record.value() for record in islice(self._kafka.records(self._target), 1000)]

    def _size(self, topic: str) -> int:
        return sum(high for _, high in self._kafka.ends(topic).values())


@contextlib.contextmanager
def start_reporters() -> Iterator[str]:
    """The blocks that turn every reporter on, with a report each second."""
    with Receiver() as receiver, contextlib.closing(StatsdServer()) as statsd:
        yield all_reporters(receiver.url, statsd.address, sentry_dsn(receiver))
        if not (receiver.requests and statsd.counts()["target_success"]):
            raise SystemExit("the reporters sent nothing")


@contextlib.contextmanager
def start_peer(route: str, events: Path) -> Iterator[HttpSink | KafkaRoute | None]:
    if route == "http":
        with Receiver() as receiver:
            yield HttpSink(receiver)
    elif route == "kafka":
        with tempfile.TemporaryDirectory() as folder, RealKafka(Path(folder)) as kafka:
            yield KafkaRoute(kafka, events)
    else:
        yield None
