"""Runs the reporters beside the flow, which never waits for them. Each is imported only if it is configured."""

import asyncio
import itertools
import time
from collections.abc import Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from snowbridge_py.config.model import Config
from snowbridge_py.monitoring.counters import Backlog, BufferView, Counters, Tally, Writes
from snowbridge_py.monitoring.end_to_end import EndToEnd
from snowbridge_py.monitoring.statsd import Statsd
from snowbridge_py.monitoring.status import Status, TargetStatus
from snowbridge_py.monitoring.windows import Windows
from snowbridge_py.plugin import PushSource, Target
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log

if TYPE_CHECKING:
    from snowbridge_py.connectors.listener import Listener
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
        self.counters = counters = Counters(
            [Tally() for _ in config.all_steps],
            end_to_end=EndToEnd() if config.settings.metrics.enable_e2e_latency else None,
            backlogs=backlogs,
            route_backlogs=route_backlogs,
            buffers=buffers,
        )
        counters.routes = {route.name: Writes(counters.route_latencies) for route in config.routes}

        is_pushed = isinstance(config.source, PushSource)

        def status_of(target: Target[Any], route: str = "") -> TargetStatus:
            slots = target.limits.max_concurrent_batches
            return TargetStatus(target.role, slots, route * config.has_named_routes, needs_traffic=is_pushed)

        routes = {route.name: status_of(route.target, route.name) for route in config.routes}
        self.status = Status(
            counters, routes, status_of(config.filter_target), status_of(config.failure_target), is_pushed
        )
        self._windows = Windows(counters, by_route=config.has_named_routes)
        self._statsd = Statsd(config.statsd) if config.statsd and config.statsd.address else None
        self._webhook: Webhook | None = None
        self._metadata: MetadataReporter | None = None
        self._server: Listener | None = None
        self._has_begun = False
        self._clocks: list[asyncio.Task[None]] = []
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """Before the plugins open, so that probes are answered meanwhile. Raises FatalError."""
        settings = self._config.settings.monitoring
        if settings.metadata_reporter and settings.metadata_reporter.endpoint:
            from snowbridge_py.monitoring.webhooks import MetadataReporter

            self._metadata = MetadataReporter(settings.metadata_reporter)
        self._clocks.append(self._start(self._report_each_window()))
        if settings.server:
            from snowbridge_py.monitoring.prometheus import make_registry
            from snowbridge_py.monitoring.server import make_server

            server = make_server(self.status, make_registry(self.counters, self.status, self._config.all_steps))
            await server.start(settings.server.address)
            self._server = server

    def flow_begins(self) -> None:
        """A daemon that can never start sends no heartbeat."""
        self._has_begun = True
        if self.status.phase == "starting":
            self.status.phase = "running"
        if (settings := self._config.settings.monitoring.webhook) and settings.endpoint:
            from snowbridge_py.monitoring.webhooks import Webhook

            self._webhook = Webhook(settings, self.status)
            self._clocks.append(self._start(self._webhook.beat()))

    async def close(self, write_error: str | None) -> None:
        for clock in self._clocks:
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
