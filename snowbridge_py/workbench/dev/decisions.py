"""The values by which a step has kept or filtered an event."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from snowbridge_py.compat.jq.pruning import fields_read
from snowbridge_py.compat.jq.tokens import tokens_of
from snowbridge_py.engine.workers.frames import Traced
from snowbridge_py.plan.model import Step
from snowbridge_py.snowplow.entities import decode_exactly
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import to_flat_json
from snowbridge_py.workbench.views import as_event, as_text

_Reader = Callable[[Event], Sequence[Any]]


def decision(step: Step, traced: Traced, counts: Mapping[str, int]) -> dict[str, Any] | None:
    """Returns None for a step that is no filter. `counts` are the step's own counters."""
    effects = step.effects
    readers: dict[str, _Reader] = {
        rule.field.name: rule.field.texts
        for rule in effects.rules
        if rule.field and not rule.masks and counts.get(rule.label) and traced.filtered
    }
    if not effects.may_mask:  # A step that masks lists the fields to which it limits itself, and filters by none.
        readers |= {one.name: one.values_in for one in effects.filters_on}
        if effects.conditions:
            readers |= {one.name: one.texts for one in effects.needs_unmasked}
    event = as_event(traced.given_event)
    values = {name: _read(partial(reader, event)) for name, reader in readers.items() if event}
    if step.name == "jqFilter":
        values = _read_by_jq(step.transform.settings, traced.given, event)
    if not (values or traced.filtered):
        return None
    return {"values": [{"field": name, "values": texts} for name, texts in values.items()], "needs": effects.conditions}


def _read_by_jq(settings: Any, data: bytes, event: Event | None) -> dict[str, list[str]]:
    def member(name: str) -> list[Any]:
        return [decode_exactly(to_flat_json(event) if event and settings.snowplow_mode else data).get(name)]

    return {name: _read(partial(member, name)) for name in sorted(_top_level_fields(settings.jq_command))}


def _top_level_fields(program: str) -> set[str]:
    """`fields_read` also names the later parts of a path, such as `price` in `.products[0].price`."""
    tokens = pairwise(["", *(token.text for token in tokens_of(program))])
    starts = {token.removeprefix(".") for before, token in tokens if not before.startswith((".", "]", ")", "}", "?"))}
    return starts & (fields_read(program) or set())


def _read(values: Callable[[], Sequence[Any]]) -> list[str]:
    """A step fails on what it cannot read, and its error then says why."""
    with contextlib.suppress(BadEventError, ValueError, AttributeError, RecursionError):
        return [as_text(value) for value in values() if value not in (None, "")]
    return []
