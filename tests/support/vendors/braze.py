"""Braze's /users/track. It stores the good objects of a request, and names the others in an answer of success."""

import json
from datetime import datetime

from tests.support.vendors.vendor import Vendor, answer, has_longer_text, is_integer, is_number, is_text

IDENTIFIERS = {"external_id", "user_alias", "braze_id", "email", "phone"}
COMMON_FIELDS = IDENTIFIERS | {"time", "app_id", "properties", "_update_existing_only"}
PURCHASE_FIELDS = {"product_id", "price", "currency", "quantity"}
RESERVED = {"time", "event_name"}


def _is_time(value):
    try:
        return "T" in value and datetime.fromisoformat(value).tzinfo is not None
    except (TypeError, ValueError):
        return False


def _common_rules(one, reserved):
    yield "external_id", any(one.get(name) for name in IDENTIFIERS)
    yield "external_id", is_text(user := one.get("external_id", "-")) and len(user.encode()) <= 987
    if "user_alias" in one:
        yield "user_alias", isinstance(alias := one["user_alias"], dict) and set(alias) == {"alias_name", "alias_label"}
    yield "time", _is_time(one.get("time"))
    yield "properties", isinstance(properties := one.get("properties", {}), dict)
    yield "properties", all(is_text(name, 255) and name[0] != "$" and name not in reserved for name in properties)
    yield "properties", not has_longer_text(properties, 255)
    if any(isinstance(value, dict | list) for value in properties.values()):
        yield "properties", len(json.dumps(properties, ensure_ascii=False, separators=(",", ":")).encode()) <= 100 << 10


def _event_rules(event):
    yield "field", event.keys() <= COMMON_FIELDS | {"name"}
    yield "name", is_text(event.get("name"), 255)
    yield from _common_rules(event, RESERVED)


def _purchase_rules(purchase):
    yield "field", purchase.keys() <= COMMON_FIELDS | PURCHASE_FIELDS
    yield "product_id", is_text(purchase.get("product_id"))
    yield "price", is_number(purchase.get("price"))
    yield "currency", is_text(purchase.get("currency"))
    yield "quantity", is_integer(quantity := purchase.get("quantity", 1)) and quantity <= 100
    yield from _common_rules(purchase, RESERVED | PURCHASE_FIELDS)


RULES = {"events": _event_rules, "purchases": _purchase_rules}


class Braze(Vendor):
    target = "braze"
    key_option = "api_key"
    path = "/users/track"
    most_bytes = 4 << 20
    most_objects = 50
    errors_are_fatal = False

    def id_of(self, event):
        return event["properties"]["event_id"]

    def refusal(self, status, reason):
        return answer(status, {"message": reason})

    def throttled(self, **headers):
        return answer(429, {"message": "Rate limit exceeded"}, **headers)

    def judge(self, request, body):
        if (given := request.headers.get("Authorization", "")) != f"Bearer {self.key}":
            return self.refusal(401, f"Invalid API key: {given.removeprefix('Bearer ')}")
        if not isinstance(body, dict) or not all(name in RULES and type(body[name]) is list for name in body):
            return self.refuse(400, "Unknown or malformed input array")
        if sum(map(len, body.values())) > self.most_objects:
            return self.refuse(400, "Max input length exceeded")
        errors, good = [], {}
        for name, objects in body.items():
            faults = self.faults(objects, RULES[name], "properties")
            errors += [{"type": f"'{faults[at]}' is not valid", "input_array": name, "index": at} for at in faults]
            good[name] = [one for index, one in enumerate(objects) if index not in faults]
        if errors and self.errors_are_fatal:
            return answer(400, {"message": "Valid data must be provided", "errors": errors})
        self.stored += [one for objects in good.values() for one in objects]
        processed = {f"{name}_processed": len(objects) for name, objects in good.items()}
        return answer(201, {"message": "success", **processed, **({"errors": errors} if errors else {})})
