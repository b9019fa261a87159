"""The `enrich` step and the steps after it, built again whenever one of their files has changed."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from snowbridge_py.config.load import ALL_BUT_STEPS
from snowbridge_py.config.model import Config, Step
from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.engine.reload.loading import reread
from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.plan import ChainPlan, StepPlan
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.plugin import FatalError, Messages
from snowbridge_py.plugin.transform import EnrichingTransform
from snowbridge_py.support.inputs import Stamps, recording_inputs, stamps_now
from snowbridge_py.support.logs import log
from snowbridge_py.workbench.dev.options import EnrichOptions
from snowbridge_py.workbench.rehearsal import one_worker, steps_opened

FAILED_EVENTS = 1  # their route's index in the results of `enrich`


@dataclass
class Rest:
    """What a config does with an event once it is enriched."""

    config: Config
    pool: Pool | None


@dataclass
class _Built:
    enrich: EnrichingTransform[Any]
    pool: Pool
    for_good: Rest | None
    for_failed: Rest | None
    opened: contextlib.AsyncExitStack


class Chains:
    """One caller at a time: hold `turn`."""

    def __init__(self, options: EnrichOptions, config_path: str | None, scratch: Path) -> None:
        self._options, self.config_path, self._scratch = options, config_path, scratch
        self._files: Stamps = {}
        self.turn = asyncio.Lock()
        self.problem = ""  # with the latest edit, which is therefore not in use
        self.version = 0

    async def open(self) -> None:
        """Raises InvalidConfigError and FatalError."""
        self.built = await self._build()

    async def close(self) -> None:
        await self.built.opened.aclose()

    async def refresh(self) -> None:
        if await asyncio.to_thread(stamps_now, list(self._files)) == self._files:
            return
        try:
            built = await self._build()
        except (InvalidConfigError, FatalError) as error:
            self.problem = f"No edit is in use, not even of a schema, until this mistake is mended: {error}"
            log.error(self.problem)
        else:
            await self.close()
            self.built, self.problem = built, ""
            log.info("The edited files are in use")
        self.version += 1

    async def enrich(self, payloads: Messages) -> list[Result]:
        """Raises FatalError."""
        return await self.built.pool.run(payloads)

    async def _build(self) -> _Built:
        self._files = await asyncio.to_thread(stamps_now, list(self._files))
        config = await self._read(self.config_path) if self.config_path else None
        own = _enriching(config.all_steps) if config else None
        if config and own:
            self._check_options(own)
        source = config if config and own else await self._from_options()
        step = own or source.steps[0]
        enrich = step.transform
        assert isinstance(enrich, EnrichingTransform)
        enrich.tell_raw_events()
        if not source.routes[-1].takes_failed_events:
            enrich.make_failed_events(with_values=True)
        async with contextlib.AsyncExitStack() as opened:
            for one in [source] if source is config else filter(None, [source, config]):
                await opened.enter_async_context(steps_opened(one))
            plan = ChainPlan([StepPlan(type(enrich), enrich.settings, 1)], failed_events_route=FAILED_EVENTS)
            pool = opened.enter_context(contextlib.closing(one_worker(source, plan, [enrich])))
            await pool.start_one()
            good, failed = (_rest(config, own, opened, of_failed_events=is_failed) for is_failed in (False, True))
            return _Built(enrich, pool, good, failed, opened.pop_all())

    async def _read(self, path: str) -> Config:
        config = await reread(path, self._files, ignoring=ALL_BUT_STEPS, with_preview=True)
        for warning in config.warnings:
            log.warning(self._options.as_the_user_knows_it(warning, self._scratch))
        return config

    async def _from_options(self) -> Config:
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
        assert isinstance(own.transform, EnrichingTransform)
        if self._options.offline and any(one.connection.http for one in own.transform.repositories):
            raise InvalidConfigError("--offline asks no registry, but the config's enrich step names one")
        if replace(self._options, offline=False) != EnrichOptions():
            log.warning(
                "The config has an enrich step, which is used in place of the options for schemas and enrichments"
            )


def _enriching(steps: Sequence[Step]) -> Step | None:
    return next((step for step in steps if isinstance(step.transform, EnrichingTransform)), None)


def _rest(
    config: Config | None, enrich: Step | None, opened: contextlib.AsyncExitStack, *, of_failed_events: bool
) -> Rest | None:
    if not config:
        return None
    routes = [route for route in config.routes if route.takes_failed_events == of_failed_events]
    if enrich and enrich.route:  # the other routes get no enriched event
        routes = [route for route in routes if _enriching(route.steps)]
    if not routes:
        return None

    def after_enrich(steps: list[Step]) -> list[Step]:
        own = _enriching(steps) or enrich
        return [step for step in steps if not own or step.number > own.number]

    rest = replace(
        config,
        steps=after_enrich(config.steps),
        routes=[replace(route, steps=after_enrich(route.steps), takes_failed_events=False) for route in routes],
    )
    if not (steps := [step.transform for step in rest.all_steps]):
        return Rest(rest, None)
    return Rest(rest, opened.enter_context(contextlib.closing(one_worker(rest, ChainPlan.of(rest), steps))))
