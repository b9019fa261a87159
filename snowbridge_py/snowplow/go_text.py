"""Values as Go prints them, which is the text that Snowbridge's filters match and its partition keys hold."""

import math
from decimal import Decimal
from typing import Any

import msgspec

from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import flat_entities

_decode = msgspec.json.Decoder(float_hook=Decimal).decode


def column_value(event: Event, column: Column) -> Any:
    """A value for `go_text`. A JSON column is an object of its flattened keys."""
    if column.holds_json:
        return entity_value(column, msgspec.json.encode(flat_entities(event, [column]))) if event.text(column) else None
    value = event.value(column)
    if value is None or column.type in ("string", "boolean"):
        return value
    if column.type == "timestamp":
        return f"{str(value)[:-1].replace('T', ' ')} +0000 UTC"
    return Decimal(event.text(column)) if column.type == "float" else str(value)


def entity_value(column: Column, json: bytes | msgspec.Raw) -> Any:
    """A value for `go_text`."""
    try:
        return _decode(json)
    except (msgspec.DecodeError, ArithmeticError):
        raise BadEventError(f"{column.name} holds a number that cannot be read") from None


def go_text(value: Any, *, plain_numbers: bool = False) -> str:
    """With `plain_numbers`, numbers that Go would round and give an exponent keep their exact digits."""

    def text(item: Any) -> str:
        match item:
            case str():
                return item
            case None:
                return "<nil>"
            case bool():
                return "true" if item else "false"
            case list():
                return f"[{' '.join(map(text, item))}]"
            case dict():
                return f"map[{' '.join(f'{key}:{text(item[key])}' for key in sorted(item))}]"
        return _number_text(Decimal(item), plain_numbers)

    return "" if value is None else text(value)


def _number_text(exact: Decimal, plain: bool) -> str:
    rounded = float(exact)
    if math.isinf(rounded):
        return str(exact)
    shortest = Decimal(repr(rounded)).normalize()
    if not rounded or -4 <= shortest.adjusted() < 6:
        return f"{shortest:f}"
    if plain:
        digits = f"{exact:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return f"{shortest.scaleb(-shortest.adjusted()):f}e{shortest.adjusted():+03}"
