"""Puts a new config in the place of a running one.

Whatever can fail comes first, while the old one still flows: opening the new plugins, starting a worker, and draining
what cannot be moved. Then the chain pauses, and all changes at once.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from snowbridge_py.config.model import Config
from snowbridge_py.config.succession import reasons_for_a_restart, with_unchanged_plugins
from snowbridge_py.engine.delivery.destination import Destination
from snowbridge_py.engine.delivery.staged import StagedDestination
from snowbridge_py.engine.flow.opening import feeds_on_its_output
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.engine.workers.plan import ChainPlan
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.plugin import FatalError, Source
from snowbridge_py.support.logs import log

# Past this, a slice that is running starts again in the new chain. Its step may be waiting for a dead service.
_LAST_SLICES_SECONDS = 2
_LOOK_SECONDS = 0.005
_ADVICE = "if it is gone for good, first reload with another target for it and no other change"


class Reload:
    def __init__(self, pipeline: Pipeline, config: Config, agree: Callable[[Config], Awaitable[None]]) -> None:
        """`agree` waits for the other pipelines."""
        self._pipeline, self._old, self._agree = pipeline, pipeline.config, agree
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
        with _free_again(leaving.values()):
            archives = await self._failing_archives_behind_a_buffer(leaving)
            to_drain = [one for one in leaving.values() if isinstance(one, StagedDestination) and one not in archives]
            to_empty = [one for one in self._to_empty(leaving) if one not in archives]
            # All routes pause for the drain, so it does not begin while it is sure to take long.
            await self._wait_for(lambda: [one for one in (*to_drain, *to_empty) if one.may_be_down])
            await self._wait_for(lambda: self._removed_routes_that_may_be_owed_more(leaving))
            await self._agree(self._new)
            async with self._without_a_changed_source(leaving):
                with self._paused():
                    with contextlib.suppress(TimeoutError):
                        await self._until(lambda: not slices.is_running, _LAST_SLICES_SECONDS)
                    slices.is_frozen = True  # one that ends late must not reach a route that has been drained
                    await self._drain(to_drain, to_empty)
                    async with self._with_a_changed_source():
                        await self._agree(self._new)
                    # Nothing fails from here on.
                    await pipeline.destinations.retire(leaving)
                    for archive in archives:
                        archive.give_back_to_the_buffer()
                    for one in to_empty:
                        one.fail_the_parked()
                    pipeline.adopt(self._new, pool)
        for name in sorted(self._removed_routes):
            log.info(f'The route "{name}" is removed')

    @property
    def _removed_routes(self) -> set[str]:
        return {route.name for route in self._old.routes} - {route.name for route in self._new.routes}

    async def _failing_archives_behind_a_buffer(self, leaving: Mapping[str, Destination]) -> list[StagedDestination]:
        """They need not drain, since the buffer can give their messages to their successors.

        A file that is cut off may be stored and still come again, so each first tries to finish. Nothing pauses.
        """
        names = filter(self._pipeline.destinations.is_behind_a_buffer, leaving.keys() - self._removed_routes)
        archives = [one for name in names if isinstance(one := leaving[name], StagedDestination)]

        def are_done() -> bool:
            for one in archives:
                one.is_held = True
                one.finish_soon()
            return not any(one.has_write_under_way for one in archives)

        with contextlib.suppress(TimeoutError):
            await self._until(are_done, self._old.settings.engine.shutdown_timeout_seconds)
        for one in archives:
            one.is_held = one.is_writing or one.is_failing
            one.changes.notify()
        return [one for one in archives if one.is_held]

    def _removed_routes_that_may_be_owed_more(self, leaving: Mapping[str, Destination]) -> list[Destination]:
        """After an earlier reload, a buffer may still be giving them what their archives abandoned."""
        if not (self._removed_routes and self._pipeline.is_giving_again):
            return []
        for one in self._pipeline.destinations.values():
            if isinstance(one, StagedDestination):
                one.finish_soon()
        return [leaving[name] for name in sorted(self._removed_routes)]

    def _to_empty(self, leaving: Mapping[str, Destination]) -> list[Destination]:
        """Those whose messages can go to no successor.

        A removed route has none, and `silent` never had the data. Nor may a new target get what the old steps made,
        since the new steps may be there to keep something from it.
        """
        old, new = ({route.name: route for route in config.routes} for config in (self._old, self._new))

        def has_no_successor(name: str) -> bool:
            if name not in new:
                return name in old
            ways = [
                [config.fingerprints[step.transform].own for step in (*config.steps, *routes[name].steps)]
                for config, routes in pairs
            ]
            return old[name].target is not new[name].target and ways[0] != ways[1] and not old[name].buffer

        pairs = (self._old, old), (self._new, new)
        return [one for name, one in leaving.items() if one.target.discards or has_no_successor(name)]

    async def _drain(self, archives: list[StagedDestination], to_empty: list[Destination]) -> None:
        """An archive no longer has the messages in its open files, so those are finished."""
        staged = [one for one in archives if one not in to_empty]
        for one in staged:
            one.is_held = True
        await self._wait_for(
            lambda: [one for one in staged if one.is_writing] + [one for one in to_empty if not one.is_drained]
        )
        # No witness can come during the pause, so waiting would be in vain.
        if in_doubt := [one for one in to_empty if one.may_be_down]:
            raise FatalError(_why_not_drained(in_doubt[0], "yet"))

    async def _wait_for(self, unfinished: Callable[[], list[Destination]]) -> None:
        try:
            await self._until(lambda: not unfinished(), seconds := self._old.settings.engine.shutdown_timeout_seconds)
        except TimeoutError:
            raise FatalError(_why_not_drained(unfinished()[0], f"in {seconds} s")) from None

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        pipeline = self._pipeline
        pipeline.slices.is_paused = pipeline.is_draining_for_a_reload = True
        try:
            yield
        finally:
            pipeline.slices.is_paused = pipeline.slices.is_frozen = pipeline.is_draining_for_a_reload = False
            pipeline.budgets.changes.notify()

    @contextlib.asynccontextmanager
    async def _without_a_changed_source(self, leaving: Mapping[str, Destination]) -> AsyncIterator[None]:
        """The two may need the same port or leases, so the old one is closed first, and made anew after a failure."""
        pipeline, intake, old = self._pipeline, self._pipeline.intake, self._old.source
        if self._new.source is old:
            yield
            return
        if intake.has_ended:
            raise FatalError("the input has ended")

        destinations = pipeline.destinations.values()

        def is_done_or_stuck() -> bool:
            is_stuck = any(one.is_failing for one in leaving.values())
            has_only_parked = not pipeline.budgets.before_routes and all(one.is_drained for one in destinations)
            is_done = not pipeline.counters.reads.open or (has_only_parked and not self._old.buffers)
            return not intake.is_reading and (is_stuck or is_done)

        intake.interrupt()
        try:
            pipeline.is_draining_for_a_reload = True
            seconds = self._old.settings.engine.shutdown_timeout_seconds
            with contextlib.suppress(TimeoutError):  # what is left comes again, perhaps to a target that is mended
                await self._until(is_done_or_stuck, seconds)
            await intake.close()
            yield
        except FatalError:
            await self._open_again(old)
            raise
        finally:
            pipeline.is_draining_for_a_reload = False

    @contextlib.asynccontextmanager
    async def _with_a_changed_source(self) -> AsyncIterator[None]:
        """It is opened, and reads nothing until it is sure to stay."""
        intake, new, old = self._pipeline.intake, self._new.source, self._old.source
        if new is old:
            yield
            return
        new.acknowledges_late = old.acknowledges_late
        await intake.open(new)
        try:
            yield
        except FatalError:
            await self._pipeline.plugins.close_one(new)
            raise
        intake.read(new)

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
                pipeline.intake.read(again)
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


@contextlib.contextmanager
def _free_again(destinations: Iterable[Destination]) -> Iterator[None]:
    """After a reload that is refused, those that were held must write again."""
    try:
        yield
    finally:
        for one in destinations:
            one.is_held = False
            one.changes.notify()


def _why_not_drained(destination: Destination, when: str) -> str:
    text = f"the {destination.status.name} did not drain {when}"
    if destination.is_drained and destination.status.parked:
        text += ", since it has accepted nothing after a message that is parked; reload again when it has"
    return f"{text}; {_ADVICE}"
