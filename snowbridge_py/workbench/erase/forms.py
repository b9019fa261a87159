"""Works out what the steps on a way have made of each id, by asking the steps' own masking functions."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from msgspec import structs

from snowbridge_py.plan.erasure.sought import Sought
from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import Field, FormMasker, Rewriting, normalised_id
from snowbridge_py.snowplow.person_ids import usual_spellings

_KEEPS_PEOPLE_APART = ("hash", "pseudonymize")
_NUMBER = re.compile("-?[0-9]+")

_Masking = Callable[[str], Set[str]]


@dataclass(frozen=True, repr=False)
class Forms:
    """What one field may hold after some steps. Each list has a set for each id."""

    own: Sequence[Set[str]]
    # The field holds one of these if its value was the copy of another field's, which a rule has masked.
    as_copy: Sequence[Set[str]]
    # A store has these from a time before the later steps were added.
    earlier: Sequence[Set[str]]
    # If there is a text here, it says why the field cannot be matched.
    obstacle: str = ""
    # If `scrub` has masked the field and no rule has since, these are the values that it was given.
    unscrubbed: Sequence[Set[str]] = ()


Stage = dict[Field, Forms]


class Stages:
    def __init__(self, built: Built, fields: Sequence[Field], ids: Sequence[str], old_salts: Sequence[str]) -> None:
        self._built, self._old_salts = built, old_salts
        nothing = [frozenset[str]()] * len(ids)
        as_read = Forms(list(map(usual_spellings, ids)), nothing, nothing)
        self._known: dict[tuple[Step, ...], Stage] = {(): dict.fromkeys(fields, as_read)}

    def after(self, way: tuple[Step, ...]) -> Stage:
        if way not in self._known:
            before = self.after(way[:-1])
            self._known[way] = {field: self._through(way[-1], field, forms) for field, forms in before.items()}
        return self._known[way]

    def _through(self, step: Step, field: Field, forms: Forms) -> Forms:
        if forms.obstacle or not step.effects.may_mask:
            return forms
        if obstacle := self._obstacle(step, field):
            return replace(forms, obstacle=f"step {step.number} ({step.name}){step.of_route} {obstacle}")
        own, as_copy, unscrubbed = forms.own, forms.as_copy, forms.unscrubbed
        earlier = _joined(forms.earlier, forms.own)
        followed = {mask.field for mask in step.effects.masks if mask.with_copies}
        for rewriting in step.effects.rewritings:
            if not rewriting.field:
                continue
            masking = self._masking_by(rewriting)
            if rewriting.field.overlaps(field):
                # A rule sees the value from before it was masked as a copy. One on a part leaves the other parts.
                is_whole = rewriting.is_certain and _letters(rewriting.field) <= _letters(field)
                if unscrubbed:
                    # It also sees the value behind a pseudonym of `scrub`, unless a replay resumed between the two.
                    earlier = _joined(earlier, _masked(own, masking))
                masked = _masked(unscrubbed or own, masking)
                own, unscrubbed = (masked, ()) if is_whole else (_joined(own, masked), unscrubbed)
                as_copy = [frozenset()] * len(own) if is_whole else as_copy
            elif rewriting.field in followed and not Protection(self._way_to(step)).has_rule_on(field):
                as_copy = _joined(as_copy, _masked(_joined(own, as_copy), masking))
        if isinstance(plugin := self._built.plugins[step.transform], FormMasker):
            maskings = list(self._maskings_by(plugin, field))
            if not all(one(value) for values in own for value in values for one in maskings):
                return replace(forms, obstacle=f"step {step.number} ({step.name}){step.of_route} may hide {field.name}")
            own, unscrubbed = _joined(*(_masked(own, one) for one in maskings)), unscrubbed or own
        return Forms(own, as_copy, earlier, unscrubbed=unscrubbed)

    def _way_to(self, step: Step) -> tuple[Step, ...]:
        plan = self._built.plan
        return plan.way(plan.route_named(step.route))[: step.number]

    def _obstacle(self, step: Step, field: Field) -> str:
        effects = step.effects
        if effects.is_opaque:
            return f"runs a script or a program, which may change {field.name}"
        # What `enrich` masks by its form is only the sender's address in a header.
        if effects.masks_forms and not (
            effects.enriches or isinstance(self._built.plugins[step.transform], FormMasker)
        ):
            return f"does not say what it makes of {field.name}"
        known = [one.field for one in effects.rewritings if one.field and one.field.overlaps(field)]
        others = [mask for mask in effects.masks if mask.field not in known or mask.strategy not in _KEEPS_PEOPLE_APART]
        rest = replace(step, transform=replace(step.transform, effects=structs.replace(effects, masks=tuple(others))))
        return f"removes or redacts {field.name}" if Protection([rest]).has_rule_on(field) else ""

    def _masking_by(self, rewriting: Rewriting) -> _Masking:
        functions = [rewriting.apply]
        for salt in self._old_salts if rewriting.with_salt else ():
            assert rewriting.with_salt
            with contextlib.suppress(ValueError):  # The rule cannot have had a salt that it refuses.
                (earlier := rewriting.with_salt(salt))("id")
                functions.append(earlier)
        return lambda value: {function(value) for function in functions} - {""}

    def _maskings_by(self, plugin: FormMasker, field: Field) -> Iterator[_Masking]:
        for salt in (None, *self._old_salts):
            with contextlib.suppress(ValueError):
                yield plugin.masking_of(field, salt)


def _letters(field: Field) -> int:
    """Of two paths that overlap, the one with fewer letters holds the other, however their schemas are spelt."""
    return len(re.sub("[._]", "", field.folded_name))


def _masked(forms: Sequence[Set[str]], masking: _Masking) -> list[Set[str]]:
    return [{new for value in values for new in masking(value)} for values in forms]


def _joined(*lists: Sequence[Set[str]]) -> list[Set[str]]:
    return [set[str]().union(*sets) for sets in zip(*lists, strict=True)]


@dataclass(frozen=True, repr=False)
class Wanted:
    """What to look for in a store whose messages may be at any of some stages."""

    certain: Sought
    # A pseudonym of digits looks like an id. Where one id may stand as two numbers, each may be somebody else's.
    doubtful: Sought
    obstacles: list[str]
    # For each id, this has its certain values in all the fields.
    by_id: list[set[str]]


def wanted_at(stages: Iterable[Stage]) -> Wanted:
    stages = list(stages)
    certain, doubtful = dict[str, frozenset[str]](), dict[str, frozenset[str]]()
    by_id = [set[str]() for _ in next(iter(stages[0].values())).own]
    for field in stages[0]:
        if not (known := [stage[field] for stage in stages if not stage[field].obstacle]):
            continue
        possible = _joined(*(one.own for one in known), *(one.as_copy for one in known))
        sure, unsure = set[str](), set[str]()
        for of_id, values, earlier in zip(by_id, possible, _joined(*(one.earlier for one in known)), strict=True):
            values = set(map(normalised_id, values))
            numbers = set(filter(_NUMBER.fullmatch, values))
            values.update(one for one in map(normalised_id, earlier) if not (numbers and _NUMBER.fullmatch(one)))
            if len(numbers) > 1:
                unsure |= numbers
                values -= numbers
            sure |= values
            of_id |= values
        certain[field.name] = frozenset(sure)
        if unsure:
            doubtful[field.name] = frozenset(unsure)
    obstacles = list(dict.fromkeys(forms.obstacle for stage in stages for forms in stage.values() if forms.obstacle))
    return Wanted(Sought(certain, is_blind=bool(obstacles)), Sought(doubtful), obstacles, by_id)
