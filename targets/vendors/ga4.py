import hashlib
import re
import struct
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import quote, urlencode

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
from snowbridge_py.connectors.vendors.facts import PRODUCT_KEYS, picked
from snowbridge_py.plugin import option

from .ga4_names import check_event_name, check_names, event_name, parameter_name
from .ga4_user_data import HASHED_PATHS, PLAIN_PATHS, user_data

_HOSTS = {"us": "https://www.google-analytics.com", "eu": "https://region1.google-analytics.com"}
_SHOP_NAMES = {
    "product_view": "view_item",
    "list_view": "view_item_list",
    "list_click": "select_item",
    "checkout_step": "begin_checkout",
    "transaction": "purchase",
}
_OUR_PARAMETERS = frozenset({"event_id", "session_id", "engagement_time_msec", "page_location", "items"})
_ITEM_KEYS = ("item_id", "item_name", "item_category", "price", "quantity")
_CLIENT_ID = re.compile(r"0*[1-9][0-9]*\.0*[1-9][0-9]*")
_OLDEST_HOURS = 72
_CONSENT = rules.one_of("GRANTED", "DENIED")
_fit_parameters = rules.PropertyLimits(
    100, other_lengths={"page_title": 300, "page_referrer": 420, "page_location": 1000}, most_keys=25
)
_fit_user_properties = rules.PropertyLimits(36, most_keys=25)


class Ga4Settings(VendorSettings):
    default_limits = vendor_limits(500)

    measurement_id: str = option("The web stream's id, such as `G-AB12CD34EF`.", refuse_unset_env=True)
    api_secret: str = credential("The stream's Measurement Protocol secret.")
    region: Literal["us", "eu"] = option("Where Google collects the events.", default="us")


def _default_client_id(event: Facts) -> str | None:
    if (cookie := event.real_id(event.cookie("_ga"))) and _CLIENT_ID.fullmatch(own := ".".join(cookie.split(".")[-2:])):
        return own
    if not (device := event.real_id(event.device)):
        return None
    high, low = struct.unpack_from(">II", hashlib.sha256(device.encode()).digest())
    return f"{high + 1}.{low + 1}"


def _default_name(event: Facts) -> str | None:
    return _SHOP_NAMES.get(event.action or "") or (event.name and event_name(event.name))


def _own_name(key: str) -> str:
    return f"sp_{name}" if (name := parameter_name(key)) in _OUR_PARAMETERS else name


def _default_parameters(event: Facts) -> dict[str, Any]:
    found = event.properties(_own_name)
    ours = {
        "page_location": found.pop("page_url", None),
        "event_id": event.columns.event_id,
        "session_id": event.session_start(1),
        "engagement_time_msec": 1,
    }
    if event.action is not None:
        ours["value"] = found.pop("revenue", None)
        ours["items"] = [picked(one, PRODUCT_KEYS, _ITEM_KEYS) for one in found.pop("products", ())] or None
    return found | {key: value for key, value in ours.items() if value is not None}


def _parameters(value: Any, path: str, event: Facts) -> Any:
    check_names(rules.an_object(value, path, event), path, 40)
    for key, inner in value.items():
        if type(inner) is list and key == "items":
            items = [rules.an_object(one, f"each of {path}.items", event) for one in inner]
            value[key] = [{name: _flat(member) for name, member in one.items()} for one in items]
        elif type(inner) is not str:
            value[key] = _flat(inner)
    return _fit_parameters(value, path, event)


def _flat(value: Any) -> Any:
    return msgspec.json.encode(value).decode() if type(value) in (dict, list) else value


def _user_properties(value: Any, path: str, event: Facts) -> Any:
    check_names(rules.an_object(value, path, event), path, 24)
    for one in value.values():
        if type(one) is not dict or one.keys() != {"value"} or type(one["value"]) in (dict, list):
            raise UnsendableError(f'each member of {path} must be {{"value": …}} with a text or a number')
    return _fit_user_properties(value, path, event)


def _client_id(value: Any, path: str, event: Facts) -> str | None:
    if (text := event.real_id(value)) and not _CLIENT_ID.fullmatch(text):
        raise UnsendableError(f"{path} must be two positive numbers joined by a dot")
    return text


def _time(value: Any, path: str, event: Facts) -> Any:
    if rules.a_whole_number(value, path, event) < (event.now - _OLDEST_HOURS * 3600) * 10**6:
        raise UnsendableError(f"{path} is more than {_OLDEST_HOURS} hours old")
    return value


class Ga4(VendorApi[Ga4Settings]):
    event_fields = (
        VendorField(
            "client_id",
            "The last two parts of the cookie `_ga`, or else two numbers made from the device.",
            _default_client_id,
            _client_id,
            is_required=True,
            personal="identifier",
        ),
        VendorField("user_id", "`user_id`", lambda e: e.columns.user_id, rules.real_id(256), personal="identifier"),
        VendorField(
            "ip_override", "`user_ipaddress`", lambda e: e.columns.user_ipaddress, rules.whole_ip, personal="IP address"
        ),
        VendorField("user_agent", "`useragent`", lambda e: e.columns.useragent, rules.unmasked, personal="device"),
        VendorField(
            "name",
            "The name, but " + ", ".join(f"`{new}` for `{old}`" for old, new in _SHOP_NAMES.items()) + ".",
            _default_name,
            check_event_name,
            is_required=True,
        ),
        VendorField("timestamp_micros", f"The time. It may be {_OLDEST_HOURS} hours old.", lambda e: e.micros, _time),
        VendorField(
            "params",
            "The properties, `event_id`, `session_id` (the session, in seconds) and `engagement_time_msec` (1). "
            "`page_url` is `page_location`, `revenue` is `value`, and `products` is `items`.",
            _default_parameters,
            _parameters,
        ),
        VendorField("params.session_id", personal="identifier"),
        VendorField("user_properties", rule=_user_properties),
        VendorField("user_data", rule=user_data),
        *(VendorField(path, personal="contact", is_hashed=True) for path in HASHED_PATHS),
        *(VendorField(path, personal="location") for path in PLAIN_PATHS),
        VendorField("consent", rule=rules.an_object),
        VendorField("consent.ad_user_data", rule=_CONSENT),
        VendorField("consent.ad_personalization", rule=_CONSENT),
    )
    most_events, most_bytes = 25, 130_000

    @property
    def host(self) -> str:
        return _HOSTS[self.settings.region]

    @property
    def path(self) -> str:
        query = {"measurement_id": self.settings.measurement_id, "api_secret": self.settings.api_secret}
        return f"/mp/collect?{urlencode(query, quote_via=quote)}"

    def item(self, mapped: dict[str, Any], event: Facts) -> MappedEvent:
        if "events" in mapped:
            raise UnsendableError("events cannot be set; the paths of an event are name, timestamp_micros and params")
        own = {key: mapped.pop(key) for key in ("name", "timestamp_micros", "params") if key in mapped}
        return MappedEvent(msgspec.json.encode(own), shared=msgspec.json.encode(mapped))

    def body(self, items: Sequence[MappedEvent]) -> Any:
        return msgspec.json.decode(items[0].shared) | {"events": self.raw(items)}

    def react(self, answer: VendorAnswer, items: Sequence[MappedEvent]) -> Reaction | None:
        match answer.status:
            case status if 200 <= status < 300:
                return Reaction("stored")
            case 400 | 413:
                return Reaction("halve")
            case 401 | 403 | 404:
                return Reaction("setup", "the request was not allowed; check url, measurement_id and api_secret")
            case 429:
                return Reaction("throttle", "too many requests")
        return None


class Ga4Target(VendorTarget):
    """Sends enriched events to a web stream of Google Analytics 4. See [Destinations](destinations.md#ga4)."""

    settings_class, vendor_class = Ga4Settings, Ga4
