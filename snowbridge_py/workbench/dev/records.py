"""Keeps the newest events that have arrived, up to a limit."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Any, Literal

import msgspec

from snowbridge_py.engine.workers.frames import Output, Result
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.plugin import MIB, RAW_EVENT, Failure, Message, Messages, Oversized
from snowbridge_py.snowplow.failure_records import Error, FailedMessage, RecordStyle, TooLarge, make_records
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.workbench.dev.chains import FAILED_ROUTE
from snowbridge_py.workbench.dev.micro_shapes import NULL_COLUMNS, flat_event

MOST_EVENTS = 10_000
_MOST_BYTES = 200 * MIB
_BYTES_PER_OBJECT = 200

Status = Literal["good", "failed", "dropped"]


@dataclass(eq=False)
class Arrival:
    """One event, or one request that could not be read."""

    payload: bytes = b""
    raw: dict[str, Any] | None = None
    status: Status = "good"
    line: bytes = b""
    bad_row: bytes = b""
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
        return flat_event(self.line) if self.line else {}

    @property
    def with_nulls(self) -> dict[str, Any]:
        return NULL_COLUMNS | self.flat

    @property
    def is_output(self) -> bool:
        return bool(self.line) and self.status != "dropped"

    @cached_property
    def searched(self) -> str:
        return (self.line + self.bad_row).decode(errors="replace").casefold()

    @cached_property
    def size(self) -> int:
        """The size is rough. A request counts for each of its failed events, since Micro's API repeats it for each."""
        texts = 3 * (len(self.line) + len(self.bad_row)) + (len(self.payload) if self.bad_row else 0)
        return texts + len(msgspec.json.encode(self.raw)) + _BYTES_PER_OBJECT * self.line.count(b"{")


def records_of(payloads: Messages, results: list[Result]) -> list[Arrival]:
    """The records come in the order of the requests, and of the events in each request."""
    found: defaultdict[tuple[int, int], Arrival] = defaultdict(Arrival)

    def records_in(output: Output, status: Status) -> Iterator[tuple[Arrival, Message, int]]:
        for message, origin in zip(messages_of(payloads, output), output.origins, strict=True):
            position, raw = msgspec.json.decode((message.attributes or {}).get(RAW_EVENT, "[0, null]"))
            record = found[origin, position]
            record.raw, record.status = raw, status
            yield record, message, origin

    for result in results:
        good, dropped = records_in(result.shared, "good"), records_in(result.filtered, "dropped")
        failed = records_in(result.routes.get(FAILED_ROUTE, Output()), "failed")
        for record, message, _ in chain(good, failed, dropped):
            record.line = message.data
        bad_rows = records_in(result.failed, "failed")
        for (record, message, origin), (_, why) in zip(bad_rows, result.failures, strict=True):
            record.payload = payloads[origin].data
            record.bad_row = message.data if why.is_record else Arrival.refused(message.data, why).bad_row
    return [found[place] for place in sorted(found)]


class Arrivals:
    def __init__(self) -> None:
        self._records: deque[Arrival] = deque()
        self._numbers, self._bytes = count(1), 0
        self._warnings = RareWarnings()
        self.version = 0

    def __iter__(self) -> Iterator[Arrival]:
        """The newest record comes first."""
        return reversed(self._records)

    def add(self, record: Arrival) -> None:
        record.number = next(self._numbers)
        self._records.append(record)
        self._bytes += record.size
        while len(self._records) > MOST_EVENTS or (self._bytes > _MOST_BYTES and len(self._records) > 1):
            if len(self._records) <= MOST_EVENTS:
                self._warnings.warn(f"The oldest events are forgotten, since the rest take {_MOST_BYTES // MIB} MB")
            self._bytes -= self._records.popleft().size
        self.version += 1

    def clear(self) -> None:
        self._records.clear()
        self._bytes, self.version = 0, self.version + 1

    def counts(self) -> dict[str, int]:
        statuses = [record.status for record in self._records]
        good, bad = statuses.count("good"), statuses.count("failed")
        return {"total": good + bad, "good": good, "bad": bad}
