"""The one analysis of what a way's steps do for privacy. The checks, `try`, the defaults and a reload all ask it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from snowbridge_py.plan.model import Plan, Step
from snowbridge_py.plugin import Field, MaskedField, MaskedForm
from snowbridge_py.privacy.fingerprints import FINGERPRINT
from snowbridge_py.privacy.pseudonyms import SHORTEST_SECRET
from snowbridge_py.snowplow.columns import JSON_COLUMNS


class Protection:
    """It does not depend on how the work is divided among the steps, but their order can matter."""

    def __init__(self, steps: Iterable[Step]) -> None:
        effects = [step.effects for step in steps]
        self.masks: list[MaskedField] = []
        self.forms: list[MaskedForm] = []
        self._keep_lists: list[tuple[Field, ...]] = []
        self._followed: list[MaskedField] = []
        for one in effects:
            for mask in one.masks:
                if self._is_unlisted(mask.field):
                    continue
                if mask.with_copies:  # A rule finds the copies of only as much of a value as is left for it.
                    own = () if mask.is_vouched_for else ("as the catalogue says",)
                    self._followed.append(replace(mask, limits=mask.limits.union(own, self._changes_to(mask.field))))
                self.masks.append(mask)
            self.forms += one.masks_forms
            if one.keeps_only is not None:
                self._keep_lists.append(one.keeps_only)
        self.suppressed = [field for one in effects for field in one.suppresses]
        self._lookups = {(field, one.suppression_list) for one in effects for field in one.suppresses}
        self._conditions = {condition for one in effects for condition in one.conditions}
        # A fingerprint that an earlier step made anew still covers what a later step masks.
        self._leaves_fingerprint = any(one.masks and not _covers(list(one.masks), FINGERPRINT) for one in effects)
        self._salt_sizes = [size for one in effects for size in one.salt_sizes]
        self._short_salts = sum(size < SHORTEST_SECRET for size in self._salt_sizes)
        self.is_opaque = any(one.is_opaque for one in effects)
        self.may_mask = any(one.may_mask for one in effects)

    @property
    def guards_people(self) -> bool:
        return self.may_mask or bool(self.suppressed or self._conditions)

    def removes(self, field: Field) -> bool:
        """Whether nothing is left of the field."""
        emptying = [mask for mask in self.masks if mask.strategy == "remove"]
        return self._is_unlisted(field) or _covers(emptying, field)

    def has_rule_on(self, field: Field) -> bool:
        """Whether a rule or a list of fields to keep takes anything of the field."""
        return any(_meet(mask.field, field) for mask in self.masks) or not all(
            _lists(listed, field) for listed in self._keep_lists
        )

    def may_hide(self, field: Field) -> bool:
        """Whether some of the field's values are known to be masked or removed."""
        return self.has_rule_on(field) or any(_reaches(form, field) for form in self.forms)

    def may_mask_plain_words_in(self, field: Field) -> bool:
        has_pattern = any(form.may_be_any_text and _reaches(form, field) for form in self.forms)
        return has_pattern or any(_meet(mask.field, field) for mask in self.masks)

    def lost_since(self, earlier: "Protection") -> Iterator[str]:
        """Each thing that `earlier` kept from leaving, and that would leave now."""
        for mask in earlier.masks:
            if not (self._is_unlisted(mask.field) or _covers(self.masks, mask.field, mask.limits)):
                yield f"{mask.field.name} would no longer be masked as fully"
        for mask in earlier._followed:
            if not _covers(self._followed, mask.field, mask.limits):
                yield f"the copies of {mask.field.name} would no longer be masked as fully"
        yield from self._no_longer_removed(earlier)
        for name in _undescribed(earlier.forms) - _undescribed(self.forms):
            yield f"{name} would no longer be masked"
        for form in earlier.forms:
            if form.is_described and not any(_is_as_wide(one, form) for one in self.forms):
                yield f"{form.name} would no longer be masked in all the same fields"
        for field, _ in earlier._lookups - self._lookups:
            yield f"the people of a list would no longer be suppressed by {field.name}"
        if self._leaves_fingerprint and _covers(earlier.masks, FINGERPRINT) and not earlier._leaves_fingerprint:
            yield "a step would mask without replacing event_fingerprint"
        if earlier.may_mask and self._salt_sizes.count(0) > earlier._salt_sizes.count(0):
            yield "more would be hashed without a salt"
        elif self._short_salts > earlier._short_salts and max(earlier._salt_sizes, default=0) >= SHORTEST_SECRET:
            yield f"a salt would have under {SHORTEST_SECRET} bytes"
        for condition in sorted(earlier._conditions - self._conditions):
            yield f"events would pass without this: {condition}"
        if earlier.is_opaque and not self.is_opaque:
            yield "no script or program that may mask would be left"

    def _changes_to(self, field: Field) -> set[str]:
        """An earlier rule that has followed the copies of the same values is not among these changes."""
        masks = [mask for mask in self.masks if not (mask.with_copies and mask.field.overlaps(field))]
        changes = {f"a rule on {mask.field.folded_name}" for mask in masks if _meet(mask.field, field)}
        for form in self.forms:
            if _reaches(form, field):
                changes.add(f"{form.name} in {sorted(form.only)} and outside {sorted(form.spared)}")
        for listed in self._keep_lists:
            if not _lists(listed, field):
                changes.add(f"only {sorted(kept.folded_name for kept in listed if _meet(kept, field))} are kept")
        return changes

    def _is_unlisted(self, field: Field) -> bool:
        return any(not any(_meet(kept, field) for kept in listed) for listed in self._keep_lists)

    def _no_longer_removed(self, earlier: "Protection") -> Iterator[str]:
        """For each earlier list, some list must now let nothing more pass unmasked."""
        for old in earlier._keep_lists:
            additions = [
                [field for field in listed if not (_lists(old, field) or self._hides_all_of(field))]
                for listed in self._keep_lists
            ]
            if not additions:
                yield "the fields that are not listed would no longer be removed"
            for field in min(additions, key=len, default=[]):
                yield f"{field.name} would no longer be removed"

    def _hides_all_of(self, field: Field) -> bool:
        return self._is_unlisted(field) or _covers(self.masks, field)


def treats_as_personal(plan: Plan, field: Field) -> bool:
    """A list of fields to keep says only what one receiver needs, so it counts only if no route lets the field out."""
    ways = [Protection(plan.way(route)) for route in plan.routes or [None]]
    return any(way.may_mask_plain_words_in(field) for way in ways) or all(way.removes(field) for way in ways)


def _reaches(form: MaskedForm, field: Field) -> bool:
    """`only` has every spelling of its paths, and one of them may lie above or below the field."""
    paths = (Field(name, None, name) for name in form.only)
    is_listed = field.folded_name in form.only if field.column else any(map(field.overlaps, paths))
    return form.is_described and not _spares(form, field) and (is_listed or not form.only)


def _spares(form: MaskedForm, field: Field) -> bool:
    """The field or what holds it is spared. A still shorter path may be a vendor's name, which spares nothing."""
    names = [spelling.removesuffix(".") for spelling in _spellings(field)]
    return not form.spared.isdisjoint([*names, *(name.rpartition(".")[0] for name in names)])


def _is_as_wide(new: MaskedForm, old: MaskedForm) -> bool:
    return new.name == old.name and new.spared <= old.spared and (not new.only or frozenset() < old.only <= new.only)


def _lists(listed: tuple[Field, ...], field: Field) -> bool:
    has_all_entities = not field.column and {kept.column for kept in listed}.issuperset(JSON_COLUMNS)
    return has_all_entities or any(_holds(kept, field) for kept in listed)


def _covers(masks: list[MaskedField], field: Field, limits: frozenset[str] = frozenset()) -> bool:
    """Only the same name counts, since another spelling or a shorter path may name no schema at all."""
    return any(mask.field == field and mask.limits <= limits for mask in masks)


def _holds(whole: Field, part: Field) -> bool:
    """A path may name an entity in any of the three JSON columns, so no one column holds it."""
    if whole.column or part.column:
        return whole.column is part.column
    pairs = [(one, f"{part.folded_name}.") for one in _spellings(whole)]
    pairs += [(f"{whole.folded_name}.", one) for one in _spellings(part)]
    return any(longer.startswith(shorter) for shorter, longer in pairs)


def _meet(kept: Field, field: Field) -> bool:
    columns = {kept.column, field.column}
    return kept.overlaps(field) or (None in columns and not columns.isdisjoint(JSON_COLUMNS))


def _spellings(path: Field) -> list[str]:
    """The parts of a schema's name may be joined by `_`, and nothing says where that name ends."""
    return [f"{path.folded_name.replace('.', '_', count)}." for count in range(path.folded_name.count(".") + 1)]


def _undescribed(forms: list[MaskedForm]) -> Counter[str]:
    return Counter(form.name for form in forms if not form.is_described)
