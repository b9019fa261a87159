"""Folds a JSON Schema's `oneOf` and `anyOf` into one schema that accepts what any branch does."""

from collections.abc import Callable, Sequence
from typing import Any

Json = dict[str, Any]

_NUMERIC = {"number", "integer"}


def types_of(schema: Json) -> set[str]:
    """Empty if it names none."""
    return {name for name in as_list(schema.get("type")) if isinstance(name, str)}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def properties_of(schema: Json) -> Json:
    return properties if isinstance(properties := schema.get("properties"), dict) else {}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def folded(schema: Any) -> Json:
    """At its top only. What lies below may have alternatives, old or new."""
    if not isinstance(schema, dict):
        return {}
    keyword = next((keyword for keyword in ("oneOf", "anyOf") if as_list(schema.get(keyword))), None)
    if not keyword:
        return schema
    beside = {name: value for name, value in schema.items() if name != keyword}
    branches = [branch if isinstance(branch, dict) else {} for branch in as_list(schema[keyword])]
    return _joined(
        [folded(beside | one | {"properties": properties_of(beside) | properties_of(one)}) for one in branches]
    )


def _joined(branches: list[Json]) -> Json:
    def of_type(*names: str) -> list[Json]:
        return [branch for branch in branches if types_of(branch) & set(names) or not types_of(branch)]

    objects, numbers, arrays = of_type("object"), of_type(*_NUMERIC), of_type("array")
    keys = {key for branch in objects for key in properties_of(branch)}
    joined = {
        "type": sorted(set().union(*map(types_of, branches))) if all(map(types_of, branches)) else None,
        "enum": _in_all("enum", branches, lambda enums: [value for enum in enums for value in as_list(enum)]),
        "properties": {key: {"anyOf": [one[key] for one in map(properties_of, objects) if key in one]} for key in keys},
        "additionalProperties": _in_all("additionalProperties", objects, _common),
        "patternProperties": next(filter(None, (branch.get("patternProperties") for branch in objects)), None),
        "items": _in_all("items", arrays, lambda items: [one for item in items for one in as_list(item)]),
        "minimum": _in_all("minimum", numbers, lambda bounds: min(bounds) if all(map(is_number, bounds)) else None),
        "maximum": _in_all("maximum", numbers, lambda bounds: max(bounds) if all(map(is_number, bounds)) else None),
        "multipleOf": _in_all("multipleOf", numbers, _common),
        "format": _in_all("format", of_type("string"), _common),
    }
    return {name: value for name, value in joined.items() if value is not None}


def _in_all(keyword: str, branches: Sequence[Json], join: Callable[[list[Any]], Any]) -> Any:
    return join([branch[keyword] for branch in branches]) if branches and all(keyword in b for b in branches) else None


def _common(values: list[Any]) -> Any:
    return values[0] if values.count(values[0]) == len(values) else None
