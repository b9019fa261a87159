import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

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
from snowbridge_py.connectors.vendors.facts import first, picked
from snowbridge_py.connectors.vendors.paths import value_at
from snowbridge_py.plugin import ConfigError, option

from .meta_matching import CONTACT_FIELDS, browser_id, external_id, prepare_user_data

_SHOP_NAMES = {
    "product_view": "ViewContent",
    "add_to_cart": "AddToCart",
    "checkout_step": "InitiateCheckout",
    "transaction": "Purchase",
}
_SOURCES = {"web": "website", "mob": "app"}
_OTHER_SOURCES = ("email", "phone_call", "chat", "physical_store", "system_generated", "business_messaging", "other")
# By `action_source` or `event_name`, these are the further fields that an event needs.
_NEEDS = {
    ("action_source", "website"): (["event_source_url"], ["user_data", "client_user_agent"]),
    ("action_source", "app"): (["app_data"],),
    ("event_name", "Purchase"): (["custom_data", "value"], ["custom_data", "currency"]),
}
_CLICK_ID = re.compile(r"[^#?]*\?(?:[^#]*?&)??fbclid=([^&#]+)")
# The collector's clock may be a little ahead of this machine's.
_CLOCK_SLACK_SECONDS = 60
_SETUP_CODES = {190, 102, 104, 10, *range(200, 300)}
_THROTTLE_CODES = {4, 17, 613, 32, 341, *range(80000, 80015)}


class MetaSettings(VendorSettings):
    default_limits = vendor_limits(1000)

    pixel_id: str = option("The id of the pixel or dataset.", refuse_unset_env=True)
    access_token: str = credential("A token that may send events to it.")
    api_version: str = option("The version of the Graph API.", default="v27.0")
    prehashed: list[str] = option(
        'The contact fields, such as `["em"]`, whose 64 hex digits are an unsalted SHA-256 already.', factory=list
    )
    test_event_code: str = option("Shows the events in Test Events. Meta still counts them as real.", default="")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not self.pixel_id.strip("."):
            yield ConfigError("pixel_id is empty", "pixel_id")
        if not re.fullmatch(r"v[0-9]+\.[0-9]+", self.api_version):
            yield ConfigError('api_version must be like "v27.0"', "api_version")
        if not CONTACT_FIELDS.keys() >= set(self.prehashed):
            yield ConfigError(f"prehashed takes only {', '.join(CONTACT_FIELDS)}", "prehashed")


def _name(event: Facts) -> str | None:
    if event.columns.screen_view is not None or (event.name == "page_view" and event.columns.event != "struct"):
        return "PageView"
    return _SHOP_NAMES.get(event.action or "", event.name)


def _external_id(event: Facts) -> Any:
    return event.real_id(event.columns.user_id) or event.device or event.columns.user_id


def _click_id(event: Facts) -> Any:
    cookie, url = event.cookie("_fbc"), event.columns.page_url or ""
    if "fbclid=" not in url or browser_id(cookie, "", event) or not (match := _CLICK_ID.match(url)):
        return cookie
    return f"fb.1.{event.micros // 1000}.{unquote(match[1])}"


def _custom_data(event: Facts) -> dict[str, Any]:
    data = picked(event.order, ("revenue", "currency", "transaction_id"), ("value", "currency", "order_id"))
    if products := [one for one in event.columns.products or () if one.get("id") is not None]:
        data["contents"] = [
            picked(one, ("id", "quantity", "price"), ("id", "quantity", "item_price")) for one in products
        ]
        data["content_type"] = "product"
    return data


def _contents(value: Any, _path: str, _event: Facts) -> Any:
    """Meta knows a product only by its id, which may have been redacted."""
    if type(value) is not list:
        return value
    return [one for one in value if type(one) is not dict or "id" in one] or None


def _app_data(event: Facts) -> dict[str, Any] | None:
    if event.columns.platform != "mob":
        return None
    phone, details = first(event.columns.phones), [""] * 16
    details[0] = "i2" if str(phone.get("osType")).lower() in ("ios", "ipados") else "a2"
    details[4] = str(phone.get("osVersion") or "")
    return {"advertiser_tracking_enabled": 0, "extinfo": details}


_Hashed = partial(VendorField, is_hashed=True)


class Meta(VendorApi[MetaSettings]):
    event_fields = (
        VendorField(
            "event_name",
            "The name, but `PageView` for a page or screen view, "
            + ", ".join(f"`{new}` for `{old}`" for old, new in _SHOP_NAMES.items())
            + ".",
            _name,
            rules.text(),
            is_required=True,
        ),
        VendorField(
            "event_time", "The time, in seconds.", lambda e: e.micros // 10**6, rules.a_whole_number, is_required=True
        ),
        VendorField("event_id", "`event_id`", lambda e: e.columns.event_id, rules.real_id()),
        VendorField(
            "action_source",
            "`website` for the platform `web`, `app` for `mob`, and otherwise `other`.",
            lambda e: _SOURCES.get(e.columns.platform or "", "other"),
            rules.one_of(*_SOURCES.values(), *_OTHER_SOURCES),
            is_required=True,
        ),
        VendorField(
            "event_source_url", "`page_url`. `website` requires it.", lambda e: e.columns.page_url, rules.unmasked
        ),
        VendorField(
            "user_data.client_user_agent",
            "`useragent`. `website` requires it.",
            lambda e: e.columns.useragent,
            rules.unmasked,
            personal="device",
        ),
        VendorField(
            "user_data.client_ip_address",
            "`user_ipaddress`",
            lambda e: e.columns.user_ipaddress,
            rules.whole_ip,
            personal="IP address",
        ),
        _Hashed(
            "user_data.external_id",
            "The SHA-256 of `user_id`, or else of the device.",
            _external_id,
            external_id,
            personal="identifier",
        ),
        _Hashed(
            "user_data.em",
            "The SHA-256 of `email` in the e-commerce `user` entity.",
            lambda e: first(e.columns.shoppers).get("email"),
            personal="e-mail",
        ),
        *(_Hashed(f"user_data.{key}", personal="contact") for key in CONTACT_FIELDS if key != "em"),
        VendorField(
            "user_data.fbp", "The cookie `_fbp`.", lambda e: e.cookie("_fbp"), browser_id, personal="identifier"
        ),
        VendorField(
            "user_data.fbc",
            "The cookie `_fbc`, or else made from `fbclid` in `page_url`.",
            _click_id,
            browser_id,
            personal="identifier",
        ),
        VendorField(
            "custom_data",
            "The order's `value`, `currency` and `order_id`, and the products as `contents` with `content_type`. "
            "`Purchase` requires the first two.",
            _custom_data,
            rules.an_object,
        ),
        VendorField("custom_data.contents", rule=_contents),
        VendorField("custom_data.value", rule=rules.a_number),
        VendorField("custom_data.currency", rule=rules.text()),
        VendorField(
            "app_data", "For `mob`: `advertiser_tracking_enabled` (0), and the system in `extinfo`.", _app_data
        ),
    )
    needs_one_of = ("user_data",)
    most_events, most_bytes = 1000, 1_000_000
    host = "https://graph.facebook.com"

    @property
    def path(self) -> str:
        return f"/{self.settings.api_version}/{quote(self.settings.pixel_id, safe='')}/events"

    def item(self, mapped: dict[str, Any], event: Facts) -> MappedEvent:
        days = 62 if mapped["action_source"] == "physical_store" else 7
        if mapped["event_time"] < event.now - days * 86_400:
            raise UnsendableError(f"event_time is more than {days} days old")
        if mapped["event_time"] > event.now + _CLOCK_SLACK_SECONDS:
            raise UnsendableError("event_time is in the future")
        prepare_user_data(rules.an_object(mapped["user_data"], "user_data", event), event, self.settings.prehashed)
        for (key, value), paths in _NEEDS.items():
            for path in paths if mapped[key] == value else ():
                if value_at(mapped, path) is None:
                    raise UnsendableError(f"{'.'.join(path)} is required if {key} is {value}")
        return super().item(mapped, event)

    def body(self, items: Sequence[MappedEvent]) -> Any:
        body = {"data": self.raw(items), "access_token": self.settings.access_token}
        return body | {"test_event_code": code} if (code := self.settings.test_event_code) else body

    def react(self, answer: VendorAnswer, items: Sequence[MappedEvent]) -> Reaction | None:
        """A bad token, a throttle and a bad event can all have the status 400, so the error's code decides."""
        if answer.status == 200 and answer.body.get("events_received") == len(items):
            return Reaction("stored")
        error = found if isinstance(found := answer.body.get("error"), dict) else {}
        code, subcode = int(error.get("code") or 0), int(error.get("error_subcode") or 0)
        codes = f"(code {code}, subcode {subcode})"
        if code in _SETUP_CODES or (code, subcode) == (100, 33):
            return Reaction("setup", f"access_token is not valid, or has no access to this pixel_id {codes}")
        if code in _THROTTLE_CODES or answer.status == 429:
            return Reaction("throttle", f"too many requests {codes}")
        if code == 100 and not error.get("is_transient") and answer.status < 500:
            return Reaction("halve", f"the vendor refused the request {codes}")
        return Reaction("transient", f"the vendor answered with an error {codes}") if code else None


class MetaTarget(VendorTarget):
    """Sends enriched events to Meta's Conversions API. See [Destinations](destinations.md#meta)."""

    settings_class, vendor_class = MetaSettings, Meta
