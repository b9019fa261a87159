"""Puts a new config in the place of a running one.

Whatever can fail comes first, while the old one still flows: opening the new plugins, starting a worker, and draining
what cannot be moved. Then the chain pauses, and all changes at once.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from snowbridge_py.config.model import Config
from snowbridge_py.config.succession import reasons_for_a_restart, with_unchanged_plugins
from snowbridge_py.engine.destination import Destination
from snowbridge_py.engine.opening import feeds_on_its_output
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.engine.staged import StagedDestination
from snowbridge_py.engine.workers.chain import ChainPlan
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.plugin import FatalError, Source

# Past this, a slice that is running starts again in the new chain. Its step may be waiting for a dead service.
_LAST_SLICES_SECONDS = 2
_LOOK_SECONDS = 0.005


class Reload:
    def __init__(self, pipeline: Pipeline, config: Config) -> None:
        self._pipeline, self._old = pipeline, pipeline.config
        self._new = with_unchanged_plugins(config, self._old)

    async def run(self) -> None:
        """Raises FatalError, and then the old config is still running."""
        pipeline, old, new = self._pipeline, self._old, self._new
        if reasons := list(reasons_for_a_restart(new, old)):
            raise FatalError(f"{'; '.join(reasons)}. If you mean that, restart the daemon")
        pool = None
        try:
            await self._open_plugins()
            pool = pipeline.slices.pool if self._has_the_same_chain() else pipeline.new_pool(new)
            if pool and pool is not pipeline.slices.pool:
                await pool.start_one()
            async with pipeline.monitor.prepared_for(new):
                await self._take_over(pool)
        finally:
            if pool and pool is not pipeline.slices.pool:
                pool.close()
            if not pipeline.stopping.is_set():  # else they are about to be closed anyway
                for plugin in {*old.plugins, *new.plugins} - {*pipeline.config.plugins}:
                    await pipeline.plugins.close_one(plugin)

    async def _open_plugins(self) -> None:
        running = set(self._old.plugins)
        routes = {route.target: f" of route {route.name}" * self._new.has_named_routes for route in self._new.routes}
        for target in (target for target in self._new.targets if target not in running):
            await self._pipeline.plugins.open(target, target.role + routes.get(target, ""))
        for step in (step for step in self._new.all_steps if step.transform not in running):
            await self._pipeline.open_step(step)
        if problem := feeds_on_its_output(replace(self._new, source=self._old.source)):  # the new one is not open
            raise FatalError(problem)

    def _has_the_same_chain(self) -> bool:
        def described(config: Config) -> object:
            steps = [step.transform for step in config.all_steps]
            return steps, ChainPlan.of(config), config.worker_pool, config.settings.engine

        return described(self._new) == described(self._old)

    async def _take_over(self, pool: Pool | None) -> None:
        pipeline, slices = self._pipeline, self._pipeline.slices
        leaving = pipeline.destinations.replaced_by(self._new)
        async with self._without_a_changed_source():
            with self._paused(leaving):
                with contextlib.suppress(TimeoutError):
                    await self._until(lambda: not slices.is_running, _LAST_SLICES_SECONDS)
                slices.is_frozen = True  # one that ends late must not reach a route that has been drained
                await self._drain(leaving)
                if self._new.source is not self._old.source:
                    self._new.source.acknowledges_late = self._old.source.acknowledges_late
                    await pipeline.intake.open(self._new.source)
                # Nothing fails from here on.
                await pipeline.destinations.retire(leaving)
                pipeline.adopt(self._new, pool)

    async def _drain(self, leaving: Mapping[str, Destination]) -> None:
        """A removed route has no successor. An archive no longer has its messages, and `silent` never had them."""
        staying = {route.name for route in self._new.routes}
        removed = [route.name for route in self._old.routes if route.name not in staying]
        staged = [one for name, one in leaving.items() if isinstance(one, StagedDestination) and name not in removed]
        emptied = [one for name, one in leaving.items() if name in removed or one.target.discards]
        for one in staged:
            one.is_held = True

        def unfinished() -> list[Destination]:
            return [one for one in staged if one.is_writing] + [one for one in emptied if one.is_writing or one.queued]

        try:
            await self._until(lambda: not unfinished(), seconds := self._old.settings.engine.shutdown_timeout_seconds)
        except TimeoutError:
            raise FatalError(f"the {unfinished()[0].status.name} did not drain in {seconds} s") from None

    @contextlib.contextmanager
    def _paused(self, leaving: Mapping[str, Destination]) -> Iterator[None]:
        pipeline = self._pipeline
        pipeline.slices.is_paused = pipeline.is_draining_for_a_reload = True
        try:
            yield
        finally:
            pipeline.slices.is_paused = pipeline.slices.is_frozen = pipeline.is_draining_for_a_reload = False
            pipeline.budgets.changes.notify()
            for one in leaving.values():
                one.is_held = False
                one.changes.notify()

    @contextlib.asynccontextmanager
    async def _without_a_changed_source(self) -> AsyncIterator[None]:
        """The two may need the same port or leases, so the old one is closed first, and made anew after a failure."""
        pipeline, intake, old = self._pipeline, self._pipeline.intake, self._old.source
        if self._new.source is old:
            yield
            return
        if intake.has_ended:
            raise FatalError("the input has ended")
        intake.interrupt()
        try:
            pipeline.is_draining_for_a_reload = True
            seconds = self._old.settings.engine.shutdown_timeout_seconds
            with contextlib.suppress(TimeoutError):  # what is left comes again, perhaps to a target that is mended
                await self._until(lambda: not (intake.is_reading or pipeline.counters.reads.open), seconds)
            await intake.close()
            yield
        except FatalError:
            await self._open_again(old)
            raise
        finally:
            pipeline.is_draining_for_a_reload = False

    async def _open_again(self, old: Source[Any]) -> None:
        pipeline = self._pipeline
        if not pipeline.stopping.is_set():
            again = type(old)(old.settings)
            again.acknowledges_late = old.acknowledges_late
            try:
                await pipeline.intake.open(again)
            except FatalError as error:
                pipeline.stop(f"After a reload that failed: {error}")
            else:
                fingerprints = {**self._old.fingerprints, again: self._old.fingerprints[old]}
                pipeline.adopt(replace(self._old, source=again, fingerprints=fingerprints), pipeline.slices.pool)
                return
        pipeline.intake.give_up()

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        """Raises TimeoutError, and FatalError."""
        async with asyncio.timeout(seconds):
            while not (condition() or self._pipeline.stopping.is_set()):  # noqa: ASYNC110 - many parts change it
                await asyncio.sleep(_LOOK_SECONDS)
        if self._pipeline.stopping.is_set():
            raise FatalError("the daemon is stopping")
