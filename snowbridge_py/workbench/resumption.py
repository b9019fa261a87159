"""Where in a config's routes and steps a failure record's payload goes on."""

from dataclasses import replace
from typing import NamedTuple

from snowbridge_py.plan.model import Plan, Route, Step
from snowbridge_py.snowplow.stored_records import Replayable

NO_PLACE = "steps may have changed its payload; say where to resume, with --from-step N or --no-transforms"
# As a value of `from_step`, this number lies past the last step of any config.
NO_TRANSFORMS = 10**9


class Resumption(NamedTuple):
    first_step: int = 0  # A message that is as it was read has 0 here.
    route: str | None = None  # None stands for all routes.
    at_filter_target: bool = False

    def routes(self, plan: Plan) -> list[Route]:
        return [] if self.at_filter_target else [route for route in plan.routes if self.route in (None, route.name)]

    def steps(self, plan: Plan) -> list[Step]:
        """Returns all the steps on the payload's way, including those that the payload skips."""
        return [*plan.shared_steps, *(step for route in self.routes(plan) for step in route.steps)]

    def applied_to(self, plan: Plan) -> Plan:
        def remaining(steps: tuple[Step, ...]) -> tuple[Step, ...]:
            return tuple(step for step in steps if step.number >= self.first_step)

        routes = self.routes(plan)
        stops = plan.stops(routes[0] if self.route else None, leaving=True)
        return replace(
            plan,
            shared_steps=remaining(plan.shared_steps),
            # What is replayed to the route of a named output has been diverted already.
            routes=tuple(
                replace(one, steps=remaining(one.steps), output=None if self.route else one.output) for one in routes
            ),
            resumed_after=stops[self.first_step - 1] if self.first_step else None,
        )


def resumption_of(record: Replayable, plan: Plan, from_step: int | None, skip_as_read: bool) -> Resumption | str | None:
    """A text says why the record cannot be sent. None is for a record that an earlier run has sent."""
    route = plan.route_named(record.route)
    if record.route and not route:
        return f'its route "{record.route}" is not in this config'
    if record.is_rebuilt:
        recorded = _at_enrich(plan)
    else:
        recorded = Resumption(0, record.route) if record.as_read else _recorded(record, plan, route)
    if isinstance(recorded, Resumption) and skip_as_read:
        return None
    if record.as_read or record.is_rebuilt or not from_step:
        return recorded
    # A record of no route has been through none of their steps, so it may skip only shared ones.
    last = route.target_number if route else len(plan.shared_steps) + 1
    if last < from_step < NO_TRANSFORMS:
        return f"its way has no step {from_step} at which it could resume"
    return Resumption(min(from_step, last), record.route)


def _at_enrich(plan: Plan) -> Resumption | str:
    steps = [step for step in plan.all_steps if step.effects.enriches]
    if not steps:
        return "it is a bad row of Enrich, and this config has no enrich step"
    if len(steps) > 1:
        return "a bad row does not say which enrich step made it; replay it with a config that has only that one"
    return Resumption(steps[0].number if steps[0].number > 1 else 0, steps[0].route)


def _recorded(record: Replayable, plan: Plan, route: Route | None) -> Resumption | str:
    if record.at_filter_target:
        return Resumption(len(plan.shared_steps) + 1, at_filter_target=True)
    if not (stop := record.before or record.after):
        return NO_PLACE
    if stop not in (stops := plan.stops(route, leaving=not record.before)):
        if stop.number >= len(stops):
            now = "there is no such step now"
        elif stops[stop.number].name != stop.name:
            now = f"{stops[stop.number].name} stands there now"
        else:
            now = "the steps that it has been through are no longer the same"
        place = f"{stop} of route {route.name}" if route and plan.has_named_routes else stop
        verb = "failed at" if record.before else "had left"
        return f"it {verb} {place}, but {now}; say where to resume, with --from-step N"
    return Resumption(stop.number + (not record.before), record.route)
