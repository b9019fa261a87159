"""Finds the URL parameters of some names, in a text that may hold URLs anywhere."""

import re
from collections.abc import Callable, Iterator, Mapping

from snowbridge_py.privacy.encodings import Edit, decoded

# A value also ends where JSON around the URL has an escaped quote or `&`.
_VALUE = r'(?:[^&#"\s<>\\\']|\'(?![\s>)]|\Z)|\\++(?!"|u0026))*+'
_AND = re.compile("&(?:amp;)?")


class UrlParameters:
    def __init__(self, strategies: Mapping[str, Callable[[str], str] | None]) -> None:
        """A strategy of None removes the parameter."""
        self._strategies = list(strategies.values())
        names = "|".join(f"({re.escape(name)})" for name in strategies)
        self._parameter = re.compile(rf'(?<![^?&#;"])(?i:{names})=(?P<value>{_VALUE})')

    def edits(self, text: str) -> Iterator[Edit]:
        if "=" not in text:
            return
        removed: list[list[int]] = []
        for found in self._parameter.finditer(text):
            hide = next(one for one, name in zip(self._strategies, found.groups(), strict=False) if name)
            if hide and found["value"]:
                value = decoded(found["value"])
                yield Edit(*found.span("value"), hide(value.lower() if "@" in value else value))
            elif not hide and removed and _AND.fullmatch(text, removed[-1][1], found.start()):
                removed[-1][1] = found.end()
            elif not hide:
                removed.append(list(found.span()))
        for start, end in removed:
            if following := _AND.match(text, end):
                yield Edit(start, following.end(), "")
            else:
                preceding = next((one for one in ("&amp;", "&") if text.endswith(one, 0, start)), "")
                yield Edit(start - len(preceding), end, "")
