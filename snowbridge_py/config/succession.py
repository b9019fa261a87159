"""What may change between a running config and the one that is to take over, and what the two can share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from snowbridge_py.config.model import Config, Step
from snowbridge_py.plugin import LocalSource, Plugin

PluginT = TypeVar("PluginT", bound=Plugin[Any])


def with_unchanged_plugins(new: Config, running: Config) -> Config:
    """The new config, with the running one's own plugins wherever they do the same in the same place."""
    fingerprints = {**running.fingerprints, **new.fingerprints}
    unclaimed = running.all_steps

    def plugin(fresh: PluginT, old: PluginT | None) -> PluginT:
        return old if old and fingerprints[old] == fingerprints[fresh] else fresh

    def step(fresh: Step) -> Step:
        for at, old in enumerate(unclaimed):
            if old.route == fresh.route and plugin(fresh.transform, old.transform) is old.transform:
                return replace(fresh, transform=unclaimed.pop(at).transform)
        return fresh

    targets = {route.name: route.target for route in running.routes}
    merged = replace(
        new,
        source=plugin(new.source, running.source),
        steps=list(map(step, new.steps)),
        routes=[
            replace(route, steps=list(map(step, route.steps)), target=plugin(route.target, targets.get(route.name)))
            for route in new.routes
        ],
        filter_target=plugin(new.filter_target, running.filter_target),
        failure_target=plugin(new.failure_target, running.failure_target),
    )
    return replace(merged, fingerprints={one: fingerprints[one] for one in merged.plugins})


def reasons_for_a_restart(new: Config, running: Config) -> Iterator[str]:
    """A file that is half saved can be a valid config, which would print unmasked events."""
    for name in sorted(new.defaults - running.defaults):
        yield f"it has no {name} block, and would fall back to the default"
    yield from _lost_masking(new, running)
    if new.buffers != running.buffers:
        yield "it changes a buffer"
    if new.settings.engine.pipelines != running.settings.engine.pipelines:
        yield "it changes the number of pipelines"
    elif running.settings.engine.pipelines > 1 and new.settings.monitoring.server != running.settings.monitoring.server:
        yield "it moves the probes that the pipelines share"
    if type(new.source) is not type(running.source):
        yield "it has another kind of source"
    elif new.source is not running.source and isinstance(new.source, LocalSource):
        yield "its source would read the input from the start"


def _lost_masking(new: Config, running: Config) -> Iterator[str]:
    if _masking(new.steps) < _masking(running.steps):
        yield "it leaves the shared steps with fewer masking steps"
        return
    before = {route.name: _masking([*running.steps, *route.steps]) for route in running.routes}
    # A route with a new name may be one of these.
    removed = [level for name, level in before.items() if name not in {route.name for route in new.routes}]
    for route in new.routes:
        if _masking([*new.steps, *route.steps]) < before.get(route.name, max(removed, default=_masking([]))):
            yield f'it leaves the route "{route.name}" with fewer masking steps'


def _masking(steps: Sequence[Step]) -> tuple[int, bool]:
    """A script may mask, but it does not make up for a step that surely did."""
    return sum(step.transform.surely_masks for step in steps), any(step.transform.masks_personal_data for step in steps)
