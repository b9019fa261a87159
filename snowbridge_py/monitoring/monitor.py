"""Runs the reporters beside the flow, which never waits for them. Each is imported only if it is configured."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from snowbridge_py.config.model import Config
from snowbridge_py.monitoring.counters import Backlog, BufferView, Counters, Tally, Writes
from snowbridge_py.monitoring.end_to_end import EndToEnd
from snowbridge_py.monitoring.periods import Periods
from snowbridge_py.monitoring.statsd import Statsd
from snowbridge_py.monitoring.status import Report, Status, TargetStatus
from snowbridge_py.plugin import PushSource, Target
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log
from snowbridge_py.support.share import share

if TYPE_CHECKING:
    from snowbridge_py.connectors.http.listener import Listener
    from snowbridge_py.monitoring.webhooks import MetadataReporter, Webhook

_LAST_REPORTS_SECONDS = 3
_GAUGES = ("kinsumer_records_in_memory", "kinsumer_records_in_memory_bytes")


@runtime_checkable
class _Prefetching(Protocol):
    """For Snowbridge's Kinesis gauges: the records and bytes that wait to be read. It may be called before `open`."""

    def prefetched(self) -> tuple[int, int]: ...


class Monitor:
    def __init__(
        self,
        config: Config,
        backlogs: Sequence[Backlog],
        route_backlogs: Mapping[str, Backlog],
        buffers: Mapping[str, BufferView],
    ) -> None:
        self._config = config
        self.counters = Counters([], backlogs=backlogs, route_backlogs=route_backlogs, buffers=buffers)
        self.status = Status(self.counters, isinstance(config.source, PushSource))
        self._windows = Periods(self.counters, by_route=config.has_named_routes)
        self._webhook: Webhook | None = None
        self._metadata: MetadataReporter | None = None
        self._server: Listener | None = None
        self._has_begun = False
        self._clocks: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.adopt(config)

    def adopt(self, config: Config) -> None:
        """The counts of the steps and routes that stay go on."""
        counters, old, self._config = self.counters, self._config, config
        tallies = {step.transform: tally for step, tally in zip(old.all_steps, counters.steps, strict=False)}
        counters.steps = [tallies.get(step.transform) or Tally() for step in config.all_steps]
        writes = counters.routes
        counters.routes = {one.name: writes.get(one.name) or Writes(counters.route_latencies) for one in config.routes}
        counters.of_removed_routes += [one for name, one in writes.items() if name not in counters.routes]
        self.status.routes = {name: one for name, one in self.status.routes.items() if name in counters.routes}
        counters.end_to_end = (
            (counters.end_to_end or EndToEnd()) if config.settings.metrics.enable_e2e_latency else None
        )
        self._windows.by_route = config.has_named_routes
        self._statsd = Statsd(config.statsd) if config.statsd and config.statsd.address else None
        was, now = old.settings, config.settings
        if (was.stats_receiver, was.monitoring.metadata_reporter) != (
            now.stats_receiver,
            now.monitoring.metadata_reporter,
        ):
            self._start_windows()
        if was.monitoring.webhook != now.monitoring.webhook:
            self._start_webhook()

    def new_status(self, target: Target[Any], route: str) -> TargetStatus:
        """It takes the place of the one that this route or role had."""
        is_pushed = isinstance(self._config.source, PushSource)
        status = TargetStatus(
            target.role,
            route * self._config.has_named_routes,
            needs_traffic=is_pushed,
            linger_seconds=target.limits.linger_millis / 1000,
        )
        status.on_setup_error = lambda: self.status.on_setup_error()
        (self.status.routes if route else self.status.others)[route or target.role] = status
        return status

    async def open(self) -> None:
        """Before the plugins open, so that probes are answered meanwhile. Raises FatalError."""
        self._start_windows()
        self._server = await self._serve(self._config)

    @contextlib.asynccontextmanager
    async def prepared_for(self, config: Config) -> AsyncIterator[None]:
        """The probes are served at both addresses, until it is known which one stays. Raises FatalError."""
        if config.settings.monitoring.server == self._config.settings.monitoring.server:
            yield
            return
        other = await self._serve(config)
        try:
            yield
            self._server, other = other, self._server
        finally:
            if other:
                await other.close()

    def flow_begins(self) -> None:
        """A daemon that can never start sends no heartbeat."""
        self._has_begun = True
        if self.status.phase == "starting":
            self.status.phase = "running"
        self._start_webhook()

    def reloaded(self, problem: str | None) -> None:
        self.counters.reloads["refused" if problem else "done"] += 1
        self.counters.last_reload_was_refused = bool(problem)
        if problem and self._webhook:
            self._webhook.queue(problem)

    async def report(self, with_metrics: bool) -> Report:
        from snowbridge_py.monitoring.prometheus import metrics_text

        metrics = metrics_text(self.counters, self.status, self._config.all_steps) if with_metrics else b""
        return Report(self.status.verdict(now := time.monotonic()), self.status.hung(now), metrics)

    async def _serve(self, config: Config) -> "Listener | None":
        if not (settings := config.settings.monitoring.server) or share.count > 1:  # then their supervisor does
            return None
        from snowbridge_py.monitoring.server import serve_probes

        return await serve_probes(settings.address, self.report)

    def _start_windows(self) -> None:
        self._metadata = None
        if (settings := self._config.settings.monitoring.metadata_reporter) and settings.endpoint:
            from snowbridge_py.monitoring.webhooks import MetadataReporter

            self._metadata = MetadataReporter(settings)
        self._set_clock("windows", self._report_each_window())

    def _start_webhook(self) -> None:
        self._webhook, self.status.on_setup_error = None, lambda: None
        if (settings := self._config.settings.monitoring.webhook) and settings.endpoint:
            from snowbridge_py.monitoring.webhooks import Webhook

            self._webhook = Webhook(settings, self.status)
        self._set_clock("webhook", self._webhook.beat() if self._webhook else None)

    def _set_clock(self, name: str, work: Coroutine[Any, Any, None] | None) -> None:
        if old := self._clocks.pop(name, None):
            old.cancel()
        if work:
            self._clocks[name] = self._start(work)

    async def close(self, write_error: str | None) -> None:
        for clock in self._clocks.values():
            clock.cancel()
        if self._has_begun:
            self._report()
        if self._webhook:
            self._start(self._webhook.finish(write_error))
        if self._server:
            self._start(self._server.close())
        if self._tasks and (await asyncio.wait(self._tasks, timeout=_LAST_REPORTS_SECONDS))[1]:
            log.warning("The last reports were not all sent")

    async def _report_each_window(self) -> None:
        started = time.monotonic()
        for number in itertools.count(1):
            await asyncio.sleep(started + number * self._config.settings.stats_receiver.buffer_sec - time.monotonic())
            self._report()

    def _report(self) -> None:
        window = self._windows.cut()
        log.info(window.summary(), extra={"fields": {"name": "Observer"}})
        if self._statsd:
            self._start(self._statsd.send(window, self._gauges()))
        if self._metadata:
            self._start(self._metadata.send(window))

    def _gauges(self) -> dict[str, int]:
        source, gauges = self._config.source, {}
        if self._config.settings.metrics.enable_kinsumer_memory_metrics:
            gauges = dict(
                zip(_GAUGES, source.prefetched() if isinstance(source, _Prefetching) else (0, 0), strict=True)
            )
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
