"""What each step of a config does to one event, and what each destination would get."""

from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.engine.workers.frames import Result, Traced
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plugin import Message, Messages
from snowbridge_py.workbench.audit.following import MaskedValues, may_hide_unseen
from snowbridge_py.workbench.audit.judging import Judge, Judgement, worst
from snowbridge_py.workbench.audit.probes import Sighting
from snowbridge_py.workbench.dev.chains import OpenChains, Rest
from snowbridge_py.workbench.dev.decisions import decision
from snowbridge_py.workbench.dev.other_targets import OtherTargets
from snowbridge_py.workbench.dev.records import Arrival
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


async def trace(record: Arrival, chains: OpenChains) -> dict[str, Any] | None:
    """Returns None without a config. Raises FatalError."""
    if not (config := chains.config):
        return None
    line, enrich, given = record.line, chains.enrich, Messages.of([Message(record.line)])
    aliases = aliases_of(event) if (event := as_event(line)) else {}
    others = OtherTargets(config, enrich if chains.is_the_configs_enrich else None)
    others.take_from_enrich(record)
    told: dict[str, Any] = {"steps": [], "routes": []}
    if line and (rest := {"good": chains.for_good, "failed": chains.for_failed}.get(record.status)):
        result = (await rest.pool.run(given, traces=True))[0] if rest.pool.has_steps else Result()
        told = _through_the_routes(given, enrich, rest, result, aliases)
        others.take(record, rest.built.plan, result)
    filtered = [
        _written(others.filter_target, one)
        | _judged([enrich, *others.passed], line, others.filter_target, one, aliases)
        for one in others.filtered[:_MOST_PIECES]
    ]
    records = [_written(others.failure_target, one) for one in others.records[:_MOST_PIECES]]
    told["filterTarget"] = {"name": others.filter_name, "messages": filtered} if filtered else None
    told["failureTarget"] = {"name": config.plan.failure_target.name, "messages": records} if records else None
    told |= {"isSuppressed": others.is_suppressed, "mayBeSuppressed": others.may_be_suppressed}
    return _hidden(told, config)  # type: ignore[no-any-return]


def _through_the_routes(given: Messages, enrich: Step, rest: Rest, result: Result, aliases: Aliases) -> dict[str, Any]:
    plan, line = rest.built.plan, given[0].data

    def steps_of(route: str | None, start: bytes) -> Iterator[dict[str, Any]]:
        for traced in result.trace:
            if (step := plan.all_steps[traced.step]).route == route:
                decided = decision(step, traced, result.reports[traced.step].tally.counts)
                yield {"number": step.number, "name": step.name, "decision": decided} | _effect(traced, start, aliases)
                start = traced.kept[0] if traced.kept else start

    shared = [traced.kept for traced in result.trace if plan.all_steps[traced.step].route is None]
    after_shared = next(iter(shared[-1]), line) if shared else line
    routes = []
    for index, route in enumerate(plan.routes):
        kept = list(messages_of(given, result.routes.get(index, result.shared)) if rest.pool.has_steps else given)
        way, target = [enrich, *plan.way(route)], rest.targets[index]
        written = [_written(target, one) | _judged(way, line, target, one, aliases) for one in kept[:_MOST_PIECES]]
        routes.append({"name": route.name, "steps": list(steps_of(route.name, after_shared)), "messages": written})
    return {"steps": list(steps_of(None, line)), "routes": routes}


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


def _hidden(value: Any, config: Built) -> Any:
    """A step may have written one of the config's secrets into the message."""
    if isinstance(value, dict):
        return {key: _hidden(item, config) for key, item in value.items()}
    if isinstance(value, list):
        return [_hidden(item, config) for item in value]
    if isinstance(value, str):
        return config.hide_variables(value.encode(errors="backslashreplace").decode())
    return value
