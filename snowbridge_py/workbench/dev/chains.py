"""The `enrich` step and the steps after it, built again whenever one of their files has changed."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.engine.reload.trial_load import reread
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plugin import FAILED_EVENTS, FatalError
from snowbridge_py.support.inputs import Stamps, recording_inputs, stamps_now
from snowbridge_py.support.logs import log
from snowbridge_py.workbench.dev.options import EnrichOptions
from snowbridge_py.workbench.rehearsal import TargetPreview, in_one_line, one_worker, steps_opened

# The route of failed events has this index in the results of `enrich`.
FAILED_ROUTE = 1
_LONG_TURN_SECONDS = 2


@dataclass
class Rest:
    """Holds the steps and targets that a config has after `enrich`."""

    built: Built
    pool: Pool
    targets: list[TargetPreview]


@dataclass
class OpenChains:
    config: Built | None
    enrich: Step
    is_the_configs_enrich: bool
    pool: Pool
    for_good: Rest | None
    for_failed: Rest | None
    opened: contextlib.AsyncExitStack


class Chains:
    def __init__(self, options: EnrichOptions, config_path: str | None, scratch: Path) -> None:
        self._options, self.config_path, self._scratch = options, config_path, scratch
        self._files: Stamps = {}
        self._turn = asyncio.Lock()
        self.problem = ""  # A mistake keeps the latest edit out of use.
        self.version = 0
        self._is_reloading = False
        self._turn_began: float | None = None

    @property
    def activity(self) -> str:
        """Says why events have to wait, if they do."""
        if self._is_reloading:
            return "The edited files are being loaded. New events wait until that is done."
        if self._turn_began and time.monotonic() - self._turn_began > _LONG_TURN_SECONDS:
            return "A step is taking long, and new events wait for it. It may be running a script or asking a registry."
        return ""

    def with_own_files(self, text: str) -> str:
        return self._options.with_own_files(text, self._scratch)

    def with_own_files_in_json(self, data: bytes) -> bytes:
        if self._scratch.name.encode() not in data:
            return data
        return self._options.with_own_files(data.decode(), self._scratch, _as_in_json).encode()

    async def open(self) -> None:
        """Raises InvalidConfigError and FatalError."""
        self._built = await self._build()

    async def close(self) -> None:
        await self._built.opened.aclose()

    @contextlib.asynccontextmanager
    async def current(self) -> AsyncIterator[OpenChains]:
        """Gives the chains to one caller at a time, so that an edit cannot close them while they are in use."""
        async with self._turn:
            await self._refresh()
            self._turn_began = time.monotonic()
            try:
                yield self._built
            finally:
                self._turn_began = None

    async def _refresh(self) -> None:
        if await asyncio.to_thread(stamps_now, list(self._files)) == self._files:
            return
        self._is_reloading = True
        try:
            built = await self._build()
        except (InvalidConfigError, FatalError) as error:
            said = self.with_own_files(str(error))
            self.problem = f"No edit is in use, not even of a schema, until this mistake is mended: {said}"
            log.error(self.problem)
        else:
            await self.close()
            self._built, self.problem = built, ""
            log.info("The edited files are in use")
        finally:
            self._is_reloading = False
        self.version += 1

    async def _build(self) -> OpenChains:
        self._files = await asyncio.to_thread(stamps_now, list(self._files))
        config = await self._read(self.config_path) if self.config_path else None
        if own := _enriching(config.plan.all_steps if config else []):
            self._check_options(own)
        enriching = config if config and own else await self._from_options()
        enrich, route = own or enriching.plan.shared_steps[0], enriching.plan.routes[0]
        routes = replace(route, name="good", output=None), replace(route, name="failed", output=FAILED_EVENTS)
        async with contextlib.AsyncExitStack() as opened:
            await opened.enter_async_context(steps_opened(enriching))
            if config and config is not enriching:
                await opened.enter_async_context(steps_opened(config))
            pool = opened.enter_context(one_worker(in_one_line(enriching, [enrich], *routes)))
            await pool.start_one()
            good, failed = (_rest(config, own, output, opened) if config else None for output in (None, FAILED_EVENTS))
            return OpenChains(config, enrich, own is not None, pool, good, failed, opened.pop_all())

    async def _read(self, path: str) -> Built:
        built = await reread(path, self._files, "dev", {})
        for warning in built.warnings:
            log.warning(self._options.as_the_user_knows_it(warning, self._scratch))
        return built

    async def _from_options(self) -> Built:
        try:
            with recording_inputs() as inputs:
                try:
                    path = self._options.write_config(self._scratch)
                finally:
                    self._files |= inputs.stamps
            return await self._read(path)
        except (ValueError, InvalidConfigError) as error:
            raise InvalidConfigError(self._options.as_the_user_knows_it(str(error), self._scratch)) from None

    def _check_options(self, own: Step) -> None:
        if self._options.offline and any(one.connection.http for one in own.effects.repositories):
            raise InvalidConfigError("--offline asks no registry, but the config's enrich step names one")
        if replace(self._options, offline=False) != EnrichOptions():
            log.warning(
                "The config has an enrich step, which is used in place of the options for schemas and enrichments"
            )


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _enriching(steps: Sequence[Step]) -> Step | None:
    return next((step for step in steps if step.effects.enriches), None)


def _rest(built: Built, enrich: Step | None, output: str | None, opened: contextlib.AsyncExitStack) -> Rest | None:
    routes = [route for route in built.plan.routes if route.output == output]
    if enrich and enrich.route:  # The other routes get no enriched event.
        routes = [route for route in routes if _enriching(route.steps)]
    if not routes:
        return None

    def after_enrich(steps: tuple[Step, ...]) -> tuple[Step, ...]:
        own = _enriching(steps) or enrich
        return tuple(step for step in steps if not own or step.number > own.number)

    own_routes = tuple(replace(route, steps=after_enrich(route.steps), output=None) for route in routes)
    plan = replace(built.plan, shared_steps=after_enrich(built.plan.shared_steps), routes=own_routes)
    rest = replace(built, plan=plan)
    return Rest(rest, opened.enter_context(one_worker(rest)), [TargetPreview(rest, route) for route in routes])
