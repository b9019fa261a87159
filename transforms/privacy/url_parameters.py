"""Finds the URL parameters of some names, in a text that may hold URLs anywhere."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from snowbridge_py.privacy.encodings import Edit, decoded
from snowbridge_py.privacy.named_values import PARAMETER_VALUE

_AND = re.compile("&(?:amp;)?")


class UrlParameters:
    def __init__(self, strategies: Mapping[str, Callable[[str], str] | None], kept: Sequence[str] | None) -> None:
        """A strategy of None removes the parameter. If `kept` is a list, all that have no place in either go too."""
        self._strategies = [*strategies.values(), None]
        names = [f"({re.escape(name)})" for name in strategies]
        if kept is not None:
            listed = "|".join(re.escape(name).replace(r"\*", r"[^&#=\s]{0,99}") for name in kept)
            names.append(rf'(?:(?<=[?&#])|(?<=&amp;))(?!amp;|(?:{listed})=)([^?&#=\s"]++)')
        self._parameter = re.compile(rf'(?<![^?&#;"])(?i:{"|".join(names)})=(?P<value>{PARAMETER_VALUE})')

    def edits(self, text: str, *, is_query: bool = False) -> Iterator[Edit]:
        """A column such as `page_urlquery` holds a query without its `?`."""
        if is_query:
            yield from (Edit(start - 1, end - 1, new) for start, end, new in self._edits(f"?{text}"))
        elif "=" in text:
            yield from self._edits(text)

    def _edits(self, text: str) -> Iterator[Edit]:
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
