"""From a source's message to the events inside it, after their first phase."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from snowbridge_py.connectors.packed_records import TooMuchError, unpack
from snowbridge_py.plugin import MAX_YIELD_BYTES
from snowbridge_py.privacy.derived_ids import derived_id
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.iglu.resolver import Resolver
from snowbridge_py.snowplow.payload import SCHEMA, Payload, decode_payload
from snowbridge_py.snowplow.requests import parse_query
from snowbridge_py.snowplow.sizes import MAX_PAYLOAD_BYTES
from snowbridge_py.support.errors import RetryLaterError, describe_safely

from .adapters.base import TRACKER_VENDOR, BadItem, Parameters
from .adapters.paths import find_adapter
from .always_on import map_event, request_columns
from .bad_rows import BadRow, format_violation, refused_request, size_violation
from .draft import Draft, Problem, TrackerRequest
from .tracker_json import InputError, objects_in

_PATH = re.compile("/?([^/]+)/([^/]+)/?")
_SCHEMAS = re.compile(re.escape(SCHEMA[:-1]) + "[0-9]+")
_PIXEL_PATHS = ("/i", "/ice.png")


def read_record(record: bytes, etl_ms: int, resolver: Resolver, most_if_packed: int) -> Iterator[Draft | BadRow]:
    """Raises TooMuchError, and RetryLaterError."""
    unpacked = unpack(record)
    limit = most_if_packed if unpacked.is_compressed else MAX_PAYLOAD_BYTES
    # The row holds the whole record, so one row stands for all the payloads that are too long.
    if (longest := max(map(len, unpacked.payloads), default=0)) > limit:
        yield size_violation(record, "The collector payload is too large", limit, longest, etl_ms)
    for data in unpacked.payloads:
        if len(data) > limit:
            continue
        try:
            payload = decode_payload(data)
        except ValueError as error:
            yield format_violation(data, {"error": f"error deserializing raw event: {error}"}, etl_ms)
            continue
        if problem := _format_problem(payload):
            people = partial(_people_in, TrackerRequest(payload, "", "", etl_ms), payload.body, resolver)
            yield format_violation(payload, problem, etl_ms)._replace(people=people)
        else:
            yield from _read_request(payload, data, etl_ms, resolver)
    if unpacked.problem:
        yield format_violation(record, {"error": unpacked.problem}, etl_ms)


def _format_problem(payload: Payload) -> Problem | None:
    if not _SCHEMAS.fullmatch(payload.schema or ""):
        return {"payloadField": "schema", "value": payload.schema, "expectation": f"{SCHEMA[:-1]}*"}
    if payload.path not in _PIXEL_PATHS and not _PATH.fullmatch(payload.path or ""):
        return {"payloadField": "path", "value": payload.path, "expectation": "/i, /ice.png or /vendor/version"}
    if payload.encoding is None:
        return {"payloadField": "encoding", "value": None, "expectation": "UTF-8"}
    return None


def _read_request(payload: Payload, data: bytes, etl_ms: int, resolver: Resolver) -> Iterator[Draft | BadRow]:
    path = _PATH.fullmatch(payload.path or "")
    vendor, version = path.groups() if path else (TRACKER_VENDOR, "tp1")
    request, adapter = TrackerRequest(payload, vendor, version, etl_ms), find_adapter(vendor, version)

    def refused(problem: Problem, body: str | None, readable: Parameters | None = None) -> BadRow:
        row = refused_request(adapter.bad_row, request, problem, body)
        return row._replace(people=partial(_people_in, request, body, resolver, readable))

    try:
        items, overrides = adapter.read(payload)
    except InputError as error:
        yield refused(error.args[0], payload.body)
        return
    except Exception as error:  # one odd request must not cost the others of its record
        problem = InputError.of("body", None, f"it cannot be read: {describe_safely(error)}").args[0]
        yield refused(problem, payload.body)
        return
    # The query and the headers are worked on again for each event.
    if (work := len(items) * (len(data) - len(payload.body or ""))) > MAX_YIELD_BYTES:
        raise TooMuchError("The request's headers and query, once for each event, are too large", MAX_YIELD_BYTES, work)
    visit = TrackerRequest(_without_sender(payload), vendor, version, etl_ms) if adapter.is_relayed else request
    shared, digest = request_columns(visit), b""
    for position, item in enumerate(items):
        if isinstance(item, BadItem):
            yield refused(item.message, item.body, item.readable)
            continue
        event = map_event(visit, shared, item | overrides, resolver)
        if not event["event_id"]:
            digest = digest or hashlib.sha256(data).digest()
            event["event_id"] = derived_id(digest, position)
        yield event


def _without_sender(payload: Payload) -> Payload:
    return msgspec.structs.replace(
        payload, ip_address=None, user_agent=None, referer_uri=None, headers=None, network_user_id=None
    )


def _people_in(
    request: TrackerRequest, body: str | None, resolver: Resolver, readable: Parameters | None = None
) -> list[Event]:
    """Reads a refused request as leniently as it can. A body that is no tracker's counts as one event."""
    items = [one for one in objects_in(body or "") if not one.keys().isdisjoint(("e", "uid", "duid"))]
    shared, query = request_columns(request), parse_query(request.payload.querystring)
    sent = [{name: _as_text(value) for name, value in item.items()} | query for item in items or [readable or {}]]
    with contextlib.suppress(RetryLaterError):  # Without its schemas, the row is kept.
        return [event for parameters in sent for event in map_event(request, shared, parameters, resolver).people()]
    return []


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
