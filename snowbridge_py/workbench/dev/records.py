"""The events that have arrived: the newest, up to a limit."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, Literal

import msgspec

from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.plugin import MIB, RAW_EVENT, Failure, Message, Messages, Oversized
from snowbridge_py.snowplow.failure_records import Error, FailedMessage, TooLarge, make_records
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.workbench.dev.chains import FAILED_ROUTE
from snowbridge_py.workbench.dev.micro_shapes import flat_event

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
        return cls(payload, None, "failed", bad_row=make_records(failed, "snowplow", lambda _: True)[0])

    @cached_property
    def flat(self) -> dict[str, Any]:
        """Without its null columns."""
        return flat_event(self.line) if self.line else {}

    @cached_property
    def searched(self) -> str:
        return (self.line + self.bad_row).decode(errors="replace").casefold()

    @cached_property
    def size(self) -> int:
        """Roughly. A request counts for each of its failed events, since Micro's API repeats it for each."""
        texts = 3 * (len(self.line) + len(self.bad_row)) + len(self.payload) * bool(self.bad_row)
        return texts + len(msgspec.json.encode(self.raw)) + _BYTES_PER_OBJECT * self.line.count(b"{")


def records_of(payloads: Messages, results: list[Result]) -> list[Arrival]:
    """In the order of the requests, and of the events in each."""
    found: defaultdict[tuple[int, int], Arrival] = defaultdict(Arrival)

    def record_for(message: Message, origin: int) -> Arrival:
        position, raw = msgspec.json.decode((message.attributes or {}).get(RAW_EVENT, "[0, null]"))
        record = found[origin, position]
        record.raw = raw
        return record

    for result in results:
        outputs: dict[Status, Any] = {
            "good": result.shared,
            "failed": result.routes.get(FAILED_ROUTE),
            "dropped": result.filtered,
        }
        for status, output in outputs.items():
            for message, origin in zip(messages_of(payloads, output), output.origins, strict=True) if output else ():
                record = record_for(message, origin)
                record.status, record.line = status, message.data
        for message, origin, (_, why) in zip(
            messages_of(payloads, result.failed), result.failed.origins, result.failures, strict=True
        ):
            record = record_for(message, origin)
            record.status, record.payload = "failed", payloads[origin].data
            record.bad_row = message.data if why.is_record else Arrival.refused(message.data, why).bad_row
    return [record for _, record in sorted(found.items(), key=lambda pair: pair[0])]


class Arrivals:
    def __init__(self) -> None:
        self._records: deque[Arrival] = deque()
        self._numbers, self._bytes = count(1), 0
        self._warnings = RareWarnings()
        self.version = 0

    def __iter__(self) -> Iterator[Arrival]:
        """The newest first."""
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
