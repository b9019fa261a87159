"""What happened between two reports, under Snowbridge's names."""

import time
from collections import Counter
from dataclasses import dataclass

from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.monitoring.end_to_end import EventWrites
from snowbridge_py.plugin.message import Cause
from snowbridge_py.support.logs import log

_SUMMARY_COUNTS = {
    "TargetResults": "target_request_count",
    "MsgFiltered": "message_filtered",
    "MsgSent": "target_success",
    "MsgFailed": "target_failed",
    "InvalidTargetResults": "failure_target_request_count",
    "InvalidMsgSent": "failure_target_success",
    "InvalidMsgFailed": "failure_target_failed",
}
_SUMMARY_SPANS = {
    "Proc": "processing",
    "Msg": "message",
    "Filter": "filter",
    "Transform": "transform",
    "Req": "request",
    "E2E": "e2e",
}


@dataclass(frozen=True)
class Window:
    start: float
    end: float
    counts: Counter[str]
    spans: dict[str, tuple[int, int]]
    failed_causes: Counter[Cause]
    invalid_causes: Counter[Cause]

    def summary(self) -> str:
        pairs = [f"{key}:{self.counts[name]}" for key, name in _SUMMARY_COUNTS.items()]
        for key, name in _SUMMARY_SPANS.items():
            least, greatest = self.spans.get(name, (0, 0))
            pairs += [f"Min{key}Latency:{least // 10**6}", f"Max{key}Latency:{greatest // 10**6}"]
        return ",".join(pairs)


class Windows:
    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._start = time.time()
        self._counted: Counter[str] = Counter()

    def cut(self) -> Window:
        """End the current window and start the next."""
        kept, filtered, failed = self._counters.kept, self._counters.filtered, self._counters.failed
        totals = Counter(
            target_success=kept.accepted,
            target_failed=kept.failed,
            target_request_count=kept.attempts,
            message_filtered=filtered.accepted,
            failure_target_success=failed.accepted,
            failure_target_failed=failed.failed,
            failure_target_request_count=failed.attempts,
        )
        spans = {
            "processing": kept.since_read.take(),
            "message": kept.since_created.take(),
            "transform": self._counters.in_chain.take(),
            "filter": filtered.since_read.take(),
            "request": kept.request.take(),
        }
        if isinstance(kept, EventWrites):
            spans["e2e"] = kept.since_collected.take()
            if kept.met_other_data:
                log.warning("Some messages are not enriched events, so they have no e2e latency")
            kept.met_other_data = False
        window = Window(
            self._start, time.time(), totals - self._counted, spans, kept.failed_causes, failed.record_causes
        )
        self._start, self._counted = window.end, totals
        kept.failed_causes, failed.record_causes = Counter(), Counter()
        return window
