"""Reloads a running daemon, one reload at a time, after SIGHUP or a change of its files."""

import asyncio
import gc
from collections.abc import Awaitable, Callable

from snowbridge_py.config.model import Config
from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.logs import log

# How often a reload waits for its peers: when the new config is built, and when only the switch is left.
STAGES = 2


class Peers:
    """The other pipelines, which must run the same config. This base is for a pipeline that has none."""

    async def agree(self, new: Config) -> None:
        """Returns when all have come this far. Raises FatalError if one cannot."""

    def tell_reloaded(self, problem: str | None) -> None:
        pass


class Reloads:
    def __init__(
        self, pipeline: Pipeline, path: str | None, peers: Peers, on_reloaded: Callable[[Config], Awaitable[None]]
    ) -> None:
        self._pipeline, self._path, self._peers, self._on_reloaded = pipeline, path, peers, on_reloaded
        self._files = dict(pipeline.config.files)
        self._wanted, self._tried = asyncio.Event(), asyncio.Event()

    def ask(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        """Until cancelled."""
        while await self._wanted.wait():
            self._wanted.clear()
            if not self._path:
                log.warning("There is no config file to reload")
            elif not self._pipeline.stopping.is_set():
                self._peers.tell_reloaded(await self._reload(self._path))
                self._tried.set()
                gc.collect()  # a config is full of cycles, and a quiet daemon seldom looks for them

    async def watch(self, ask: Callable[[], None]) -> None:
        """Until cancelled."""
        from snowbridge_py.engine.reload.loading import until_changed

        while True:
            await until_changed(self._files)
            self._tried.clear()
            ask()
            await self._tried.wait()

    async def _reload(self, path: str) -> str | None:
        """Returns why it was refused."""
        from snowbridge_py.engine.reload.loading import reread  # most runs never need them
        from snowbridge_py.engine.reload.takeover import Reload

        log.info("Reloading the config")
        try:
            config = await reread(path, self._files, asks_registries=True)
            await Reload(self._pipeline, config, self._peers.agree).run()
        except (InvalidConfigError, FatalError) as error:
            log.error(problem := f"The reload was refused, and the old config keeps running: {error}")
            self._pipeline.monitor.reloaded(problem)
            return str(error)
        self._files.clear()
        self._files |= config.files
        await self._on_reloaded(self._pipeline.config)
        for warning in config.warnings:
            log.warning(warning)
        self._pipeline.monitor.reloaded(None)
        log.info("Reloaded the config")
        return None
