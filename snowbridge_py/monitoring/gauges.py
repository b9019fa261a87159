"""Measures the flow for a snapshot: the rates, what waits where, and how each target last answered."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable

from snowbridge_py.monitoring import wording
from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.monitoring.history import GLANCE_SECONDS, Glance, LastHour
from snowbridge_py.monitoring.snapshot import Pending, Snapshot, Stamped, TargetSnapshot, Verdict, step_key
from snowbridge_py.monitoring.status import Status, TargetStatus
from snowbridge_py.plan.model import Plan
from snowbridge_py.support.logs import log
from snowbridge_py.support.request_counts import RequestCounts

# A message that waits this much longer than its target's batches and files make it wait is part of a backlog.
_BEHIND_SECONDS = 10
_LOG_SECONDS = 60
_AT_THE_SOURCE = "at the source"  # No route's name has a space.


class Gauges:
    def __init__(
        self,
        plan: Plan,
        counters: Counters,
        status: Status,
        offset_lags: Callable[[], dict[str, dict[int, int]]],
        requests: Callable[[], RequestCounts],
    ) -> None:
        self._offset_lags, self._requests = offset_lags, requests
        self.plan, self._counters, self._status = plan, counters, status
        self._history, self._started_at = LastHour(Glance(time.monotonic(), {}, {})), time.time()
        self._logged_at: dict[str, float] = {}

    async def keep_history(self) -> None:
        """Run from the start of the flow, when the buffers have told what an earlier run left in them."""
        began = time.monotonic()
        self._history = LastHour(Glance(began, {}, self._look(self._queues()).lengths))
        for number in itertools.count(1):
            await asyncio.sleep(began + number * GLANCE_SECONDS - time.monotonic())
            look = self._look(queues := self._queues())
            self._log_backlogs(self._with_growth(queues, look), look.at)
            self._history.add(look)

    def _log_backlogs(self, queues: dict[str, Pending], now: float) -> None:
        """A target that fails has log lines of its own, but one that is only slow would have none."""
        for name, status in self._targets().items():
            target, queue = _of_target(status, now), queues[name]
            logged_at = self._logged_at.get(name, -math.inf)
            if queue.is_behind and not target.is_failing and now - logged_at >= _LOG_SECONDS:
                self._logged_at[name] = now
                said = [f"{wording.waiting(queue)}.", wording.write_time(target), wording.outlook(queue)]
                log.warning(f"The {target.name} is behind: {' '.join(filter(None, said))}")

    def _with_growth(self, queues: dict[str, Pending], look: Glance) -> dict[str, Pending]:
        for name, queue in queues.items():
            queue.growth_per_second = self._history.growth_per_second(name, look)
        return queues

    def fill(self, snapshot: Snapshot) -> None:
        look = self._look(queues := self._queues())
        snapshot.queues = self._with_growth(queues, look)
        if count := look.lengths.get(_AT_THE_SOURCE):
            snapshot.at_the_source = Pending(
                count, growth_per_second=self._history.growth_per_second(_AT_THE_SOURCE, look)
            )
        snapshot.source, snapshot.has_named_routes = self.plan.source.name, self.plan.has_named_routes
        snapshot.pipelines, snapshot.started_at, snapshot.series = 1, self._started_at, self._history.series(look)
        snapshot.troubles = dict.fromkeys(self._status.troubles_beside_the_targets(look.at), True)
        snapshot.targets = {name: _of_target(target, look.at) for name, target in self._targets().items()}
        # The source has been told that a buffered message is safe, but the message has not yet arrived.
        ages = [queues[name].oldest_seconds for name in snapshot.buffers]
        snapshot.lag_seconds = max([snapshot.lag_seconds, *ages])
        if snapshot.verdict.state == "idle" and any(queue.messages for queue in queues.values()):
            snapshot.verdict = Verdict("flowing")

    def _targets(self) -> dict[str, TargetStatus]:
        return self._status.routes | self._status.others

    def _queues(self) -> dict[str, Pending]:
        queues, now_ns = {}, time.time_ns()
        for name, target in self._targets().items():
            held = target.held()
            age = max(now_ns - held.since_ns, 0) / 10**9 if held.since_ns else 0
            queues[name] = Pending(held.messages, held.in_open_files, age, _BEHIND_SECONDS + held.planned_seconds)
        longest_patience = max((queue.patience_seconds for queue in queues.values()), default=_BEHIND_SECONDS)
        for name, buffer in self._counters.buffers.items():
            # A buffer keeps a message until it is stored, so its count includes what the target holds.
            queue = queues.setdefault(name, Pending(patience_seconds=longest_patience))
            queue.messages = buffer.undelivered
            queue.oldest_seconds = buffer.oldest_age_seconds if queue.messages else 0
            queue.in_open_files = min(queue.in_open_files, queue.messages)
        return queues

    def _look(self, queues: dict[str, Pending]) -> Glance:
        counters = self._counters
        writes = counters.routes | {"filter target": counters.filtered, "failure target": counters.failed}
        totals = {"read": counters.reads.count, "failed": counters.failures.total}
        if by_status := self._requests().by_status:
            totals |= {"answered": sum(by_status.values()), "answered 503": by_status.get(503, 0)}
        totals |= {f"written {name}": one.accepted for name, one in writes.items()}
        for step, tally in zip(self.plan.all_steps, counters.steps, strict=True):
            totals |= {f"kept {step_key(step)}": tally.kept, f"failed {step_key(step)}": tally.failed}
        lengths = {name: queue.messages for name, queue in queues.items()}
        if by_topic := self._offset_lags():
            lengths[_AT_THE_SOURCE] = sum(sum(lags.values()) for lags in by_topic.values())
        return Glance(time.monotonic(), totals, lengths)


def _of_target(target: TargetStatus, now: float) -> TargetSnapshot:
    booted_at = time.time() - time.monotonic()
    return TargetSnapshot(
        name=target.name,
        plugin=target.plugin,
        stored_at=max(booted_at + target.written_at, 0),
        refusal=Stamped(max(booted_at + target.refusal.at, 0), target.refusal.text),
        wait=wait.text if (wait := target.current_wait) else "",
        is_stuck=bool(target.why_stuck(now)),
        keeps_failing=target.keeps_failing(now),
        failing_seconds=target.longest_failure(now),
        parked=target.parked,
        last_write_seconds=target.last_write_seconds,
        open_write_seconds=target.longest_write(now),
    )
