"""The shapes in which an event is written."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import Any, Literal

import msgspec

from snowbridge_py.snowplow.columns import COLUMNS, CONTEXTS, DERIVED_CONTEXTS, JSON_COLUMNS, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import NATIVE_LAYOUT, Event
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.values import CONVERTERS
from snowbridge_py.support.accelerator import native

Format = Literal["tsv", "json", "enriched_json"]
Writer = Callable[[Event], bytes]

# The encoder skips fields that hold their default, so empty columns cost no Python code.
_PlainColumns = msgspec.defstruct("_PlainColumns", [(c.name, Any, "") for c in COLUMNS], omit_defaults=True, gc=False)
_TYPED = [(c.index, CONVERTERS[c.type]) for c in COLUMNS if c.type != "string" and not c.holds_json]
_typed_texts = itemgetter(*(index for index, _ in _TYPED))
_INDEXES = {column.name: column.index for column in COLUMNS}
_CR, _LF = b"\r\n"  # as numbers, for which `in` is many times faster
_encode = msgspec.json.Encoder().encode


def _flat(event: Event) -> bytes:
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


def _nested(event: Event) -> bytes:
    nested: dict[str, dict[str, Any]] = {}
    for column in JSON_COLUMNS:
        for entity in event.entities(column):
            schema = parse_schema(entity.schema)
            group = nested.setdefault(column.name, {})
            group.setdefault(schema.joined_name, {"version": schema.version, "data": []})["data"].append(entity.data)
    return _with_plain_columns(event, nested)


def _flat_subset(event: Event, keys: Iterable[str]) -> bytes:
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


def native_writer(form: Format, only: set[str] | None = None) -> "native.Writer | None":
    is_nested = form == "enriched_json"
    return native.Writer(NATIVE_LAYOUT, parse_schema, is_nested=is_nested, only=only) if NATIVE_LAYOUT else None


def _accelerated(reference: Writer, form: Format, only: set[str] | None = None) -> Writer:
    if not (writer := native_writer(form, only)):
        return reference
    write = writer.one
    return lambda event: write(event.known_line) or reference(event)


def subset_writer(keys: set[str]) -> Writer:
    """For only these keys of flattened JSON, in any order. It fails for the same events as the whole does."""
    return _accelerated(partial(_flat_subset, keys=keys), "json", keys)


to_flat_json, to_enriched_json = _accelerated(_flat, "json"), _accelerated(_nested, "enriched_json")
WRITERS: dict[Format, Writer] = {"tsv": Event.to_tsv, "json": to_flat_json, "enriched_json": to_enriched_json}
