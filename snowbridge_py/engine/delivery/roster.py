"""The destinations of a run. A reload keeps the unchanged ones, and moves the messages of the others."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.delivery.destination import Connections, Destination, Rejected
from snowbridge_py.engine.delivery.retries import Schedules, for_failure_target, schedules
from snowbridge_py.engine.flow.budgets import Budgets
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.engine.workers.encoder_calls import EncoderCalls
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.plan.model import AFTER_SOURCE, Built, Plan, Planned
from snowbridge_py.plan.second_look import SecondLook
from snowbridge_py.plugin import PushSource, Target
from snowbridge_py.support.logs import RareWarnings

# The two names cannot clash with a route's name, which holds no space.
FILTERED, FAILED = "filter target", "failure target"

# A reload cuts off a write after this time, so the write's messages may reach both the old and the new target.
_LAST_WRITE_SECONDS = 3


@dataclass(frozen=True)
class Common:
    """The parts of a run that all its destinations share."""

    budgets: Budgets
    buffers: Mapping[str, Buffer]
    monitor: Monitor
    warnings: RareWarnings
    pool: Callable[[], Pool]
    stop: Callable[[str], None]


class Destinations(dict[str, Destination]):
    def __init__(
        self,
        common: Common,
        on_rejected: Callable[[str, Rejected], None],
        on_stored: Callable[[str, TrackedBatch], None],
    ) -> None:
        self._common, self._buffers = common, common.buffers
        self._on_rejected, self._on_stored = on_rejected, on_stored
        self._running: dict[Destination, asyncio.Task[None]] = {}
        self._tasks: asyncio.TaskGroup | None = None
        self._input_has_ended = self._stop_holds_routes = self._stop_holds_failures = False
        # While this set holds a reason, no batch lingers and no window stays open.
        self.hurrying_for: set[str] = set()

    @property
    def may_be_owed_more(self) -> bool:
        """Whether a buffer is still delivering again what a staged target abandoned at a reload."""
        return any(buffer.rereading.unfinished for buffer in self._buffers.values())

    @property
    def have_only_parked_or_set_aside(self) -> bool:
        is_more_coming = self._common.budgets.before_routes
        return not is_more_coming and all(one.has_only_parked_or_set_aside for one in self.values())

    async def run(self) -> None:
        """Run every destination until cancelled."""
        async with asyncio.TaskGroup() as self._tasks:
            self._running = {one: self._tasks.create_task(one.run()) for one in self.values()}
            await asyncio.Event().wait()

    @contextlib.contextmanager
    def hurried(self, reason: str) -> Iterator[None]:
        self.hurrying_for.add(reason)
        try:
            yield
        finally:
            self.hurrying_for.remove(reason)

    def end_input(self) -> None:
        """A route's buffer is told in place of its destination, which must still get the backlog."""
        self._input_has_ended = True
        for name in self.keys() - {FAILED}:
            (self._buffers.get(name) or self[name]).end_input()

    def hold_for_the_stop(self, *, failures_too: bool) -> None:
        """This also holds the destinations that a reload which is under way still brings."""
        self._stop_holds_routes, self._stop_holds_failures = True, failures_too
        self._apply_the_stops_hold()

    def _apply_the_stops_hold(self) -> None:
        for name, one in self.items():
            one.hold(self._stop_holds_failures if name == FAILED else self._stop_holds_routes, by="a stop")

    def replaced_by(self, built: Built) -> dict[str, Destination]:
        targets = {name: built[target] for name, target in _targets(built.plan).items()}
        return {name: one for name, one in self.items() if targets.get(name) is not one.target}

    def is_behind_a_buffer(self, name: str) -> bool:
        return name in self._buffers or AFTER_SOURCE in self._buffers

    async def retire(self, leaving: Mapping[str, Destination]) -> None:
        """End the writes of the leaving destinations. They go on taking messages, which `adopt` then moves."""
        for one in leaving.values():
            one.hold(True)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WRITE_SECONDS):
                for one in leaving.values():
                    await one.changes.until(lambda: not one.has_write_under_way)  # noqa: B023
        for task in (tasks := [self._running.pop(one) for one in leaving.values()]):
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    def adopt(self, built: Built) -> None:
        """Switch to a new plan. Replaced destinations must have retired, and those of removed routes must be empty."""
        self._built, leaving = built, self.replaced_by(built)
        staying = {name: one for name, one in self.items() if name not in leaving}
        ways = {route.name: built.plan.way(route) for route in built.plan.routes} | {FAILED: ()}
        ways[FILTERED] = () if built.plan.filter_target.plugin_class.discards else built.plan.shared_steps
        self._second_looks = {name: SecondLook(built, way, way) for name, way in ways.items()}
        self.clear()
        for name, planned in _targets(built.plan).items():
            self[name] = one = staying.get(name) or self._made(name, planned)
            one.follow(self._schedules(name))
            one.finish_window_soon()
            if name not in staying and self._tasks:
                self._running[one] = self._tasks.create_task(one.run())
                one.input_has_ended = leaving[name].input_has_ended if name in leaving else self._input_has_ended
                one.may_hand_back = name in leaving and leaving[name].may_hand_back
        self._apply_the_stops_hold()
        for name in leaving.keys() & self.keys():
            leaving[name].hand_over(self[name])

    def _schedules(self, name: str) -> Schedules:
        plan = self._built.plan
        retry = route.retry if (route := plan.route_named(name)) else plan.settings.retry
        return schedules(
            for_failure_target(retry) if name == FAILED else retry,
            outlast_outages=isinstance(self._built.source, PushSource),
            is_buffered=self.is_behind_a_buffer(name),
        )

    def _is_awaited(self, name: str) -> bool:
        first = self._buffers.get(AFTER_SOURCE, self._built.source)
        sources = [first, *self._buffers.values()] if name == FAILED else [self._buffers.get(name, first)]
        return bool(self.hurrying_for) or any(source.awaits_acknowledgements for source in sources)

    def _made(self, name: str, planned: Planned[Target[Any]]) -> Destination:
        common, target, encoder = self._common, self._built[planned], planned.effects.encoder
        budgets, counters = common.budgets, common.monitor.counters
        others = {FILTERED: (budgets.filtered, counters.filtered), FAILED: (budgets.failed, counters.failed)}
        budget, writes = others.get(name) or (budgets.routes[name], counters.routes[name])
        connections = Connections(
            budgets,
            budget,
            writes,
            common.monitor.new_status(target, "" if name in others else name),
            common.warnings,
            common.stop,
            is_awaited=partial(self._is_awaited, name),
            on_rejected=None if name == FAILED else partial(self._on_rejected, name),
            on_stored=partial(self._on_stored, name),
            second_look=lambda: self._second_looks[name],
        )
        connections.status.plugin = planned.name
        calls = EncoderCalls(encoder, planned.settings, common.pool, target.encoder_arguments) if encoder else None
        return Destination(target, calls, self._schedules(name), connections)


def _targets(plan: Plan) -> dict[str, Planned[Target[Any]]]:
    of_routes = {route.name: route.target for route in plan.routes}
    return of_routes | {FILTERED: plan.filter_target, FAILED: plan.failure_target}
