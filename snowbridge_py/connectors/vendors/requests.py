"""Packs mapped events into a vendor's requests."""

from collections.abc import Sequence
from typing import Any

import msgspec

from snowbridge_py.connectors.vendors.contract import MappedEvent, VendorApi
from snowbridge_py.plugin import HttpUrl

# This leaves room for what a body has only with some events, such as the name of a second array.
_SPARE_BYTES = 100


def url_of(vendor: VendorApi[Any]) -> HttpUrl:
    own = vendor.settings.url
    return HttpUrl((own.full if own else vendor.host).rstrip("/") + vendor.path)


def headers_of(vendor: VendorApi[Any]) -> dict[str, str]:
    return {"Content-Type": "application/json", **vendor.headers}


def body_of(vendor: VendorApi[Any], items: Sequence[MappedEvent]) -> bytes:
    return msgspec.json.encode(vendor.body(items))


def size_of(item: MappedEvent) -> int:
    """With its comma."""
    return len(item.json) + 1


def room_for_items(vendor: VendorApi[Any]) -> int:
    return vendor.most_bytes - len(body_of(vendor, [MappedEvent(b"{}", shared=b"{}")])) - _SPARE_BYTES


def packed(items: Sequence[MappedEvent], most_events: int, room: int) -> list[list[list[int]]]:
    """Returns, for each group of events that may share a request, the positions that each of its requests holds."""
    groups: dict[bytes, list[list[int]]] = {}
    left: dict[bytes, int] = {}
    for at, item in enumerate(items):
        shared, size = item.shared, size_of(item)
        requests = groups.setdefault(shared, [])
        if not requests or size > left[shared] or len(requests[-1]) == most_events:
            requests.append([])
            left[shared] = room - len(shared)
        requests[-1].append(at)
        left[shared] -= size
    return list(groups.values())
