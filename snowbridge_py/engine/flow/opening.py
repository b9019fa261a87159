"""Opens and closes a run's plugins."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from snowbridge_py.engine.delivery.retries import BUFFERED_WAIT_SECONDS
from snowbridge_py.monitoring.status import TargetStatus
from snowbridge_py.plan.model import Built, Plan, Planned
from snowbridge_py.plugin import FatalError, Plugin, Source
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log
from snowbridge_py.support.waits import wait_after

# Each plugin gets this long to close.
_CLOSE_SECONDS = 4


def refuse_own_output(source: Source[Any], plan: Plan) -> None:
    """Raises FatalError. The source must be open."""
    written = plan.written_files()
    for path in source.local_files():
        if written and path.exists() and any(map(path.samefile, written)):
            raise FatalError(f"The source would read {path}, which this run writes")


class OpenPlugins:
    def __init__(self) -> None:
        self.names: dict[Plugin[Any], str] = {}  # The plugins stand in the order of opening.

    async def open(self, plugin: Plugin[Any], name: str) -> None:
        """Raises FatalError."""
        try:
            await plugin.open()
        except Exception as error:
            raise FatalError(f"Failed to open {name}: {describe_safely(error)}") from error
        self.names[plugin] = name

    async def open_all(self, built: Built, but: Collection[Plugin[Any]]) -> None:
        """Open the targets and steps of the plan, except those in `but`. Raises FatalError."""
        plan = built.plan
        named: list[tuple[Planned[Any], str]] = [
            (plan.failure_target, "failure target"),
            (plan.filter_target, "filter target"),
        ]
        for route in reversed(plan.routes):
            named.append((route.target, f"target of route {route.name}" if plan.has_named_routes else "target"))
        named += [(step.transform, f"step {step.name}{step.of_route}") for step in plan.all_steps]
        for planned, name in named:
            if (plugin := built.plugins[planned]) not in but:
                await self.open(plugin, name)

    async def keep_trying(self, target: Plugin[Any], status: TargetStatus) -> None:
        """Behind a buffer, a target that is down must not keep the daemon from starting."""
        for attempt in itertools.count(1):
            try:
                await self.open(target, status.name)
                break
            except FatalError as error:
                log.warning(f"{error}. Its messages wait in the buffer.")
                status.failed(("", str(error)), setup=False)
                status.waits("setup", str(error))
                status.is_retrying, status.troubled_since = True, status.troubled_since or time.monotonic()
            with contextlib.suppress(Exception):  # The target may be half open.
                await asyncio.wait_for(target.close(), _CLOSE_SECONDS)
            await asyncio.sleep(wait_after(attempt, 1, BUFFERED_WAIT_SECONDS))
        status.is_retrying, status.troubled_since = False, None
        status.answered()

    async def close(self, plugins: Iterable[Plugin[Any]], on_problem: Callable[[str], None]) -> None:
        for plugin in plugins:
            if (name := self.names.pop(plugin, None)) and (problem := await _closed(plugin, name)):
                on_problem(problem)


async def _closed(plugin: Plugin[Any], name: str) -> str | None:
    try:
        await asyncio.wait_for(plugin.close(), _CLOSE_SECONDS)
    except Exception as error:
        return f"The {name} did not end cleanly: {describe_safely(error)}"
    return None
