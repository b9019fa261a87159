"""Finds the silent leaks of a config: a rule that matches nothing, a copy, and personal data that nothing masks."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plan.model import Built, Planned, Route, Step
from snowbridge_py.plugin import BadEventError, Message, NoSettings, Transform
from snowbridge_py.privacy.copies import Copies, can_have_copies
from snowbridge_py.privacy.originals import original_event
from snowbridge_py.privacy.survey import marks_of, without_values
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.event import Event
from snowbridge_py.support.spelling import nearest
from snowbridge_py.workbench.inventory import MAX_FIELDS
from snowbridge_py.workbench.rehearsal import Rehearsal
from snowbridge_py.workbench.samples import LineOfFile, SameCause
from snowbridge_py.workbench.views import (
    TYPED_COLUMNS,
    WHOLE,
    Aliases,
    View,
    aliases_of,
    as_event,
    view_of_event,
    view_of_extras,
)

_KEYS = "(a key of an object)"


class AsTsv(Transform[NoSettings]):
    """Shows the event that a step at this place would get, even if the data is JSON by then."""

    def apply(self, message: Message) -> Message:
        return message.with_event(original_event(message), "tsv")


@dataclass
class Unmatched:
    step: int
    rule: str
    masks: bool
    field_occurs: bool | None = None  # None means that the rule's field cannot be read from the step's input.
    nearest: str | None = None


class MaskingAudit(contextlib.ExitStack):
    def __init__(self, built: Built, route: Route) -> None:
        super().__init__()
        self._steps = steps = built.plan.way(route)
        self._audited = [at for at, step in enumerate(steps) if _names_fields(step)]
        # A step that finds personal data by its form is in neither list, because what it misses shows in the output.
        masking = [one for one in steps if one.effects.is_opaque or one.effects.masks or one.effects.keeps_only]
        self.searched_steps = [step for step in masking if _names_fields(step)]
        self.unseen_steps = [step for step in masking if not _names_fields(step)]
        # The steps before an audited step run a second time, to show what the audited step is given.
        as_tsv = Planned("as TSV", AsTsv)
        built = replace(built, plugins={**built.plugins, as_tsv: as_tsv.build()})
        self._before = [
            self.enter_context(Rehearsal(built, [*steps[:at], Step(as_tsv, at + 1)] if at else [], route))
            for at in self._audited
        ]
        self._names: defaultdict[int, set[str]] = defaultdict(set)
        self._occurring: set[tuple[int, str]] = set()
        self._masked: defaultdict[LineOfFile, list[tuple[str, Copies]]] = defaultdict(list)
        self.opaque = 0  # An output that is neither an event nor JSON can hide a copy.
        self.aliases: dict[tuple[str, ...], str] = {}
        # Each key is a masked field and the field that holds its copy.
        self.copies: dict[tuple[str, str], SameCause] = {}
        # Each key is a field and the kind of personal data in that field.
        self.personal: dict[tuple[str, str], SameCause] = {}

    async def look_at_input(self, messages: list[Message]) -> None:
        self._masked.clear()
        for at, before in zip(self._audited, self._before, strict=True):
            for message in (await before.run(messages)).kept:
                if event := as_event(message.data):
                    self.aliases |= aliases_of(event)
                    self._look_at_event(at, message.receipt, event)

    def _look_at_event(self, at: int, place: LineOfFile, event: Event) -> None:
        if len(self._names[at]) < MAX_FIELDS:
            self._names[at].update(view_of_event(event))
        for rule in self._steps[at].effects.rules:
            with contextlib.suppress(BadEventError):  # The step itself fails an event that cannot be read.
                if rule.field and (texts := rule.field.texts(event)):
                    self._occurring.add((at, rule.label))
                    if rule.masks and can_have_copies(rule.field):
                        copies = Copies([(text, "", rule.field.name) for text in texts])
                        self._masked[place].append((rule.field.name, copies))

    def look_at_output(self, message: Message, view: View) -> None:
        if WHOLE in view and self._masked[message.receipt]:
            self.opaque += 1
        keys = [name for name in view if name not in BY_NAME]
        fields = view | view_of_extras(message) | {_KEYS: keys}
        marks = {(name, mark) for name, values in fields.items() for text in values for mark in marks_of(text, name)}
        for name, mark in sorted(marks):
            self.personal.setdefault((without_values(name), mark), SameCause(message.receipt)).count += 1
        found = {
            (masked, name)
            for masked, copies in self._masked[message.receipt]
            for name, values in fields.items()
            if name not in TYPED_COLUMNS and _holds_copy(copies, name, values)
        }
        for masked, name in sorted(found):
            self.copies.setdefault((masked, without_values(name)), SameCause(message.receipt)).count += 1

    def unmatched(self, tallies: list[Tally]) -> list[Unmatched]:
        found = []
        for at, step in enumerate(self._steps):
            for rule in step.effects.rules:
                if not (tallies[at].counts.get(rule.label) or rule.is_optional):
                    occurs = (at, rule.label) in self._occurring if rule.field else None
                    hint = nearest(rule.field.name, self._names[at], cutoff=0) if rule.field and not occurs else None
                    found.append(Unmatched(step.number, rule.label, rule.masks, occurs, hint))
        return found

    def allow(self, names: Iterable[str]) -> None:
        """Forgets what was found in the named fields, and in the fields below them."""
        allowed = tuple(f"{name.casefold()}." for name in names)
        self.personal = {at: one for at, one in self.personal.items() if not f"{at[0].casefold()}.".startswith(allowed)}
        self.copies = {at: one for at, one in self.copies.items() if not f"{at[1].casefold()}.".startswith(allowed)}

    def aliases_for(self, data: bytes) -> Aliases:
        if len(self.aliases) < MAX_FIELDS and (event := as_event(data)):
            self.aliases |= aliases_of(event)
        return self.aliases


def _names_fields(step: Step) -> bool:
    return any(rule.field for rule in step.effects.rules)


def _holds_copy(copies: Copies, name: str, values: list[str]) -> bool:
    with contextlib.suppress(BadEventError):  # `marks_of` reports a text that is encoded too often to be searched.
        return any(copies.rewrite(text, name) != text for text in values)
    return False
