"""Mixpanel's import API. It stores the good events of a request, and names the others in a 400."""

import base64
import gzip
import json
import re
import time
from urllib.parse import parse_qs, urlsplit

from tests.support.vendors.vendor import (
    ZERO_UUID,
    Vendor,
    answer,
    has_longer_text,
    is_address,
    is_integer,
    is_text,
    walk,
)

PLACEHOLDERS = {
    *("anon", "anonymous", "nil", "none", "null", "n/a", "na", "undefined", "unknown", "<nil>"),
    *("0", "-1", "true", "false", "[]", "{}", ZERO_UUID),
}
IDS = {"distinct_id", "$insert_id", "$user_id", "$device_id"}
START_OF_1971 = 365 * 86_400_000


def _depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _rules(event):
    yield "event", event.keys() == {"event", "properties"} and is_text(event["event"])
    yield "properties", isinstance(properties := event["properties"], dict)
    yield "properties.time", is_integer(properties.get("time"))
    yield "properties.time", START_OF_1971 <= properties["time"] <= (time.time() + 3600) * 1000
    yield "properties.$insert_id", re.fullmatch("[A-Za-z0-9-]{1,36}", str(properties.get("$insert_id", "")))
    yield "properties.distinct_id", "distinct_id" in properties
    # Without an address, Mixpanel would take the sender's for the user's.
    yield "properties.ip", properties.get("ip") == "0" or is_address(properties.get("ip"))
    yield "properties", all(len(inner) < 255 for inner in walk(properties) if isinstance(inner, dict | list))
    for name, value in properties.items():
        if name in IDS:
            yield f"properties.{name}", isinstance(value, str) and value.lower() not in PLACEHOLDERS
        else:
            yield f"properties.{name}", _depth(value) <= 3 and not has_longer_text(value, 255)
    yield "event", len(json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode()) < 1 << 20


class Mixpanel(Vendor):
    target = "mixpanel"
    key_option = "project_token"
    path = "/import"
    most_bytes = 2 << 20

    def id_of(self, event):
        return event["properties"]["$insert_id"]

    def refusal(self, status, reason):
        return answer(status, {"code": status, "error": reason, "status": "Bad Request"})

    def throttled(self, **headers):
        return answer(429, {"code": 429, "error": "Rate limit exceeded", "status": "Too Many Requests"}, **headers)

    def content_of(self, request):
        return gzip.decompress(request.body) if request.headers["Content-Encoding"] == "gzip" else request.body

    def judge(self, request, body):
        given = request.headers.get("Authorization", "")
        if given != "Basic " + base64.b64encode(f"{self.key}:".encode()).decode():
            return answer(401, {"code": 401, "error": f"Invalid credentials: {given}", "status": "Unauthorized"})
        if parse_qs(urlsplit(request.path).query).get("strict") != ["1"]:
            return self.refuse(400, "Without strict=1, bad events are dropped in silence")
        if not isinstance(body, list):
            return self.refuse(400, "The body must be an array")
        if len(body) > 2000:
            return self.refuse(413, "Too many events")
        faults = self.faults(body, _rules, "event")
        self.stored += [event for index, event in enumerate(body) if index not in faults]
        imported = {"num_records_imported": len(body) - len(faults)}
        if not faults:
            return answer(200, {"code": 200, **imported, "status": "OK"})
        failed = [
            {
                "index": index,
                "insert_id": body[index].get("properties", {}).get("$insert_id"),
                "field": field,
                "message": f"'{field}' is invalid",
            }
            for index, field in faults.items()
        ]
        told = {"code": 400, "error": "some data points in the request failed validation", "status": "Bad Request"}
        return answer(400, {**told, **imported, "failed_records": failed})
