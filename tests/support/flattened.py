"""Compares a row of a wide table with the flattened JSON of its event."""

import json
from datetime import datetime
from decimal import Decimal

from snowbridge_py.snowplow.warehouse.names import field_name


def filled(value):
    """Without nulls, at any depth."""
    if isinstance(value, dict):
        return {key: filled(item) for key, item in value.items() if item is not None}
    return list(map(filled, value)) if isinstance(value, list) else value


def assert_holds(stored, given, place):
    """`stored` is as a reader gives it, and `given` as flattened JSON has it."""
    if isinstance(stored, dict):
        stored = {name: item for name, item in stored.items() if name not in ("_schema_version", "load_tstamp")}
        given = {field_name(key): item for key, item in given.items() if item is not None}
        # An empty entity whose schema is closed gives no column.
        given = {name: item for name, item in given.items() if item != {} or name in stored}
        assert stored.keys() == given.keys(), place
        for name in given:
            assert_holds(stored[name], given[name], f"{place}.{name}")
    elif isinstance(stored, list):
        for one, other in zip(stored, given, strict=True):
            assert_holds(one, other, place)
    elif isinstance(stored, datetime):
        assert stored == datetime.fromisoformat(given), place
    elif isinstance(stored, str) and stored != given:
        assert_holds(filled(json.loads(stored)), given, place)
    else:
        assert (float(stored) if isinstance(stored, Decimal) else stored) == given, place
