"""Puts a new plan in the place of a running one.

Whatever can fail comes first, while the old one still flows: opening the new plugins, starting a worker, and draining
what cannot be moved. Then the chain pauses, and all changes at once.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.engine.reload.retirement import Retirement
from snowbridge_py.plan.comparison import reasons_for_a_restart
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.changes import wait_while
from snowbridge_py.support.logs import log


class Takeover:
    def __init__(self, pipeline: Pipeline, new: Built, agree: Callable[[Built], Awaitable[None]]) -> None:
        """`agree` waits for the other pipelines, and raises FatalError if one of them refuses the plan."""
        self._pipeline, self._old, self._new, self._agree = pipeline, pipeline.built, new, agree
        self._intake, self._destinations = pipeline.intake, pipeline.destinations
        self._changes_the_source = new.source is not self._old.source

    async def run(self) -> None:
        """Switch to the new plan. After a FatalError, the old plan is still running."""
        if reasons := dict.fromkeys(reasons_for_a_restart(self._new.plan, self._old.plan)):
            raise FatalError(f"{'; '.join(reasons)}. If you mean that, restart the daemon")
        async with self._pipeline.prepared_for(self._new) as switch:
            with contextlib.closing(Retirement(self._destinations, self._old, self._new, self._until)) as leaving:
                await leaving.prepare()
                await self._agree(self._new)
                async with self._without_the_old_source(leaving):
                    with self._destinations.hurried("a switch"):
                        async with self._pipeline.slices.paused():
                            await leaving.drain()
                            await self._agree_with_the_new_source_open()
                            await leaving.finish()  # Nothing fails from here on.
                            switch()
        for route in self._old.plan.routes:
            if not self._new.plan.route_named(route.name):
                log.info(f'The route "{route.name}" is removed')

    @contextlib.asynccontextmanager
    async def _without_the_old_source(self, leaving: Retirement) -> AsyncIterator[None]:
        """Close the old source, whose port or leases the new source may need. A failure builds the old one anew."""
        if not self._changes_the_source:
            await leaving.wait_for_answers()
            yield
            return
        if self._intake.has_ended:
            raise FatalError("the input has ended")

        def is_done_or_stuck() -> bool:
            would_wait_in_vain = self._destinations.have_only_parked_or_set_aside and not self._old.plan.buffers
            is_done = self._intake.is_acknowledged or would_wait_in_vain
            return not self._intake.is_reading and (is_done or leaving.is_failing)

        self._intake.interrupt()
        try:
            with self._destinations.hurried("another source"):
                # Unacknowledged messages come again, perhaps to a target that is mended.
                await self._until(is_done_or_stuck)
                await leaving.wait_for_answers()
                await self._intake.close()
                yield
        except FatalError:
            await self._open_the_old_source_again()
            raise

    async def _agree_with_the_new_source_open(self) -> None:
        """A new source reads nothing until all pipelines have agreed that it stays."""
        if not self._changes_the_source:
            await self._agree(self._new)
            return
        await self._intake.open(self._new.source)
        try:
            await self._agree(self._new)
        except FatalError:
            await self._intake.close()
            raise
        self._intake.start_reading()

    async def _open_the_old_source_again(self) -> None:
        if not self._pipeline.stopping.is_set():
            try:
                await self._intake.open(again := self._old.plan.source.build())
            except FatalError as error:
                self._pipeline.stop(f"After a reload that failed: {error}")
            else:
                self._intake.start_reading()
                self._pipeline.adopt(self._old.with_source(again))
                return
        self._intake.give_up()

    async def _until(self, condition: Callable[[], object]) -> bool:
        """Return whether the condition came true within the time for a drain. Raises FatalError at a stop."""
        stopping, seconds = self._pipeline.stopping, self._old.plan.settings.engine.shutdown_timeout_seconds
        is_in_time = await wait_while(lambda: not (condition() or stopping.is_set()), seconds)
        if stopping.is_set():
            raise FatalError("the daemon is stopping")
        return is_in_time
