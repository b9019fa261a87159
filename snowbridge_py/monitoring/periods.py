"""Cuts the counters into reporting periods, whose figures have Snowbridge's names."""

import time
from collections import Counter
from dataclasses import dataclass

from snowbridge_py.monitoring.counters import Counters, count_causes, keep_samples
from snowbridge_py.plugin import FAILED_EVENTS
from snowbridge_py.plugin.outcomes import ErrorLabel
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
    failed_causes: Counter[ErrorLabel]
    invalid_causes: Counter[ErrorLabel]
    samples: dict[ErrorLabel, bytes]

    def followed_by(self, later: "Period") -> "Period":
        """Neither period is changed, because all reporters share them. The spans stay those of the first."""
        failed, invalid, samples = self.failed_causes.copy(), self.invalid_causes.copy(), self.samples.copy()
        count_causes(failed, later.failed_causes.items())
        count_causes(invalid, later.invalid_causes.items())
        keep_samples(samples, later.samples.items())
        return Period(self.start, later.end, self.counts + later.counts, self.spans, failed, invalid, samples)

    def summary(self) -> str:
        pairs = [f"{key}:{self.counts[name]}" for key, name in _SUMMARY_COUNTS.items()]
        for key, name in _SUMMARY_SPANS.items():
            least, greatest = self.spans.get(name, (0, 0))
            pairs += [f"Min{key}Latency:{least // 10**6}", f"Max{key}Latency:{greatest // 10**6}"]
        return ",".join(pairs)


class Periods:
    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._start = time.time()
        self._counted: Counter[str] = Counter()

    def cut(self, *, by_route: bool, enriches: bool = False) -> Period:
        """End the current period and start the next."""
        counters, totals, end = self._counters, self._totals(by_route), time.time()
        causes = counters.route_causes.copy(), counters.record_causes.copy()
        period = Period(self._start, end, totals - self._counted, self._spans(), *causes, counters.record_samples)
        if not enriches:  # The counter is Enrich's, and Snowbridge has none like it.
            del period.counts["good_bytes"]
        self._start, self._counted = end, totals
        counters.route_causes.clear()
        counters.record_causes.clear()
        counters.record_samples = {}
        return period

    def _totals(self, by_route: bool) -> Counter[str]:
        counters, all_routes = self._counters, self._counters.by_role()["target"]
        failed_events = counters.routes.get(FAILED_EVENTS)
        totals = Counter(
            target_success=all_routes.accepted,
            target_failed=all_routes.failed,
            target_request_count=all_routes.attempts,
            message_filtered=counters.filtered.accepted,
            failure_target_success=counters.failed.accepted,
            failure_target_failed=counters.failed.failed,
            failure_target_request_count=counters.failed.attempts,
            good_bytes=all_routes.accepted_bytes - (failed_events.accepted_bytes if failed_events else 0),
            reload_done=counters.reloads["done"],
            reload_refused=counters.reloads["refused"],
        )
        if by_route:
            for route, writes in counters.routes.items():
                own = {"target_success": writes.accepted, "target_failed": writes.failed, "invalid": writes.records}
                totals.update({f"route.{route}.{name}": count for name, count in own.items()})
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
