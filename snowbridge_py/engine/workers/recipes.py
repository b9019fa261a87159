"""A recipe is what a worker needs to build the chain. It is pickled, so it holds nothing else of the plan."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from snowbridge_py.plugin import Handling, Settings, Transform

if TYPE_CHECKING:
    from snowbridge_py.plan.model import Plan


class StepRecipe(NamedTuple):
    step_class: type[Transform[Any]]
    settings: Settings
    arguments: tuple[Any, ...]
    handling: Handling
    number: int
    # `route` is the index of the step's route, or None for a shared step.
    route: int | None
    suppresses: bool = False


class ChainRecipe(NamedTuple):
    steps: list[StepRecipe]
    # The count leaves out the routes of named outputs, whose indexes are in `outputs`.
    route_count: int
    outputs: Mapping[str, int] = {}
    keeps_originals: bool = False

    @classmethod
    def of(cls, plan: "Plan") -> "ChainRecipe":
        indexes: dict[str | None, int] = {route.name: index for index, route in enumerate(plan.routes)}
        steps = []
        for step in plan.all_steps:
            built_from = step.transform.plugin_class, step.transform.settings, step.transform.arguments
            place = step.number, indexes.get(step.route)
            steps.append(StepRecipe(*built_from, step.effects.handling, *place, bool(step.effects.suppresses)))
        outputs = {route.output: indexes[route.name] for route in plan.routes if route.output}
        return cls(steps, len(indexes) - len(outputs), outputs, plan.keeps_originals)
