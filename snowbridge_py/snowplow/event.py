"""An enriched event is split only once, and its JSON columns are parsed only when they are read."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Raw

from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, CONTEXTS, DERIVED_CONTEXTS, JSON_COLUMNS, Column
from snowbridge_py.snowplow.entities import Entity, parse_entities, replace_data
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.values import CONVERTERS, Scalar
from snowbridge_py.support.accelerator import IS_ACCELERATED, native

_COUNT = len(COLUMNS)
# No tracker can set `collector_tstamp`, so no event can pass for a header row by that column.
_HEADER_MARK = BY_NAME["collector_tstamp"]
# A column outside this range lies near an end of the line, with no long JSON to skip on the way.
_MIDDLE = range(CONTEXTS.index, DERIVED_CONTEXTS.index)

NATIVE_LAYOUT = (
    native.Layout([(one.name, one.type) for one in COLUMNS], [one.index for one in JSON_COLUMNS], _HEADER_MARK.index)
    if IS_ACCELERATED
    else None
)


class Masked(NamedTuple):
    """A rule notes each value that it masks, so that its copies can get the same replacement."""

    old: str
    new: str
    field_name: str
    # The user has said that the field names a person, whatever the catalogue says.
    is_vouched_for: bool = False
    # It masks an e-mail address of which the value is a part. Without it, such an address is redacted.
    hide: Callable[[str], str] | None = None


class Event:
    """An event is immutable, so the `with_` methods return a new one. A malformed column raises BadEventError.

    An event has its line, its columns' texts, or both. Either is made from the other when it is first needed.
    """

    __slots__ = ("_edited", "_entities", "_line", "_texts")

    def __init__(self, texts: list[str], line: bytes = b"") -> None:
        self._texts = texts
        self._line = line
        self._entities: dict[int, Sequence[Entity]] = {}
        # The entities of these JSON columns are newer than their text, which JSON output never needs.
        self._edited: tuple[int, ...] = ()

    @classmethod
    def parse(cls, line: bytes, *, split: bool = True) -> "Event":
        """`split=False` is faster for a step that reads a column or two, and changes nothing else."""
        if not split and NATIVE_LAYOUT and NATIVE_LAYOUT.is_event(line):
            return cls([], line)
        try:
            texts = line.decode().split("\t", _COUNT if split else _HEADER_MARK.index + 1)
        except UnicodeDecodeError as error:
            index = line.count(b"\t", 0, error.start)
            where = COLUMNS[index].name if line.count(b"\t") == _COUNT - 1 else "the line"
            raise BadEventError(f"{where} is not UTF-8 text") from None
        if len(texts) != _COUNT and (found := line.count(b"\t") + 1) != _COUNT:
            raise BadEventError(f"expected {_COUNT} columns, found {found}")
        if (mark := texts[_HEADER_MARK.index].lower()) == _HEADER_MARK.name:
            raise BadEventError("this is a header row, not an event")
        if "\0" in mark:  # Every column of a UTF-16 line holds a NUL.
            raise BadEventError("the line is not UTF-8 text")
        return cls(texts if split else [], line)

    @property
    def known_line(self) -> bytes:
        """The line is empty here if it would have to be made from the texts."""
        return self._line

    def text(self, column: Column) -> str:
        """Returns the column as it stands in the TSV line, where null is empty."""
        index = column.index
        if not self._texts and index not in _MIDDLE:
            pieces, at = self._cut_out(index)
            return pieces[at].decode()
        if index in self._edited:
            self._texts[index] = replace_data(column, self._texts[index], self._entities[index])
            self._edited = tuple(other for other in self._edited if other != index)
        return (self._texts or self._split())[index]

    def value(self, column: Column) -> Scalar | None:
        """Returns a plain column as it stands in flattened JSON."""
        text = self.text(column)
        try:
            return CONVERTERS[column.type](text) if text else None
        except ValueError as error:
            raise BadEventError(f"{column.name} {error}") from None

    def entities(self, column: Column) -> Sequence[Entity]:
        found = self._entities.get(column.index)
        if found is None:
            found = self._entities[column.index] = parse_entities(column, self.text(column))
        return found

    def plain_texts(self) -> list[str]:
        """Returns a new list of every column's text. The texts of the three JSON columns may predate an edit."""
        return (self._texts or self._split()).copy()

    def to_tsv(self) -> bytes:
        if not self._line:
            for index in self._edited:
                self.text(COLUMNS[index])
            self._line = "\t".join(self._texts).encode()
        return self._line

    def with_texts(self, texts: Mapping[int, str]) -> "Event":
        """Replace columns, by index. Text that would add a column or a line is refused."""
        for index, text in texts.items():
            if "\t" in text or "\n" in text or "\r" in text:
                raise BadEventError(f"{COLUMNS[index].name} cannot hold a tab or a line break")
        if not self._texts and len(texts) == 1 and (only := min(texts)) not in _MIDDLE:
            pieces, at = self._cut_out(only)
            pieces[at] = texts[only].encode()
            return Event([], b"\t".join(pieces))
        changed = self._copy()
        for index, text in texts.items():
            changed._texts[index] = text
            if changed._entities.pop(index, None):
                changed._edited = tuple(other for other in changed._edited if other != index)
        return changed

    def with_entity_data(self, edits: Mapping[int, Mapping[int, Raw]]) -> "Event":
        """Give entities new data, by the index of their column and then their position in it."""
        changed = self._copy()
        for index, new_data in edits.items():
            changed._entities[index] = entities = list(self.entities(COLUMNS[index]))
            for position, data in new_data.items():
                entities[position] = Entity(entities[position].schema, data)
        changed._edited = (*self._edited, *edits)
        return changed

    def _split(self) -> list[str]:
        self._texts = self._line.decode().split("\t")
        return self._texts

    def _cut_out(self, index: int) -> tuple[list[bytes], int]:
        """Splits the line from its nearer end just far enough, and says which of the pieces is the column."""
        if index < _MIDDLE.start:
            return self._line.split(b"\t", index + 1), index
        return self._line.rsplit(b"\t", _COUNT - index), 1

    def _copy(self) -> "Event":
        copy = Event(self.plain_texts())
        copy._entities = self._entities.copy()
        copy._edited = self._edited
        return copy


def has_all_columns(data: bytes) -> bool:
    return data.count(b"\t") == _COUNT - 1
