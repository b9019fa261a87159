"""What HCL's operators, indexes and loops do to values."""

import operator
from collections.abc import Callable
from decimal import Context, Decimal, DecimalException
from typing import Any

from snowbridge_py.config.conversions import MAX_DIGITS, mismatch, to_bool, to_int, to_number, to_string
from snowbridge_py.config.nodes import Group, HclError, Position, Value

_EXACT = Context(prec=MAX_DIGITS, Emax=9999, Emin=-9999)
_NUMERIC: dict[str, Callable[[Decimal, Decimal], Decimal | bool]] = {
    "+": _EXACT.add,
    "-": _EXACT.subtract,
    "*": _EXACT.multiply,
    "/": _EXACT.divide,
    "%": _EXACT.remainder,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def binary(symbol: str, left: Value, right: Value, at: Position) -> Value:
    if symbol in ("==", "!="):
        return Value((_comparable(left) == _comparable(right)) == (symbol == "=="), at)
    if symbol in ("&&", "||"):
        return Value((all if symbol == "&&" else any)([to_bool(left), to_bool(right)]), at)
    try:
        return Value(_NUMERIC[symbol](to_number(left), to_number(right)), at)
    except DecimalException:
        raise HclError(at, "division by zero, or a number out of range") from None


def _comparable(value: Value) -> Any:
    match value.content:
        case list(items):
            return [_comparable(item) for item in items]
        case Group(entries):
            return {entry.name: _comparable(entry.value) for entry in entries}
    return type(value.content), value.content


def index(collection: Value, key: Value) -> Value:
    match collection.content:
        case list(items) if 0 <= to_int(key) < len(items):
            return items[to_int(key)]
        case Group() as group if group.named(to_string(key)):
            return group.named(to_string(key))[-1].value
        case list() | Group():
            raise HclError(key.at, "there is no element with this index or key")
    raise mismatch(collection, "a list or an object")


def elements(collection: Value) -> list[tuple[Value, Value]]:
    """The keys and values that `for` visits."""
    match collection.content:
        case list(items):
            return [(Value(Decimal(position), item.at), item) for position, item in enumerate(items)]
        case Group(entries):
            return [(Value(entry.name, entry.at), entry.value) for entry in sorted(entries, key=lambda e: e.name)]
    raise mismatch(collection, "a list or an object")
