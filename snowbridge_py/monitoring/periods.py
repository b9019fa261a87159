"""What happened between two reports, under Snowbridge's names."""

import time
from collections import Counter
from dataclasses import dataclass

from snowbridge_py.monitoring.counters import Counters, count_causes
from snowbridge_py.plugin.outcomes import Cause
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
class Period:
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


class Periods:
    def __init__(self, counters: Counters, *, by_route: bool) -> None:
        self._counters, self.by_route = counters, by_route
        self._start = time.time()
        self._counted: Counter[str] = Counter()

    def cut(self) -> Period:
        """End the current window and start the next."""
        counters, totals = self._counters, self._totals()
        failed_causes: Counter[Cause] = Counter()
        for writes in counters.routes.values():
            count_causes(failed_causes, writes.failed_causes.items())
            writes.failed_causes.clear()
        counts, end = totals - self._counted, time.time()
        window = Period(self._start, end, counts, self._spans(), failed_causes, counters.record_causes)
        self._start, self._counted, counters.record_causes = end, totals, Counter()
        return window

    def _totals(self) -> Counter[str]:
        counters, totals = self._counters, Counter[str]()
        for writes in counters.by_role()["target"]:
            totals.update(
                target_success=writes.accepted, target_failed=writes.failed, target_request_count=writes.attempts
            )
        for route, writes in counters.routes.items() if self.by_route else ():
            own = {"target_success": writes.accepted, "target_failed": writes.failed, "invalid": writes.records}
            totals.update({f"route.{route}.{name}": count for name, count in own.items()})
        totals.update({f"reload_{outcome}": count for outcome, count in counters.reloads.items()})
        totals.update(
            message_filtered=counters.filtered.accepted,
            failure_target_success=counters.failed.accepted,
            failure_target_failed=counters.failed.failed,
            failure_target_request_count=counters.failed.attempts,
        )
        return totals

    def _spans(self) -> dict[str, tuple[int, int]]:
        counters = self._counters
        spans = {
            "processing": counters.route_latencies.since_read.take(),
            "message": counters.route_latencies.since_created.take(),
            "transform": counters.in_chain.take(),
            "filter": counters.filtered.latencies.since_read.take(),
            "request": counters.route_latencies.request.take(),
        }
        if end_to_end := counters.end_to_end:
            spans["e2e"] = end_to_end.since_collected.take()
            if end_to_end.met_other_data:
                log.warning("Some messages are not enriched events, so they have no e2e latency")
            end_to_end.met_other_data = False
        return spans
