"""Writes a template's output so that only the template's own text can shape the JSON.

The quotes are followed while the body is written, since a branch or a loop decides where a string starts.
"""

import re
from collections.abc import Iterable

import msgspec
from gotpl import TemplateExecutionError

# The places in a JSON text.
_OUTSIDE, _IN_STRING, _AFTER_BACKSLASH = range(3)

_SIGNS = re.compile(r'["\\]|[^"\\]+')
# Digits may continue a number, as the cents of a price do.
_REST_OF_A_NUMBER = re.compile(r"[0-9.][0-9]+")
_NOT_ONE_VALUE = "outside quotes, an action must print one JSON value; use prettyPrint, or put quotes around it"

_encode = msgspec.json.Encoder().encode
_check = msgspec.json.Decoder(msgspec.Raw).decode


class OwnText(str):
    """Text that the template's author wrote."""

    def __init__(self, text: str) -> None:
        # For each place at which this text may start, the place at which it ends.
        self.leads_to = [_place_after(text, start) for start in (_OUTSIDE, _IN_STRING, _AFTER_BACKSLASH)]


class Composed(str):
    """A string within an action, which remembers the pieces that it was made of. Some may be the author's."""

    pieces: list[str]
    # The author has asked for this text to be escaped, which the writer does anyway.
    is_escaped = False

    @classmethod
    def of(cls, pieces: Iterable[str], shown_as: str | None = None) -> "Composed":
        pieces = list(pieces)
        composed = cls("".join(pieces) if shown_as is None else shown_as)
        composed.pieces = pieces
        return composed

    def __str__(self) -> str:
        """gotpl calls `str` on what an action prints, which would otherwise drop the pieces."""
        return self


class Blended(str):
    """The author's quotes and a message's text, which can no longer be told apart."""

    def __str__(self) -> str:
        return self


class JsonWriter:
    """Its methods raise gotpl's error, which then gains the action's place. Its text quotes nothing of a message."""

    def __init__(self) -> None:
        self._written: list[str] = []
        self._place = _OUTSIDE

    def write(self, text: str) -> int:
        if type(text) is OwnText:
            self._place = text.leads_to[self._place]
            self._written.append(text)
        elif self._place == _IN_STRING:
            self._written.append(_encode(_plain(text) if isinstance(text, Composed | Blended) else text).decode()[1:-1])
        elif self._place == _AFTER_BACKSLASH:
            raise TemplateExecutionError(
                "an action follows a backslash inside a JSON string; write \\\\ for a backslash"
            )
        elif type(text) is Blended:
            raise TemplateExecutionError("a printf that writes quotes needs one plain verb, such as %s, for each value")
        elif type(text) is Composed:
            for piece in text.pieces:
                self.write(piece)
        else:
            self._written.append(_one_value(text, next(filter(None, reversed(self._written)), "")[-1:]))
        return len(text)

    def body(self) -> str:
        if self._place != _OUTSIDE:
            raise TemplateExecutionError("the template leaves a JSON string open")
        return "".join(self._written)


def _place_after(text: str, place: int) -> int:
    for sign in _SIGNS.findall(text):
        if place == _AFTER_BACKSLASH:
            place = _IN_STRING
        elif sign == '"':
            place = _IN_STRING if place == _OUTSIDE else _OUTSIDE
        elif sign == "\\" and place == _IN_STRING:
            place = _AFTER_BACKSLASH
    return place


def with_escapes(text: str) -> str:
    """Applies the escapes that were left to the writer, for a text that is to be escaped once more."""
    if type(text) is not Composed:
        return text
    return _encode(_plain(text)).decode()[1:-1] if text.is_escaped else Composed.of(map(with_escapes, text.pieces))


def _plain(text: str) -> str:
    return "".join(map(_plain, text.pieces)) if type(text) is Composed else str.__str__(text)


def _one_value(text: str, before: str) -> str:
    try:
        _check(text)
    except msgspec.DecodeError:
        if not (before and _REST_OF_A_NUMBER.fullmatch(before + text)):
            raise TemplateExecutionError(_NOT_ONE_VALUE) from None
    # Within a value a line break is only space, but in a body of JSON lines it would start another record.
    return text.replace("\n", " ").replace("\r", " ")
