"""The three JSON columns. Entity data stays raw bytes until something reads it."""

import json
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw

from snowbridge_py.snowplow.columns import UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.schemas import parse_schema

CONTEXTS_WRAPPER = "iglu:com.snowplowanalytics.snowplow/contexts/jsonschema/1-0-1"
UNSTRUCT_WRAPPER = "iglu:com.snowplowanalytics.snowplow/unstruct_event/jsonschema/1-0-0"
MAX_DEPTH = 200
_TOO_DEEP = f"is nested deeper than {MAX_DEPTH} levels"
_WRAPPER_HEAD = re.compile(r'\{"schema":"[\w:/.-]*","data":', re.ASCII)
_AROUND_ENTITY = len('{"schema":"","data":},')


Identity = tuple[str, bytes]


class Entity(msgspec.Struct, frozen=True, gc=False):
    schema: str
    data: Raw

    def identity(self) -> Identity:
        """For sets, since `Raw` has no hash."""
        return self.schema, bytes(self.data)


class _Many(msgspec.Struct, gc=False):
    schema: str
    data: list[Entity]


class _One(msgspec.Struct, gc=False):
    schema: str
    data: Entity


_decode_many = msgspec.json.Decoder(_Many).decode
_decode_one = msgspec.json.Decoder(_One).decode
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_ESCAPE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_STRING_OR_LONG_NUMBER = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|(?<![0-9.eE+-])-?[0-9]{1000,}+(?![.eE])', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))

# Fractions stay as they were written: a float would round them.
decode_exactly = msgspec.json.Decoder(float_hook=Raw).decode


def parse_entities(column: Column, text: str) -> list[Entity]:
    """The entities in a JSON column's text, with their URIs and depth checked."""
    if not text:
        return []
    try:
        entities = [_decode_one(text).data] if column.index == UNSTRUCT_EVENT.index else _decode_many(text).data
        for entity in entities:
            parse_schema(entity.schema)
            if len(entity.data) > 2 * MAX_DEPTH:
                check_depth(bytes(entity.data))
    except msgspec.ValidationError as error:
        # Its text holds type names and our own field names, never data.
        raise BadEventError(f"{column.name} is not self-describing JSON: {error}") from None
    except msgspec.DecodeError:
        if (mended := without_half_pairs(text)) != text:
            return parse_entities(column, mended)
        raise BadEventError(f"{column.name} is not valid JSON") from None
    except RecursionError:
        raise BadEventError(f"{column.name} {_TOO_DEEP}") from None
    except ValueError as error:
        raise BadEventError(f"{column.name} {error}") from None
    return entities


def without_half_pairs(text: str) -> str:
    """Half a surrogate pair, as in a cut emoji, is valid JSON but no text. It becomes U+FFFD, as in Go."""
    return _ESCAPE.sub(lambda match: match[1] or r"\ufffd", text) if "\\u" in text else text


def without_unreadable_values(text: str) -> str:
    """For a search for an event's person, which no odd value may stop. An integer too long to decode becomes null."""
    return _STRING_OR_LONG_NUMBER.sub(lambda match: match[1] or "null", without_half_pairs(text))


def refuse_hidden_data(column: Column, text: str, entities: Sequence[Entity]) -> None:
    """Readers disagree on a `schema` or `data` key that is repeated, so masking could miss what one of them finds.

    Go's reader takes keys in any letter case.
    """
    if not text or _has_no_room_for_more_keys(column, text, entities):
        return
    try:
        wrapper = json.loads(text, object_pairs_hook=tuple, parse_int=len, parse_float=len)
    except RecursionError:
        raise BadEventError(f"{column.name} {_TOO_DEEP}") from None
    inner = _only_data(column, wrapper)
    for envelope in inner if isinstance(inner, list) else [inner]:
        _only_data(column, envelope)


def _has_no_room_for_more_keys(column: Column, text: str, entities: Sequence[Entity]) -> bool:
    """True for the compact text that Enrich writes."""
    head = _WRAPPER_HEAD.match(text)
    size = len(text) if text.isascii() else len(text.encode())
    least = sum([len(entity.schema) + len(entity.data) for entity in entities]) + len(entities) * _AROUND_ENTITY
    return head is not None and size == head.end() + least + 2 * (column.index != UNSTRUCT_EVENT.index)


def _only_data(column: Column, pairs: Sequence[tuple[str, Any]]) -> Any:
    keys = [key.casefold() for key, _ in pairs]
    for key in ("schema", "data"):
        if keys.count(key) > 1:
            raise BadEventError(f'{column.name} has the key "{key}" twice')
    return pairs[keys.index("data")][1]


def check_depth(data: bytes, limit: int = MAX_DEPTH) -> None:
    """Raises ValueError if valid JSON is nested past the limit."""
    if len(data) > 2 * limit and data.count(b"[") + data.count(b"{") > limit:
        brackets = _STRING.sub(b"", data).translate(None, _NOT_BRACKETS)
        if max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0) > limit:
            raise ValueError(f"is nested deeper than {limit} levels")


def make_entity(schema: str, data: Any) -> Entity:
    return Entity(schema, Raw(msgspec.json.encode(data)))


def wrap_entities(column: Column, entities: Sequence[Entity]) -> str:
    """A JSON column's text, as Enrich writes it. `unstruct_event` takes at most one entity."""
    if not entities:
        return ""
    if column.index == UNSTRUCT_EVENT.index:
        return msgspec.json.encode(_One(UNSTRUCT_WRAPPER, *entities)).decode()
    return msgspec.json.encode(_Many(CONTEXTS_WRAPPER, list(entities))).decode()


def read_data(column: Column, entity: Entity) -> Any:
    """An entity's data as a fresh value, in which numbers with a fraction or exponent are `Raw`."""
    try:
        return decode_exactly(entity.data)
    except msgspec.DecodeError:
        raise BadEventError(f"{column.name} holds a number or text that cannot be read") from None


def replace_data(column: Column, text: str, entities: Sequence[Entity]) -> str:
    """`text` with the data of each of its entities replaced. Other keys keep their values and order."""
    wrapper: dict[str, Any] = msgspec.json.decode(without_half_pairs(text), type=dict[str, Raw])
    if column.index == UNSTRUCT_EVENT.index:
        wrapper["data"] = msgspec.json.decode(wrapper["data"], type=dict[str, Raw]) | {"data": entities[0].data}
    else:
        items = msgspec.json.decode(wrapper["data"], type=list[dict[str, Raw]])
        wrapper["data"] = [item | {"data": entity.data} for item, entity in zip(items, entities, strict=True)]
    return msgspec.json.encode(wrapper).decode()
