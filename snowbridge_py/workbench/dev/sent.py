"""A failed event as it was sent. Its bad row holds what its line lacks: the invalid entities and columns."""

import contextlib
from collections import Counter
from typing import Any, NamedTuple

import msgspec

from snowbridge_py.snowplow.columns import COLUMNS, JSON_COLUMNS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.entities import (
    Entity,
    check_depth,
    decode_exactly,
    make_entity,
    without_half_pairs,
    wrap_entities,
)
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import uri_problem

_NAME_COLUMNS = ("event_vendor", "event_name", "event_format", "event_version")


class PlacedEntity(NamedTuple):
    """An entity of an event. It is the `number`th of the `total` that have its name in its column."""

    column: str
    entity: Entity
    number: int
    total: int

    @property
    def place(self) -> str:
        return f"{self.number} of {self.total}" if self.total > 1 else ""

    @property
    def name(self) -> str:
        return self.entity.schema.split("/")[1]


def event_as_sent(bad_row: bytes) -> Event | None:
    """Returns None if the row stands for a whole request."""
    payload = msgspec.json.decode(bad_row)["data"]["payload"]
    if not (isinstance(payload, dict) and "enriched" in payload):
        return None
    values = payload["enriched"] | {"refr_device_tstamp": payload["enriched"]["refr_dvce_tstamp"]}
    for column in JSON_COLUMNS:
        entities = _readable_entities(values[column.name] or "")
        if column is UNSTRUCT_EVENT and (entities := entities[:1]) and not values["event_name"]:
            values |= zip(_NAME_COLUMNS, entities[0].schema.removeprefix("iglu:").split("/"), strict=True)
        values[column.name] = wrap_entities(column, entities)
    return Event(["" if values[column.name] is None else str(values[column.name]) for column in COLUMNS])


def _readable_entities(text: str) -> list[Entity]:
    with contextlib.suppress(ValueError, RecursionError):
        wrapper = decode_exactly(json := without_half_pairs(text).encode())
        check_depth(json)
        data = wrapper.get("data") if isinstance(wrapper, dict) else None
        items: list[Any] = data if isinstance(data, list) else [data]
        return [make_entity(item["schema"], item["data"]) for item in items if _is_an_entity(item)]
    return []


def _is_an_entity(item: Any) -> bool:
    has_parts = isinstance(item, dict) and isinstance(item.get("schema"), str) and "data" in item
    return has_parts and not uri_problem(item["schema"])


def placed_entities(event: Event) -> list[PlacedEntity]:
    """The event's own data comes first, then the tracker's entities, and then the derived ones."""
    placed = []
    for column in sorted(JSON_COLUMNS, key=lambda column: column is not UNSTRUCT_EVENT):
        entities = event.entities(column)
        names = [entity.schema.rsplit("/", 2)[0] for entity in entities]
        counts, seen = Counter(names), Counter[str]()
        for name, entity in zip(names, entities, strict=True):
            seen[name] += 1
            placed.append(PlacedEntity(column.name, entity, seen[name], counts[name]))
    return placed
