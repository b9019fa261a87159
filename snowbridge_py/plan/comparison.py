"""What may change between the plan that is running and one that is to take over."""

from collections import Counter
from collections.abc import Iterator

from snowbridge_py.plan.model import Plan, Route, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import Field, LocalSource


def reasons_for_a_restart(new: Plan, running: Plan) -> Iterator[str]:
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
    if new.source.plugin_class is not running.source.plugin_class:
        yield "it has another kind of source"
    elif new.source != running.source and new.source.is_a(LocalSource):
        yield "its source would read the input from the start"


def has_the_same_steps(new: Plan, running: Plan, route: str) -> bool:
    """Whether the steps on that route's way do the same, although some may be built again."""

    def described(plan: Plan) -> list[object]:
        return [(step.transform.digest, step.transform.arguments) for step in plan.way(plan.route_named(route))]

    return described(new) == described(running)


def has_the_same_workers(new: Plan, running: Plan) -> bool:
    def described(plan: Plan) -> object:
        steps, outputs = (
            [(step.transform, step.route) for step in plan.all_steps],
            [route.output for route in plan.routes],
        )
        routes = [route.name if route.steps else None for route in plan.routes]
        return steps, routes, outputs, plan.keeps_originals, plan.worker_pool, plan.settings.engine

    return described(new) == described(running)


def _lost_masking(new: Plan, running: Plan) -> Iterator[str]:
    for route in new.routes:
        place = f'on the route "{route.name}", ' if new.has_named_routes else ""
        yield from _losses(place, new.way(route), *_earlier_ways(route, new, running))
    if not new.filter_target.plugin_class.discards:
        yield from _losses("in the filter target, ", new.shared_steps, running.shared_steps)
        for route in new.routes:
            now_before = _steps_before_suppression(new.way(route))
            for before in map(_steps_before_suppression, _earlier_ways(route, new, running)):
                if field := next((one for one in before if now_before.get(one, Counter()) - before[one]), None):
                    yield f"another step would come before people are suppressed by {field.name}, and could filter them"
    # What these two show depends on whether any route masks.
    now, then = Protection(new.all_steps), Protection(running.all_steps)
    if "failure_target" in new.defaults and then.may_mask and not now.may_mask:
        yield "it has no masking step left, so failure records would go to stdout"
    if any(route.output for route in new.routes) and then.guards_people and not now.guards_people:
        yield "it has no masking step left, so failed events would quote their values"


def _steps_before_suppression(way: tuple[Step, ...]) -> dict[Field, Counter[str]]:
    """For each field, the steps that could give a suppressed person's event to the filter target."""
    found, names = dict[Field, Counter[str]](), Counter[str]()
    for step in way:
        found = {field: names.copy() for field in step.effects.suppresses} | found
        if not step.effects.suppresses:
            names[step.name] += 1
    return found


def _earlier_ways(route: Route, new: Plan, running: Plan) -> list[tuple[Step, ...]]:
    """A route with a new name may be any of those that are gone."""
    if same := running.route_named(route.name):
        return [running.way(same)]
    return [running.shared_steps, *(running.way(one) for one in running.routes if not new.route_named(one.name))]


def _losses(place: str, way: tuple[Step, ...], *earlier_ways: tuple[Step, ...]) -> Iterator[str]:
    losses = [loss for earlier in earlier_ways for loss in Protection(way).lost_since(Protection(earlier))]
    if losses:
        yield place + ", and ".join(dict.fromkeys(losses))
