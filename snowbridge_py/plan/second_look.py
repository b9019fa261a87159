"""Applies today's lists of suppressed people to a message that passed its steps some time ago."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import BadEventError, Field, MaskedField, Suppressor
from snowbridge_py.privacy.identities import SHORTEST_COPY
from snowbridge_py.privacy.pseudonyms import ADDRESS_DOMAIN
from snowbridge_py.snowplow.entities import decode_exactly, without_half_pairs
from snowbridge_py.snowplow.event import Event, has_all_columns
from snowbridge_py.snowplow.json_values import checked_object
from snowbridge_py.snowplow.masking import REDACTED

_Reader = Callable[[Field], list[str]]

_NULL = re.compile(rb"(?<=[:,\[])\s*+null(?=\s*[,\]}])")


class _Lookup(NamedTuple):
    field: Field
    suppressor: Suppressor | None
    # No later step may have changed or removed the field, except as a copy.
    is_intact: bool
    # A pseudonym that is made of digits may be the id of somebody else.
    has_other_digits: bool


class SecondLook:
    def __init__(self, built: Built, passed: Sequence[Step], way: Sequence[Step], ahead: Sequence[Step] = ()) -> None:
        """The messages have been through `passed`, may have been through all of `way`, and have `ahead` before them."""
        self._lookups = [lookup for step in passed for lookup in _lookups_of(built, step, way)]
        followed = [mask for mask in Protection(way).masks if mask.with_copies]
        self._followed = [mask.field for mask in followed]
        self._pseudonymized = [mask.field for mask in followed if mask.strategy == "pseudonymize"]
        self._looked_up = Protection([*passed, *ahead]).suppressed
        # An e-mail address of which a copy is a part gets a replacement of its own, which stands in no masked field.
        self._for_an_address = re.compile("|".join(map(_look_of_a_masked_address, followed)) or "(?!)")
        self._removes_copies = any(mask.strategy == "remove" for mask in followed)
        self._has_lost_replacements = any(
            Protection(passed[at + 1 :]).may_hide(mask.field)
            for at, step in enumerate(passed)
            for mask in step.effects.masks
            if mask.with_copies
        )

    def __bool__(self) -> bool:
        return bool(self._lookups)

    def renewed_ns(self) -> int:
        return max((one.suppressor.renewed_ns() for one in self._lookups if one.suppressor), default=0)

    def is_listed(self, data: bytes) -> bool:
        """It blocks. Raises RetryLaterError."""
        with contextlib.suppress(BadEventError):
            read = _reader(data)
            for field, suppressor, _, has_other_digits in self._lookups:
                values = [value for value in read(field) if not (has_other_digits and value.lstrip("-").isdigit())]
                listed = set(filter(suppressor.lists, values)) if suppressor else set()
                # The field may hold the pseudonym of another field, as its copy.
                if listed and listed.difference(*map(read, self._pseudonymized)):
                    return True
        return False

    def unreadable_field(self, data: bytes) -> Field | None:
        """Returns a field that might have named a listed person, and whose value the message no longer shows."""
        if doubtful := [one.field for one in self._lookups if not (one.suppressor and one.is_intact)]:
            return doubtful[0]
        if not self._looked_up:
            return None
        try:
            read = _reader(data)
            replacements = [text for field in self._followed for text in read(field) if len(text) >= SHORTEST_COPY]
            as_copies = (
                one
                for one in self._looked_up
                for text in read(one)
                if self._has_lost_replacements
                or self._for_an_address.search(text)
                or any(map(text.__contains__, replacements))
            )
            emptied = (one for one in self._looked_up if self._followed and self._may_be_emptied(one, data, read))
            return next(as_copies, None) or next(emptied, None)
        except BadEventError:  # A step that is still ahead judges such a message itself.
            return self._lookups[0].field if self._lookups else None

    def _may_be_emptied(self, field: Field, data: bytes, read: _Reader) -> bool:
        """An empty replacement leaves no trace. A copy that is a number becomes null, which a field does not show."""
        if self._removes_copies or field.column:
            return self._removes_copies
        return len(_reader(_NULL.sub(b"true", data))(field)) > len(read(field))


def _lookups_of(built: Built, step: Step, way: Sequence[Step]) -> Iterator[_Lookup]:
    plugin, after = built.plugins.get(step.transform), [one for one in way if one.number > step.number]
    later = Protection(after)
    for field in step.effects.suppresses:
        is_intact = not (later.is_opaque or later.may_hide(field))
        by_rule = any(mask.strategy == "pseudonymize" and mask.field.overlaps(field) for mask in later.masks)
        permuting = [one for one in after if one.effects.permutes_digits and one.effects.permutes_digits(field)]
        suppressor = plugin if isinstance(plugin, Suppressor) else None
        yield _Lookup(field, suppressor, is_intact, by_rule or Protection(permuting).may_hide(field))


def _look_of_a_masked_address(mask: MaskedField) -> str:
    looks = {"hash": "[0-9a-f]{32}", "pseudonymize": re.escape(ADDRESS_DOMAIN)}
    return f"{looks.get(mask.strategy) or re.escape(mask.replacement or REDACTED)}|{re.escape(REDACTED)}"


def _reader(data: bytes) -> _Reader:
    """Raises BadEventError."""
    if has_all_columns(data):
        return partial(Field.texts, event=Event.parse(data, split=False))
    return partial(Field.texts_in_json, members=decode_exactly(without_half_pairs(checked_object(data).decode())))
