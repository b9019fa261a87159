"""Gathers what a sample shows of one route's masking: what leaves, what was copied, and what was damaged."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from snowbridge_py.plan.model import Step
from snowbridge_py.plugin import Message, Purpose
from snowbridge_py.privacy.survey import found_in
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.iglu.settings import RepositoryConfig
from snowbridge_py.support.memo import memoized
from snowbridge_py.workbench.audit.following import MaskedValues, may_hide_unseen, names_masked_fields, unseen_steps
from snowbridge_py.workbench.audit.judging import SORTS, Judge, Sort, worst
from snowbridge_py.workbench.audit.names import has_data_as_key, is_allowed, shown_name
from snowbridge_py.workbench.audit.origin import Origin
from snowbridge_py.workbench.audit.probes import Sighting, Sightings
from snowbridge_py.workbench.audit.validity import Breakage, Validity
from snowbridge_py.workbench.inventory import MAX_FIELDS
from snowbridge_py.workbench.samples import LineOfFile, SameCause
from snowbridge_py.workbench.views import WHOLE, aliases_of, leaves_of, values_of_extras

KeyT = TypeVar("KeyT")

_KEYS = "(a key of an object)"


class MaskingAudit:
    def __init__(
        self, steps: Sequence[Step], repositories: Iterable[RepositoryConfig], purposes: Sequence[Purpose] | None = None
    ) -> None:
        self._judge, self.validity = Judge(steps, purposes), Validity(repositories)
        self._searched = {at: step for at, step in enumerate(steps) if names_masked_fields(step)}
        self.searched_steps, self.unseen_steps = list(self._searched.values()), unseen_steps(steps)
        self._may_hide_unseen = may_hide_unseen(steps[self._judge.start :])
        # What a step gives as JSON of its own is no event, and so has neither schemas nor limits.
        masking = [(at, step.effects) for at, step in enumerate(steps, 1) if step.effects.may_mask]
        self._after_masking = [at for at, effects in reversed(masking) if effects.gives != "JSON"]
        # The messages that have passed these numbers of steps must be shown to `look_at`.
        self.places = {self._judge.start, *self._searched, *self._after_masking}
        self._marks_in_key = memoized(MAX_FIELDS)(lambda name: [mark for mark, _ in found_in(name)])
        self._shown_names: dict[str, str] = {}
        self._sorts: set[tuple[str, Sort]] = set()
        self.aliases: dict[tuple[str, ...], str] = {}
        self.has_allowed_copies = False
        self.opaque = 0  # An output that is neither an event nor JSON can hide a copy.
        # Each key is a masked field and the field that holds its copy.
        self.copies: dict[tuple[str, str], SameCause] = {}
        # Each key is a field and the kind of personal data in that field.
        self.personal: dict[tuple[str, str], SameCause] = {}
        # This has the same for the fields in which the target's mapping is meant to send it.
        self.on_purpose: dict[tuple[str, str], SameCause] = {}
        # Each key is a field that changed as a copy, and the masked field that it copied if that is known.
        self.changed_as_copies: dict[tuple[str, str | None], SameCause] = {}
        self.broken: dict[Breakage, SameCause] = {}
        self.unfollowed: Counter[str] = Counter()

    def look_at(self, place: LineOfFile, seen: Sightings, kept: Sequence[Message]) -> None:
        """Takes all that was made of one input."""
        for event in filter(None, (one.event for messages in seen.values() for one in messages)):
            if len(self.aliases) < MAX_FIELDS:
                self.aliases |= aliases_of(event)
        origin, masked = self._judge.origin(seen[self._judge.start], self.aliases), MaskedValues()
        for at, step in self._searched.items():
            for event in filter(None, (message.original.event for message in seen[at])):
                masked.add(step, event)
        leaving = {text for message in kept for text in self._look_at_output(message, origin, masked)}
        for name, count in masked.unfollowed(origin, leaving if self._may_hide_unseen else None).items():
            self.unfollowed[self.shown(name, origin)] += count
        after = next((seen[at] for at in self._after_masking if any(one.event for one in seen[at])), [])
        for message in after:
            changed = {(self.shown(name, origin), source) for name, source in masked.changed_as_copies(message)}
            _count(self.changed_as_copies, changed, place)
        if after:
            before = [one.original.event for one in seen[self._judge.start] if one.original.event]
            _count(self.broken, self.validity.broken(before, [one.event for one in after if one.event]), place)

    def _look_at_output(self, message: Message, origin: Origin, masked: MaskedValues) -> list[str]:
        """Returns the message's personal texts."""
        leaves = leaves_of(message.data, self.aliases)
        values = {*(one for one in leaves if one[1]), *values_of_extras(message)}
        names = {name for name, _, _ in values}
        if masked and WHOLE in names:
            self.opaque += 1
        keys = names.union(name for name, _, _ in leaves) - BY_NAME.keys()
        if any(has_data_as_key(self.shown(name, origin)) for name in keys):
            self._sorts.add((_KEYS, "not_judged"))
        personal = {(_KEYS, mark) for marks in filter(None, map(self._marks_in_key, keys)) for mark in marks}
        if personal:
            self._sorts.add((_KEYS, "personal"))
        texts, on_purpose = [], set[tuple[str, str]]()
        for (name, text, _), (sort, kinds, is_on_purpose) in self._judge.news_in(values, origin):
            shown = self._shown_names.get(name) or self.shown(name, origin)
            self._sorts.add((shown, sort))
            if kinds:
                (on_purpose if is_on_purpose else personal).update((shown, kind) for kind in kinds)
                texts.append(text)
        copies = set()
        if masked:
            for name, text, _ in (*values, *((_KEYS, key, "") for key in keys)):
                copies.update([(source, self.shown(name, origin)) for source in masked.copied_in(name, text)])
        _count(self.personal, personal, message.receipt)
        _count(self.on_purpose, on_purpose, message.receipt)
        _count(self.copies, copies, message.receipt)
        return texts

    def origin_of(self, data: bytes) -> Origin:
        return self._judge.origin([Sighting(data)], self.aliases)

    def shown(self, name: str, origin: Origin) -> str:
        """Returns the field's name without the keys that are data."""
        if name not in self._shown_names:
            if len(self._shown_names) >= MAX_FIELDS:
                self._shown_names.clear()
            schemas = set(self.aliases.values())
            self._shown_names[name] = name if name in BY_NAME else shown_name(name, origin.personal, schemas)
        return self._shown_names[name]

    @property
    def fields(self) -> dict[Sort, list[str]]:
        """Lists each field that leaves under one sort."""
        sorts: dict[str, Sort] = {}
        for name, sort in sorted(self._sorts):
            sorts[name] = worst([sort, sorts.get(name, sort)])
        return {sort: [name for name in sorts if sorts[name] == sort] for sort in SORTS}

    def allow(self, names: Sequence[str]) -> None:
        """Accepts what was found in the named fields, and in the fields below them."""
        self.personal = {at: one for at, one in self.personal.items() if not is_allowed(at[0], names)}
        self.has_allowed_copies = any(is_allowed(at[1], names) for at in self.copies)
        self.copies = {at: one for at, one in self.copies.items() if not is_allowed(at[1], names)}


def _count(groups: dict[KeyT, SameCause], keys: Iterable[KeyT], place: LineOfFile) -> None:
    for key in sorted(keys, key=str):
        groups.setdefault(key, SameCause(place)).count += 1
