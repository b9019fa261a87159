from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from snowbridge_py.snowplow.entities import UNSTRUCT_WRAPPER
from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import parse_query, query_pairs

from ..tracker_json import InputError

Parameters = dict[str, str]

TRACKER_VENDOR = "com.snowplowanalytics.snowplow"
JSON, FORM = "application/json", "application/x-www-form-urlencoded"
_WEBHOOK_COLUMNS = ("p", "aid", "nuid", "cv", "eid", "ttm", "url")
_NOT_DATA = ("p", "aid", "nuid", "cv")


@dataclass
class BadItem:
    """One item of a POST body. `body` holds it alone, so that a recovery repeats no other."""

    message: dict[str, Any]
    body: str | None
    # What can still be read of an item that is not in the trackers' protocol, so that `suppress` can tell whose it is.
    readable: "Parameters | None" = None


# The events' own parameters, and those that override them all.
Events = tuple[list[Parameters | BadItem], Parameters]


@dataclass(frozen=True)
class Adapter:
    read: Callable[[Payload], Events]  # raises InputError
    bad_row: str = "adapter_failures"
    # The sender only passes on a log, so the request's own address, headers and cookie describe no visitor.
    is_relayed: bool = False


def described(schema: str, data: Any) -> str:
    return msgspec.json.encode({"schema": schema, "data": data}).decode()


def self_describing_event(schema: str, data: Any) -> Parameters:
    return {"e": "ue", "ue_pr": described(UNSTRUCT_WRAPPER, {"schema": schema, "data": data})}


def webhook_columns(payload: Payload, tracker: str, platform: str = "srv") -> Parameters:
    query = parse_query(payload.querystring)
    return {"tv": tracker, "p": platform} | {name: query[name] for name in _WEBHOOK_COLUMNS if name in query}


def unknown_type(actual: Any, known: Mapping[str, str]) -> InputError:
    text = actual[:256] if isinstance(actual, str) else None
    return InputError({"actual": text, "expectedMapping": dict(known), "expectation": "the event's type is not known"})


def query_as_data(payload: Payload) -> dict[str, str | None]:
    return {name: value or None for name, value in query_pairs(payload.querystring) if name not in _NOT_DATA}


def media_type(payload: Payload) -> str:
    return (payload.content_type or "").partition(";")[0].strip().lower()


def body_of(payload: Payload, expected_type: str | None = None) -> str:
    """Raises InputError."""
    if not payload.body:
        raise InputError.of("body", None, "empty body: no events to process")
    if expected_type not in (None, media_type(payload)):
        raise InputError.of("contentType", payload.content_type, f"expected {expected_type}")
    return payload.body
