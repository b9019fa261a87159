"""The people to erase, as plain data that the command can send to a daemon."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property

from msgspec import Struct

from snowbridge_py.plugin import BadEventError, Event, Fate, Field, normalised_id
from snowbridge_py.snowplow.entities import decode_exactly, without_half_pairs
from snowbridge_py.snowplow.event import has_all_columns
from snowbridge_py.snowplow.json_values import checked_object


class ListedPeople(Struct, dict=True):
    """It implements `People`, and both msgspec and pickle can encode it."""

    by_field: dict[str, frozenset[str]]

    @classmethod
    def of(cls, values: Mapping[str, Iterable[str]]) -> "ListedPeople":
        """Takes the stored values by the name of their field."""
        return cls({Field.from_text(name).name: frozenset(map(normalised_id, one)) for name, one in values.items()})

    def __repr__(self) -> str:
        return f"ListedPeople({list(self.by_field)})"

    @cached_property
    def fields(self) -> Sequence[Field]:
        return [Field.from_text(name) for name in self.by_field]

    def values(self, field: Field) -> Set[str]:
        return self.by_field.get(field.name, frozenset())

    def has(self, field: Field, value: str | int | float) -> bool:
        return normalised_id(str(value)) in self.values(field)

    def fate_of(self, data: bytes) -> Fate | bytes:
        try:
            if has_all_columns(data):
                event = Event.parse(data, split=False)
                texts = {field: field.texts(event) for field in self.fields}
            else:
                members = decode_exactly(without_half_pairs(checked_object(data).decode()))
                texts = {field: field.texts_in_json(members) for field in self.fields}
        except BadEventError:
            return Fate.UNREADABLE
        return Fate.REMOVED if any(self.has(field, one) for field in texts for one in texts[field]) else Fate.KEPT


class PeopleByPlace(Struct):
    """A place whose messages cannot be matched is missing."""

    # This matches a message that no step has changed.
    as_read: ListedPeople
    # The keys are those of `Plan.buffers`.
    buffers: dict[str, ListedPeople]
    # The key is the `place` of a planned target. Each matches the messages that the target is given.
    targets: dict[str, ListedPeople]
