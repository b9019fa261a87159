"""What each step of a config does to one event, and what each destination would get."""

from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.engine.workers.frames import Result, Traced
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.plan.model import Step
from snowbridge_py.plugin import Message, Messages
from snowbridge_py.workbench.audit.following import MaskedValues, may_hide_unseen
from snowbridge_py.workbench.audit.judging import Judge, Judgement, worst
from snowbridge_py.workbench.audit.probes import Sighting
from snowbridge_py.workbench.dev.chains import Rest
from snowbridge_py.workbench.rehearsal import TargetPreview
from snowbridge_py.workbench.views import (
    Aliases,
    aliases_of,
    as_event,
    as_view,
    differences,
    values_of,
    values_of_extras,
    view_of,
)

_MOST_PIECES = 20


async def trace(line: bytes, enrich: Step, rest: Rest) -> dict[str, Any]:
    """Takes a line that `enrich` has made. Raises FatalError."""
    plan, given = rest.built.plan, Messages.of([Message(line)])
    result = (await rest.pool.run(given, traces=True))[0] if rest.pool.has_steps else Result()
    aliases = aliases_of(event) if (event := as_event(line)) else {}

    def steps_of(route: str | None, start: bytes) -> Iterator[dict[str, Any]]:
        for traced in result.trace:
            if (step := plan.all_steps[traced.step]).route == route:
                yield {"number": step.number, "name": step.name} | _effect(traced, start, aliases)
                start = traced.kept[0] if traced.kept else start

    shared = [traced.kept for traced in result.trace if plan.all_steps[traced.step].route is None]
    after_shared = next(iter(shared[-1]), line) if shared else line
    routes = []
    for index, route in enumerate(plan.routes):
        kept = list(messages_of(given, result.routes.get(index, result.shared)) if rest.pool.has_steps else given)
        way, target = [enrich, *plan.way(route)], rest.targets[index]
        written = [_written(target, one) | _judged(way, line, target, one, aliases) for one in kept[:_MOST_PIECES]]
        routes.append({"name": route.name, "steps": list(steps_of(route.name, after_shared)), "messages": written})
    return _hidden({"steps": list(steps_of(None, line)), "routes": routes}, rest)  # type: ignore[no-any-return]


def _effect(traced: Traced, before: bytes, aliases: Aliases) -> dict[str, Any]:
    changed = differences(view_of(before, aliases), view_of(traced.kept[0], aliases)) if traced.kept else {}
    return {
        "kept": len(traced.kept),
        "filtered": traced.filtered,
        "errors": [failure.text or failure.description for failure in traced.failures],
        "rewritten": traced.kept[:1] not in ([], [before]),
        # A step that picks a few fields removes a hundred, which must not hide the others.
        "changes": [{"field": name, "before": old, "after": new} for name, (old, new) in changed.items() if new],
        "removed": [name for name, (_, new) in changed.items() if not new],
    }


def _judged(
    way: Sequence[Step], line: bytes, target: TargetPreview, message: Message, aliases: Aliases
) -> dict[str, Any]:
    judge, given, masked = Judge(way, target.purposes), Sighting(line), MaskedValues()
    origin = judge.origin([given], aliases)
    for step in way:
        if given.event:
            masked.add(step, given.event)
    values = [
        value for one in target.leaving([message]) for value in (*values_of(one.data, aliases), *values_of_extras(one))
    ]
    judgements: dict[str, list[Judgement]] = {}
    leaving = set()
    for value in values:
        name, text, _ = value
        judgement = judge.judge(value, origin)
        if copied := masked.copied_in(name, text):
            judgement = Judgement("personal", (*judgement.kinds, *(f"copy of {source}" for source in copied)))
        judgements.setdefault(name, []).append(judgement)
        if judgement.kinds:
            leaving.add(text)
    fields = [
        {
            "field": name,
            "values": texts,
            "sort": worst(one.sort for one in judgements[name]),
            "personal": sorted({kind for one in judgements[name] for kind in one.kinds}),
        }
        for name, texts in as_view(values).items()
    ]
    unfollowed = masked.unfollowed(origin, leaving if may_hide_unseen(way[1:]) else None)
    return {"fields": fields, "unfollowed": unfollowed.total()}


def _written(target: TargetPreview, message: Message) -> dict[str, Any]:
    (refusal,) = target.refusals([message])
    return {
        "refusal": refusal,
        "text": (None if refusal else target.request([message])) or message.data.decode(errors="backslashreplace"),
    }


def _hidden(value: Any, rest: Rest) -> Any:
    """A step may have written one of the config's secrets into the message."""
    if isinstance(value, dict):
        return {key: _hidden(item, rest) for key, item in value.items()}
    if isinstance(value, list):
        return [_hidden(item, rest) for item in value]
    if isinstance(value, str):
        return rest.built.hide_variables(value.encode(errors="backslashreplace").decode())
    return value
