"""Runs a chain in its usual workers, with no source, target or monitor."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

from snowbridge_py.config.load import Config
from snowbridge_py.engine.pool import Pool
from snowbridge_py.monitoring.counters import Counters, Tally, Writes
from snowbridge_py.plugin import Transform
from snowbridge_py.support.logs import RareWarnings

# A daemon waits for a step's service for ever. A person at a terminal is told instead.
_SERVICE_ATTEMPTS = 5


class Rehearsal(Pool):
    def __init__(self, config: Config, steps: Sequence[Transform[Any]]) -> None:
        self.tallies = [Tally() for _ in steps]
        memory_mb = config.settings.engine.max_worker_memory_mb
        super().__init__(steps, 1, memory_mb, Counters(self.tallies, Writes()), RareWarnings(), _SERVICE_ATTEMPTS)


@contextlib.asynccontextmanager
async def rehearse(config: Config) -> AsyncIterator[Rehearsal]:
    """Raises FatalError."""
    steps = [step.transform for step in config.steps]
    async with contextlib.AsyncExitStack() as opened:
        for step in steps:
            step.rehearsing = True
            await step.open()
            opened.push_async_callback(step.close)
        yield opened.enter_context(contextlib.closing(Rehearsal(config, steps)))
