"""The destinations of a run. A reload keeps those that are unchanged, and moves the messages of the others."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from snowbridge_py.config.model import AFTER_SOURCE, Config
from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.delivery.destination import Destination, Rejected, Surroundings
from snowbridge_py.engine.delivery.retries import Schedules, for_failure_target, schedules
from snowbridge_py.engine.delivery.staged import StagedDestination
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.plugin import PushSource, Source, StagedTarget, Target

# Beside the names of the routes, which cannot hold a space.
FILTERED, FAILED = "filter target", "failure target"

# A write that takes longer is cut off, and its messages may reach both the old target and the new one.
_LAST_WRITE_SECONDS = 3


class _Wanted(NamedTuple):
    target: Target[Any]
    schedules: Schedules


class Destinations(Mapping[str, Destination]):
    def __init__(
        self,
        surroundings: Surroundings,
        buffers: Mapping[str, Buffer],
        monitor: Monitor,
        on_rejected: Callable[[str, Rejected], None],
        on_stored: Callable[[str, TrackedBatch], None],
    ) -> None:
        self._surroundings, self._buffers, self._monitor = surroundings, buffers, monitor
        self._on_rejected, self._on_stored = on_rejected, on_stored
        self._by_name: dict[str, Destination] = {}
        self._running: dict[Destination, asyncio.Task[None]] = {}
        self._tasks: asyncio.TaskGroup | None = None
        self._input_has_ended = False

    def __getitem__(self, name: str) -> Destination:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as self._tasks:
            self._running = {one: self._tasks.create_task(one.run()) for one in self.values()}
            await asyncio.Event().wait()

    def end_input_of_the_unbuffered(self) -> None:
        self._input_has_ended = True
        for name in self.keys() - self._buffers.keys() - {FAILED}:
            self[name].end_input()

    def replaced_by(self, config: Config) -> dict[str, Destination]:
        targets = {name: wanted.target for name, wanted in self._wanted(config).items()}
        return {name: one for name, one in self.items() if targets.get(name) is not one.target}

    def is_behind_a_buffer(self, name: str) -> bool:
        return name in self._buffers or AFTER_SOURCE in self._buffers

    async def retire(self, leaving: Mapping[str, Destination]) -> None:
        """They go on taking messages, for `adopt` to move."""
        for one in leaving.values():
            one.is_held = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WRITE_SECONDS):
                for one in leaving.values():
                    await one.changes.until(lambda: not one.has_write_under_way)  # noqa: B023
        for task in (tasks := [self._running.pop(one) for one in leaving.values()]):
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    def adopt(self, config: Config) -> None:
        """Those that it replaces must have retired, and those of removed routes must be empty."""
        self._config, leaving, wanted = config, self.replaced_by(config), self._wanted(config)
        staying = {name: one for name, one in self.items() if name not in leaving}
        self._by_name = {name: staying.get(name) or self._made(name, *wanted[name]) for name in wanted}
        for name, one in self.items():
            one.follow(wanted[name].schedules)
            if isinstance(one, StagedDestination):
                one.finish_soon()
                for source in self._waiting_for(name):
                    source.acknowledges_late = True
            if name not in staying and self._tasks:
                self._running[one] = self._tasks.create_task(one.run())
                one.input_has_ended = leaving[name].input_has_ended if name in leaving else self._input_has_ended
                one.may_hand_back = name in leaving and leaving[name].may_hand_back
        for name in leaving.keys() & self.keys():
            leaving[name].hand_over(self[name])

    def _wanted(self, config: Config) -> dict[str, _Wanted]:
        is_buffered, retry = AFTER_SOURCE in self._buffers, config.settings.retry
        of = partial(schedules, outlast_outages=isinstance(config.source, PushSource), is_buffered=is_buffered)
        return {
            route.name: _Wanted(route.target, of(route.retry, is_buffered=is_buffered or route.name in self._buffers))
            for route in config.routes
        } | {
            FILTERED: _Wanted(config.filter_target, of(retry)),
            FAILED: _Wanted(config.failure_target, of(for_failure_target(retry))),
        }

    def _waiting_for(self, name: str) -> list[Source[Any]]:
        first = self._buffers.get(AFTER_SOURCE, self._config.source)
        return [first, *self._buffers.values()] if name == FAILED else [self._buffers.get(name, first)]

    def _made(self, name: str, target: Target[Any], its_schedules: Schedules) -> Destination:
        budgets, counters = self._surroundings.budgets, self._monitor.counters
        others = {FILTERED: (budgets.filtered, counters.filtered), FAILED: (budgets.failed, counters.failed)}
        budget, writes = others.get(name) or (budgets.routes[name], counters.routes[name])
        parts: dict[str, Any] = {
            "schedules": its_schedules,
            "budget": budget,
            "writes": writes,
            "status": self._monitor.new_status(target, name * (name not in others)),
            "is_awaited": lambda: any(source.awaits_acknowledgements for source in self._waiting_for(name)),
            "on_rejected": None if name == FAILED else partial(self._on_rejected, name),
            "on_stored": partial(self._on_stored, name),
        }
        if isinstance(target, StagedTarget):
            return StagedDestination(self._surroundings, target, **parts)
        return Destination(self._surroundings, target, **parts)
