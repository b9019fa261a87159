"""Builders that put one value into one place of an enriched event.

The sets built with them are model-labelled and were written apart from the detectors.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

SP = "com.snowplowanalytics.snowplow"
SHOP, NEWS, TRIP, SAAS = "com.example.shop", "com.example.news", "com.example.travel", "com.example.saas"
VERSIONS = {f"{SP}/client_session": "1-0-2", f"{SP}/link_click": "1-0-1", f"{SP}/application_error": "1-0-2"}


class Case(NamedTuple):
    """One labelled value and the event that holds it."""

    event: dict[str, Any]
    field: str
    written: str
    kind: str


Place = Callable[[str, Any], Case]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def col(name: str, around: str = "§", **others: str) -> Place:
    """Put the value in a column, where the section sign stands in `around`."""

    def place(kind: str, value: Any) -> Case:
        return Case({**others, name: around.replace("§", _text(value))}, name, _text(value), kind)

    return place


def se(name: str, category: str, action: str, around: str = "§", **others: str) -> Place:
    """Put the value in a column of a structured event."""
    return col(name, around, event="struct", se_category=category, se_action=action, **others)


def _inside(column: str, schema: str, path: str, around: str, siblings: dict[str, Any]) -> Place:
    def place(kind: str, value: Any) -> Case:
        data = value if around == "§" else around.replace("§", _text(value))
        for depth, key in enumerate(reversed(path.split("."))):
            data = {**(siblings if depth == 0 else {}), key.removesuffix("[]"): [data] if key.endswith("[]") else data}
        entity = {"schema": f"iglu:{schema}/jsonschema/{VERSIONS.get(schema, '1-0-0')}", "data": data}
        event = {"event": "unstruct", column: entity} if column == "unstruct_event" else {column: [entity]}
        return Case(event, f"{schema.replace('/', '.')}.{path.replace('[]', '')}", _text(value), kind)

    return place


def ctx(schema: str, path: str, around: str = "§", /, **siblings: Any) -> Place:
    """Put the value in an entity. A key that ends in `[]` holds a list, and the siblings stand beside the value."""
    return _inside("contexts", schema, path, around, siblings)


def der(schema: str, path: str, around: str = "§", /, **siblings: Any) -> Place:
    """Put the value in a derived entity."""
    return _inside("derived_contexts", schema, path, around, siblings)


def ue(schema: str, path: str, around: str = "§", /, **siblings: Any) -> Place:
    """Put the value in a self-describing event."""
    return _inside("unstruct_event", schema, path, around, siblings)
