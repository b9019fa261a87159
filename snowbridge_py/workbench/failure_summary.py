"""`failures`: counts stored records by their cause."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from snowbridge_py.snowplow.causes import Cause
from snowbridge_py.snowplow.stored_records import StoredCause, stored_cause
from snowbridge_py.workbench.samples import LineOfFile, SameCause, read_lines

_MOST_UNKNOWN_SCHEMAS = 1000


@dataclass
class RecordsOfACause:
    example: LineOfFile
    count: int = 0
    first: datetime | None = None
    last: datetime | None = None
    unknown_schemas: Counter[str] = field(default_factory=Counter)

    def add(self, stored: StoredCause) -> None:
        self.count += 1
        if time := _time_of(stored.timestamp):
            self.first, self.last = min(self.first or time, time), max(self.last or time, time)
        name, known = stored.unknown_schema, self.unknown_schemas
        if name and (name in known or len(known) < _MOST_UNKNOWN_SCHEMAS):
            known[name] += 1


class FailureSummary:
    """The constructor reads the files, and raises FatalError."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.broken: dict[str, str] = {}
        self.other_lines: SameCause | None = None
        found: dict[Cause, RecordsOfACause] = {}
        for place, line in read_lines(paths, self.broken):
            if not (stored := stored_cause(line)):
                self.other_lines = self.other_lines or SameCause(place)
                self.other_lines.count += 1
            elif not stored.is_later_part:
                if stored.cause not in found:
                    found[stored.cause] = RecordsOfACause(place)
                found[stored.cause].add(stored)
        self.commonest_first = sorted(found.items(), key=lambda pair: -pair[1].count)
        self.total = sum(records.count for records in found.values())


def _time_of(text: str) -> datetime | None:
    """Times are not compared as text, since records differ in their zones and in the digits of a second."""
    with contextlib.suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None
