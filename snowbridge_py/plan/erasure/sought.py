"""The ids of the people to erase, as messages hold them at some place on their way."""

import binascii
import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import cached_property
from unicodedata import normalize

from msgspec import Struct

from snowbridge_py.plugin import BadEventError, Fate, Field, normalised_id
from snowbridge_py.privacy.encodings import decoded

# Some scripts put no spaces between words, so each letter outside ASCII counts as a word.
_WORD = re.compile(r"[a-z0-9]+|[^\W_]")
# A shorter id may stand in an error's text by chance.
_SHORTEST_QUOTED = 8
_HTML_ESCAPE = re.compile(r"&#?\w{2,8};")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/_-]{12,}")
# A record may hold a request in base64, whose entities are in base64 again.
_MOST_BASE64_LAYERS = 3


class Sought(Struct, dict=True):
    """The values are spelt as `normalised_id` spells them, by the name of their field."""

    by_field: dict[str, frozenset[str]]
    # A step has hidden one of the fields, so a message that does not match may still be a listed person's.
    is_blind: bool = False

    def __repr__(self) -> str:
        return f"<ids in {', '.join(self.by_field)}>"

    @cached_property
    def fields(self) -> Sequence[Field]:
        return [Field.from_text(name) for name in self.by_field]

    @property
    def has_paths(self) -> bool:
        return not all(field.column for field in self.fields)

    @cached_property
    def met(self) -> set[str]:
        """These values have matched so far."""
        return set()

    @cached_property
    def fields_seen(self) -> set[Field]:
        return set()

    def values(self, field: Field) -> Set[str]:
        return self.by_field.get(field.name, frozenset())

    def has(self, field: Field, value: str | int | float) -> bool:
        if is_listed := (text := normalised_id(str(value))) in self.values(field):
            self.met.add(text)
        return is_listed

    def is_in(self, read: Callable[[Field], Iterable[str]]) -> bool:
        """Raises BadEventError if no field matches and one cannot be read."""
        found, error = False, None
        for field in self.fields:
            try:
                for text in read(field):
                    found = self.has(field, text) or found
            except BadEventError as raised:
                error = raised
        if error and not found:
            raise error
        return found

    def fate_by_traces(self, data: bytes) -> Fate:
        """Judges data whose fields cannot be read. An id may stand there by chance, so this removes nothing."""
        return Fate.UNREADABLE if self._shows_in(data, _has_anywhere) else Fate.KEPT

    def is_quoted_in(self, text: str) -> bool:
        return self._shows_in(text.encode(errors="replace"), _has_long)

    def may_be_quoted_in(self, text: str) -> bool:
        """An id that runs on into more letters or digits is somebody else's."""
        return self._shows_in(text.encode(errors="replace"), _has_whole)

    def _shows_in(self, data: bytes, has: Callable[[str, str], bool]) -> bool:
        by_word = self._by_longest_word
        try:
            return any(
                has(text, value)
                for text in map(_folded, _readings(data))
                for word in by_word.keys() & {"", *_WORD.findall(text)}
                for value in by_word[word]
            )
        except BadEventError:
            return True

    @cached_property
    def _by_longest_word(self) -> dict[str, list[str]]:
        """With this, the time for a text does not depend on the length of the list."""
        index: dict[str, list[str]] = {}
        for value in {_spaced(_folded(value)) for values in self.by_field.values() for value in values}:
            index.setdefault(max(_WORD.findall(value), key=len, default=""), []).append(value)
        return index


def _has_anywhere(text: str, value: str) -> bool:
    return value in _spaced(text)


def _has_whole(text: str, value: str) -> bool:
    """Only ASCII counts as running on, since some scripts put no spaces between words."""
    return value in (text := _spaced(text)) and bool(re.search(f"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])", text))


def _has_long(text: str, value: str) -> bool:
    return len(value) >= _SHORTEST_QUOTED and _has_whole(text, value)


def _folded(text: str) -> str:
    return normalize("NFC", text).casefold()


def _spaced(text: str) -> str:
    """A form writes a space as `+`."""
    return text.replace("+", " ")


def _from_html(text: str) -> str:
    return _HTML_ESCAPE.sub(lambda escape: html.unescape(escape[0]), text)


def _readings(data: bytes, layers: int = _MOST_BASE64_LAYERS) -> Iterator[str]:
    """A NUL ends a word in Thrift, but stands inside each word in UTF-16. Raises BadEventError."""
    plain = data.decode(errors="replace")
    yield from {plain, text := decoded(plain), text.replace("\0", ""), _from_html(text)}
    if "\ufffd" in plain:
        yield data.decode("latin-1")
    if layers:
        inner = b"\n".join(map(from_any_base64, _BASE64_RUN.findall(text)))
        yield from _readings(inner, layers - 1) if inner else ()


def from_any_base64(text: str) -> bytes:
    """It never fails, whatever the alphabet, and wherever the text was cut."""
    digits = re.sub("[^A-Za-z0-9+/]", "", text.replace("-", "+").replace("_", "/"))
    return binascii.a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")
