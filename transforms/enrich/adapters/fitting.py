"""Fits a vendor's event to its schema, which is years older than what the vendor sends today."""

from typing import Any

from snowbridge_py.snowplow.entities import Entity, decode_exactly, make_entity
from snowbridge_py.snowplow.iglu.resolver import Checked, Resolver

from .vendors import VENDORS

# A recovered event has lost its path, so the vendor is known by the tracker's name.
_BY_TRACKER = {vendor.tracker: vendor for vendor in VENDORS}


def fitted_event(tracker: str | None, sent: Entity, resolver: Resolver) -> Checked | None:
    """Checks an invalid event again after fitting it. Returns None if the event is no vendor's, or has no schema."""
    vendor = _BY_TRACKER.get(tracker or "")
    if not vendor or sent.schema not in vendor.uris.values() or not (schema := resolver.schema_of(sent.schema)):
        return None
    data = _fitted(decode_exactly(bytes(sent.data)), schema)
    checked = resolver.check([make_entity(sent.schema, data)])
    faulty = {one["path"] for problem in checked.problems for one in problem["error"].get("dataReports", ())}
    if not (unfit := [path for path in vendor.dispensable if f"$.{path}" in faulty]):
        return checked
    for path in unfit:
        _remove(data, path)
    return resolver.check([make_entity(sent.schema, data)])


def _fitted(value: Any, schema: Any) -> Any:
    """Only what the schema would refuse is changed."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [_fitted(item, schema.get("items")) for item in value]
    if isinstance(value, dict):
        declared = schema.get("properties", {})
        is_open = schema.get("additionalProperties") is not False or "patternProperties" in schema
        return {
            key: _fitted(item, declared.get(key))
            for key, item in value.items()
            if (item is not None or _allows(declared[key], "null") if key in declared else is_open)
        }
    is_id_in_digits = type(value) is int and _allows(schema, "string") and not _allows(schema, "integer", "number")
    return str(value) if is_id_in_digits else value


def _allows(schema: dict[str, Any], *types: str) -> bool:
    allowed = schema.get("type", types)
    return not set(types).isdisjoint([allowed] if isinstance(allowed, str) else allowed)


def _remove(data: Any, path: str) -> None:
    first, _, rest = path.partition(".")
    if isinstance(data, dict) and rest:
        _remove(data.get(first), rest)
    elif isinstance(data, dict):
        data.pop(first, None)
