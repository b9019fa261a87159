"""A target for an invented service, which stores the valid events of a request and names the others."""

from collections.abc import Sequence
from typing import Any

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


class AcmeSettings(VendorSettings):
    default_limits = vendor_limits(100)
    api_key: str = credential("The account's key.")


class Acme(VendorApi[AcmeSettings]):
    event_fields = (
        VendorField("name", "The name.", lambda e: e.name, rules.text(64), is_required=True),
        VendorField("time", "The time, in seconds.", lambda e: e.micros // 10**6),
        VendorField("user.id", "`user_id`", lambda e: e.columns.user_id, rules.real_id(), personal="identifier"),
        VendorField("user.country", "`geo_country`", lambda e: e.get("geo_country")),
        VendorField("properties", "The properties.", Facts.properties, rules.PropertyLimits(200)),
    )
    most_events, most_bytes = 100, 500_000
    host, path = "https://api.acme.example", "/v1/events"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.settings.api_key}"}

    def body(self, items: Sequence[MappedEvent]) -> Any:
        return {"events": self.raw(items)}

    def react(self, answer: VendorAnswer, items: Sequence[MappedEvent]) -> Reaction | None:
        match answer.status:
            case 200:
                return Reaction("stored", failed={one["index"]: one["reason"] for one in answer.body["rejected"]})
            case 401:
                return Reaction("setup", "api_key is not valid")
            case 429:
                return Reaction("throttle", "too many requests")
        return None


class AcmeTarget(VendorTarget):
    settings_class, vendor_class = AcmeSettings, Acme
