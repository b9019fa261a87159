"""The one analysis of what a way's steps do for privacy. The checks, `try`, the defaults and a reload all ask it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from snowbridge_py.plan.model import Step
from snowbridge_py.plugin import Field, MaskedField, MaskedForm
from snowbridge_py.snowplow.columns import JSON_COLUMNS


class Protection:
    """It does not depend on how the work is divided among the steps."""

    def __init__(self, steps: Iterable[Step]) -> None:
        effects = [step.effects for step in steps]
        self.masks: list[MaskedField] = []
        self._keep_lists: list[tuple[Field, ...]] = []
        for one in effects:
            # A rule finds no copies of a value that an earlier step has removed.
            self.masks += [mask for mask in one.masks if not self._is_unlisted(mask.field)]
            if one.keeps_only is not None:
                self._keep_lists.append(one.keeps_only)
        self.forms = [form for one in effects for form in one.masks_forms]
        self.suppressed = [field for one in effects for field in one.suppresses]
        self.is_opaque = any(one.is_opaque for one in effects)
        self.may_mask = any(one.may_mask for one in effects)

    @property
    def guards_people(self) -> bool:
        return self.may_mask or bool(self.suppressed)

    def removes(self, field: Field) -> bool:
        """Whether nothing is left of the field."""
        emptying = [mask for mask in self.masks if mask.strategy == "remove"]
        return self._is_unlisted(field) or _covers(emptying, field)

    def may_hide(self, field: Field) -> bool:
        """Whether some of the field's values are known to be masked or removed."""
        is_searched = any(form.is_described and field.folded_name not in form.spared for form in self.forms)
        return is_searched or self.removes(field) or any(mask.field.overlaps(field) for mask in self.masks)

    def lost_since(self, earlier: "Protection") -> Iterator[str]:
        """Each thing that `earlier` kept from leaving, and that would leave now."""
        followed = [mask for mask in self.masks if mask.with_copies]
        for mask in earlier.masks:
            if not (self._is_unlisted(mask.field) or _covers(self.masks, mask.field, mask.limits)):
                yield f"{mask.field.name} would no longer be masked"
            elif mask.with_copies and not _covers(followed, mask.field, mask.limits):
                yield f"the copies of {mask.field.name} would no longer be masked"
        yield from self._no_longer_removed(earlier)
        for name in _undescribed(earlier.forms) - _undescribed(self.forms):
            yield f"{name} would no longer be masked"
        for form in earlier.forms:
            if form.is_described and not any(one.name == form.name and one.spared <= form.spared for one in self.forms):
                yield f"{form.name} would no longer be masked in all the same fields"
        for field in Counter(earlier.suppressed) - Counter(self.suppressed):
            yield f"people would no longer be suppressed by {field.name}"
        if earlier.is_opaque and not self.is_opaque:
            yield "no script or program that may mask would be left"

    def _is_unlisted(self, field: Field) -> bool:
        return any(not any(_meet(kept, field) for kept in listed) for listed in self._keep_lists)

    def _no_longer_removed(self, earlier: "Protection") -> Iterator[str]:
        if earlier._keep_lists and not self._keep_lists:
            yield "the fields that are not listed would no longer be removed"
        for field in (field for listed in self._keep_lists for field in listed):
            passed_before = all(any(_holds(kept, field) for kept in listed) for listed in earlier._keep_lists)
            if not (passed_before or self._is_unlisted(field) or _covers(self.masks, field)):
                yield f"{field.name} would no longer be removed"


def _covers(masks: list[MaskedField], field: Field, limits: frozenset[str] = frozenset()) -> bool:
    return any(_holds(mask.field, field) and mask.limits <= limits for mask in masks)


def _holds(whole: Field, part: Field) -> bool:
    """A path may name an entity in any of the three JSON columns, so no one column holds it."""
    return whole.overlaps(part) and _letters(whole) <= _letters(part)


def _meet(kept: Field, field: Field) -> bool:
    columns = {kept.column, field.column}
    return kept.overlaps(field) or (None in columns and not columns.isdisjoint(JSON_COLUMNS))


def _letters(field: Field) -> int:
    return len(field.folded_name.replace(".", "").replace("_", ""))


def _undescribed(forms: list[MaskedForm]) -> Counter[str]:
    return Counter(form.name for form in forms if not form.is_described)
