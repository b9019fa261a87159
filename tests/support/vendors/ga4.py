"""Google's Measurement Protocol. It answers 204 to everything, and drops what it cannot use without a word."""

import re
import time
from urllib.parse import parse_qs, urlsplit

from tests.support.vendors.vendor import Vendor, answer, first_broken, is_address, is_integer, is_number, is_text

STREAM = "G-ABC123"
REQUEST_FIELDS = {
    *("client_id", "user_id", "consent", "user_properties", "user_data", "user_location"),
    *("device", "ip_override", "user_agent", "events"),
}
RESERVED_EVENT = re.compile(
    "ad_(activeview|click|exposure|impression|query|reward)|adunit_exposure"
    "|app_(clear_data|exception|install|remove|store_refund|update|upgrade)"
    "|dynamic_link_(app_open|app_update|first_open)|error|firebase_.*|first_open|first_visit|in_app_purchase"
    "|notification_(dismiss|foreground|open|receive|send)|os_update|screen_view|session_start|user_engagement"
)
NAME = re.compile("[A-Za-z][A-Za-z0-9_]{0,39}")
LONGER_TEXTS = {"page_title": 300, "page_referrer": 420, "page_location": 1000}


def _request_rules(body):
    yield "field", isinstance(body, dict) and body.keys() <= REQUEST_FIELDS
    yield "events", isinstance(body.get("events"), list) and 0 < len(body["events"]) <= 25
    yield "client_id", is_text(client := body.get("client_id")) and re.fullmatch(r"0*[1-9]\d*\.0*[1-9]\d*", client)
    yield "user_id", is_text(body.get("user_id", "-"), 256)
    yield "ip_override", is_address(body.get("ip_override", "::1"))
    for name, choice in body.get("consent", {}).items():
        yield "consent", name in ("ad_user_data", "ad_personalization") and choice in ("GRANTED", "DENIED")
    yield "user_properties", len(properties := body.get("user_properties", {})) <= 25
    for name, held in properties.items():
        yield "user_properties", len(name) <= 24 and isinstance(held, dict) and held.keys() == {"value"}
        yield "user_properties", len(str(held["value"])) <= 36


def _parameter_rules(parameters):
    for name, value in parameters.items():
        yield f"params.{name}", NAME.fullmatch(name) and not name.startswith(("firebase_", "ga_", "google_"))
        if name == "items":
            yield "params.items", isinstance(value, list) and all(isinstance(item, dict) for item in value)
            for item in value:
                yield from _parameter_rules(item)
        elif isinstance(value, str):
            yield f"params.{name}", len(value) <= LONGER_TEXTS.get(name, 100)
        else:
            yield f"params.{name}", is_number(value) or isinstance(value, bool)


def _rules(event):
    yield "field", event.keys() <= {"name", "timestamp_micros", "params"}
    yield "name", is_text(name := event.get("name")) and NAME.fullmatch(name) and not RESERVED_EVENT.fullmatch(name)
    if "timestamp_micros" in event:
        yield "timestamp_micros", is_integer(at := event["timestamp_micros"]) and at / 1e6 >= time.time() - 72 * 3600
    yield "params", isinstance(parameters := event.get("params", {}), dict) and len(parameters) <= 25
    yield from _parameter_rules(parameters)


class Ga4(Vendor):
    """Each stored event also holds the fields of its request, such as `client_id`."""

    target = "ga4"
    key_option = "api_secret"
    path = "/mp/collect"
    most_bytes = 130_000 - 1

    @property
    def account(self):
        return {"measurement_id": STREAM}

    def id_of(self, event):
        return event["params"]["event_id"]

    def refusal(self, status, reason):
        return 404 if status == 404 else 204

    def throttled(self, **headers):
        return answer(429, {}, **headers)

    def judge(self, request, body):
        if parse_qs(urlsplit(request.path).query) != {"measurement_id": [STREAM], "api_secret": [self.key]}:
            return self.refuse(400, "wrong stream or secret")
        if field := first_broken(_request_rules(body)):
            return self.refuse(400, f"invalid {field}")
        events = body.pop("events")
        faults = self.faults(events, _rules, "name")
        self.stored += [body | event for index, event in enumerate(events) if index not in faults]
        return 204
