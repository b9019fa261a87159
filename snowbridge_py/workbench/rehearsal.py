"""Runs one line of steps in the usual workers, with no source, target or monitor."""

import contextlib
import copy
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from snowbridge_py.config.model import Config, Route
from snowbridge_py.engine.workers.frames import Output
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.engine.workers.plan import ChainPlan, StepPlan
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.monitoring.counters import Counters, Tally
from snowbridge_py.plugin import Failure, Message, Messages, Transform
from snowbridge_py.support.logs import RareWarnings

# A daemon waits for a step's service for ever. A person at a terminal is told instead.
_SERVICE_ATTEMPTS = 5


@dataclass
class Outcomes:
    """What the steps made of a batch. Each message has the receipt of the one that it was made from."""

    kept: list[Message] = field(default_factory=list)
    filtered: list[Message] = field(default_factory=list)
    failed: list[tuple[Message, Failure]] = field(default_factory=list)


def one_worker(
    config: Config, plan: ChainPlan, steps: Sequence[Transform[Any]], tallies: list[Tally] | None = None
) -> Pool:
    counters = Counters(tallies or [Tally() for _ in steps])
    return Pool(plan, steps, 1, config.settings.engine, counters, RareWarnings(), service_attempts=_SERVICE_ATTEMPTS)


class Rehearsal:
    def __init__(self, config: Config, steps: Sequence[Transform[Any]]) -> None:
        self.tallies = [Tally() for _ in steps]
        plan = ChainPlan([StepPlan(type(step), step.settings, number) for number, step in enumerate(steps, 1)])
        self._of_failed_events = all(route.takes_failed_events for route in config.routes)
        plan = replace(plan, failed_events_route=1 if self._of_failed_events else None)
        self._pool = one_worker(config, plan, steps, self.tallies)
        self.close = self._pool.close

    async def run(self, messages: list[Message]) -> Outcomes:
        """Raises FatalError."""
        if not self.tallies:
            return Outcomes(messages)
        read, outcomes = Messages.of(messages), Outcomes()

        def with_receipts(output: Output) -> list[Message]:
            pairs = zip(messages_of(read, output), output.origins, strict=True)
            return [structs.replace(message, receipt=messages[origin].receipt) for message, origin in pairs]

        for result in await self._pool.run(read):
            outcomes.kept += with_receipts(result.routes.get(1, Output()) if self._of_failed_events else result.shared)
            outcomes.filtered += with_receipts(result.filtered) + [messages[origin] for origin in result.suppressed]
            outcomes.failed += zip(with_receipts(result.failed), [why for _, why in result.failures], strict=True)
        return outcomes


def along(config: Config, route: Route) -> Config:
    """The config as if that route were its only one and all its steps were shared, with counters of their own."""
    steps = [replace(step, transform=uncounted(step.transform)) for step in [*config.steps, *route.steps]]
    return replace(config, steps=steps, routes=[replace(route, steps=[])])


def uncounted(step: Transform[Any]) -> Transform[Any]:
    twin = copy.copy(step)
    twin.counters = Counter(dict.fromkeys(step.counters, 0))
    return twin


@contextlib.asynccontextmanager
async def steps_opened(config: Config) -> AsyncIterator[None]:
    """Raises FatalError."""
    async with contextlib.AsyncExitStack() as opened:
        for step in config.all_steps:
            await step.transform.open()
            opened.push_async_callback(step.transform.close)
        yield


def rehearse(config: Config) -> contextlib.closing[Rehearsal]:
    """For the shared steps, which must be open."""
    return contextlib.closing(Rehearsal(config, [step.transform for step in config.steps]))
