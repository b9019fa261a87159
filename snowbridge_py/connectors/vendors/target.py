"""The target that every vendor's is made from."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar
from urllib.parse import quote

import msgspec

from snowbridge_py.connectors.access import check_host
from snowbridge_py.connectors.credentials import HIDDEN
from snowbridge_py.connectors.vendors.contract import MappedEvent, VendorApi
from snowbridge_py.connectors.vendors.errors import UnsendableError
from snowbridge_py.connectors.vendors.mapping import VendorMapping
from snowbridge_py.connectors.vendors.masked import Disguises, disguises_after, mistakes_in_redactions
from snowbridge_py.connectors.vendors.overrides import can_have, mistakes_in_fields
from snowbridge_py.connectors.vendors.paths import put, value_at
from snowbridge_py.connectors.vendors.requests import body_of, headers_of, packed, room_for_items, url_of
from snowbridge_py.connectors.vendors.settings import VendorSettings
from snowbridge_py.plugin import (
    ACCEPTED,
    ANY_EVENT,
    AccessReport,
    BadEventError,
    ConfigError,
    Effects,
    EncodingTarget,
    Message,
    Purpose,
    Role,
    Surroundings,
    WriteOutcome,
)
from snowbridge_py.support.logs import log


class VendorTarget(EncodingTarget[VendorSettings]):
    """A subclass sets `settings_class` and `vendor_class`, and nothing else."""

    vendor_class: ClassVar[type[VendorApi[Any]]]

    def __init__(self, settings: VendorSettings, role: Role, disguises: Disguises) -> None:
        super().__init__(settings, role)
        if mistake := next(mistakes_in_fields(settings.fields), None):  # The encoder could not be built.
            raise mistake
        self.encoder_arguments = (self.vendor_class, disguises)
        self._warned: set[str] = set()

    @classmethod
    def describe(cls, settings: VendorSettings) -> Effects:
        # A script may well give a flattened event.
        return Effects(takes=(*ANY_EVENT, "JSON"), encoder=VendorMapping)

    @classmethod
    def check_in(cls, settings: VendorSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        if surroundings.role != "target":
            yield ConfigError(f"a vendor takes the events of a route, and cannot be the {surroundings.role}")
        vendor = cls.vendor_class
        with_default = [field.path for field in vendor.event_fields if field.default]
        for choices in [*([field.path] for field in vendor.event_fields if field.is_required), vendor.needs_one_of]:
            if choices and not any(can_have(one, settings.fields, with_default) for one in choices):
                yield ConfigError(f"{' or '.join(choices)} is required, so fields cannot remove it", "fields")
        yield from mistakes_in_redactions(surroundings.earlier)

    @classmethod
    def arguments(cls, settings: VendorSettings, surroundings: Surroundings) -> tuple[Any, ...]:
        return surroundings.role, disguises_after(surroundings.earlier, settings.fields, cls.vendor_class.placeholders)

    async def check_access(self, report: AccessReport) -> None:
        await check_host(url_of(self.vendor_class(self.settings)).full, self.settings.ssl_context(), report)
        report.unchecked.append("the credentials, since no request is sent")

    async def open(self) -> None:
        from snowbridge_py.connectors.vendors.sending import VendorSender  # The workers need no HTTP client.

        self._sender = VendorSender(self.vendor_class(self.settings))
        self.pace = self._sender.pace

    async def close(self) -> None:
        await self._sender.close()

    async def write_encoded(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        items = msgspec.convert(list(chain.from_iterable(encoded)), list[MappedEvent])
        outcomes = await self._sender.send(items)
        for item, outcome in zip(items, outcomes, strict=True):
            # An event is mapped anew for each attempt, so only the attempt that stores it counts.
            for path, change, warning in item.notes if outcome is ACCEPTED else ():
                self.changed_values[change, path] += 1
                if warning and path not in self._warned:
                    self._warned.add(path)
                    log.warning(warning, extra={"fields": {"field": path}})
        return outcomes

    def preview(self, messages: Sequence[Message]) -> str | None:
        vendor = self.vendor_class(self.settings.without_credentials())
        if not (items := list(filter(None, map(self._item, messages[: self.limits.max_batch_messages])))):
            return None
        first = packed(items, vendor.most_events, room_for_items(vendor))[0][0]
        headers = headers_of(vendor) | dict.fromkeys(vendor.headers, HIDDEN)
        lines = [f"POST {url_of(vendor).full.replace(quote(HIDDEN), HIDDEN)}", *map(": ".join, headers.items())]
        return "\n".join([*lines, "", body_of(vendor, [items[at] for at in first]).decode()])

    @property
    def purposes(self) -> list[Purpose]:
        return [
            Purpose(one.path, one.personal, one.is_hashed) for one in self.vendor_class.event_fields if one.personal
        ]

    def mapped(self, message: Message) -> bytes | None:
        if not (item := self._item(message)):
            return None
        whole = msgspec.json.decode(item.shared or b"{}") | msgspec.json.decode(item.json)
        for keys in (purpose.path.split(".") for purpose in self.purposes):
            if str(value_at(whole, keys)) in self.vendor_class.placeholders:  # It says that there is no value.
                put(whole, keys, None)
        return msgspec.json.encode(whole)

    @cached_property
    def _mapping(self) -> VendorMapping:
        return VendorMapping(self.settings, *self.encoder_arguments)

    def _item(self, message: Message) -> MappedEvent | None:
        """What leaves of an event does not depend on its age, so an old sample shows it too."""
        try:
            return self._mapping.item(message, None)
        except (BadEventError, UnsendableError):
            return None
