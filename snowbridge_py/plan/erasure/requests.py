"""Takes a person's events out of a tracker's request, and leaves everybody else's."""

import contextlib
import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from snowbridge_py.plan.erasure.events import COLUMN_OF, as_text, is_entity, parsed, with_entities_in
from snowbridge_py.plan.erasure.sought import Sought, from_any_base64
from snowbridge_py.plugin import BadEventError, Fate, Field
from snowbridge_py.privacy.derived_ids import derived_id
from snowbridge_py.snowplow.payload import Payload, encode_payload
from snowbridge_py.snowplow.requests import parse_query

_PARAMETERS = {column: [name for name, other in COLUMN_OF.items() if other == column] for column in COLUMN_OF.values()}
# `enrich` may take these from a header too.
_ALSO_IN_HEADERS = ("user_ipaddress", "page_url", "useragent")
_TRACKERS_PATHS = ("/i", "/ice.png", "/tp2")


def body_without(payload: Payload, sought: Sought, stored: bytes = b"") -> Fate | str:
    """Returns a new body if the request has other people's events too. `stored` is what `enrich` would be given."""
    query, wrapper, items = parse_query(payload.querystring), *_items_of(payload.body)
    fates = [_fate_of_item(item, query, payload, sought) for item in items]
    if not (kept := [position for position, fate in enumerate(fates) if fate is not Fate.REMOVED]):
        return Fate.REMOVED
    if len(kept) < len(items):
        digest = hashlib.sha256(stored).digest()
        others = [_with_its_id(items[at], derived_id(digest, at)) if stored and wrapper else items[at] for at in kept]
        return msgspec.json.encode(wrapper | {"data": others} if wrapper else others).decode()
    if Fate.UNREADABLE in fates:
        return Fate.UNREADABLE
    if sought.is_in(partial(_of_the_sender, payload)):  # Each event names somebody else, but the request holds the id.
        return Fate.UNREADABLE
    # A webhook may name its person beside its list of items.
    beside = {name: value for name, value in wrapper.items() if name not in ("schema", "data")}
    if beside and sought.fate_by_traces(msgspec.json.encode(beside)) is Fate.UNREADABLE:
        return Fate.UNREADABLE
    if all(one.name in _PARAMETERS and one.name not in _ALSO_IN_HEADERS for one in sought.fields):
        return Fate.KEPT
    return sought.fate_by_traces("\n".join(payload.headers or ()).encode())


def _with_its_id(item: Raw, event_id: str) -> Raw:
    """An event without `eid` gets its id from the request's bytes and its position, and erasing changes both."""
    with contextlib.suppress(ValueError, RecursionError):
        members = msgspec.json.decode(item, type=dict[str, Raw])
        if "e" in members and "eid" not in members:
            return Raw(msgspec.json.encode(members | {"eid": event_id}))
    return item


def _items_of(body: str | None) -> tuple[dict[str, Any], list[Raw]]:
    """The items keep their bytes. A body that has no list of them counts as one."""
    with contextlib.suppress(ValueError, RecursionError, KeyError):
        wrapper = msgspec.json.decode(body or "", type=dict[str, Raw])
        if items := msgspec.json.decode(wrapper["data"], type=list[Raw]):
            return wrapper, items
    with contextlib.suppress(ValueError, RecursionError):
        if items := msgspec.json.decode(body or "", type=list[Raw]):
            return {}, items
    return {}, [Raw((body or "{}").encode())]


def _fate_of_item(item: Raw, query: Mapping[str, str], payload: Payload, sought: Sought) -> Fate:
    members = parsed(bytes(item))
    is_object = isinstance(members, dict)
    own = {name: as_text(value) for name, value in members.items()} if is_object else {}
    signs_of_a_tracker = "e" in own or "e" in query, (payload.path or "").endswith(_TRACKERS_PATHS)
    if not any(signs_of_a_tracker):
        return sought.fate_by_traces(encode_payload(msgspec.structs.replace(payload, body=bytes(item).decode())))
    sent = [one for parameters in (own, query) for one in _json_in(parameters)] if sought.has_paths else []
    entities = with_entities_in(sent) if sent else None

    def read(field: Field) -> list[str]:
        if not field.column:
            return field.texts(entities) if entities else []
        names = _PARAMETERS.get(field.name, ())
        return [one[name] for one in (own, query) for name in names if one.get(name)] or _of_the_sender(payload, field)

    with contextlib.suppress(BadEventError):
        if sought.is_in(read):
            return Fate.REMOVED
        # An item that is no tracker's, such as a body that was cut, may hold events in any other way.
        is_flat = is_object and not any(isinstance(value, dict | list) for value in members.values())
        is_read = all(signs_of_a_tracker) and is_flat and all(map(_holds_only_entities, sent))
        if is_read and all(one.name in _PARAMETERS or not one.column for one in sought.fields):
            return Fate.KEPT
    return sought.fate_by_traces(b"\n".join([bytes(item), (payload.querystring or "").encode()]))


def _of_the_sender(payload: Payload, field: Field) -> list[str]:
    known = {"network_userid": payload.network_user_id, "user_ipaddress": payload.ip_address}
    return [text] if (text := known.get(field.name)) else []


def _holds_only_entities(wrapper: Any) -> bool:
    inner = wrapper.get("data") if isinstance(wrapper, dict) else None
    return all(map(is_entity, inner if isinstance(inner, list) else [inner]))


def _json_in(parameters: Mapping[str, str]) -> list[Any]:
    """None stands for JSON that cannot be read."""
    plain = [parsed(parameters[name]) for name in ("co", "ue_pr") if name in parameters]
    return plain + [parsed(from_any_base64(parameters[name])) for name in ("cx", "ue_px") if name in parameters]
