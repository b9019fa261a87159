"""Applies today's lists of suppressed people to a message that passed its steps some time ago."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import BadEventError, Field, Suppressor
from snowbridge_py.privacy.identities import SHORTEST_COPY
from snowbridge_py.snowplow.entities import decode_exactly, without_half_pairs
from snowbridge_py.snowplow.event import Event, has_all_columns
from snowbridge_py.snowplow.json_values import checked_object

_Reader = Callable[[Field], list[str]]


class _Lookup(NamedTuple):
    field: Field
    suppressor: Suppressor | None
    # No later step may have changed or removed the field, except as a copy of one of the `followed` fields.
    is_intact: bool
    followed: list[Field]


class SecondLook:
    def __init__(self, built: Built, passed: Sequence[Step], way: Sequence[Step]) -> None:
        """The messages have been through the steps in `passed`, and may have been through all those in `way`."""
        self._lookups = [lookup for step in passed for lookup in _lookups_of(built, step, way)]

    def __bool__(self) -> bool:
        return bool(self._lookups)

    def renewed_ns(self) -> int:
        return max((one.suppressor.renewed_ns() for one in self._lookups if one.suppressor), default=0)

    def is_listed(self, data: bytes) -> bool:
        """It blocks. Raises RetryLaterError."""
        with contextlib.suppress(BadEventError):
            read = _reader(data)
            for field, suppressor, is_intact, _ in self._lookups:
                # A pseudonym that is made of digits may be the id of somebody else.
                values = [value for value in read(field) if is_intact or not value.lstrip("-").isdigit()]
                if suppressor and any(map(suppressor.lists, values)):
                    return True
        return False

    def unreadable_field(self, data: bytes) -> Field | None:
        """Returns a field that might have named a listed person, and whose value the message no longer shows."""
        for field, suppressor, is_intact, followed in self._lookups:
            try:
                read = _reader(data)
                replacements = [text for other in followed for text in read(other) if len(text) >= SHORTEST_COPY]
                if not (suppressor and is_intact) or any(one in text for text in read(field) for one in replacements):
                    return field
            except BadEventError:
                return field
        return None


def _lookups_of(built: Built, step: Step, way: Sequence[Step]) -> Iterator[_Lookup]:
    plugin, later = built.plugins.get(step.transform), Protection(one for one in way if one.number > step.number)
    # An earlier step may have masked the field as a copy too.
    followed = [mask.field for mask in Protection(way).masks if mask.with_copies]
    for field in step.effects.suppresses:
        is_intact = not (later.is_opaque or later.may_hide(field))
        yield _Lookup(field, plugin if isinstance(plugin, Suppressor) else None, is_intact, followed)


def _reader(data: bytes) -> _Reader:
    """Raises BadEventError."""
    if has_all_columns(data):
        return partial(Field.texts, event=Event.parse(data, split=False))
    return partial(Field.texts_in_json, members=decode_exactly(without_half_pairs(checked_object(data).decode())))
