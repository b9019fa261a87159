"""CloudFront's log entries in JSON, as Amazon Data Firehose delivers them."""

import binascii
import contextlib
import re
from typing import Any
from urllib.parse import unquote_plus

import msgspec

from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import parse_query

from .. import conversions as to
from ..tracker_json import InputError, parse_json
from .base import JSON, BadItem, Events, Parameters, body_of

_ENCODED_TWICE = re.compile("%25(?=[0-9A-Fa-f]{2})")
_STRAY_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")


def read_records(payload: Payload) -> Events:
    body = parse_json("body", body_of(payload, JSON))
    records = body.get("records") if isinstance(body, dict) else None
    if not (records and isinstance(records, list)):
        raise InputError.of("body", None, "expected a non-empty array `records`")
    events: list[Parameters | BadItem] = []
    for at, record in enumerate(records):
        if isinstance(entry := _entry(record, at), dict):
            events.append(_page_view(entry))
        else:
            problem = InputError.of("body", None, f"records[{at}].data is JSON, but no log entry").args[0]
            events.append(BadItem(problem, msgspec.json.encode({"records": [record]}).decode()))
    app_id = parse_query(payload.querystring).get("aid") or "cloudfront"
    return events, {"e": "pv", "p": "srv", "tv": "com.amazon.aws.cloudfront/firehose", "aid": app_id}


def _entry(record: Any, at: int) -> Any:
    data = record.get("data") if isinstance(record, dict) else None
    if isinstance(data, str):
        with contextlib.suppress(ValueError, InputError):
            return parse_json("data", binascii.a2b_base64(data, strict_mode=True).decode(errors="replace"))
    raise InputError.of("body", None, f"records[{at}].data is not base64 of JSON; set the log's output format to JSON")


def _page_view(entry: dict[str, Any]) -> Parameters:
    fields = {name: value for name, value in entry.items() if isinstance(value, str) and value not in ("", "-")}
    parameters = {}
    if host := fields.get("x-host-header"):
        query = f"?{fields['cs-uri-query']}" if "cs-uri-query" in fields else ""
        parameters["url"] = f"https://{host}{fields.get('cs-uri-stem', '/')}{query}"
    if referrer := fields.get("cs(Referer)"):
        encoded_once = _ENCODED_TWICE.sub("%", referrer)
        parameters["refr"] = referrer if _STRAY_PERCENT.search(encoded_once) else unquote_plus(encoded_once)
    if agent := fields.get("cs(User-Agent)"):
        parameters["ua"] = _ENCODED_TWICE.sub("%", agent)
    if address := fields.get("c-ip"):
        parameters["ip"] = address
    with contextlib.suppress(ValueError):
        parameters["stm"] = str(to.whole_number(fields.get("timestamp(ms)", "")))
    return parameters
