"""The encoder that turns enriched events into a vendor's objects, in a worker."""

import time
from collections.abc import Sequence
from typing import Any

from snowbridge_py.connectors.vendors.contract import MappedEvent, VendorApi
from snowbridge_py.connectors.vendors.errors import UnsendableError
from snowbridge_py.connectors.vendors.facts import Facts
from snowbridge_py.connectors.vendors.masked import Disguises
from snowbridge_py.connectors.vendors.overrides import Override
from snowbridge_py.connectors.vendors.paths import put, value_at
from snowbridge_py.connectors.vendors.redacted_ids import drop_redacted_ids
from snowbridge_py.connectors.vendors.requests import room_for_items, size_of
from snowbridge_py.connectors.vendors.settings import VendorSettings
from snowbridge_py.plugin import BadEventError, Encoded, Encoder, Failure, Message


class VendorMapping(Encoder[VendorSettings]):
    def __init__(self, settings: VendorSettings, vendor_class: type[VendorApi[Any]], disguises: Disguises) -> None:
        super().__init__(settings)
        self._vendor, self._disguises = vendor_class(settings), disguises
        self._room = room_for_items(self._vendor)
        fields = [(one.path.split("."), one) for one in vendor_class.event_fields]
        self._defaults = [(keys, one.default) for keys, one in fields if one.default]
        self._checked = [(keys, one) for keys, one in fields if one.rule or one.is_required or one.only_if]
        self._with_rule = {tuple(keys) for keys, one in fields if one.rule}
        self._overrides = [
            (path.split("."), None if written is None else Override(path, written))
            for path, written in settings.fields.items()
        ]

    def encode(self, messages: Sequence[Message]) -> Encoded:
        now, items, failures = time.time(), [], {}
        for at, message in enumerate(messages):
            try:
                items.append(self.item(message, now))
            except BadEventError as error:
                failures[at] = Failure.at_target("the message is not an enriched event", str(error), "NotAnEvent")
            except UnsendableError as error:
                failures[at] = Failure.at_target(str(error), code="NotSent")
        return Encoded(items, failures)

    def item(self, message: Message, now: float | None) -> MappedEvent:
        """Raises BadEventError and UnsendableError. Without `now`, the event counts as new."""
        vendor = self._vendor
        event = Facts(message, now, self.settings, self._disguises, vendor.placeholders)
        mapped: dict[str, Any] = {}
        for keys, default in self._defaults:
            if (value := default(event)) is not None and value != {}:
                if len(keys) == 1:  # Most paths are such, and a call is slow.
                    mapped[keys[0]] = value
                else:
                    put(mapped, keys, value)
        for keys, override in self._overrides:
            put(mapped, keys, override.value(event.members) if override else None)
        if self._overrides or event.has_own_data:  # The defaults alone hold no other ids than those with a rule.
            drop_redacted_ids(mapped, event, self._with_rule)
        self._apply_rules(mapped, event)
        if vendor.needs_one_of and mapped.keys().isdisjoint(vendor.needs_one_of):
            raise UnsendableError(f"one of {', '.join(vendor.needs_one_of)} is required")
        item = vendor.item(mapped, event)
        if size_of(item) + len(item.shared) > self._room:
            raise UnsendableError(f"the event does not fit into a request of {vendor.most_bytes:,} bytes")
        item.notes = event.notes
        return item

    def _apply_rules(self, mapped: dict[str, Any], event: Facts) -> None:
        for keys, field in self._checked:
            value = mapped.get(keys[0])
            if value is not None and len(keys) > 1:
                value = value_at(mapped, keys)
            if value is None and not field.is_required:
                continue
            if field.only_if and not field.only_if(event):
                if value is not None:
                    put(mapped, keys, None)
                continue
            if value is not None and field.rule and (checked := field.rule(value, field.path, event)) is not value:
                put(mapped, keys, value := checked)
                if checked is None:
                    event.note(field.path, "left_out")
            if value is None and field.is_required:
                raise UnsendableError(f"{field.path} is required")
