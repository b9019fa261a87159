"""Reads and writes a vendor's event by dotted paths."""

from collections.abc import Sequence
from typing import Any


def value_at(tree: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        if type(tree) is not dict:
            return None
        tree = tree.get(key)
    return tree


def put(tree: dict[str, Any], keys: Sequence[str], value: Any) -> None:
    """None removes the field, and each object that it leaves empty."""
    key = keys[0]
    if len(keys) > 1:
        if type(inner := tree.get(key)) is not dict:
            if value is None:
                return
            inner = {}
        put(inner, keys[1:], value)
        value = inner or None
    if value is None:
        tree.pop(key, None)
    else:
        tree[key] = value


def without_absent(value: Any) -> Any:
    """Leaves out the members of objects that are null or empty objects. An array keeps its positions."""
    if type(value) is dict:
        return {key: kept for key, item in value.items() if (kept := without_absent(item)) is not None} or None
    if type(value) is list:
        return [(without_absent(item) or {}) if type(item) is dict else without_absent(item) for item in value]
    return value


def is_within(path: str, parent: str) -> bool:
    return f"{path}.".startswith(f"{parent}.")
