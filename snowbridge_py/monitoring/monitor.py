"""Takes snapshots, and runs the reporters beside the flow, which never waits for them."""

import asyncio
import contextlib
import itertools
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import msgspec

from snowbridge_py.monitoring.cause_alerts import CauseAlerts
from snowbridge_py.monitoring.counters import Backlog, BufferView, Counters, EndToEnd, Writes
from snowbridge_py.monitoring.gauges import Gauges
from snowbridge_py.monitoring.periods import Periods
from snowbridge_py.monitoring.snapshot import (
    BufferSnapshot,
    RouteSnapshot,
    Snapshot,
    StepSnapshot,
    WriteCounts,
    merged,
    step_key,
)
from snowbridge_py.monitoring.statsd import Statsd
from snowbridge_py.monitoring.status import Status, TargetStatus
from snowbridge_py.monitoring.summaries import RouteLines
from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plan.model import Built, Plan, Step
from snowbridge_py.plan.protection import treats_as_personal
from snowbridge_py.plugin import Field, PushSource, Target
from snowbridge_py.snowplow.causes import Cause
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log
from snowbridge_py.support.request_counts import RequestCounts
from snowbridge_py.support.share import share

if TYPE_CHECKING:
    from snowbridge_py.connectors.http.listener import Listener
    from snowbridge_py.monitoring.webhooks import MetadataReporter, Webhook

_LAST_REPORTS_SECONDS = 3


@runtime_checkable
class _Prefetching(Protocol):
    """A source that can say, even before it is open, how many fetched records and bytes wait to be read."""

    def prefetched(self) -> tuple[int, int]: ...


@runtime_checkable
class _Listening(Protocol):
    def request_counts(self) -> RequestCounts: ...


@runtime_checkable
class _Partitioned(Protocol):
    def offset_lags(self) -> dict[str, dict[int, int]]: ...


class Monitor:
    def __init__(
        self,
        built: Built,
        backlogs: Sequence[Backlog],
        route_backlogs: Mapping[str, Backlog],
        buffers: Mapping[str, BufferView],
    ) -> None:
        self._plan, self._route_backlogs = built.plan, route_backlogs
        self.counters = Counters([], backlogs=backlogs, buffers=buffers)
        self.status = Status(self.counters, isinstance(built.source, PushSource))
        self._periods = Periods(self.counters)
        self._route_lines = RouteLines(self.counters, route_backlogs)
        self._cause_alerts = CauseAlerts(time.monotonic())
        self.on_wait: Callable[[Cause], None] = lambda _: None
        self._flow = Gauges(built.plan, self.counters, self.status, self._offset_lags, self._requests)
        self._webhook: Webhook | None = None
        self._metadata: list[MetadataReporter] = []
        self._server: Listener | None = None
        self._has_begun = False
        self._loops: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.adopt(built)

    def adopt(self, built: Built) -> None:
        """Switch to a new config. The steps and routes that the new config keeps go on with their counts."""
        counters, old, plan = self.counters, self._plan, built.plan
        self._plan, self._flow.plan, self._source = plan, plan, built.source
        tallies = {step.transform: tally for step, tally in zip(old.all_steps, counters.steps, strict=False)}
        counters.steps = [tallies.get(step.transform) or _new_tally(step) for step in plan.all_steps]
        counters.failures.hide_app_ids(treats_as_personal(plan, Field.from_text("app_id")))
        names = [route.name for route in plan.routes]
        removed = [counters.routes.pop(name) for name in counters.routes.keys() - names]
        counters.of_removed_routes = merged(WriteCounts, [counters.of_removed_routes, *removed])
        shared = counters.route_latencies, counters.route_causes
        counters.routes = {name: counters.routes.get(name) or Writes(*shared) for name in names}
        self.status.routes = {name: one for name, one in self.status.routes.items() if name in counters.routes}
        was, now = old.settings, plan.settings
        counters.end_to_end = (counters.end_to_end or EndToEnd()) if now.metrics.enable_e2e_latency else None
        self._statsd = Statsd(plan.statsd) if plan.statsd and plan.statsd.address else None
        has_new_reporter = was.monitoring.metadata_reporter != now.monitoring.metadata_reporter
        if has_new_reporter or was.stats_receiver != now.stats_receiver:
            self._start_periods()
        if was.monitoring.webhook != now.monitoring.webhook:
            self._start_webhook()

    def new_status(self, target: Target[Any], route: str) -> TargetStatus:
        """The new status replaces the one that the route had or, if `route` is empty, that the target's role had."""
        shown_route = route if self._plan.has_named_routes else ""
        is_pushed, linger_seconds = isinstance(self._source, PushSource), target.limits.linger_millis / 1000
        status = TargetStatus(target.role, shown_route, needs_traffic=is_pushed, linger_seconds=linger_seconds)
        status.on_setup_error = self._on_setup_error
        status.count_wait = partial(self._count_wait, route, target.role)
        statuses = self.status.routes if route else self.status.others
        statuses[route or target.role] = status
        return status

    def _count_wait(self, route: str, role: str, kind: str, reason: str) -> Cause:
        cause = self.counters.waits.add(Cause.of(route=route, step=role, kind=kind, reason=reason), time.time())
        self.on_wait(cause)
        return cause

    def _on_setup_error(self) -> None:
        if self._webhook:
            self._webhook.alert_if_newly_unhealthy()

    async def open(self) -> None:
        """The monitor opens before the plugins do, so that probes are answered meanwhile. Raises FatalError."""
        self._start_periods()
        self._server = await self._serve(self._plan)

    @contextlib.asynccontextmanager
    async def prepared_for(self, plan: Plan) -> AsyncIterator[None]:
        """Serve the probes at the old and the new address, until the reload is done or refused. Raises FatalError."""
        if plan.settings.monitoring.server == self._plan.settings.monitoring.server:
            yield
            return
        other = await self._serve(plan)
        try:
            yield
            self._server, other = other, self._server
        finally:
            if other:
                await other.close()

    def flow_begins(self) -> None:
        """Heartbeats begin only with the flow, so that a daemon which cannot start sends none."""
        self._has_begun = True
        if self.status.phase == "starting":
            self.status.phase = "running"
        self._replace_loop("history", self._flow.keep_history())
        self._start_webhook()

    def reloaded(self, problem: str | None) -> None:
        self.counters.reloads["refused" if problem else "done"] += 1
        self.counters.last_reload_was_refused = bool(problem)
        if problem and self._webhook:
            self._webhook.queue(problem)

    async def snapshot(self) -> Snapshot:
        # `prometheus_client` is slow to import.
        from snowbridge_py.monitoring.prometheus import process_figures, worker_bytes

        counters, now = self.counters, time.monotonic()
        snapshot = Snapshot(
            self.status.verdict(now),
            self.status.hung(now),
            read=counters.reads.count,
            acknowledged=counters.reads.acknowledged,
            messages_in_flight=counters.messages_in_flight,
            bytes_in_flight=sum(backlog.bytes for backlog in counters.backlogs),
            lag_seconds=counters.reads.lag_seconds(),
            reloads=dict(counters.reloads),
            config_is_stale=counters.last_reload_was_refused,
            workers_replaced=counters.workers_replaced,
            tasks=len(asyncio.all_tasks()),
            roles=counters.by_role(),
            buffers=msgspec.convert(counters.buffers, dict[str, BufferSnapshot], from_attributes=True),
        )
        snapshot.failures, snapshot.forgotten_failures = counters.failures.by_id(), counters.failures.forgotten
        snapshot.waits = counters.waits.by_id()
        for cause in self.status.current_waits():
            if cause.id in snapshot.waits:
                snapshot.waits[cause.id].is_current = True
        snapshot.process_usage, snapshot.process_constants = process_figures()
        snapshot.worker_bytes = worker_bytes()
        snapshot.requests = merged(RequestCounts, [self._requests()])
        snapshot.offset_lags = self._offset_lags()
        for step, tally in zip(self._plan.all_steps, counters.steps, strict=True):
            outcomes = {"kept": tally.kept, "filtered": tally.filtered, "failed": tally.failed}
            snapshot.steps[step_key(step)] = StepSnapshot(
                step.route, step.number, step.name, tally.seconds, outcomes, dict(tally.counts)
            )
        for name, target in self.status.routes.items():
            writes, backlog = merged(WriteCounts, [counters.routes[name]]), self._route_backlogs[name]
            is_stuck = bool(target.why_stuck(now))
            snapshot.routes[name] = RouteSnapshot(writes, backlog.messages, backlog.bytes, target.parked, is_stuck)
        self._flow.fill(snapshot)
        return snapshot

    def _requests(self) -> RequestCounts:
        return self._source.request_counts() if isinstance(self._source, _Listening) else RequestCounts()

    def _offset_lags(self) -> dict[str, dict[int, int]]:
        return self._source.offset_lags() if isinstance(self._source, _Partitioned) else {}

    async def _serve(self, plan: Plan) -> "Listener | None":
        settings = plan.settings.monitoring.server
        if not settings or share.count > 1:  # With several pipelines, the supervisor serves the probes.
            return None
        from snowbridge_py.monitoring.server import serve_probes

        return await serve_probes(settings.address, self.snapshot)

    def _start_periods(self) -> None:
        self._metadata = []
        if wanted := [one for one in self._plan.settings.monitoring.metadata_reporter if one.endpoint]:
            from snowbridge_py.monitoring.webhooks import MetadataReporter

            self._metadata = [MetadataReporter(settings) for settings in wanted]
        self._replace_loop("periods", self._report_each_period())

    def _start_webhook(self) -> None:
        self._webhook = None
        if (settings := self._plan.settings.monitoring.webhook) and settings.endpoint:
            from snowbridge_py.monitoring.webhooks import Webhook

            self._webhook = Webhook(settings, self.status, self._news_of_failures)
        self._replace_loop("webhook", self._webhook.beat() if self._webhook else None)

    def _news_of_failures(self, is_last: bool) -> str | None:
        failures = self.counters.failures.by_cause.values()
        return self._cause_alerts.next_alert(failures, time.monotonic(), is_last=is_last)

    def _replace_loop(self, name: str, work: Coroutine[Any, Any, None] | None) -> None:
        if old := self._loops.pop(name, None):
            old.cancel()
        if work:
            self._loops[name] = self._start(work)

    async def close(self, write_error: str | None) -> None:
        for task in self._loops.values():
            task.cancel()
        if self._has_begun:
            self._report()
        if self._webhook:
            self._start(self._webhook.finish(write_error))
        if self._server:
            self._start(self._server.close())
        if self._tasks and (await asyncio.wait(self._tasks, timeout=_LAST_REPORTS_SECONDS))[1]:
            log.warning("The last reports were not all sent")

    async def _report_each_period(self) -> None:
        started = time.monotonic()
        for number in itertools.count(1):
            await asyncio.sleep(started + number * self._plan.settings.stats_receiver.buffer_sec - time.monotonic())
            self._report()

    def _report(self) -> None:
        enriches = any(step.effects.enriches for step in self._plan.all_steps)
        period = self._periods.cut(by_route=self._plan.has_named_routes, enriches=enriches)
        if sys.stderr.isatty() and self._plan.settings.log_format == "text":
            for line in self._route_lines.of_the_period(period.end - period.start):
                log.info(line)
        else:
            log.info(period.summary(), extra={"fields": {"name": "Observer"}})
        if self._statsd:
            self._start(self._statsd.send(period, self._gauges()))
        for reporter in self._metadata:
            self._start(reporter.send(period))

    def _gauges(self) -> dict[str, int]:
        source, gauges = self._source, {}
        if self._plan.settings.metrics.enable_kinsumer_memory_metrics:
            records, size = source.prefetched() if isinstance(source, _Prefetching) else (0, 0)
            gauges = {"kinsumer_records_in_memory": records, "kinsumer_records_in_memory_bytes": size}
        for route, buffer in self.counters.buffers.items():
            prefix = f"route.{route}.buffer" if route else "buffer"
            gauges |= {f"{prefix}_bytes": buffer.bytes, f"{prefix}_oldest_age_seconds": int(buffer.oldest_age_seconds)}
        return gauges

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            log.error(f"A reporter failed: {describe_safely(error)}", exc_info=error)


def _new_tally(step: Step) -> Tally:
    """A rule that never matches must show as 0."""
    return Tally(counts={rule.label: 0 for rule in step.effects.rules})
