"""Sees through percent-encoding, JSON escapes and base64, however they are nested, and replaces what lies beneath."""

import base64
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

from snowbridge_py.snowplow.errors import BadEventError

MAX_LAYERS = 16
SHORTEST_BASE64 = 10

_MORE = "%[89ab][0-9a-f]"
# One character each. A byte that is not UTF-8 is read as Latin-1, which older pages write.
_PERCENT_ESCAPE = re.compile(
    rf"%(?i:[0-7][0-9a-f]|[cd][0-9a-f]{_MORE}|e[0-9a-f]{_MORE}{_MORE}|f[0-4]{_MORE}{_MORE}{_MORE}|[0-9a-f]{{2}})"
)
_JSON_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|[0-9a-f]{4}))')
_ESCAPE = re.compile(f"{_PERCENT_ESCAPE.pattern}|{_JSON_ESCAPE.pattern}")
_FORM_VALUE = re.compile(r'[^\s&?#="]+')
_STRICTLY_ENCODED = re.compile("%40|%2[bB]")
# A value with one of these is no address, or list of addresses, whose `+` was left as it is.
_SIGN_OF_SPACES = re.compile(r"%2[bB]|(?<!\w)\+|\+(?![\w.-]{1,64}+%40)")
# Under the name of an address, only an encoded `+` or the `<` of `Ann Lee <ann@x.com>` is such a sign.
_SIGN_OF_SPACES_IF_NAMED = re.compile("%2[bB]|%3[cC]")
_NAME_OF_AN_ADDRESS = re.compile(r"(?i)mail(?:s|.?addr(?:ess)?)?(?:\]|%5D)?=\Z")
_NAME_OF_A_SEARCH = re.compile(r"(?i)(?:\b[qsk]|query|search|terms?|keywords?)=\Z")
_BEFORE_JSON_NUMBER = re.compile(r'(?:"\s*:|\[(?:(?:[^"]|"[^"]*")*,)?)\s*\Z')
_AFTER_JSON_NUMBER = re.compile(r"\s{0,9}[,\]}]")
_TOKEN_IN_URL = re.compile(r'[^\s"/=%]*[/=%]')  # on reversed text
_CONTEXT = 200
_BASE64 = re.compile(rf"[A-Za-z0-9+/_-]{{{SHORTEST_BASE64},}}+={{0,2}}")
# In a URL, `/` is a digit of base64 or the end of a segment.
_BASE64_SEGMENT = re.compile(_BASE64.pattern.replace("/", ""))
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_PUNCTUATION_IN_PROSE = " !#$%&'()*+,/:;<=>?@[]^`{|}"


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Layer:
    """A text after some rounds of decoding, which knows where each of its characters came from."""

    def __init__(
        self, text: str, above: "Layer | None" = None, *, escapes: re.Pattern[str] | None = None, offset: int = 0
    ) -> None:
        """The text is that above with its `escapes` decoded, or else the part of it that starts at `offset`."""
        self.text, self._above, self._escapes, self._offset = text, above, escapes, offset
        self._ends: list[int] = []
        self._ends_above: list[int] = []

    def below(self, *, is_a_json_string: bool) -> "Layer | None":
        """Decodes only the outer kind of escape, since a `%22` in a string of JSON is no quote of that JSON."""
        if is_a_json_string or '\\"' in self.text:
            return self.without(_JSON_ESCAPE) or self.without(_PERCENT_ESCAPE)
        return self.without(_PERCENT_ESCAPE) or self.without(_JSON_ESCAPE)

    def without(self, escapes: re.Pattern[str]) -> "Layer | None":
        """Returns None if the text has no such escape."""
        text = self.text
        if not (("%" in text or "\\" in text) and escapes.search(text)):
            return None
        if escapes is not _JSON_ESCAPE and "+" in text and _STRICTLY_ENCODED.search(text):
            text = _FORM_VALUE.sub(_with_spaces, text)
        return Layer(escapes.sub(_character, text), self, escapes=escapes)

    def original_edit(self, edit: Edit) -> Edit:
        """The same edit, for the undecoded text."""
        start, end, text = edit
        if _is_json_number(self.text, start, end) and not JSON_NUMBER.fullmatch(text):
            text = "null"
        return Edit(self._original_position(start), self._original_position(end), text)

    def _original_position(self, position: int) -> int:
        if not self._above:
            return position
        if not self._escapes:
            return self._above._original_position(self._offset + position)
        if not self._ends:
            self._ends, self._ends_above, lost = [0], [0], 0
            for escape in self._escapes.finditer(self._above.text):
                lost += len(escape[0]) - 1
                self._ends.append(escape.end() - lost)
                self._ends_above.append(escape.end())
        at = bisect_right(self._ends, position) - 1
        return self._above._original_position(self._ends_above[at] + position - self._ends[at])


def layers_of(text: str) -> Iterator[Layer]:
    """From the text itself to the one with nothing left to decode. Raises BadEventError."""
    yield (layer := Layer(text))
    for _ in range(MAX_LAYERS + 1):
        if not (below := layer.without(_ESCAPE)):
            return
        yield (layer := below)
    raise BadEventError(f"a text is encoded more than {MAX_LAYERS} times over, so it cannot be searched")


def decoded(text: str) -> str:
    """Raises BadEventError."""
    return [*layers_of(text)][-1].text if "%" in text or "\\" in text else text


class InBase64(NamedTuple):
    found: re.Match[str]
    text: str

    def replaced_by(self, text: str) -> Edit:
        """The new text is encoded as the old one was, so that whatever read the old one can read it."""
        old = self.found[0]
        is_for_urls = "-" in old or "_" in old or len(old) % 4
        new = base64.b64encode(text.encode(), b"-_" if is_for_urls else None).decode()
        return Edit(*self.found.span(), new.rstrip("=") if is_for_urls and "=" not in old else new)


def texts_in_base64(text: str) -> Iterator[InBase64]:
    for run in _BASE64.finditer(text):
        if inner := from_base64(run[0]):
            yield InBase64(run, inner)
        elif "/" in run[0]:
            segments = _BASE64_SEGMENT.finditer(text, *run.span())
            yield from (InBase64(one, inner) for one in segments if (inner := from_base64(one[0])))


def in_base64_for_urls(text: str) -> str:
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def from_base64(run: str) -> str | None:
    """Returns None unless the result is text. A column's limit may have left one digit too many."""
    digits = run.rstrip("=")
    try:
        text = base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==").decode()
    except ValueError:
        return None
    return None if _CONTROL.search(text) else text


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Of edits that overlap, the first replaces all that they cover."""
    pieces, done = list[str](), 0
    for start, end, new in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if end - start == len(text):
            return new
        if start >= done:
            is_in_url = _TOKEN_IN_URL.match(text[max(start - _CONTEXT, 0) : start][::-1])
            pieces += text[done:start], quote(new, safe=":" if is_in_url else _PUNCTUATION_IN_PROSE)
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _with_spaces(value: re.Match[str]) -> str:
    """What encodes `@` or `+` mostly writes a space as `+`, but some programs leave the `+` of `ann+news@x.com`."""
    if "+" not in value[0] or not _STRICTLY_ENCODED.search(value[0]):
        return value[0]
    name = value.string[max(value.start() - 20, 0) : value.start()]
    sign = _SIGN_OF_SPACES_IF_NAMED if _NAME_OF_AN_ADDRESS.search(name) else _SIGN_OF_SPACES
    return value[0].replace("+", " ") if sign.search(value[0]) or _NAME_OF_A_SEARCH.search(name) else value[0]


def _character(escape: re.Match[str]) -> str:
    encoding = "latin-1" if len(escape[0]) == 3 else "utf-8"
    text: str = unquote(escape[0], encoding) if escape[0][0] == "%" else json.loads(f'"{escape[0]}"')
    return text if len(text) == 1 and not "\ud800" <= text <= "\udfff" else "\ufffd"


def _is_json_number(text: str, start: int, end: int) -> bool:
    return bool(
        JSON_NUMBER.fullmatch(text, start, end)
        and _AFTER_JSON_NUMBER.match(text, end)
        and _BEFORE_JSON_NUMBER.search(text[max(start - _CONTEXT, 0) : start])
    )
