"""HCL's conversions between strings, numbers and bools. Errors name the kind of value, never the value."""

import re
from decimal import Decimal

from snowbridge_py.config.nodes import Group, HclError, Position, Value

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_BOOLS = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {str: "a string", Decimal: "a number", bool: "a bool", list: "a list", Group: "an object"}
MAX_DIGITS = 150


def mismatch(value: Value, expected: str) -> HclError:
    return HclError(value.at, f"expected {expected}, found {_KINDS.get(type(value.content), 'null')}")


def parse_number(text: str, at: Position) -> Decimal:
    if len(text) > MAX_DIGITS or len(text.lower().partition("e")[2]) > 4:
        raise HclError(at, "this number is out of range")
    return Decimal(text)


def to_string(value: Value) -> str:
    match value.content:
        case str(text):
            return text
        case bool(flag):
            return "true" if flag else "false"
        case Decimal() as number:
            text = f"{number:f}"
            return text.rstrip("0").rstrip(".") if "." in text else text
    raise mismatch(value, "a string")


def to_number(value: Value) -> Decimal:
    if isinstance(value.content, Decimal):
        return value.content
    if isinstance(value.content, str) and _NUMBER.fullmatch(value.content):
        return parse_number(value.content, value.at)
    raise mismatch(value, "a number")


def to_int(value: Value) -> int:
    number = to_number(value)
    if not -(2**63) <= number < 2**63 or number != int(number):
        raise HclError(value.at, "expected a whole number that fits in 64 bits")
    return int(number)


def to_bool(value: Value) -> bool:
    if isinstance(value.content, bool):
        return value.content
    if isinstance(value.content, str) and value.content in _BOOLS:
        return _BOOLS[value.content]
    raise mismatch(value, "true or false")
