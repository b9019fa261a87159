"""Gives each message to the routes that keep it, to the filter target or, as a record, to the failure target."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from snowbridge_py.config.model import AFTER_SOURCE, Config, Route
from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.destination import Destination, Rejected, Surroundings
from snowbridge_py.engine.failures import FailureRecords, Place
from snowbridge_py.engine.retries import for_failure_target, schedules
from snowbridge_py.engine.staged import StagedDestination
from snowbridge_py.engine.tracking import TrackedBatch, one_by_one
from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.outputs import track_output, without_data
from snowbridge_py.monitoring.counters import count_causes
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.plugin import Failure, Oversized, PushSource, Source, StagedTarget, Target
from snowbridge_py.support.logs import RareWarnings


class Router:
    """Its methods take their own holds, and leave the caller's to the caller."""

    def __init__(
        self,
        config: Config,
        surroundings: Surroundings,
        buffers: Mapping[str, Buffer],
        monitor: Monitor,
        warnings: RareWarnings,
    ) -> None:
        self._config, self._counters = config, monitor.counters
        self._records = FailureRecords(config, warnings)
        budgets, counters, status = surroundings.budgets, monitor.counters, monitor.status
        is_buffered = AFTER_SOURCE in buffers
        schedules_of = partial(
            schedules, outlast_outages=isinstance(config.source, PushSource), is_buffered=is_buffered
        )
        first_source = buffers.get(AFTER_SOURCE, config.source)

        def destination_for(target: Target[Any], *sources: Source[Any], **parts: Any) -> Destination:
            """`sources` are those that wait for its writes."""
            if not isinstance(target, StagedTarget):
                return Destination(surroundings, target, **parts)
            for source in sources:
                source.acknowledges_late = True

            def is_urgent() -> bool:
                return surroundings.stopping.is_set() or any(source.awaits_acknowledgements for source in sources)

            return StagedDestination(surroundings, target, is_urgent, **parts)

        self.routes = {
            route.name: destination_for(
                route.target,
                buffers.get(route.name, first_source),
                schedules=schedules_of(route.retry, is_buffered=is_buffered or route.name in buffers),
                budget=budgets.routes[route.name],
                writes=counters.routes[route.name],
                status=status.routes[route.name],
                on_rejected=self._rejected_by(route),
                on_stored=self._time_from_collector if counters.end_to_end else None,
            )
            for route in config.routes
        }
        self._entrances = [buffers.get(name) or destination for name, destination in self.routes.items()]
        self._filtered = destination_for(
            config.filter_target,
            first_source,
            schedules=schedules_of(config.settings.retry),
            budget=budgets.filtered,
            writes=counters.filtered,
            status=status.filtered,
            on_rejected=partial(self.fail, place=Place(is_filter_target=True)),
        )
        self._failed = destination_for(
            config.failure_target,
            first_source,
            *buffers.values(),
            schedules=schedules_of(for_failure_target(config.settings.retry)),
            budget=budgets.failed,
            writes=counters.failed,
            status=status.failed,
            on_rejected=None,
            on_stored=self._count_cause,
        )
        self.destinations = (*self.routes.values(), self._filtered, self._failed)

    def offer(self, batch: TrackedBatch) -> None:
        """For a config without steps."""
        for destination in self._entrances or [self._filtered]:
            destination.submit(batch)

    def end_input(self) -> None:
        for entrance in [*self._entrances, self._filtered]:
            entrance.end_input()

    def end_failures(self) -> None:
        self._failed.end_input()

    def refuse(self, single: TrackedBatch, reason: Failure | Oversized) -> None:
        """For input that is too large or damaged."""
        self.fail([(single, reason)], Place())

    def route(self, read: TrackedBatch, result: Result) -> None:
        """Pass on what the chain made of a batch."""
        track = partial(track_output, read, keeps_originals=self._config.keeps_originals)
        now = time.time_ns()
        shared = track(result.shared, transformed_ns=now)
        for index, destination in enumerate(self._entrances):
            if kept := track(result.routes[index], transformed_ns=now) if index in result.routes else shared:
                destination.submit(kept)
        if filtered := track(without_data(result.filtered) if self._config.filter_target.discards else result.filtered):
            self._filtered.submit(filtered)
        self._counters.filtered.accepted += len(result.suppressed)
        if failed := track(result.failed):
            for single, (route_index, failure) in zip(one_by_one([failed]), result.failures, strict=True):
                route = None if route_index is None else self._config.routes[route_index]
                stop = next((stop for stop in self._config.stops(route) if stop.number == failure.step), None)
                self.fail([(single, failure)], Place(route, stop))

    def fail(self, failed: Rejected, place: Place) -> None:
        for single, reason in failed:
            if place.route:
                self._counters.routes[place.route.name].records += 1
            self._failed.submit(self._records.of(single, reason, place))

    def _rejected_by(self, route: Route) -> Callable[[Rejected], None]:
        return partial(self.fail, place=Place(route, self._config.stops(route)[-1]))

    def _time_from_collector(self, batch: TrackedBatch) -> None:
        if end_to_end := self._counters.end_to_end:
            pairs = zip(batch.histories, batch.messages.data(), strict=True)
            end_to_end.written([history.original or data for history, data in pairs], time.time_ns())

    def _count_cause(self, batch: TrackedBatch) -> None:
        count_causes(self._counters.record_causes, [(one.cause, 1) for one in batch.histories if one.cause])
