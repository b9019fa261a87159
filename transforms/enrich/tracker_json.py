"""Base64 and self-describing JSON as trackers send them. What is wrong is told in the shapes that bad rows use."""

import binascii
import re
from typing import Any

import msgspec

from snowbridge_py.snowplow.entities import (
    Entity,
    check_depth,
    decode_exactly,
    make_entity,
    without_half_pairs,
    without_unreadable_values,
)
from snowbridge_py.snowplow.iglu.validator import invalid, report
from snowbridge_py.snowplow.schemas import uri_problem

SNOWPLOW = "iglu:com.snowplowanalytics.snowplow"
MAX_DEPTH = 50
_BODY_DEPTH = 200  # within it, too deep an item fails alone

_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_NOT_BASE64 = bytes(byte for byte in range(256) if not re.fullmatch(rb"[\w+/-]", bytes([byte])))
_ENTITY_KEYS = {"schema", "data"}


class InputError(Exception):
    """The argument is an item of a bad row's `messages`."""

    @classmethod
    def of(cls, field: str, value: str | None, expectation: str) -> "InputError":
        return cls({"field": field, "value": value, "expectation": expectation})


def from_base64(text: str) -> str:
    """It never fails. Garbage does later, as JSON."""
    digits = text.partition("=")[0].encode().translate(_STANDARD_ALPHABET, _NOT_BASE64)
    return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + b"==").decode(errors="replace")


def parse_json(field: str, text: str) -> Any:
    """Numbers with a fraction are `Raw`, and so keep their digits."""
    json = without_half_pairs(text).encode()
    limit = _BODY_DEPTH if field == "body" else MAX_DEPTH
    try:
        value = decode_exactly(json)
        check_depth(json, limit)
    except msgspec.DecodeError as error:
        raise InputError({"field": field, "value": text, "error": f"invalid json: {error}"}) from None
    except (RecursionError, ValueError):
        too_deep = f"invalid json: it is nested deeper than {limit} levels"
        raise InputError({"field": field, "value": text, "error": too_deep}) from None
    return value


def self_described(value: Any) -> tuple[str, Any]:
    """Its schema's URI and its data."""
    if not isinstance(value, dict) or not isinstance(value.get("schema"), str) or "data" not in value:
        raise InputError({"json": value, "error": "INVALID_DATA_PAYLOAD"})
    if problem := uri_problem(value["schema"]):
        raise InputError({"json": value, "error": problem})
    return value["schema"], value["data"]


def unwrap(field: str, text: str, wrapper: str) -> tuple[str, Any]:
    """The URI and data of JSON that must be of one of Snowplow's own schemas."""
    uri, data = self_described(parse_json(field, text))
    if not uri.startswith(f"{SNOWPLOW}/{wrapper}/jsonschema/1-0-"):
        raise InputError({"schemaKey": uri, "schemaCriterion": f"{SNOWPLOW}/{wrapper}/jsonschema/1-0-*"})
    return uri, data


def breaks(uri: str, path: str, keyword: str, message: str) -> InputError:
    return InputError({"schemaKey": uri, "error": invalid([report(path, keyword, message)])})


def unstruct_entities(text: str) -> list[Entity]:
    uri, data = unwrap("unstruct", text, "unstruct_event")
    return [_entity(uri, "$", data)]


def context_entities(text: str) -> list[Entity]:
    uri, data = unwrap("contexts", text, "contexts")
    if not isinstance(data, list):
        raise breaks(uri, "$", "type", "an array is expected")
    if not data and uri.endswith("/1-0-0"):
        raise breaks(uri, "$", "minItems", "there must be an entity")
    return [_entity(uri, f"$[{at}]", item) for at, item in enumerate(data)]


def _entity(wrapper_uri: str, path: str, item: Any) -> Entity:
    if not isinstance(item, dict):
        raise breaks(wrapper_uri, path, "type", "an object is expected")
    if item.keys() != _ENTITY_KEYS:
        keyword = "required" if _ENTITY_KEYS - item.keys() else "additionalProperties"
        raise breaks(wrapper_uri, path, keyword, 'an entity has "schema" and "data", and nothing else')
    return make_entity(*self_described(item))


def objects_in(text: str) -> list[dict[str, Any]]:
    """Returns every object in some JSON, however it is wrapped, and nothing if the text is no JSON."""
    try:
        values = [parse_json("body", without_unreadable_values(text))]
    except InputError:
        return []
    for value in values:  # The list grows while it is read.
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
    return [value for value in values if isinstance(value, dict)]
