"""Snowplow's bad rows. Texts are cut to their schemas' limits, so that every row validates."""

import base64
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.failure_records import IN_BASE64, encode_record
from snowbridge_py.snowplow.payload import Payload, encode_payload
from snowbridge_py.snowplow.raw_events import LONGEST_PARAMETER, cut_to_limits, listed, recoverable
from snowbridge_py.snowplow.requests import UUID, query_pairs

from .conversions import iso_time
from .draft import Draft, Problem, TrackerRequest

_VERSIONS = {"tracker_protocol_violations": "1-0-1", "schema_violations": "2-0-1", "enrichment_failures": "2-0-1"}
_CREDENTIALS = ("authorization", "proxy-authorization", "x-amz-firehose-access-key")
_MOST_MESSAGES = 100
_KINDS = {column.name: column.type for column in COLUMNS} | {"txn_id": "string"}
_COORDINATES = ("geo_latitude", "geo_longitude")


class BadRow(NamedTuple):
    name: str
    json: bytes
    # It returns the events that the row tells of, as far as they can be read.
    people: Callable[[], list[Event]] | None = None


def format_violation(data: bytes | Payload, message: Problem, etl_ms: int) -> BadRow:
    if isinstance(data, Payload):
        data = encode_payload(msgspec.structs.replace(data, headers=_headers(data)))
    failure = {"loader": "thrift", "message": message}
    return _row("collector_payload_format_violation", etl_ms, failure, base64.b64encode(data).decode())


def size_violation(record: bytes, expectation: str, limit: int, size: int, etl_ms: int) -> BadRow:
    failure = {
        "maximumAllowedSizeBytes": limit,
        "actualSizeBytes": min(size, 2**30),
        "expectation": f"{expectation}; {IN_BASE64}",
    }
    return _row("size_violation", etl_ms, failure, base64.b64encode(record).decode())


def refused_request(name: str, request: TrackerRequest, message: Problem, body: str | None) -> BadRow:
    payload, messages = request.payload, [message]
    pairs = query_pairs(payload.querystring)
    if any(len(text or "") > LONGEST_PARAMETER for pair in pairs for text in pair):
        messages.append({"field": "querystring", "value": payload.querystring, "expectation": "kept whole here"})
    described = cut_to_limits(_describe(request, "collector", "networkUserId")) | {
        "querystring": listed(pairs),
        "body": body,
    }
    failure = {"vendor": described["vendor"], "version": described["version"], "messages": messages}
    return _row(name, request.etl_ms, failure, described)


def raw_event(event: Draft) -> dict[str, Any]:
    """Without its parameters."""
    return _describe(event.request, "loaderName", "userId")


def event_row(event: Draft) -> BadRow:
    name = "enrichment_failures" if event.failures and not event.early_violations else "schema_violations"
    raw = recoverable(raw_event(event), event.parameters)
    texts = dict(zip(_KINDS, event.all_texts(), strict=True)) | event.as_sent
    enriched = {column: _typed(column, text) for column, text in texts.items()}
    enriched["refr_dvce_tstamp"] = enriched.pop("refr_device_tstamp")
    failure = {"messages": [fault.problem for fault in event.faults[:_MOST_MESSAGES]]}
    return _row(name, event.request.etl_ms, failure, {"raw": raw, "enriched": enriched})._replace(people=event.people)


def _typed(column: str, text: str) -> str | float | None:
    if not text:
        return None
    return int(text) if _KINDS[column] in ("integer", "boolean") else float(text) if column in _COORDINATES else text


def _describe(request: TrackerRequest, collector_key: str, user_key: str) -> dict[str, Any]:
    """With its texts whole."""
    payload, time = request.payload, None
    if payload.timestamp is not None:
        with contextlib.suppress(ValueError):
            time = iso_time(payload.timestamp)
    return {
        "vendor": request.vendor,
        "version": request.version,
        "contentType": payload.content_type,
        collector_key: payload.collector or "",
        "encoding": payload.encoding or "",
        "hostname": payload.hostname,
        "timestamp": time,
        "ipAddress": payload.ip_address,
        "useragent": payload.user_agent,
        "refererUri": payload.referer_uri,
        "headers": _headers(payload) or [],
        user_key: payload.network_user_id if UUID.fullmatch(payload.network_user_id or "") else None,
    }


def _headers(payload: Payload) -> list[str] | None:
    return payload.headers and [h for h in payload.headers if h.partition(":")[0].strip().lower() not in _CREDENTIALS]


def _row(name: str, etl_ms: int, failure: dict[str, Any], payload: Any) -> BadRow:
    row = {
        "schema": f"iglu:com.snowplowanalytics.snowplow.badrows/{name}/jsonschema/{_VERSIONS.get(name, '1-0-0')}",
        "data": {
            "processor": {"artifact": PRODUCT, "version": __version__},
            "failure": {"timestamp": iso_time(etl_ms), **failure},
            "payload": payload,
        },
    }
    return BadRow(name, encode_record(row, default=_fraction))  # quoted JSON may hold fractions as `Raw`


def _fraction(raw: msgspec.Raw) -> float | str:
    number = float(bytes(raw))
    return number if abs(number) != float("inf") else bytes(raw).decode()
