"""Meta's Conversions API. One bad event spoils a request, no answer names it, and errors differ only by their code."""

import re
import time
from urllib.parse import parse_qs, urlsplit

from tests.support.vendors.vendor import Vendor, answer, is_address, is_integer, is_number, is_text

PIXEL = "1234567890"
DAY = 86_400
SOURCES = {
    *("website", "app", "other", "email", "phone_call", "chat"),
    *("physical_store", "system_generated", "business_messaging"),
}
FIELDS = {
    *("event_name", "event_time", "event_id", "action_source", "event_source_url", "user_data", "custom_data"),
    *("app_data", "opt_out", "data_processing_options"),
    *("data_processing_options_country", "data_processing_options_state"),
}
CONTACT_FIELDS = {"em", "ph", "fn", "ln", "db", "ge", "country", "ct", "st", "zp"}
PLAIN_FIELDS = {"client_user_agent", "client_ip_address", "fbp", "fbc"}
TOO_BROAD = [
    {"ct", "country", "st", "zp", "ge", "client_user_agent"},
    {"db", "client_user_agent"},
    {"fn", "ge"},
    {"ln", "ge"},
]


def error(code, message="An error", **more):
    return {"error": {"message": message, "type": "OAuthException", "code": code, **more, "fbtrace_id": "AbCdEf"}}


def _are_digests(values):
    return isinstance(values, list) and values and all(re.fullmatch("[0-9a-f]{64}", str(one)) for one in values)


def _user_rules(user):
    yield "user_data", isinstance(user, dict) and not any(user.keys() <= broad for broad in TOO_BROAD)
    for name, value in user.items():
        if name == "external_id":
            yield name, _are_digests(value) or _are_digests([value])
        elif name in CONTACT_FIELDS:
            yield name, _are_digests(value)
        else:
            yield name, name in PLAIN_FIELDS and is_text(value)
    yield "client_ip_address", is_address(user.get("client_ip_address", "::1"))


def _rules(event):
    yield "field", event.keys() <= FIELDS
    yield "event_name", is_text(event.get("event_name"))
    yield "action_source", is_text(source := event.get("action_source")) and source in SOURCES
    yield "event_time", is_integer(event.get("event_time"))
    yield "event_time", 0 <= time.time() - event["event_time"] <= DAY * (62 if source == "physical_store" else 7)
    yield from _user_rules(event.get("user_data"))
    if source == "website":
        yield "event_source_url", is_text(event.get("event_source_url"))
        yield "client_user_agent", "client_user_agent" in event["user_data"]
    if source == "app":
        yield "app_data", isinstance(app := event.get("app_data"), dict)
        yield "advertiser_tracking_enabled", app.get("advertiser_tracking_enabled") in (0, 1)
        yield "extinfo", isinstance(info := app.get("extinfo"), list) and list(map(type, info)) == [str] * 16
        yield "extinfo", info[0] in ("i2", "a2")
    yield "custom_data", isinstance(custom := event.get("custom_data", {}), dict)
    if event["event_name"] == "Purchase":
        yield "value", is_number(custom.get("value"))
        yield "currency", is_text(custom.get("currency"))


class Meta(Vendor):
    target = "meta_conversions"
    key_option = "access_token"
    path = f"/v27.0/{PIXEL}/events"
    most_bytes = 1 << 20

    @property
    def account(self):
        return {"pixel_id": PIXEL}

    def id_of(self, event):
        return event["event_id"]

    def refusal(self, status, reason):
        return answer(400, error(100, reason, error_subcode=33) if status == 404 else error(100, reason))

    def throttled(self, **headers):
        return answer(429, error(4, "Application request limit reached"), **headers)

    def judge(self, request, body):
        if not isinstance(body, dict) or not body.keys() <= {"data", "access_token", "test_event_code"}:
            return self.refuse(400, "Invalid parameter")
        token = body.get("access_token") or parse_qs(urlsplit(request.path).query).get("access_token", [""])[0]
        if token != self.key:
            return answer(400, error(190, f"Malformed access token {token}"))
        if not isinstance(events := body.get("data"), list) or not events:
            return answer(400, error(100, "(#100) param data must be non-empty."))
        if len(events) > 1000:
            return self.refuse(413, "Too many events")
        if faults := self.faults(events, _rules, "event"):
            field = next(iter(faults.values()))
            told = {"is_transient": False, "error_user_title": "Invalid event", "error_user_msg": f"Check {field}."}
            subcode = 2804003 if field == "event_time" else 2804019
            return answer(400, error(100, "Invalid parameter", error_subcode=subcode, **told))
        self.stored += events
        return answer(200, {"events_received": len(events), "messages": [], "fbtrace_id": "AbCdEf"})
