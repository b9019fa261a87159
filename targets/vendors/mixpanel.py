import re
from collections.abc import Sequence
from typing import Any, Literal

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
from snowbridge_py.plugin import option

_HOSTS = {"us": "https://api.mixpanel.com", "eu": "https://api-eu.mixpanel.com", "in": "https://api-in.mixpanel.com"}
_LONGEST = 255
_ID = rules.real_id(_LONGEST)
_INSERT_ID = re.compile("[A-Za-z0-9-]{1,36}")
_MILLIS_OF_1971 = 365 * 86_400_000
_MOST_EVENT_BYTES = 1_000_000


class MixpanelSettings(VendorSettings):
    default_limits = vendor_limits(2000)

    project_token: str = credential("The project's token.")
    region: Literal["us", "eu", "in"] = option("Where the project's data is kept.", default="us")


def _own_name(key: str) -> str:
    return f"sp_{key}" if key in ("time", "distinct_id", "ip", "token") or key.startswith(("$", "mp_")) else key


def _default_distinct_id(event: Facts) -> str:
    if user := event.real_id(event.columns.user_id):
        return user
    return f"$device:{device}" if (device := event.real_id(event.device)) else ""


def _distinct_id(value: Any, path: str, event: Facts) -> Any:
    """An empty text is Mixpanel's way to say that the event is nobody's."""
    if (real := _ID(value, path, event)) is None and value != "":
        event.note(path, "left_out")
    return real or ""


def _insert_id(value: Any, path: str, event: Facts) -> str | None:
    if (text := event.real_id(value)) and not _INSERT_ID.fullmatch(text):
        raise UnsendableError(f"{path} must have at most 36 letters, digits and hyphens")
    return text


def _time(value: Any, path: str, event: Facts) -> Any:
    if not _MILLIS_OF_1971 <= rules.a_number(value, path, event) <= (event.now + 3600) * 1000:
        raise UnsendableError(f"{path} must be in milliseconds, between 1971 and one hour from now")
    return value


def _ip(value: Any, path: str, event: Facts) -> Any:
    return value if value == "0" else rules.whole_ip(value, path, event)


class Mixpanel(VendorApi[MixpanelSettings]):
    event_fields = (
        VendorField("event", "The name.", lambda e: e.name, rules.text(_LONGEST), is_required=True),
        VendorField("properties", "The properties.", lambda e: e.properties(_own_name)),
        VendorField(
            "properties.time", "The time, in milliseconds.", lambda e: e.micros // 1000, _time, is_required=True
        ),
        VendorField("properties.$insert_id", "`event_id`", lambda e: e.columns.event_id, _insert_id, is_required=True),
        VendorField(
            "properties.distinct_id",
            '`user_id`, or else `$device:` and the device, or else `""`.',
            _default_distinct_id,
            _distinct_id,
            is_required=True,
            personal="identifier",
        ),
        VendorField("properties.$user_id", "`user_id`", lambda e: e.columns.user_id, _ID, personal="identifier"),
        VendorField("properties.$device_id", "The device.", lambda e: e.device, _ID, personal="identifier"),
        VendorField(
            "properties.ip",
            '`user_ipaddress`. Without one it is `"0"`, so that Mixpanel does not locate your server.',
            lambda e: e.columns.user_ipaddress,
            _ip,
            personal="IP address",
        ),
    )
    placeholders = rules.USUAL_PLACEHOLDERS | {"anon", "<nil>", "true", "false", "[]"}
    most_events, most_bytes = 2000, 2_000_000
    path = "/import?strict=1"
    _fit = rules.PropertyLimits(_LONGEST, most_keys=254, most_elements=254, deepest=3)

    @property
    def host(self) -> str:
        return _HOSTS[self.settings.region]

    @property
    def headers(self) -> dict[str, str]:
        from snowbridge_py.connectors.http.client import basic_credentials  # The workers need no HTTP client.

        return {"Authorization": basic_credentials(self.settings.project_token, "")}

    def item(self, mapped: dict[str, Any], event: Facts) -> MappedEvent:
        mapped["properties"].setdefault("ip", "0")
        self._fit(mapped["properties"], "properties", event)
        if len((item := super().item(mapped, event)).json) >= _MOST_EVENT_BYTES:
            raise UnsendableError(f"the event must have under {_MOST_EVENT_BYTES:,} bytes")
        return item

    def body(self, items: Sequence[MappedEvent]) -> Any:
        return self.raw(items)

    def react(self, answer: VendorAnswer, items: Sequence[MappedEvent]) -> Reaction | None:
        body = answer.body
        match answer.status:
            case 200 if body.get("code") == 200:
                return Reaction("stored")
            case 400 if records := body.get("failed_records"):
                named = {one["index"]: f"{one.get('field')}: {one.get('message')}" for one in records}
                others = len(items) - len(named)
                return Reaction("stored" if body.get("num_records_imported", others) >= others else "resend", "", named)
            case 400 | 413:
                return Reaction("halve")
            case 401:
                return Reaction("setup", "project_token is not valid in this region")
            case 429:
                return Reaction("throttle", "too many requests")
        return None


class MixpanelTarget(VendorTarget):
    """Sends enriched events to Mixpanel's Import API. See [Destinations](destinations.md#mixpanel)."""

    settings_class, vendor_class = MixpanelSettings, Mixpanel
