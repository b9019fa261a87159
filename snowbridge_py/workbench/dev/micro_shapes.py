"""Events and requests in the shapes of Snowplow Micro's answers."""

import contextlib
from datetime import UTC, datetime, timedelta
from typing import Any

from snowbridge_py.snowplow.columns import COLUMNS, CONTEXTS, JSON_COLUMNS, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.entities import UNSTRUCT_WRAPPER, read_data
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.payload import decode_payload
from snowbridge_py.snowplow.requests import query_pairs
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.values import CONVERTERS, number

_CONTEXTS_WRAPPER = "iglu:com.snowplowanalytics.snowplow/contexts/jsonschema/1-0-0"
_PLAIN = {c.name.replace("refr_device_", "refr_dvce_"): c for c in COLUMNS if not c.holds_json}
NULL_COLUMNS = dict.fromkeys(_PLAIN)
_TRACKER = {"vendor": "com.snowplowanalytics.snowplow", "version": "tp1"}


def _plain_columns(event: Event) -> dict[str, Any]:
    texts = event.plain_texts()
    return {name: _typed(column, texts[column.index]) for name, column in _PLAIN.items() if texts[column.index]}


def _typed(column: Column, text: str) -> Any:
    if column.type == "timestamp":
        return text.replace(" ", "T").removesuffix(".000") + "Z"
    with contextlib.suppress(ValueError):
        return (number if column.name == "se_value" else CONVERTERS[column.type])(text)
    return text


def flat_event(event: Event) -> dict[str, Any]:
    """The result lacks the event's null columns, since most columns are null."""
    flat = _plain_columns(event)
    if "geo_latitude" in flat and "geo_longitude" in flat:
        flat["geo_location"] = f"{flat['geo_latitude']},{flat['geo_longitude']}"
    for column in JSON_COLUMNS:
        for entity in event.entities(column):
            schema, data = parse_schema(entity.schema), read_data(column, entity)
            if column is UNSTRUCT_EVENT:
                flat[schema.unstruct_key.replace("-", "_")] = data
            else:
                versioned = {"_schema_version": schema.version} | data if isinstance(data, dict) else data
                flat.setdefault(schema.contexts_key.replace("-", "_"), []).append(versioned)
    return flat


def good_item(line: bytes, raw: dict[str, Any] | None) -> dict[str, Any]:
    event = Event.parse(line)
    columns = NULL_COLUMNS | _plain_columns(event)
    for column in JSON_COLUMNS:
        entities = event.entities(column)
        if column is UNSTRUCT_EVENT:
            columns[column.name] = {"schema": UNSTRUCT_WRAPPER, "data": entities[0]} if entities else None
        else:
            columns[column.name] = {"schema": _CONTEXTS_WRAPPER, "data": entities} if entities else {}
    return {
        "rawEvent": _raw_event(raw),
        "eventType": columns["event"],
        "schema": schema_of(columns),
        "contexts": [entity.schema for entity in event.entities(CONTEXTS)],
        "event": columns,
        "incomplete": False,
    }


def schema_of(columns: dict[str, Any]) -> str | None:
    parts = [columns.get(f"event_{part}") for part in ("vendor", "name", "format", "version")]
    return "iglu:" + "/".join(map(str, parts)) if all(parts) else None


def bad_item(bad_row: bytes, raw: dict[str, Any] | None, payload: bytes) -> dict[str, Any]:
    request = collector_payload(payload)
    if raw:
        sentence = "Error while validating the event."
    elif request:
        sentence = "Error while extracting event(s) from collector payload and validating it/them."
    else:
        sentence = "Can't deserialize Thrift bytes."
    return {"collectorPayload": request, "rawEvent": _raw_event(raw), "errors": [sentence, bad_row.decode()]}


def _raw_event(raw: dict[str, Any] | None) -> dict[str, Any] | None:
    return raw and {
        "api": {"vendor": raw["vendor"], "version": raw["version"]},
        "parameters": raw["parameters"],
        "contentType": raw["contentType"],
        "source": {"name": raw["loaderName"], "encoding": raw["encoding"], "hostname": raw["hostname"]},
        "context": {
            key: raw[key] for key in ("timestamp", "ipAddress", "useragent", "refererUri", "headers", "userId")
        },
    }


def collector_payload(data: bytes) -> dict[str, Any] | None:
    try:
        payload = decode_payload(data)
    except ValueError:
        return None
    vendor, _, version = (payload.path or "").strip("/").partition("/")
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=payload.timestamp or 0)
    return {
        "api": {"vendor": vendor, "version": version} if version else _TRACKER,
        "querystring": [f"{name}={value or ''}" for name, value in query_pairs(payload.querystring)],
        "contentType": payload.content_type,
        "body": payload.body,
        "source": {"name": payload.collector, "encoding": payload.encoding, "hostname": payload.hostname},
        "context": {
            "timestamp": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "ipAddress": payload.ip_address,
            "useragent": payload.user_agent,
            "refererUri": payload.referer_uri,
            "headers": payload.headers or [],
            "userId": payload.network_user_id,
        },
    }
