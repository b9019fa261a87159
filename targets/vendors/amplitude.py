from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from snowbridge_py.connectors.vendors import (
    Facts,
    MappedEvent,
    Reaction,
    VendorAnswer,
    VendorApi,
    VendorField,
    VendorSettings,
    VendorTarget,
    credential,
    rules,
    vendor_limits,
)
from snowbridge_py.plugin import option

_HOSTS = {"us": "https://api2.amplitude.com", "eu": "https://api.eu.amplitude.com"}
_LONGEST = 1024
_ID, _PROPERTIES = rules.real_id(_LONGEST), rules.PropertyLimits(_LONGEST, most_keys=1024)
_NAMING_FIELDS = ("events_with_invalid_fields", "events_with_missing_fields", "events_with_invalid_id_lengths")
_QUOTAS = {"user_id": "exceeded_daily_quota_users", "device_id": "exceeded_daily_quota_devices"}
_THROTTLE_SECONDS = 30


class AmplitudeSettings(VendorSettings):
    default_limits = vendor_limits(500)

    api_key: str = credential("The project's API key.")
    region: Literal["us", "eu"] = option("Where the project's data is kept.", default="us")


def _of_purchase(event: Facts, key: str) -> Any:
    return event.order.get(key) if event.action == "transaction" else None


def _cut(value: Any, path: str, event: Facts) -> Any:
    if type(value) is not str or len(value) <= _LONGEST:
        return rules.unmasked(value, path, event)
    event.note(path, "cut")
    return value[:_LONGEST]


class Amplitude(VendorApi[AmplitudeSettings]):
    event_fields = (
        VendorField("event_type", "The name.", lambda e: e.name, rules.text(_LONGEST), is_required=True),
        VendorField("time", "The time, in milliseconds.", lambda e: e.micros // 1000, rules.a_whole_number),
        VendorField("insert_id", "`event_id`", lambda e: e.columns.event_id, _ID),
        VendorField("user_id", "`user_id`", lambda e: e.columns.user_id, _ID, personal="identifier"),
        VendorField("device_id", "The device.", lambda e: e.device, _ID, personal="identifier"),
        VendorField(
            "session_id", "The session, in milliseconds.", lambda e: e.session_start(1000), personal="identifier"
        ),
        VendorField("event_properties", "The properties.", Facts.properties, _PROPERTIES),
        VendorField(
            "revenue", "The order's, for a `transaction`.", lambda e: _of_purchase(e, "revenue"), rules.a_number
        ),
        VendorField("currency", "The order's, for a `transaction`.", lambda e: _of_purchase(e, "currency")),
        VendorField(
            "ip", "`user_ipaddress`", lambda e: e.columns.user_ipaddress, rules.whole_ip, personal="IP address"
        ),
        VendorField("user_agent", "`useragent`", lambda e: e.columns.useragent, _cut, personal="device"),
        VendorField("platform", "`platform`", lambda e: e.columns.platform, _cut),
        VendorField("language", "`br_lang`", lambda e: e.columns.br_lang, _cut),
        *(VendorField(path, rule=_ID) for path in ("idfa", "idfv", "adid", "android_id")),
        *(VendorField(path, rule=_PROPERTIES) for path in ("user_properties", "groups", "group_properties")),
    )
    needs_one_of = ("user_id", "device_id")
    placeholders = rules.USUAL_PLACEHOLDERS | {'""', "lmy47d"}
    most_events, most_bytes = 1999, 1_000_000
    path = "/2/httpapi"

    @property
    def host(self) -> str:
        return _HOSTS[self.settings.region]

    def body(self, items: Sequence[MappedEvent]) -> Any:
        # Without this option, Amplitude removes an id of fewer than five characters in silence.
        return {"api_key": self.settings.api_key, "events": self.raw(items), "options": {"min_id_length": 1}}

    def react(self, answer: VendorAnswer, items: Sequence[MappedEvent]) -> Reaction | None:
        match answer.status:
            case 200 if answer.body.get("code") == 200:
                return Reaction("stored")
            case 400:
                return _after_a_refusal(answer.body)
            case 413:
                return Reaction("halve", "the request is too large")
            case 429:
                return Reaction("throttle", "too many events", _over_quota(answer.body, items), _THROTTLE_SECONDS)
        return None


def _after_a_refusal(body: dict[str, Any]) -> Reaction:
    if (error := str(body.get("error"))).startswith("Invalid API key"):
        return Reaction("setup", "api_key is not valid in this region")
    named = dict.fromkeys(body.get("silenced_events") or (), "silenced_events")
    for fault in _NAMING_FIELDS:
        for name, positions in (body.get(fault) or {}).items():
            named |= dict.fromkeys(positions, f"{fault}: {name}")
    if named:
        return Reaction("resend", "another event of the request is invalid", named)
    if body.get("missing_field") or error == "Invalid request path":
        return Reaction("setup", "the request lacks a field, or has the wrong path; check url")
    return Reaction("halve")


def _over_quota(body: dict[str, Any], items: Sequence[MappedEvent]) -> dict[int, str]:
    return {
        at: quota
        for name, quota in _QUOTAS.items()
        if (ids := body.get(quota))
        for at, item in enumerate(items)
        if msgspec.json.decode(item.json).get(name) in ids
    }


class AmplitudeTarget(VendorTarget):
    """Sends enriched events to Amplitude's HTTP V2 API. See [Destinations](destinations.md#amplitude)."""

    settings_class, vendor_class = AmplitudeSettings, Amplitude
