"""Whether a path can lead to a value in data that a JSON Schema accepts."""

import enum
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from snowbridge_py.snowplow.warehouse.alternatives import as_list, properties_of

_BRANCHES = ("anyOf", "oneOf", "allOf")
_DEEPEST_NAMES = 8


class Fit(enum.IntEnum):
    IMPOSSIBLE = 0
    UNDECLARED = 1  # The schema is open to properties that it does not name.
    DECLARED = 2


class Shape:
    """A path is keys with dots between them, and an array on the way stands for its elements."""

    def __init__(self, schema: Any, fold: Callable[[str], str] = str) -> None:
        self._root, self._fold = schema, fold
        self._fits: dict[tuple[int, str], Fit] = {}

    def fit(self, path: str) -> Fit:
        return self._fit(self._root, self._fold(path))

    def names(self) -> Iterator[str]:
        return self._names(self._root, (), set())

    def _fit(self, schema: Any, path: str) -> Fit:
        if not path:
            return Fit.DECLARED
        if not isinstance(schema := self._resolved(schema), dict):
            return Fit.UNDECLARED
        if (key := (id(schema), path)) not in self._fits:
            self._fits[key] = Fit.IMPOSSIBLE  # A reference that leads back here finds this answer.
            fits = [self._own_fit(schema, path)]
            for keyword in _BRANCHES:
                branches = [self._fit(branch, path) for branch in as_list(schema.get(keyword))]
                fits += branches if keyword == "allOf" or not branches else [max(branches)]
            self._fits[key] = Fit.DECLARED if Fit.DECLARED in fits else min(fits)
        return self._fits[key]

    def _own_fit(self, schema: dict[str, Any], path: str) -> Fit:
        if "enum" in schema and not any(isinstance(value, dict | list) for value in as_list(schema["enum"])):
            return Fit.IMPOSSIBLE
        types, fits = as_list(schema.get("type")), [Fit.IMPOSSIBLE]
        if "array" in types or (not types and "items" in schema):
            fits += [self._fit(item, path) for item in as_list(schema.get("items")) or [None]]
        if "object" in types or not types:
            for key, inner in properties_of(schema).items():
                if f"{path}.".startswith(f"{(folded := self._fold(key))}."):
                    fits.append(self._fit(inner, path[len(folded) + 1 :]))
            is_open = schema.get("additionalProperties") is not False or schema.get("patternProperties")
            is_named = any(self._fold(key) == path.partition(".")[0] for key in properties_of(schema))
            if is_open and not is_named:
                fits.append(Fit.UNDECLARED)
        return max(fits)

    def _names(self, schema: Any, keys: tuple[str, ...], seen: set[int]) -> Iterator[str]:
        if isinstance(schema := self._resolved(schema), dict) and id(schema) not in seen and len(keys) < _DEEPEST_NAMES:
            seen.add(id(schema))
            for key, inner in properties_of(schema).items():
                yield ".".join((*keys, key))
                yield from self._names(inner, (*keys, key), seen)
            for inner in (inner for keyword in ("items", *_BRANCHES) for inner in as_list(schema.get(keyword))):
                yield from self._names(inner, keys, seen)

    def _resolved(self, schema: Any) -> Any:
        """Returns None for a reference to another document, which accepts anything."""
        if not (isinstance(schema, dict) and isinstance(reference := schema.get("$ref"), str)):
            return schema
        start, *steps = unquote(reference).split("/")
        found = self._root if start == "#" else None
        for step in steps:
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found
