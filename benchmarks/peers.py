"""The other ends of the HTTP, Kafka, Parquet and database jobs. Their CPU time is not counted."""

import contextlib
import json
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.event import Event
from tests.support.clickhouse import ClickHouse, serve_clickhouse
from tests.support.command import block, hcl
from tests.support.databases import Warehouse, serve_database
from tests.support.payloads import put_schema
from tests.support.real_kafka import RealKafka
from tests.support.receiver import Receiver, Request
from tests.support.reporters import StatsdServer, all_reporters, sentry_dsn
from tests.support.vendors import VENDORS
from tests.support.vendors.vendor import Vendor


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


class VendorSink:
    """The mock checks each event as its vendor would."""

    def __init__(self, mock: Vendor) -> None:
        self.config, self._mock = mock.target_block(), mock
        mock.requests = deque(maxlen=1)

    def output(self) -> tuple[int, list[bytes]]:
        if self._mock.mistakes:
            raise SystemExit(f"{self._mock.target} got what its vendor refuses: {self._mock.mistakes[0]}")
        return len(self._mock.stored), [json.dumps(event).encode() for event in self._mock.stored[::100]]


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


class ParquetFolder:
    def __init__(self, folder: Path, events: Path) -> None:
        self._lake = folder / "lake"
        put_schemas_for(events, folder)
        partition = {"partition": "app={app_id}"} if "partitioned" in events.name else {}
        self.config = block(
            "target", "archive", hcl(url=str(self._lake), format="parquet", schemas_path=str(folder), **partition)
        )

    def output(self) -> tuple[int, list[bytes]]:
        import pyarrow.parquet as pq

        files = [pq.ParquetFile(path) for path in self._lake.rglob("*.parquet")]
        rows = [row for file in files[:5] for row in next(file.iter_batches(20)).to_pylist()]
        return sum(file.metadata.num_rows for file in files), [json.dumps(row, default=str).encode() for row in rows]


class PostgreSqlTables:
    def __init__(self, folder: Path, events: Path, warehouse: Warehouse) -> None:
        put_schemas_for(events, folder)
        self._warehouse, self.config = warehouse, warehouse.target(schemas_path=str(folder))

    def output(self) -> tuple[int, list[bytes]]:
        joined = "FROM atomic.events JOIN atomic.org_w3_performance_timing_1 timing ON root_key = event_key"
        rows = self._warehouse.query(f"SELECT to_json(timing) {joined} LIMIT 100")
        samples = [json.dumps({"contexts_org_w3_performance_timing_1": row}).encode() for row in rows]
        return self._warehouse.query(f"SELECT count(*) {joined}")[0][0], samples


class ClickHouseView:
    def __init__(self, folder: Path, events: Path, server: ClickHouse) -> None:
        put_schemas_for(events, folder)
        self._server, self.config = server, server.config(schemas_path=str(folder))

    def output(self) -> tuple[int, list[bytes]]:
        rows = self._server.execute("SELECT * FROM $db.events LIMIT 100 FORMAT JSONEachRow")
        return self._server.count(), rows.splitlines()


def put_schemas_for(events: Path, folder: Path) -> None:
    """The schemas are made up from a sample, so that the benchmark needs nobody else's."""
    schemas = defaultdict[str, list[Any]](list)
    with events.open("rb") as lines:
        for event in (Event.parse(line[:-1]) for line in islice(lines, 2000)):
            for entity in (entity for column in JSON_COLUMNS for entity in event.entities(column)):
                schemas[entity.schema].append(json.loads(bytes(entity.data)))
    for uri, samples in schemas.items():
        name, _, version = uri.removeprefix("iglu:").partition("/jsonschema/")
        model, last_revision, last_addition = map(int, version.split("-"))
        for revision, addition in product(range(last_revision + 1), range(last_addition + 1)):
            put_schema(folder, name, _schema_for(samples), f"{model}-{revision}-{addition}")


def _schema_for(values: list[Any]) -> dict[str, Any]:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {dict}:
        keys = {key for value in values for key in value or ()}
        return {
            "type": "object",
            "properties": {key: _schema_for([one.get(key) for one in values if one]) for key in keys},
        }
    if kinds == {list}:
        return {"type": "array", "items": _schema_for([item for value in values for item in value or ()])}
    names = {str: "string", int: "integer", float: "number", bool: "boolean"}
    return {"type": [names.get(kind, "object") for kind in kinds] or "null"}


@contextlib.contextmanager
def start_reporters() -> Iterator[str]:
    """The blocks that turn every reporter on, with a report each second."""
    with Receiver() as receiver, contextlib.closing(StatsdServer()) as statsd:
        yield all_reporters(receiver.url, statsd.address, sentry_dsn(receiver))
        if not (receiver.requests and statsd.counts()["target_success"]):
            raise SystemExit("the reporters sent nothing")


@contextlib.contextmanager
def start_peer(
    route: str, events: Path
) -> Iterator[HttpSink | VendorSink | KafkaRoute | ParquetFolder | PostgreSqlTables | ClickHouseView | None]:
    if route == "http":
        with Receiver() as receiver:
            yield HttpSink(receiver)
    elif route in VENDORS:
        with VENDORS[route]() as mock:
            yield VendorSink(mock)
    elif route == "kafka":
        with tempfile.TemporaryDirectory() as folder, RealKafka(Path(folder)) as kafka:
            yield KafkaRoute(kafka, events)
    elif route == "parquet":
        with tempfile.TemporaryDirectory(dir=events.parent) as folder:
            yield ParquetFolder(Path(folder), events)
    elif route == "postgresql":
        with tempfile.TemporaryDirectory(dir=events.parent) as folder, serve_database(route) as server:
            yield PostgreSqlTables(Path(folder), events, server.new_warehouse())
    elif route == "clickhouse":
        with tempfile.TemporaryDirectory(dir=events.parent) as folder, serve_clickhouse() as server:
            yield ClickHouseView(Path(folder), events, server)
    else:
        yield None
