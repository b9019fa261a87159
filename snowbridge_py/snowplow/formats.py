"""The shapes in which an event is written."""

from collections.abc import Callable, Iterable
from itertools import compress
from operator import itemgetter
from typing import Any, Literal

import msgspec

from snowbridge_py.snowplow.columns import COLUMNS, CONTEXTS, DERIVED_CONTEXTS, JSON_COLUMNS, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.values import CONVERTERS

Format = Literal["tsv", "json", "enriched_json"]

# The encoder skips fields that hold their default, so empty columns cost no Python code.
_PlainColumns = msgspec.defstruct("_PlainColumns", [(c.name, Any, "") for c in COLUMNS], omit_defaults=True, gc=False)
_TYPED = [(c.index, CONVERTERS[c.type]) for c in COLUMNS if c.type != "string" and not c.holds_json]
_typed_texts = itemgetter(*(index for index, _ in _TYPED))
_INDEXES = {column.name: column.index for column in COLUMNS}
_CR, _LF = b"\r\n"  # as numbers, for which `in` is many times faster
_encode = msgspec.json.Encoder().encode


def to_flat_json(event: Event) -> bytes:
    return _with_plain_columns(event, flat_entities(event, JSON_COLUMNS))


def flat_entities(event: Event, columns: Iterable[Column]) -> dict[str, Any]:
    """The keys of flattened JSON that these JSON columns give, with raw data."""
    flat: dict[str, Any] = {}
    for column in columns:
        if column.index == UNSTRUCT_EVENT.index:
            for entity in event.entities(column):
                flat[parse_schema(entity.schema).unstruct_key] = entity.data
        else:
            for entity in event.entities(column):
                flat.setdefault(parse_schema(entity.schema).contexts_key, []).append(entity.data)
    return flat


def entities_named(event: Event, contexts_key: str) -> list[tuple[Column, Entity]]:
    """The entities that flattened JSON has under that key, each with its column."""
    return [
        (column, entity)
        for column in (CONTEXTS, DERIVED_CONTEXTS)
        for entity in event.entities(column)
        if parse_schema(entity.schema).contexts_key == contexts_key
    ]


def to_enriched_json(event: Event) -> bytes:
    nested: dict[str, dict[str, Any]] = {}
    for column in JSON_COLUMNS:
        for entity in event.entities(column):
            schema = parse_schema(entity.schema)
            group = nested.setdefault(column.name, {})
            group.setdefault(schema.joined_name, {"version": schema.version, "data": []})["data"].append(entity.data)
    return _with_plain_columns(event, nested)


def to_flat_subset(event: Event, keys: Iterable[str]) -> bytes:
    """Only these keys of flattened JSON. It fails for the same events as the whole does."""
    found = flat_entities(event, JSON_COLUMNS)
    values = _plain_values(event)
    subset = {key: values[_INDEXES[key]] if key in _INDEXES else found.get(key, "") for key in keys}
    return _encode({key: value for key, value in subset.items() if value != ""})


def _plain_values(event: Event) -> list[Any]:
    """Each column's typed value; "" if it is empty or holds JSON."""
    values: list[Any] = event.plain_texts()
    values[CONTEXTS.index] = values[DERIVED_CONTEXTS.index] = values[UNSTRUCT_EVENT.index] = ""
    try:
        for index, convert in compress(_TYPED, _typed_texts(values)):
            values[index] = convert(values[index])
    except ValueError as error:
        raise BadEventError(f"{COLUMNS[index].name} {error}") from None
    return values


def _with_plain_columns(event: Event, entities: dict[str, Any]) -> bytes:
    head = _encode(_PlainColumns(*_plain_values(event)))
    if not entities:
        return head
    tail = _encode(entities)
    if _CR in tail or _LF in tail:  # raw data may use them as white space, and the result must be one line
        tail = msgspec.json.format(tail, indent=-1)
    return tail if head == b"{}" else b"".join((head[:-1], b",", tail[1:]))


WRITERS: dict[Format, Callable[[Event], bytes]] = {
    "tsv": Event.to_tsv,
    "json": to_flat_json,
    "enriched_json": to_enriched_json,
}
