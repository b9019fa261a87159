"""Which kinds of personal data a text holds, for the commands that report and never mask."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from snowbridge_py.privacy.encodings import Edit, decoded, edited, layers_of, texts_in_base64
from snowbridge_py.privacy.finding import KINDS, Finder, Kind
from snowbridge_py.privacy.key_names import KeyName, name_of
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.support.memo import memoized_if_short

_MARKS: dict[Kind, str] = {
    "email": "e-mail", "ip": "IP", "card": "card", "phone": "phone", "iban": "IBAN", "secret": "secret"
}  # fmt: skip


class _Marked(NamedTuple):
    mark: str
    value: str
    start: int
    end: int


def marks_of(text: str, path: str = "") -> set[str]:
    """A mark is a kind, such as "e-mail", or the category of a name inside the text."""
    return {mark for mark, _ in found_in(text, path)}


def found_in(text: str, path: str = "", beside: str = "") -> list[tuple[str, str]]:
    """Returns each piece of personal data inside the text, as its mark and its decoded value."""
    return [(one.mark, one.value) for one in _surveyor(name_of(path, beside))(text)]


def mark_of_whole(text: str) -> str | None:
    """Returns a mark if the text is one personal value by its form, and nothing more."""
    return next((one.mark for one in _surveyor(None)(text) if one.end - one.start == len(text)), None)


def without_values(text: str) -> str:
    """For a name that is made of an object's keys, which can be personal too."""
    return edited(text, [Edit(one.start, one.end, f"<{one.mark}>") for one in _surveyor(None)(text)])


@cache
def _surveyor(name: KeyName | None) -> Callable[[str], list[_Marked]]:
    """Whether a field is personal as a whole is the catalogue's question, so only a harmless name counts here."""
    harmless = None if name and name.verdict.is_personal else name
    return memoized_if_short(4096, partial(_found, harmless)) if harmless is name else _surveyor(None)


def _found(name: KeyName | None, text: str) -> list[_Marked]:
    try:
        return list(_marked(name, text))
    except BadEventError:
        return [_Marked("encoded too often to be searched", text, 0, len(text))]


def _marked(name: KeyName | None, text: str) -> Iterator[_Marked]:
    layers = list(layers_of(text))
    for one in _finder().find(layers, name):
        mark = one.name.verdict.category if one.name and one.kind == "by_name" else _MARKS[one.kind]
        yield _Marked(
            mark,
            one.match.value if one.match.is_in_base64 else decoded(one.layer.text[one.match.start : one.match.end]),
            *one.replaced_by("")[:2],
        )
    for inner in texts_in_base64(layers[-1].text):
        start, end, _ = layers[-1].original_edit(inner.replaced_by(""))
        yield from (one._replace(start=start, end=end) for one in _marked(None, inner.text))


@cache
def _finder() -> Finder:
    return Finder(KINDS)
