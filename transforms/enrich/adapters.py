"""From a request to its events, each a map of the tracker protocol's parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from snowbridge_py.snowplow.entities import CONTEXTS_WRAPPER, UNSTRUCT_WRAPPER
from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import parse_query, query_pairs
from snowbridge_py.snowplow.schemas import uri_problem

from .parameters import BODY_PARAMETERS
from .tracker_json import SNOWPLOW, InputError, breaks, from_base64, parse_json, self_described, unwrap

Parameters = dict[str, str]

TRACKER_VENDOR = "com.snowplowanalytics.snowplow"
_REQUIRED = ("e", "p", "tv")
_IGLU_COLUMNS = ("p", "aid", "nuid", "cv", "eid", "ttm", "url")
_IGLU_NOT_DATA = ("schema", "p", "aid", "nuid", "cv")


@dataclass
class BadItem:
    """One item of a POST body. `body` holds it alone, so that a recovery repeats no other."""

    message: dict[str, Any]
    body: str


@dataclass(frozen=True)
class Adapter:
    # The events' own parameters, and those that override them all. Raises InputError.
    read: Callable[[Payload], tuple[list[Parameters | BadItem], Parameters]]
    bad_row: str


def find_adapter(vendor: str, version: str) -> Adapter:
    return _ADAPTERS.get((vendor, version), Adapter(_unknown, "adapter_failures"))


def _json(schema: str, data: Any) -> str:
    return msgspec.json.encode({"schema": schema, "data": data}).decode()


def _unknown(payload: Payload) -> Any:
    raise InputError.of("vendor/version", payload.path, "vendor/version combination is not supported")


def _query_only(payload: Payload) -> tuple[list[Parameters | BadItem], Parameters]:
    if not (query := parse_query(payload.querystring)):
        raise InputError.of("querystring", None, "empty querystring: not a valid event")
    return [query], {}


def _tracker_post(payload: Payload) -> tuple[list[Parameters | BadItem], Parameters]:
    if not payload.body:
        return _query_only(payload)
    uri, items = unwrap("body", payload.body, "payload_data")
    if not isinstance(items, list) or not items:
        raise breaks(uri, "$", "minItems" if items == [] else "type", "an array of events is expected")
    events: list[Parameters | BadItem] = [
        BadItem(breaks(uri, *problem).args[0], _json(uri, [item])) if (problem := _item_problem(item)) else item
        for item in items
    ]
    return events, parse_query(payload.querystring)


def _item_problem(item: Any) -> tuple[str, str, str] | None:
    if not isinstance(item, dict):
        return "$[0]", "type", "an object is expected"
    if not BODY_PARAMETERS.issuperset(item):
        return f"$[0].{next(n for n in item if n not in BODY_PARAMETERS)}", "additionalProperties", "is not a parameter"
    for name, value in item.items():
        if type(value) is not str:
            return f"$[0].{name}", "type", "a string is expected"
    return next(((f"$[0].{name}", "required", "is missing") for name in _REQUIRED if name not in item), None)


def _redirect(payload: Payload) -> tuple[list[Parameters | BadItem], Parameters]:
    query = parse_query(payload.querystring)
    if "u" not in query:
        raise InputError.of("querystring", payload.querystring, "missing `u` parameter: not a valid URI redirect")
    redirect = {"schema": f"{SNOWPLOW}/uri_redirect/jsonschema/1-0-0", "data": {"uri": query.pop("u")}}
    if "e" in query:
        text = from_base64(query.pop("cx")) if "cx" in query else query.get("co")
        uri, others = unwrap("contexts", text, "contexts") if text else (CONTEXTS_WRAPPER, [])
        if not isinstance(others, list):
            raise breaks(uri, "$", "type", "an array is expected")
        query["co"] = _json(CONTEXTS_WRAPPER, [redirect, *others])
    else:
        query.pop("ue_px", None)
        query |= {"e": "ue", "ue_pr": _json(UNSTRUCT_WRAPPER, redirect)}
    return [{"p": "web"} | query | {"tv": "r-tp2"}], {}


def _iglu(payload: Payload) -> tuple[list[Parameters | BadItem], Parameters]:
    query = parse_query(payload.querystring)
    uri, platform = query.get("schema"), "app"
    if uri is not None and (problem := uri_problem(uri)):
        raise InputError({"json": uri, "error": problem})
    if not payload.body:
        if uri is None:
            raise InputError.of("schema", None, "empty `schema` field: not a valid self-describing event")
        items: list[Any] = [{name: value or None for name, value in query.items() if name not in _IGLU_NOT_DATA}]
    elif uri is None:
        uri, data = self_described(parse_json("body", payload.body))
        items = [data]
    elif (payload.content_type or "").lower().startswith("application/x-www-form-urlencoded"):
        items, platform = [{name: value or "" for name, value in query_pairs(payload.body)}], "srv"
    else:
        data = parse_json("body", payload.body)
        if not (data and isinstance(data, dict | list)):
            raise InputError.of("body", payload.body, "expected a non-empty JSON object or array")
        items = data if isinstance(data, list) else [data]
    shared = {"e": "ue", "tv": "com.snowplowanalytics.iglu-v1", "p": platform}
    shared |= {name: query[name] for name in _IGLU_COLUMNS if name in query}
    return [{"ue_pr": _json(UNSTRUCT_WRAPPER, {"schema": uri, "data": item})} for item in items], shared


_ADAPTERS = {
    (TRACKER_VENDOR, "tp1"): Adapter(_query_only, "adapter_failures"),
    (TRACKER_VENDOR, "tp2"): Adapter(_tracker_post, "tracker_protocol_violations"),
    ("r", "tp2"): Adapter(_redirect, "tracker_protocol_violations"),
    ("com.snowplowanalytics.iglu", "v1"): Adapter(_iglu, "adapter_failures"),
}
