"""Keeps the newest events that have arrived, up to a limit."""

import contextlib
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import msgspec

from snowbridge_py.engine.workers.frames import Output, Result
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.plugin import MIB, RAW_EVENT, Failure, Message, Messages, Oversized
from snowbridge_py.snowplow.entities import check_depth, decode_exactly
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.failure_records import Error, FailedMessage, RecordStyle, TooLarge, make_records
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.workbench.dev.chains import FAILED_ROUTE
from snowbridge_py.workbench.dev.micro_shapes import NULL_COLUMNS, collector_payload, flat_event
from snowbridge_py.workbench.dev.reasons import Flaw, Reason, faults_in
from snowbridge_py.workbench.dev.sent import PlacedEntity, event_as_sent, placed_entities
from snowbridge_py.workbench.views import leaves

MOST_EVENTS = 10_000
_MOST_BYTES = 200 * MIB
_BYTES_PER_OBJECT = 200

Status = Literal["good", "failed", "dropped"]
# `enrich` tells a piece's position in its request, its raw event, and the data that each of its faults is about.
_decode_told = msgspec.json.Decoder(tuple[int, dict[str, Any] | None, list[msgspec.Raw]]).decode


@dataclass(eq=False)
class Arrival:
    """One event, or one request that could not be read."""

    payload: bytes = b""
    raw: dict[str, Any] | None = None
    status: Status = "good"
    line: bytes = b""
    bad_row: bytes = b""
    invalid: list[bytes] = field(default_factory=list)
    number: int = 0
    arrived_ms: int = field(default_factory=lambda: time.time_ns() // 10**6)

    @classmethod
    def refused(cls, payload: bytes, reason: Failure | Oversized) -> "Arrival":
        why = (
            TooLarge(reason.limit_bytes, reason.actual_bytes)
            if isinstance(reason, Oversized)
            else Error(reason.type, reason.code, reason.text)
        )
        failed = FailedMessage(data=payload, original=payload, reason=why, read_ns=time.time_ns())
        return cls(payload, None, "failed", bad_row=make_records(failed, RecordStyle(), lambda _: True)[0])

    @cached_property
    def flat(self) -> dict[str, Any]:
        """The flat event lacks its null columns, since most columns are null."""
        return flat_event(Event.parse(self.line)) if self.line else {}

    @cached_property
    def fields(self) -> dict[str, Any]:
        """People look for a failed event by what they sent, so here it has its invalid parts too."""
        return self.flat | self._sent_fields() if self.bad_row else self.flat

    def _sent_fields(self) -> dict[str, Any]:
        return flat_event(event) if (event := self._as_sent()) else {}

    def _as_sent(self) -> Event | None:
        return event_as_sent(self.bad_row) if self.bad_row else Event.parse(self.line)

    def entities(self) -> list[PlacedEntity]:
        return placed_entities(event) if (event := self._as_sent()) else []

    def faults(self) -> list[Flaw]:
        return faults_in(self.bad_row, self.invalid, self.entities()) if self.bad_row else []

    @cached_property
    def reasons(self) -> list[Reason]:
        return [reason for fault in self.faults() for reason in fault.reasons]

    def request(self) -> dict[str, Any] | None:
        """Returns what was sent, if it could not be read as an event."""
        if self.raw or not (request := collector_payload(self.payload)):
            return None
        body = request["body"]
        with contextlib.suppress(ValueError):
            check_depth(json := (body or "").encode())
            body = decode_exactly(json)
        return {"path": "/{vendor}/{version}".format(**request["api"]), "query": request["querystring"], "body": body}

    @property
    def with_nulls(self) -> dict[str, Any]:
        return NULL_COLUMNS | self.flat

    @property
    def is_output(self) -> bool:
        return bool(self.line) and self.status != "dropped"

    @cached_property
    def searched(self) -> str:
        """A search finds the values, the entities' names and the reasons, and no key or escape of JSON."""
        values = (
            [self._sent_fields(), self.request(), *map(decode_exactly, self.invalid)] if self.bad_row else self.flat
        )
        names = {one.entity.schema.removeprefix("iglu:").rsplit("/", 2)[0] for one in self.entities()}
        texts = [*(text for _, text in leaves(values)), *names, *(reason.sentence for reason in self.reasons)]
        return "\n".join(texts).casefold()

    @cached_property
    def size(self) -> int:
        """The size is rough. A request counts for each of its failed events, since Micro's API repeats it for each."""
        texts = 3 * (len(self.line) + len(self.bad_row)) + (len(self.payload) if self.bad_row else 0)
        objects = self.line.count(b"{") + self.bad_row.count(b"{")
        return texts + len(msgspec.json.encode(self.raw)) + _BYTES_PER_OBJECT * objects


def records_of(payloads: Messages, results: list[Result], renamed: Callable[[bytes], bytes]) -> list[Arrival]:
    """The records come in the order of the requests, and of the events in each request.

    `renamed` gives the files that an error names the names by which the user knows them.
    """
    found: defaultdict[tuple[int, int], Arrival] = defaultdict(Arrival)

    def records_in(output: Output, status: Status) -> Iterator[tuple[Arrival, Message, int]]:
        for message, origin in zip(messages_of(payloads, output), output.origins, strict=True):
            position, raw, invalid = _decode_told((message.attributes or {}).get(RAW_EVENT, "[0, null, []]"))
            record = found[origin, position]
            record.raw, record.status, record.invalid = raw, status, list(map(bytes, invalid))
            yield record, message, origin

    for result in results:
        good, dropped = records_in(result.shared, "good"), records_in(result.filtered, "dropped")
        failed = records_in(result.routes.get(FAILED_ROUTE, Output()), "failed")
        for record, message, _ in chain(good, failed, dropped):
            record.line = renamed(message.data)
        bad_rows = records_in(result.failed, "failed")
        for (record, message, origin), (_, why) in zip(bad_rows, result.failures, strict=True):
            record.payload = payloads[origin].data
            record.bad_row = renamed(message.data if why.is_record else Arrival.refused(message.data, why).bad_row)
    return [found[place] for place in sorted(found)]


class Arrivals:
    def __init__(self) -> None:
        self._records: deque[Arrival] = deque()
        self._bytes = 0
        self._warnings = RareWarnings()
        self.version = self.newest = 0
        # The page forgets what it knows of the events when this changes, which a reset and a restart both do.
        self.era = uuid.uuid4().hex

    def __iter__(self) -> Iterator[Arrival]:
        """The newest record comes first."""
        return reversed(self._records)

    def add(self, record: Arrival) -> None:
        record.number = self.newest = self.newest + 1
        self._records.append(record)
        self._bytes += record.size
        while len(self._records) > MOST_EVENTS or (self._bytes > _MOST_BYTES and len(self._records) > 1):
            if len(self._records) <= MOST_EVENTS:
                self._warnings.warn(f"The oldest events are forgotten, since the rest take {_MOST_BYTES // MIB} MB")
            self._bytes -= self._records.popleft().size
        self.version += 1

    def clear(self) -> None:
        self._records.clear()
        self._bytes, self.version, self.era = 0, self.version + 1, uuid.uuid4().hex


def counts_of(records: Iterable[Arrival]) -> dict[str, int]:
    statuses = [record.status for record in records]
    good, bad = statuses.count("good"), statuses.count("failed")
    return {"total": good + bad, "good": good, "bad": bad}
