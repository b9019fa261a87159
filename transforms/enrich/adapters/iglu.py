"""The Iglu webhook: any self-describing event, from a query or a body."""

from typing import Any

import msgspec

from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import parse_query, query_pairs
from snowbridge_py.snowplow.schemas import uri_problem

from ..tracker_json import InputError, parse_json, self_described
from .base import FORM, BadItem, Events, Parameters, media_type, query_as_data, self_describing_event, webhook_columns


def read_iglu(payload: Payload) -> Events:
    uri = parse_query(payload.querystring).get("schema")
    if uri is not None and (problem := uri_problem(uri)):
        raise InputError({"json": uri, "error": problem})
    is_form = bool(payload.body and uri and media_type(payload) == FORM)
    if not payload.body:
        if uri is None:
            raise InputError.of("schema", None, "empty `schema` field: not a valid self-describing event")
        items: list[Any] = [{name: value for name, value in query_as_data(payload).items() if name != "schema"}]
    elif is_form:
        items = [dict(query_pairs(payload.body))]
    else:
        data = parse_json("body", payload.body)
        if not (data and isinstance(data, dict | list)):
            raise InputError.of("body", payload.body, "expected a non-empty JSON object or array")
        items = data if isinstance(data, list) else [data]
    events = [self_describing_event(uri, item) if uri else _entity_as_event(item) for item in items]
    return events, webhook_columns(payload, "com.snowplowanalytics.iglu-v1", "srv" if is_form else "app")


def _entity_as_event(item: Any) -> Parameters | BadItem:
    try:
        return self_describing_event(*self_described(item))
    except InputError as error:
        return BadItem(error.args[0], msgspec.json.encode(item).decode())
