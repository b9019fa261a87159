"""A recipe is what a worker needs to build the chain. It is pickled, so it holds nothing else of the plan."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from snowbridge_py.plugin import Effects, Handling, MaskedField, Settings, Transform

if TYPE_CHECKING:
    from snowbridge_py.plan.model import Plan


class Noting(NamedTuple):
    """What the chain notes in each message that has passed a step, for a later step that masks."""

    masks: tuple[MaskedField, ...]
    keeps_input: bool

    @classmethod
    def of(cls, step: Effects, earlier: Sequence[Effects], later: Sequence[Effects]) -> "Noting | None":
        has_later_rule = any(rewriting.field for one in later for rewriting in one.rewritings) or any(
            mask.with_copies for one in later for mask in one.masks
        )
        ahead = [step, *later]
        scripts = [at for at, one in enumerate(ahead) if one.is_opaque or one.gives == "anything"]
        has_forms_after_a_script = bool(scripts) and any(one.masks_forms for one in ahead[scripts[0] + 1 :])
        keeps_input = bool(step.masks_forms) and has_later_rule and not step.enriches
        follows_forms = any(one.masks_forms and not one.enriches for one in earlier)
        are_masks_needed = has_forms_after_a_script or (follows_forms and has_later_rule)
        return cls(step.masks, keeps_input) if keeps_input or (step.masks and are_masks_needed) else None


class StepRecipe(NamedTuple):
    step_class: type[Transform[Any]]
    settings: Settings
    arguments: tuple[Any, ...]
    handling: Handling
    number: int
    # `route` is the index of the step's route, or None for a shared step.
    route: int | None
    suppresses: bool = False
    noting: Noting | None = None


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
        for at, step in enumerate(all_steps := list(plan.all_steps)):
            built_from = step.transform.plugin_class, step.transform.settings, step.transform.arguments
            place = step.number, indexes.get(step.route)
            earlier = [one.effects for one in all_steps[:at] if one.route in (None, step.route)]
            later = [one.effects for one in all_steps[at + 1 :] if step.route in (None, one.route)]
            for_privacy = bool(step.effects.suppresses), Noting.of(step.effects, earlier, later)
            steps.append(StepRecipe(*built_from, step.effects.handling, *place, *for_privacy))
        outputs = {route.output: indexes[route.name] for route in plan.routes if route.output}
        return cls(steps, len(indexes) - len(outputs), outputs, plan.keeps_originals)
