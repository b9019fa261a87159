"""The checks across plugins, and what each plugin may know of the others. All are functions of the plan."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from snowbridge_py.plan.model import Plan, Planned, Route, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import ConfigError, OutputRoute, PushSource, StagedTarget, Surroundings

# Each is reported at the block of its plugin.
Mistakes = Iterator[tuple[Planned[Any], ConfigError]]

_NEEDS_BUFFER = (
    "this target stores its messages {} after it gets them, and a listener's senders cannot wait so long. "
    'Add this at the top level: buffer {{ path = "spool" }}'
)


def surroundings_in(plan: Plan, common: Surroundings) -> dict[Planned[Any], Surroundings]:
    """`common` has what depends on the command."""
    outputs = {route.output: _as_output(plan, route) for route in plan.routes if route.output}
    is_late = any(target.is_a(StagedTarget) for target in plan.unbuffered_targets)
    common, shared = replace(common, acknowledges_late=is_late), [step.transform for step in plan.shared_steps]

    def after(earlier: Sequence[Step], plugin: Planned[Any]) -> Surroundings:
        # `dev` shows every output. The daemon takes only those of shared steps.
        taken = dict.fromkeys(plugin.effects.outputs, OutputRoute()) if common.is_traced else {}
        taken |= outputs if plugin in shared else {}
        return replace(common, earlier=tuple(step.effects for step in earlier), outputs=taken)

    return {
        plan.source: common,
        **{one: after(earlier, one) for one, earlier in _places(plan)},
        plan.filter_target: replace(common, role="filter target"),
        plan.failure_target: replace(common, role="failure target"),
    }


def mistakes_in(plan: Plan) -> Mistakes:
    for plugin, earlier in _places(plan):
        yield from ((plugin, error) for error in _against_earlier(plugin, plan.source, earlier))
    for target in plan.targets:
        wait = "minutes" if target.is_a(StagedTarget) else "seconds" if target.effects.waits_for_more else None
        if wait and plan.source.is_a(PushSource) and target in plan.unbuffered_targets:
            yield target, ConfigError(_NEEDS_BUFFER.format(wait))
        read, written = plan.source.effects.folder, target.effects.folder
        if read and written and f"{written}/".startswith(f"{read.rstrip('/')}/"):
            yield target, ConfigError(f"the source reads {read}, and so would read what this target writes")
    yield from _masked_beside_unmasked(plan)


def reasons_for_one_pipeline(plan: Plan) -> Iterator[str]:
    if not (plan.source.is_absent or plan.source.plugin_class.is_divisible):
        yield "this source cannot be divided among processes"
    for target in plan.targets:
        if files := target.effects.files:
            role = target.place if target in (plan.filter_target, plan.failure_target) else "target"
            place = "stdout" if str(files[0]) == "/dev/stdout" else "a file"
            yield f"the {role} writes to {place}, where their lines would mix; an archive target takes many"


def _places(plan: Plan) -> Iterator[tuple[Planned[Any], Sequence[Step]]]:
    """Each step and each route's target, with the steps before it."""
    for step in plan.all_steps:
        yield step.transform, plan.way(plan.route_named(step.route))[: step.number - 1]
    for route in plan.routes:
        yield route.target, plan.way(route)


def _as_output(plan: Plan, route: Route) -> OutputRoute:
    on_the_way = Protection(plan.way(route))
    followed = tuple(mask.field for mask in on_the_way.masks if mask.with_copies)
    return OutputRoute(not Protection(plan.all_steps).guards_people, followed, tuple(on_the_way.suppressed))


def _against_earlier(plugin: Planned[Any], source: Planned[Any], earlier: Sequence[Step]) -> Iterator[ConfigError]:
    effects, before = plugin.effects, [source, *(step.transform for step in earlier)]
    giver = next((one for one in reversed(before) if one.effects.gives != "the same"), None)
    if effects.takes and giver and giver.effects.gives not in (*effects.takes, "anything"):
        shapes = [one for one in effects.takes if one != "an event as JSON" or "JSON" not in effects.takes]
        yield ConfigError(
            f'this takes {" or ".join(shapes)}, but "{giver.name}" before it gives {giver.effects.gives}, '
            "so every message would fail"
        )
    for field in filter(Protection(earlier).may_hide, effects.suppresses):
        yield ConfigError(f"an earlier step masks {field.name}, so it might never match; put {plugin.name} first")
    for field in filter(Protection(earlier).has_rule_on, effects.needs_unmasked):
        yield ConfigError(
            f"an earlier step masks or removes {field.name}, by which {plugin.name} decides; put it first"
        )
    # A script or a plugin that does not describe itself may fill a field again.
    since_a_script = takewhile(
        lambda step: not step.effects.is_opaque and step.effects.gives != "anything", reversed(earlier)
    )
    if removed := [field.name for field in filter(Protection(since_a_script).removes, effects.needs_filled)]:
        yield ConfigError(f"this needs {', '.join(removed)}, which an earlier step removes, so every event would fail")


def _masked_beside_unmasked(plan: Plan) -> Mistakes:
    for route in plan.routes:
        masking = next((step.transform for step in plan.way(route) if step.effects.may_mask), None)
        # Sharing stdout is allowed, since it takes a block that says so.
        masked = {path.resolve() for path in route.target.effects.files if path.parent != Path("/dev")}
        for other in (plan.filter_target, plan.failure_target):
            if masking and masked & {path.resolve() for path in other.effects.files}:
                text = f"the {other.place} gets unmasked messages, so it cannot share the target's file"
                yield masking, ConfigError(text)
