"""An enriched event as a Python script sees it."""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, CONTEXTS, DERIVED_CONTEXTS, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.entities import Entity, wrap_entities
from snowbridge_py.snowplow.event import Event
from snowbridge_py.support.spelling import did_you_mean

ColumnValue = str | int | float | bool | datetime | None

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "float": (int, float, Decimal),
    "boolean": (bool,),
    "timestamp": (datetime,),
}
_PLAIN_NAMES = dict.fromkeys(column.name for column in COLUMNS if not column.holds_json)


@dataclass
class ScriptEntity:
    schema: str
    data: Any


class ScriptEvent(Mapping[str, ColumnValue]):
    """A mapping of the plain columns, which `event["app_id"] = ...` sets. The entity lists may be changed in place."""

    __slots__ = ("_entities", "_event")
    # A mapping's own comparison would overlook the entities.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, event: Event) -> None:
        self._event = event
        self._entities: dict[Column, list[ScriptEntity]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(_PLAIN_NAMES)

    def __len__(self) -> int:
        return len(_PLAIN_NAMES)

    def __contains__(self, name: object) -> bool:
        return name in _PLAIN_NAMES

    def __getitem__(self, name: str) -> ColumnValue:
        column = _plain_column(name)
        value = self._event.value(column)
        if value is not None and column.type == "timestamp":
            return datetime.fromisoformat(str(value))
        return float(value) if value is not None and column.type == "float" else value

    def __setitem__(self, name: str, value: ColumnValue) -> None:
        column = _plain_column(name)
        changed = self._event.with_texts({column.index: _column_text(column, value)})
        changed.value(column)  # refuses NaN and infinity
        self._event = changed

    @property
    def contexts(self) -> list[ScriptEntity]:
        return self._read(CONTEXTS)

    @contexts.setter
    def contexts(self, entities: list[ScriptEntity]) -> None:
        self._entities[CONTEXTS] = entities

    @property
    def derived_contexts(self) -> list[ScriptEntity]:
        return self._read(DERIVED_CONTEXTS)

    @derived_contexts.setter
    def derived_contexts(self, entities: list[ScriptEntity]) -> None:
        self._entities[DERIVED_CONTEXTS] = entities

    @property
    def unstruct_event(self) -> ScriptEntity | None:
        return next(iter(self._read(UNSTRUCT_EVENT)), None)

    @unstruct_event.setter
    def unstruct_event(self, entity: ScriptEntity | None) -> None:
        self._entities[UNSTRUCT_EVENT] = [entity] if entity else []

    def copy(self) -> "ScriptEvent":
        twin = ScriptEvent(self._event)
        twin._entities = copy.deepcopy(self._entities)
        return twin

    def frozen(self) -> Event:
        """The event as it now stands; the one that it was made from, if nothing changed."""
        event = self._event
        for column, entities in self._entities.items():
            # Entities that the script left alone keep their bytes, and so their exact numbers.
            before = event.entities(column)
            unchanged = {(old.schema, _encoded(msgspec.json.decode(old.data))): old for old in before}
            keys = [(entity.schema, _encoded(entity.data)) for entity in entities]
            after = [unchanged.get(key) or Entity(key[0], msgspec.Raw(key[1])) for key in keys]
            if after != before:
                event = event.with_texts({column.index: wrap_entities(column, after)})
                event.entities(column)  # refuses a malformed schema URI
        return event

    def _read(self, column: Column) -> list[ScriptEntity]:
        if column not in self._entities:
            found = self._event.entities(column)
            self._entities[column] = [ScriptEntity(item.schema, msgspec.json.decode(item.data)) for item in found]
        return self._entities[column]


def _encoded(data: Any) -> bytes:
    # Not msgspec, which would write NaN as null.
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode()


def _plain_column(name: str) -> Column:
    if name not in BY_NAME:
        raise KeyError(f"{name} is not a column{did_you_mean(name, [column.name for column in COLUMNS])}")
    if BY_NAME[name].holds_json:
        raise KeyError(f"{name} holds entities; write event.{name}")
    return BY_NAME[name]


def _column_text(column: Column, value: ColumnValue) -> str:
    if value is None:
        return ""
    types = _PYTHON_TYPES[column.type]
    if not isinstance(value, types) or isinstance(value, bool) != (column.type == "boolean"):
        raise TypeError(f"{column.name} takes {' or '.join(kind.__name__ for kind in types)}, or None")
    if isinstance(value, datetime):
        if value.tzinfo is None:
            raise TypeError(f"{column.name} takes a datetime with a time zone")
        precision = "microseconds" if value.microsecond % 1000 else "milliseconds"
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", precision)
    return str(int(value) if isinstance(value, bool) else value)
