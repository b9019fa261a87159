"""The options that every vendor's target has."""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, Self
from urllib.parse import urlsplit

from snowbridge_py.connectors.credentials import HIDDEN
from snowbridge_py.connectors.tls import TlsSettings
from snowbridge_py.connectors.vendors.overrides import mistakes_in_fields
from snowbridge_py.plugin import MIB, ConfigError, HttpUrl, Limits, TargetSettings, option


def credential(doc: str) -> Any:
    """Declares a required option that is kept out of logs, records and previews."""
    return option(doc, secret=True, refuse_unset_env=True)


def vendor_limits(events: int) -> Limits:
    """These bytes are those of whole events. The vendor's own limit applies later, to what is mapped."""
    return Limits(max_batch_messages=events, max_batch_bytes=4 * MIB)


class VendorSettings(TargetSettings, TlsSettings):
    url: HttpUrl | None = option("Replaces the vendor's scheme, host and port.", default=None)
    request_timeout_in_millis: int = option("For the whole exchange; 0 is no limit.", default=30_000, minimum=0)
    fields: dict[str, Any] = option(
        "Each key is a dotted path in the vendor's event. Its value is jq over the flattened event, or `null` to "
        "remove the field.",
        factory=dict,
        secret=True,
    )

    @property
    def credentials(self) -> dict[str, str]:
        values = {one.name: getattr(self, one.name) for one in fields(self) if one.metadata["info"].secret}
        return {name: value for name, value in values.items() if isinstance(value, str)}

    def without_credentials(self) -> Self:
        hidden: dict[str, Any] = dict.fromkeys(self.credentials, HIDDEN)
        return replace(self, **hidden)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        yield from mistakes_in_fields(self.fields)
        for name, value in self.credentials.items():
            if not (value and value.isascii() and value.isprintable()) or value != value.strip():
                yield ConfigError(f"{name} must be plain text that is not empty; is there a line break?", name)
        if self.url:
            yield from self.check_tls_has_a_use(self.url.full)
            if {"?", "#"} & set(self.url.full) or "@" in urlsplit(self.url.full).netloc:
                yield ConfigError("url takes no user, query or fragment, since the vendor's path is added to it", "url")
