"""What may change between a running config and the one that is to take over, and what the two can share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import lt
from typing import Any, NamedTuple, TypeVar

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
    if _has_lost(new.steps, running.steps):
        yield "it leaves the shared steps with fewer masking steps"
        return
    before = {route.name: [*running.steps, *route.steps] for route in running.routes}
    # A route with a new name may be one of these.
    removed = [steps for name, steps in before.items() if name not in {route.name for route in new.routes}]
    for route in new.routes:
        earlier = [before[route.name]] if route.name in before else removed
        if any(_has_lost([*new.steps, *route.steps], steps) for steps in earlier):
            yield f'it leaves the route "{route.name}" with fewer masking steps'
    # What these two show depends on whether any route masks.
    now, then = _Masking.of(new.all_steps), _Masking.of(running.all_steps)
    if "failure_target" in new.defaults and then.may_mask and not now.may_mask:
        yield "it has no masking step left, so failure records would go to stdout"
    if any(route.takes_failed_events for route in new.routes) and any(then) and not any(now):
        yield "it has no masking step left, so failed events would quote their values"


class _Masking(NamedTuple):
    """A script may mask, but it does not make up for a step that surely did."""

    surely: int
    may_mask: bool
    suppressing: int

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "_Masking":
        return cls(
            sum(step.transform.masking_parts for step in steps),
            any(step.transform.masks_personal_data for step in steps),
            sum(bool(step.transform.suppressing_fields) for step in steps),
        )


def _has_lost(steps: Sequence[Step], earlier: Sequence[Step]) -> bool:
    return any(map(lt, _Masking.of(steps), _Masking.of(earlier)))
