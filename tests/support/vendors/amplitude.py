"""Amplitude's HTTP V2 API. One bad event spoils a request, and the answer names it."""

import time

from tests.support.vendors.vendor import (
    ZERO_UUID,
    Vendor,
    answer,
    has_longer_text,
    is_address,
    is_integer,
    is_number,
    is_text,
    walk,
)

PLACEHOLDERS = {
    *("anonymous", "nil", "none", "null", "n/a", "na", "undefined", "unknown"),
    *("", '""', "{}", "lmy47d", "0", "-1", ZERO_UUID),
}
IDS = ("user_id", "device_id")


def _rules(event):
    yield "event_type", is_text(event.get("event_type"))
    yield "user_id", any(name in event for name in IDS)
    for name in event.keys() & IDS:
        yield name, isinstance(event[name], str) and event[name].lower() not in PLACEHOLDERS
    for name in ("time", "session_id", "event_id"):
        yield name, is_integer(event.get(name, 0))
    yield "revenue", is_number(event.get("revenue", 0))
    yield "ip", is_address(event.get("ip", "::1"))
    for name in ("event_properties", "user_properties", "groups"):
        yield name, isinstance(properties := event.get(name, {}), dict) and not has_longer_text(properties, 1024)
        yield name, all(len(inner) <= 1024 for inner in walk(properties) if isinstance(inner, dict))


class Amplitude(Vendor):
    target = "amplitude"
    key_option = "api_key"
    path = "/2/httpapi"
    most_bytes = (1 << 20) - 1
    names_only_the_first = False

    def id_of(self, event):
        return event["insert_id"]

    def refusal(self, status, reason):
        code = 413 if status == 413 else 400
        return answer(code, {"code": code, "error": reason})

    def throttled(self, **headers):
        rates = {"eps_threshold": 30, "throttled_devices": {}, "throttled_users": {}, "throttled_events": [0]}
        return answer(429, {"code": 429, "error": "Too many requests for some devices and users", **rates}, **headers)

    def judge(self, request, body):
        if not isinstance(body, dict) or not body.keys() <= {"api_key", "events", "options"}:
            return self.refuse(400, "Invalid JSON request body")
        for name in ("api_key", "events"):
            if not body.get(name):
                return answer(400, {"code": 400, "error": "Request missing required field", "missing_field": name})
        if body["api_key"] != self.key:
            return self.refusal(400, f"Invalid API key: {body['api_key']}")
        if len(events := body["events"]) >= 2000:
            return self.refuse(413, "Payload too large")
        if faults := self.faults(events, _rules, "event_type"):
            named = {}
            for index, field in list(faults.items())[: 1 if self.names_only_the_first else None]:
                kind = "invalid" if field in events[index] else "missing"
                named.setdefault(f"events_with_{kind}_fields", {}).setdefault(field, []).append(index)
            return answer(400, {"code": 400, "error": "Invalid field values on some events", **named})
        shortest = body.get("options", {}).get("min_id_length", 5)
        for event in events:
            for name in [name for name in event.keys() & IDS if len(event[name]) < shortest]:
                self.mistakes.append(f"{name} is too short, and was removed")
                del event[name]
        self.stored += events
        sizes = {"events_ingested": len(events), "payload_size_bytes": len(request.body)}
        return answer(200, {"code": 200, **sizes, "server_upload_time": int(time.time() * 1000)})
