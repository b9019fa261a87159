"""Reloads a running daemon, one reload at a time, after SIGHUP or a change of its files."""

import asyncio
import gc
from collections.abc import Awaitable, Callable

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plan.model import Built, Plan
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.logs import log

# A reload waits for its peers twice: when the new config is built, and when only the switch is left.
STAGES = 2


class Peers:
    """Peers are the other pipelines, which must run the same config. This base class is for a lone pipeline."""

    async def agree(self, new: Built) -> None:
        """Return when all pipelines have come this far. Raises FatalError if one cannot."""

    def tell_reloaded(self, problem: str | None) -> None:
        pass


class Reloads:
    def __init__(
        self, pipeline: Pipeline, path: str | None, peers: Peers, on_reloaded: Callable[[Plan], Awaitable[None]]
    ) -> None:
        self._pipeline, self._path, self._peers, self._on_reloaded = pipeline, path, peers, on_reloaded
        self._files = dict(pipeline.built.stamps)
        self._wanted, self._tried = asyncio.Event(), asyncio.Event()

    def ask(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            if not self._path:
                log.warning("There is no config file to reload")
            elif not self._pipeline.stopping.is_set():
                async with self._pipeline.moving_messages:
                    self._peers.tell_reloaded(await self._reload(self._path))
                self._tried.set()
                gc.collect()  # A config is full of cycles, and a quiet daemon seldom looks for them.

    async def watch(self, ask: Callable[[], None]) -> None:
        from snowbridge_py.engine.reload.trial_load import until_changed

        while True:
            await until_changed(self._files)
            self._tried.clear()
            ask()
            await self._tried.wait()

    async def _reload(self, path: str) -> str | None:
        """Return why the reload was refused, or None if it succeeded."""
        from snowbridge_py.engine.reload.takeover import Takeover
        from snowbridge_py.engine.reload.trial_load import reread  # Most runs never need these two modules.

        log.info("Reloading the config")
        try:
            built = await reread(path, self._files, "run", self._pipeline.built.plugins)
            await Takeover(self._pipeline, built, self._peers.agree).run()
        except (InvalidConfigError, FatalError) as error:
            if self._pipeline.monitor.status.phase == "stopping":  # No config stays behind, so it needs no alert.
                log.warning(f"The reload was abandoned: {error}")
            else:
                log.error(problem := f"The reload was refused, and the old config keeps running: {error}")
                self._pipeline.monitor.reloaded(problem)
            return str(error)
        self._files.clear()
        self._files |= built.stamps
        await self._on_reloaded(built.plan)
        for warning in built.warnings:
            log.warning(warning)
        self._pipeline.monitor.reloaded(None)
        log.info("Reloaded the config")
        return None
