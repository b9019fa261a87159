"""Sorts each value that leaves on a route into personal, not judged, masked and safe."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from snowbridge_py.plan.model import Step
from snowbridge_py.plugin import Purpose
from snowbridge_py.privacy.identities import SHORTEST_COPY
from snowbridge_py.workbench.audit.coverage import Coverage
from snowbridge_py.workbench.audit.looks import Look, is_like_a_pseudonym, look_of
from snowbridge_py.workbench.audit.origin import Origin, plain
from snowbridge_py.workbench.audit.probes import Sighting
from snowbridge_py.workbench.views import Aliases, IntegerText, Value

Sort = Literal["personal", "not_judged", "masked", "safe"]
# A field whose values differ takes the first of their sorts.
SORTS: tuple[Sort, ...] = ("personal", "not_judged", "masked", "safe")


class Judgement(NamedTuple):
    sort: Sort
    # A personal value has kinds, such as "e-mail" or "identifier".
    kinds: tuple[str, ...] = ()
    is_on_purpose: bool = False


_NOT_JUDGED, _MASKED, _SAFE = Judgement("not_judged"), Judgement("masked"), Judgement("safe")
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 50_000, 1000


class Judge:
    def __init__(self, steps: Sequence[Step], purposes: Sequence[Purpose] | None = None) -> None:
        """A target that has `purposes` maps each event, and so moves values as a script after the last step would."""
        self._purposes, self._is_mapped = purposes or (), purposes is not None
        effects = [step.effects for step in steps]
        enriched = max((at + 1 for at, one in enumerate(effects) if one.enriches), default=0)
        # The origin is what has passed this many steps: the last unmasked message, or else the first that is an event.
        self.start = max(next((at for at, one in enumerate(effects) if one.may_mask), 0), enriched)
        scripts = [at for at, one in enumerate(effects) if one.is_opaque and at >= self.start]
        scripts += [len(steps)] if self._is_mapped else []
        self._has_script, self._may_mask = bool(scripts), any(one.may_mask for one in effects)
        self._makes_digits = any(one.masks or one.masks_forms for one in effects)
        self._masked_earlier, self._masked = Coverage(steps[: self.start]), Coverage(steps)
        self._masked_for_good = Coverage(steps[scripts[-1] + 1 :] if scripts else steps)
        # These values are not personal in any event, unless a script has moved them.
        self._harmless: set[Value] = set()

    def origin(self, messages: Sequence[Sighting], aliases: Aliases) -> Origin:
        return Origin([one.original for one in messages], aliases, self._masked_earlier, self._harmless)

    def news_in(self, values: set[Value], origin: Origin) -> Iterator[tuple[Value, Judgement]]:
        """Leaves out each value that an earlier call has yielded, if it cannot be judged otherwise this time."""
        if len(self._harmless) > _MOST_REMEMBERED:
            self._harmless.clear()
        known = self._harmless & values
        for value in values - (known & origin.values if self._has_script else known):
            look = look_of(value)
            yield value, (judgement := self._judge(value, look, origin))
            is_plain = not (look.category or look.findings) and len(value[1]) <= _LONGEST_REMEMBERED
            is_unmoved = value in origin.values if self._has_script else not _is_extra(value)
            if is_plain and is_unmoved and judgement.sort in ("safe", "not_judged"):
                self._harmless.add(value)

    def judge(self, value: Value, origin: Origin) -> Judgement:
        return self._judge(value, look_of(value), origin)

    def _judge(self, value: Value, look: Look, origin: Origin) -> Judgement:
        judgement = self._judge_by_look(value, look, origin)
        for path, kind, is_hashed in self._purposes:
            if f"{value[0]}.".startswith(f"{path}.") and (is_hashed or judgement.sort != "masked"):
                kinds = (f"{kind} (hashed, and can be matched)",) if is_hashed else judgement.kinds or (kind,)
                return Judgement("personal", kinds, is_on_purpose=True)
        return judgement

    def _judge_by_look(self, value: Value, look: Look, origin: Origin) -> Judgement:
        name, text, _ = value
        if look.is_masked or self._masked_for_good.covers(name, text):
            return _MASKED
        if self._may_mask and look.is_like_a_pseudonym and text in origin.bare_fingerprints:
            return Judgement("personal", ("guessable fingerprint",))
        if look.findings and (marks := {mark for mark, one in look.findings if not self._is_pseudonym(one, origin)}):
            return Judgement("personal", tuple(sorted(marks)))
        # Only a script moves a value to another field, but many steps set the key, the headers and the attributes.
        # A field equals a small number by chance, as a quantity of 1 equals the id of the first user.
        is_small_number = len(plain(text)) < SHORTEST_COPY and text.lstrip("-").isdigit()
        may_be_moved = _is_extra(value) or (self._has_script and not is_small_number)
        if may_be_moved and (kind := origin.kind_if_moved(value)):
            return Judgement("personal", (kind,))
        if self._has_script and self._masked.covers(name, text):
            return _MASKED
        if look.is_safe:
            return _SAFE
        is_a_mapped_number = self._is_mapped and type(text) is IntegerText  # A mapping turns times into new digits.
        if look.is_like_a_pseudonym and not is_a_mapped_number and self._is_pseudonym(text, origin):
            return _MASKED
        if not look.category or (self._has_script and origin.lacks(text)):
            return _NOT_JUDGED
        return Judgement("personal", (look.category,))

    def _is_pseudonym(self, text: str, origin: Origin) -> bool:
        """New digits prove nothing on a route where only scripts could have made them."""
        is_number = len(text) < 32 and text.removeprefix("-").isdigit()
        return is_like_a_pseudonym(text) and (self._makes_digits or not is_number) and origin.lacks_even_inside(text)


def _is_extra(value: Value) -> bool:
    return value[0].startswith("(")


def worst(sorts: Iterable[Sort]) -> Sort:
    return min(sorts, key=SORTS.index)
