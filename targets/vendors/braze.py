import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from snowbridge_py.connectors.vendors import (
    Facts,
    MappedEvent,
    Reaction,
    UnsendableError,
    VendorAnswer,
    VendorApi,
    VendorField,
    VendorSettings,
    VendorTarget,
    credential,
    rules,
    vendor_limits,
)
from snowbridge_py.connectors.vendors.facts import micros_of
from snowbridge_py.plugin import HttpUrl, option

_LONGEST = 255
_RESERVED = frozenset({"time", "event_name"})
_RESERVED_IN_A_PURCHASE = _RESERVED | {"product_id", "quantity", "price", "currency"}
_MOST_ID_BYTES, _MOST_PROPERTY_BYTES, _MOST_QUANTITY = 987, 100_000, 100
_WHOLE_ORDER = "order"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_fit = rules.PropertyLimits(_LONGEST)


class BrazeSettings(VendorSettings):
    # Braze takes 75 objects in a request, but only 50 on some contracts.
    default_limits = vendor_limits(50)

    url: HttpUrl = option("The REST endpoint of your instance, such as `https://rest.iad-03.braze.com`.")
    api_key: str = credential("A REST key with the permission `users.track`.")
    app_id: str = option("The app to which the events belong.", default="")


def _is_purchase(event: Facts) -> bool:
    return event.action == "transaction"


def _own_name(key: str) -> str:
    return f"sp_{key}" if key in _RESERVED or key in ("", "event_id") or key.startswith("$") else key


def _default_time(event: Facts) -> str:
    return (_EPOCH + timedelta(microseconds=event.micros)).isoformat(timespec="milliseconds")[:-6] + "Z"


def _default_properties(event: Facts) -> dict[str, Any]:
    properties = event.properties(_own_name)
    if event.columns.event_id:
        properties["event_id"] = event.columns.event_id
    if _is_purchase(event):
        properties.pop("currency", None)
    return properties


def _properties(value: Any, path: str, event: Facts) -> Any:
    reserved = _RESERVED_IN_A_PURCHASE if _is_purchase(event) else _RESERVED
    for key in _fit(value, path, event):
        if key in reserved:
            raise UnsendableError(f"{path}.{key} is a name that Braze reserves")
        if not 0 < len(key) <= _LONGEST or key[0] == "$":
            raise UnsendableError(f"a name in {path} must have 1 to {_LONGEST} characters, and no leading $")
    if len(msgspec.json.encode(value)) > _MOST_PROPERTY_BYTES:
        raise UnsendableError(f"{path} has more than {_MOST_PROPERTY_BYTES:,} bytes")
    return value


def _id(value: Any, path: str, event: Facts) -> str | None:
    if (text := event.real_id(value)) and len(text.encode()) > _MOST_ID_BYTES:
        raise UnsendableError(f"{path} is longer than {_MOST_ID_BYTES} bytes")
    return text


def _contact(value: Any, path: str, event: Facts) -> str | None:
    """Braze would make a profile for a masked address, and write to it."""
    text = event.real_id(value)
    return None if text is None or event.is_pseudonym(text, path, is_phone=path == "phone") else text


def _alias(value: Any, path: str, event: Facts) -> Any:
    name = event.real_id(rules.an_object(value, path, event).get("alias_name"))
    return value | {"alias_name": name} if name and value.get("alias_label") else None


def _time(value: Any, path: str, _event: Facts) -> Any:
    if micros_of(value) is None:
        raise UnsendableError(f"{path} must be a time in ISO 8601")
    return value


def _product_id(value: Any, path: str, event: Facts) -> Any:
    """Braze requires the field, so the default stands in for a redacted id."""
    if not event.holds_redaction(value):
        return rules.text(_LONGEST)(value, path, event)
    event.note(path, "left_out")
    return _WHOLE_ORDER


def _quantity(value: Any, path: str, event: Facts) -> Any:
    if not 1 <= rules.a_whole_number(value, path, event) <= _MOST_QUANTITY:
        raise UnsendableError(f"{path} must be from 1 to {_MOST_QUANTITY}")
    return value


def _of_a_purchase(path: str, doc: str, default: Any, rule: Any) -> VendorField:
    return VendorField(path, f"In a purchase: {doc}", default, rule, is_required=True, only_if=_is_purchase)


class Braze(VendorApi[BrazeSettings]):
    event_fields = (
        VendorField("external_id", "`user_id`", lambda e: e.columns.user_id, _id, personal="identifier"),
        VendorField("time", "The time, in ISO 8601.", _default_time, _time, is_required=True),
        VendorField("app_id", "The option `app_id`.", lambda e: e.settings.app_id or None),
        VendorField(
            "name",
            "In an event: the name.",
            lambda e: e.name,
            rules.text(_LONGEST),
            is_required=True,
            only_if=lambda e: not _is_purchase(e),
        ),
        _of_a_purchase("product_id", '`"order"`.', lambda _: _WHOLE_ORDER, _product_id),
        _of_a_purchase("price", "the order's revenue.", lambda e: e.order.get("revenue"), rules.a_number),
        _of_a_purchase("currency", "the order's currency.", lambda e: e.order.get("currency"), rules.text()),
        VendorField("quantity", rule=_quantity, only_if=_is_purchase),
        VendorField(
            "properties",
            "The properties and `event_id`, less `currency` in a purchase.",
            _default_properties,
            _properties,
        ),
        VendorField("user_alias", rule=_alias, personal="identifier"),
        VendorField("braze_id", rule=_id, personal="identifier"),
        VendorField("email", rule=_contact, personal="e-mail"),
        VendorField("phone", rule=_contact, personal="phone"),
    )
    needs_one_of = ("external_id", "user_alias", "braze_id", "email", "phone")
    most_events, most_bytes = 75, 4_000_000
    host, path = "", "/users/track"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.settings.api_key}"}

    def item(self, mapped: dict[str, Any], event: Facts) -> MappedEvent:
        return MappedEvent(msgspec.json.encode(mapped), "purchases" if _is_purchase(event) else "events")

    def body(self, items: Sequence[MappedEvent]) -> Any:
        return {array: self.raw([items[at] for at in positions]) for array, positions in _arrays(items).items()}

    def react(self, answer: VendorAnswer, items: Sequence[MappedEvent]) -> Reaction | None:
        body = answer.body
        match answer.status:
            case status if 200 <= status < 300 and body.get("message") in ("success", "queued"):
                return _after_a_success(body, items)
            case 400:
                return Reaction("resend", failed=_named(body, items))
            case 413:
                return Reaction("halve", "the request is too large")
            case 401 | 403 | 404:
                return Reaction("setup", "api_key is not valid at this url, or lacks the permission users.track")
            case 429:
                reset = answer.headers.get("X-RateLimit-Reset", "")
                wait = max(int(reset) - time.time(), 0) if reset.isdecimal() and len(reset) < 20 else 0
                return Reaction("throttle", "too many requests", wait_seconds=wait)
        return None


def _after_a_success(body: dict[str, Any], items: Sequence[MappedEvent]) -> Reaction:
    named = _named(body, items)
    counts = [body[key] for key in ("events_processed", "purchases_processed") if key in body]
    if all(map(_names_an_event, body.get("errors") or ())) or sum(counts) + len(named) >= len(items):
        return Reaction("stored", failed=named)
    if counts and not sum(counts):
        return Reaction("resend", failed=named)
    # Sending these again could trigger campaigns twice, and accepting them would lose one without a record.
    doubt = "Braze refused an event of this request without naming it, so this one may well be stored"
    return Reaction("stored", failed={**dict.fromkeys(range(len(items)), doubt), **named})


def _arrays(items: Sequence[MappedEvent]) -> dict[str, list[int]]:
    arrays: dict[str, list[int]] = {}
    for at, item in enumerate(items):
        arrays.setdefault(item.array, []).append(at)
    return arrays


def _names_an_event(error: Any) -> bool:
    return isinstance(error, dict) and error.get("index") is not None


def _named(body: dict[str, Any], items: Sequence[MappedEvent]) -> dict[int | None, str]:
    """Braze counts within each array. None stands for a position that the request does not have."""
    errors = list(filter(_names_an_event, body.get("errors") or ()))
    arrays = _arrays(items) if errors else {}
    positions = {(array, index): at for array, own in arrays.items() for index, at in enumerate(own)}
    return {positions.get((error.get("input_array"), error["index"])): str(error.get("type")) for error in errors}


class BrazeTarget(VendorTarget):
    """Sends enriched events to Braze's `/users/track`. See [Destinations](destinations.md#braze)."""

    settings_class, vendor_class = BrazeSettings, Braze
