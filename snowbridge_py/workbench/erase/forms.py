"""Works out what the steps on a way have made of each id, by asking the steps' own masking functions."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from msgspec import structs

from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import Field, FormMasker, MaskedField, Rewriting, normalised_id
from snowbridge_py.privacy.copies import is_followed
from snowbridge_py.snowplow.event import Masked
from snowbridge_py.snowplow.person_ids import usual_spellings

_KEEPS_PEOPLE_APART = ("hash", "pseudonymize")
_NUMBER = re.compile("-?[0-9]+")
# An id of digits is never the copy of what these fields hold.
_HOLDS_NO_NUMBER = re.compile(r"(refr_)?domain_(userid|sessionid)|network_userid|user_ipaddress|useragent|.*mail\w*")

Way = tuple[Step, ...]
_Masking = Callable[[str], Set[str]]
# This has some values for each id of the list. Tuples take a quarter of the memory of sets.
_ById = Sequence[tuple[str, ...]]


@dataclass(frozen=True, repr=False)
class Forms:
    """What one field may hold after some steps."""

    own: _ById
    # The field holds one of these if its value was the copy of another field's, which a rule has masked.
    as_copy: _ById
    # A store has these from a time before the later steps were added.
    earlier: _ById
    # These stand in the place of anybody's id, if it was the copy of a redacted value.
    blanks: frozenset[str] = frozenset()
    has_own_rule: bool = False
    # If there is a text here, it says why the field cannot be matched.
    obstacle: str = ""
    # If `scrub` has masked the field, these are the values that a later rule may be given.
    unscrubbed: _ById = ()


Stage = dict[Field, Forms]


class Stages:
    def __init__(self, built: Built, fields: Sequence[Field], ids: Sequence[str], old_salts: Sequence[str]) -> None:
        self._built, self._old_salts = built, old_salts
        self._nothing: _ById = [()] * len(ids)
        as_read = Forms([tuple(usual_spellings(one)) for one in ids], self._nothing, self._nothing)
        self._known: dict[Way, Stage] = {(): dict.fromkeys(fields, as_read)}
        self._wanted: dict[frozenset[int], Wanted] = {}

    def after(self, way: Way) -> Stage:
        if way not in self._known:
            stage = self.after(way[:-1])
            if way[-1].effects.may_mask:
                stage = {field: self._through(way, field, forms) for field, forms in stage.items()}
            self._known[way] = stage
        return self._known[way]

    def wanted_after(self, ways: Iterable[Way]) -> "Wanted":
        stages = {id(stage): stage for stage in map(self.after, ways)}
        if (key := frozenset(stages)) not in self._wanted:
            self._wanted[key] = _wanted_at(list(stages.values()))
        return self._wanted[key]

    def _through(self, way: Way, field: Field, forms: Forms) -> Forms:
        """Takes the forms before the way's last step."""
        step = way[-1]
        place = f"step {step.number} ({step.name}){step.of_route}"
        if forms.obstacle or (obstacle := self._obstacle(step, field)):
            return forms if forms.obstacle else replace(forms, obstacle=f"{place} {obstacle}")
        own, unscrubbed, is_ruled = forms.own, forms.unscrubbed, False
        earlier = _joined(forms.earlier, own)
        for rewriting in step.effects.rewritings:
            if rewriting.field and rewriting.field.overlaps(field):
                masking = self._masking_by(rewriting)
                if unscrubbed:
                    # A rule sees the value behind a pseudonym of `scrub`, unless a replay resumed between the two.
                    earlier = _joined(earlier, _masked(own, masking))
                masked = _masked(unscrubbed or own, masking)
                # A rule on a part of the field leaves the other parts as they are.
                is_whole = rewriting.is_certain and _letters(rewriting.field) <= _letters(field)
                if is_whole and unscrubbed:  # A later rule can still see behind a result that equals that of `scrub`.
                    triples = zip(masked, own, unscrubbed, strict=True)
                    unscrubbed = [new if set(new).isdisjoint(old) else new + behind for new, old, behind in triples]
                own, is_ruled = masked if is_whole else _joined(own, masked), is_ruled or is_whole
        if is_ruled:  # A rule sees the value from before it was masked as a copy.
            after = Forms(own, self._nothing, self._nothing, has_own_rule=True, unscrubbed=unscrubbed)
        else:
            after = replace(self._as_a_copy(way, field, forms), own=own)
        if isinstance(plugin := self._built.plugins[step.transform], FormMasker):
            maskings = list(self._maskings_by(plugin, field))
            if not all(masking(value) for masking in maskings for values in own for value in values):
                return replace(forms, obstacle=f"{place} may hide {field.name}")
            after = replace(
                after, own=_joined(*(_masked(own, masking) for masking in maskings)), unscrubbed=unscrubbed or own
            )
        return replace(after, earlier=earlier)

    def _as_a_copy(self, way: Way, field: Field, forms: Forms) -> Forms:
        """Adds what the last step's rules on other fields may make of the field's value."""
        effects, as_copy, blanks = way[-1].effects, forms.as_copy, forms.blanks
        before = Protection(way[:-1])
        for mask in effects.masks:
            if not mask.with_copies or mask.field.overlaps(field):
                continue
            # A masked value can only be the copy of another that was masked too.
            may_be_equal = not forms.has_own_rule or before.has_rule_on(mask.field)
            sources = [forms.own, as_copy, forms.unscrubbed] if may_be_equal else [self._nothing]
            # If `scrub` has masked the other field, its copies get what the rule makes of the value behind that.
            sources += [forms.earlier] if before.forms and before.may_hide(mask.field) else []
            copies = _masked(_joined(*sources), partial(_if_followed, mask))
            blanks |= {mask.replacement} if mask.replacement and any(copies) else set()
            for rewriting in [one for one in effects.rewritings if one.field == mask.field]:
                as_copy = _joined(as_copy, _masked(copies, self._masking_by(rewriting)))
        return replace(forms, as_copy=as_copy, blanks=blanks)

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


def _if_followed(mask: MaskedField, value: str) -> Set[str]:
    can_be_held = not (_NUMBER.fullmatch(value) and _HOLDS_NO_NUMBER.fullmatch(mask.field.folded_name))
    return {value} if can_be_held and is_followed(Masked(value, "", mask.field.name, mask.is_vouched_for)) else set()


def _masked(forms: _ById, masking: _Masking) -> _ById:
    return [tuple(set[str]().union(*results)) for results in (map(masking, values) for values in forms)]


def _joined(*lists: _ById) -> _ById:
    filled = [one for one in lists if any(one)]
    return (
        [tuple(set[str]().union(*each)) for each in zip(*filled, strict=True)] if filled[1:] else (filled or lists)[0]
    )


@dataclass(frozen=True, repr=False)
class Wanted:
    """What to look for in a store whose messages may be at any of some stages."""

    certain: dict[str, frozenset[str]]
    # A pseudonym of digits looks like an id. Where one id may stand as two numbers, each may be somebody else's.
    doubtful: dict[str, frozenset[str]]
    obstacles: list[str]
    # This has each id's certain values in all the fields.
    by_id: _ById


def _wanted_at(stages: Sequence[Stage]) -> Wanted:
    certain, doubtful, by_field = dict[str, frozenset[str]](), dict[str, frozenset[str]](), list[_ById]()
    for field in stages[0]:
        if not (known := [stage[field] for stage in stages if not stage[field].obstacle]):
            continue
        possible = _joined(*(one.own for one in known), *(one.as_copy for one in known))
        sure, unsure = list[tuple[str, ...]](), {normalised_id(blank) for one in known for blank in one.blanks}
        for now, earlier in zip(possible, _joined(*(one.earlier for one in known)), strict=True):
            values = set(map(normalised_id, now))
            numbers = set(filter(_NUMBER.fullmatch, values))
            values.update(one for one in map(normalised_id, earlier) if not (numbers and _NUMBER.fullmatch(one)))
            if len(numbers) > 1:
                unsure |= numbers
                values -= numbers
            sure.append(tuple(values))
        by_field.append(sure)
        certain[field.name] = frozenset(chain.from_iterable(sure))
        doubtful |= {field.name: frozenset(unsure)} if unsure else {}
    obstacles = list(dict.fromkeys(forms.obstacle for stage in stages for forms in stage.values() if forms.obstacle))
    return Wanted(certain, doubtful, obstacles, _joined(*by_field) if by_field else [])
