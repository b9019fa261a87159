"""Finds the rules and filters that did nothing on a sample, and says whether their field had any value there."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plan.model import Step
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.support.spelling import nearest
from snowbridge_py.workbench.audit.names import shown_name
from snowbridge_py.workbench.audit.probes import Sightings
from snowbridge_py.workbench.inventory import MAX_FIELDS
from snowbridge_py.workbench.views import values_of_event


@dataclass
class Unmatched:
    step: int
    rule: str
    masks: bool
    field_occurs: bool | None = None  # None means that the rule's field cannot be read from the step's input.
    nearest: str | None = None
    field: str | None = None

    @property
    def is_blind(self) -> bool:
        """A rule that never had a value to look at lets through what it is there to stop."""
        return self.masks or self.field_occurs is False


class _Watched(NamedTuple):
    label: str
    field: str | None
    values_in: Callable[[Event], Sequence[Any]] | None
    masks: bool
    is_optional: bool
    # A list of people need not name anyone in the sample, and a filter does not count its matches.
    must_match: bool


class IdleRules:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps, self._watched = steps, [list(_watched_in(step)) for step in steps]
        self._valueless = {(at, one) for at, rules in enumerate(self._watched) for one in rules if one.values_in}
        # The inputs of the steps with these indexes must be shown to `look_at`.
        self.places = {at for at, _ in self._valueless}
        self._names: defaultdict[int, set[str]] = defaultdict(set)

    def look_at(self, seen: Sightings) -> None:
        for at in {at for at, _ in self._valueless}:
            rules = [rule for place, rule in self._valueless if place == at]
            for event in filter(None, (message.original.event for message in seen[at])):
                self._valueless -= {(at, rule) for rule in rules if _has_value(rule, event)}
                if len(self._names[at]) < MAX_FIELDS and not all(rule.is_optional for rule in rules):
                    self._names[at].update(name for name, _, _ in values_of_event(event))

    def unmatched(self, tallies: Sequence[Tally], *, optional: bool = False) -> Iterator[Unmatched]:
        """Yields either the required rules or the optional ones."""
        for at, (step, tally) in enumerate(zip(self._steps, tallies, strict=True)):
            if "JSON" in step.effects.takes and step.effects.filters_on and not self._names[at]:
                continue  # The step got no event, so its paths may lead into other JSON.
            for rule in self._watched[at]:
                occurs = (at, rule) not in self._valueless if rule.values_in else None
                if rule.is_optional != optional or tally.counts.get(rule.label) or (occurs and not rule.must_match):
                    continue
                is_lost = rule.field and not (occurs or optional)
                hint = nearest(rule.field or "", map(shown_name, self._names[at]), cutoff=0) if is_lost else None
                yield Unmatched(step.number, rule.label, rule.masks, occurs, hint, rule.field)


def _watched_in(step: Step) -> Iterator[_Watched]:
    effects = step.effects
    for rule in effects.rules:
        name, values_in = (rule.field.name, rule.field.texts) if rule.field else (None, None)
        yield _Watched(rule.label, name, values_in, rule.masks, rule.is_optional, rule.field not in effects.suppresses)
    for field in effects.suppresses:
        if all(rule.field != field for rule in effects.rules):
            yield _Watched(f"suppress {field.name}", field.name, field.texts, False, False, False)
    action = "search in" if effects.masks_forms else "filter on"
    for one in effects.filters_on:
        yield _Watched(f"{action} {one.name}", one.name, one.values_in, False, one.is_optional, False)


def _has_value(rule: _Watched, event: Event) -> bool:
    with contextlib.suppress(BadEventError):  # The step itself fails an event that cannot be read.
        return rule.values_in is not None and any(value not in (None, "") for value in rule.values_in(event))
    return False
