"""`enable_e2e_latency`: the time from an event's `collector_tstamp` to its write."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from snowbridge_py.monitoring.counters import Span

_COLUMN = 3
_TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{1,9})?")


@dataclass
class EndToEnd:
    since_collected: Span = field(default_factory=Span)
    met_other_data: bool = False

    def written(self, originals: Sequence[bytes], now_ns: int) -> None:
        try:  # such texts sort as their times do, so only two need parsing
            texts = [data.split(b"\t", _COLUMN + 1)[_COLUMN] for data in originals]
            times = [_nanoseconds(min(texts)), _nanoseconds(max(texts))] if texts else []
        except (IndexError, ValueError):
            self.met_other_data, times = True, []
            for data in originals:
                with contextlib.suppress(IndexError, ValueError):
                    times.append(_nanoseconds(data.split(b"\t", _COLUMN + 1)[_COLUMN]))
        self.since_collected.add_since(times, now_ns)


def _nanoseconds(text: bytes) -> int:
    if not _TIMESTAMP.fullmatch(text):
        raise ValueError
    return round(datetime.fromisoformat(text.decode()).replace(tzinfo=UTC).timestamp() * 10**6) * 1000
