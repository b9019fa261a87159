"""Snowplow's own tracker protocol."""

from typing import Any

from snowbridge_py.snowplow.entities import CONTEXTS_WRAPPER, UNSTRUCT_WRAPPER
from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import parse_query

from ..parameters import BODY_PARAMETERS
from ..tracker_json import SNOWPLOW, InputError, breaks, from_base64, unwrap
from .base import BadItem, Events, Parameters, described

_REQUIRED = ("e", "p", "tv")
_ALL_REQUIRED = frozenset(_REQUIRED)


def read_pixel(payload: Payload) -> Events:
    if not (query := parse_query(payload.querystring)):
        raise InputError.of("querystring", None, "empty querystring: not a valid event")
    return [query], {}


def read_post(payload: Payload) -> Events:
    if not payload.body:
        return read_pixel(payload)
    uri, items = unwrap("body", payload.body, "payload_data")
    if not isinstance(items, list) or not items:
        raise breaks(uri, "$", "minItems" if items == [] else "type", "an array of events is expected")
    events: list[Parameters | BadItem] = [
        BadItem(breaks(uri, *problem).args[0], described(uri, [item])) if (problem := _item_problem(item)) else item
        for item in items
    ]
    return events, parse_query(payload.querystring)


def _item_problem(item: Any) -> tuple[str, str, str] | None:
    if type(item) is dict and BODY_PARAMETERS >= item.keys() >= _ALL_REQUIRED and {*map(type, item.values())} == {str}:
        return None
    if not isinstance(item, dict):
        return "$[0]", "type", "an object is expected"
    if not BODY_PARAMETERS.issuperset(item):
        return f"$[0].{next(n for n in item if n not in BODY_PARAMETERS)}", "additionalProperties", "is not a parameter"
    for name, value in item.items():
        if type(value) is not str:
            return f"$[0].{name}", "type", "a string is expected"
    return next(((f"$[0].{name}", "required", "is missing") for name in _REQUIRED if name not in item), None)


def read_redirect(payload: Payload) -> Events:
    query = parse_query(payload.querystring)
    if "u" not in query:
        raise InputError.of("querystring", payload.querystring, "missing `u` parameter: not a valid URI redirect")
    redirect = {"schema": f"{SNOWPLOW}/uri_redirect/jsonschema/1-0-0", "data": {"uri": query.pop("u")}}
    if "e" in query:
        text = from_base64(query.pop("cx")) if "cx" in query else query.get("co")
        uri, others = unwrap("contexts", text, "contexts") if text else (CONTEXTS_WRAPPER, [])
        if not isinstance(others, list):
            raise breaks(uri, "$", "type", "an array is expected")
        query["co"] = described(CONTEXTS_WRAPPER, [redirect, *others])
    else:
        query.pop("ue_px", None)
        query |= {"e": "ue", "ue_pr": described(UNSTRUCT_WRAPPER, redirect)}
    return [{"p": "web"} | query | {"tv": "r-tp2"}], {}
