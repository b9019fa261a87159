"""Finds the URL parameters of some names, in a text that may hold URLs anywhere."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from snowbridge_py.privacy.encodings import Edit, decoded, layers_of
from snowbridge_py.privacy.key_names import name_beside
from snowbridge_py.privacy.named_values import PARAMETER_VALUE, ends_of_path_parameters, is_password

_AND = re.compile("&(?:amp;)?")
_START_OF_QUERY = re.compile("[?#]")
_UP_TO_A_SEPARATOR = re.compile("[&#]?[^&#]+")
_STARTS_AS_A_URL = re.compile(r'[^\s"=?#]*+[?#]')
_NEXT_PARAMETER = re.compile(r"&(?:amp;)?[^\s&=]{1,100}+=")
# A word with a `=` is another URL, or the next pair of a log line.
_VALUE_WITH_SPACES = rf"""{PARAMETER_VALUE}(?: ++(?=[^\s&#"'<>\\])(?![^\s&=]*+=){PARAMETER_VALUE})*+"""


class _Search(NamedTuple):
    name: re.Pattern[str]
    whole: re.Pattern[str]
    with_spaces: re.Pattern[str] | None

    def found_in(self, text: str, start: int = 0) -> Iterator[re.Match[str]]:
        """The name is found first, because a parameter of a path has an end of its own."""
        ends, is_url = ends_of_path_parameters(text), bool(_STARTS_AS_A_URL.match(text))
        while named := self.name.search(text, start):
            span = named.start(), ends.get(named.start(), len(text))
            found = self.whole.match(text, *span)
            assert found  # A value may be empty.
            if self.with_spaces and text.startswith(" ", found.end()):
                longer = self.with_spaces.match(text, *span)
                found = longer if longer and _owns_its_spaces(named[0], longer, is_url=is_url) else found
            start = found.end()
            yield found


def _owns_its_spaces(written_name: str, parameter: re.Match[str], *, is_url: bool) -> bool:
    """In prose, the words after a space belong to a value if the query goes on after them."""
    if _NEXT_PARAMETER.match(parameter.string, parameter.end()):
        return True
    name = name_beside(decoded(written_name))
    # An id or an e-mail address has no space, so what follows one is other text.
    is_one_word = name and (name.verdict.category == "identifier" or name.holds in ("email", "token", "opaque"))
    return bool(name and is_password(name)) or (is_url and not is_one_word)


class UrlParameters:
    def __init__(self, strategies: Mapping[str, Callable[[str], str] | None], kept: Sequence[str] | None) -> None:
        """A strategy takes the value undecoded, and None removes the parameter.

        If `kept` is a list, all that have no place in either go too.
        """
        self._strategies = [*strategies.values(), None]

        def parameter(separators: str, any_name: str, value: str, with_spaces: str = "") -> _Search:
            names = [f"({_spellings(name)})" for name in strategies]
            if kept is not None:
                listed = "|".join(r"[^&#=\s]{0,99}".join(map(_spellings, name.split("*"))) for name in kept)
                names.append(rf"(?:(?<=[{separators}])|(?<=&amp;))(?!amp;|(?:{listed})=)({any_name})")
            start = rf'(?<![^?&#;="])(?i:{"|".join(names)})='
            longer = re.compile(f"{start}(?P<value>{with_spaces})") if with_spaces else None
            return _Search(re.compile(start), re.compile(f"{start}(?P<value>{value})"), longer)

        # In prose, a space or a quote may end a URL. In a field that is one URL, they belong to a name or a value.
        self._in_prose = parameter("?&#", r'[^?&#=\s"]++', PARAMETER_VALUE, _VALUE_WITH_SPACES)
        self._in_query = parameter("?&#;", "[^?&#;=]++", "[^&#]*+")
        # A value of such a field may be a URL whose spaces were encoded with it, or prose, or JSON.
        self._in_value = parameter("?&#", r'[^?&#=\s"]++', PARAMETER_VALUE.replace(r'"\s<', '"<'))

    def edits(self, text: str, *, is_url: bool = False, is_query: bool = False) -> Iterator[Edit]:
        """A column such as `page_urlquery` holds a query without its `?`."""
        if is_query:
            return _shifted(self.edits(f"?{text}", is_url=True), -1)
        query = _START_OF_QUERY.search(text) if is_url else None
        start = query.start() if query else len(text)
        found = chain(self._in_prose.found_in(text[:start]), self._in_query.found_in(text, start))
        return self._in_all_layers(text, found, self._in_value if is_url else self._in_prose)

    def _in_all_layers(self, text: str, found: Iterator[re.Match[str]], below: _Search) -> Iterator[Edit]:
        """A value that stays may hold parameters of its own. It is decoded alone, so no edit reaches its neighbours."""
        yield from (edits := sorted(self._edits(text, found)) if "=" in text else [])
        if "%" not in text and "\\" not in text:
            return
        starts, ends = [0, *(edit.end for edit in edits)], [*(edit.start for edit in edits), len(text)]
        for start, end in zip(starts, ends, strict=True):
            for piece in _UP_TO_A_SEPARATOR.finditer(text, start, end):
                for inner in islice(layers_of(piece[0]), 1, 2):
                    inner_edits = self._in_all_layers(inner.text, below.found_in(inner.text), below)
                    yield from _shifted(map(inner.original_edit, inner_edits), piece.start())

    def _edits(self, text: str, parameters: Iterator[re.Match[str]]) -> Iterator[Edit]:
        removed: list[list[int]] = []
        for found in parameters:
            hide = next(one for one, name in zip(self._strategies, found.groups(), strict=False) if name)
            if hide and found["value"]:
                yield Edit(*found.span("value"), hide(found["value"]))
            elif not hide and removed and _AND.fullmatch(text, removed[-1][1], found.start()):
                removed[-1][1] = found.end()
            elif not hide:
                removed.append(list(found.span()))
        for start, end in removed:
            preceding = next((one for one in ("&amp;", "&", ";") if text.endswith(one, 0, start)), "")
            # The `&` after a parameter inside another one's value belongs to the outer query.
            following = None if preceding or text.endswith("=", 0, start) else _AND.match(text, end)
            yield Edit(start - len(preceding), following.end() if following else end, "")


def _spellings(name: str) -> str:
    """A form sends `user[name]` as `user%5Bname%5D`. Decoding first would lose the end of the value."""

    def spellings(character: str) -> str:
        encoded = "".join(f"%{byte:02X}" for byte in character.encode())
        return "|".join(map(re.escape, [character, encoded, *(["+"] if character == " " else [])]))

    return "".join(one if one.isascii() and one.isalnum() else f"(?:{spellings(one)})" for one in name)


def _shifted(edits: Iterator[Edit], distance: int) -> Iterator[Edit]:
    return (Edit(start + distance, end + distance, new) for start, end, new in edits)
