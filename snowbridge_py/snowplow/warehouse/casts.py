"""Checks and converts an entity's values, since Arrow would turn 3.5 into the integer 3 in silence.

A struct becomes a tuple, a date its days since 1970, and a timestamp its microseconds.
"""

import contextlib
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal, DecimalException, Inexact, InvalidOperation
from typing import Any

import msgspec

from snowbridge_py.snowplow.warehouse.types import DecimalType, ListType, Scalar, StructField, StructType, Type

# It is never given null.
Cast = Callable[[Any], Any]

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_DATE = re.compile(_DAY)
_TIMESTAMP = re.compile(_DAY + r"[Tt][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?([Zz]|[+-][0-9]{2}(:?[0-9]{2})?)")
_NUMBERS = (int, float, Decimal)
_AS_IS: dict[Type, type] = {Scalar.STRING: str, Scalar.BOOLEAN: bool, Scalar.DOUBLE: float}
_encode = msgspec.json.Encoder(decimal_format="number").encode


class CastError(Exception):
    """Its text names the field and the type, and never the value."""


def cast_for(kind: Type, place: str) -> Cast:
    if isinstance(kind, StructType):
        return _struct_cast(kind, place)
    if isinstance(kind, ListType):
        return _list_cast(cast_for(kind.item, place), place)
    convert = as_decimal(kind) if isinstance(kind, DecimalType) else _CONVERTERS[kind]

    def cast(value: Any) -> Any:
        try:
            return convert(value)
        except (ValueError, TypeError, OverflowError):
            raise CastError(f"{place} is not {kind.value}") from None

    return cast


def only_known_keys(kind: Type, value: Any) -> Any:
    if isinstance(kind, StructType) and type(value) is dict:
        return {
            key: only_known_keys(field.type, value[key]) for field in kind.fields for key in field.keys if key in value
        }
    if isinstance(kind, ListType) and type(value) is list:
        return [only_known_keys(kind.item, item) for item in value]
    return value


def needs_exact_numbers(kind: Type) -> bool:
    if isinstance(kind, StructType):
        return any(needs_exact_numbers(field.type) for field in kind.fields)
    if isinstance(kind, ListType):
        return needs_exact_numbers(kind.item)
    return kind is Scalar.JSON or isinstance(kind, DecimalType)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def as_decimal(kind: DecimalType) -> Cast:
    """Rounds as SQL's CAST does, since a tracker's 29.990000000000002 is no reason to fail an order."""
    # A decimal without a scale stands for a wide integer, and an integer takes no fraction.
    traps = [InvalidOperation] if kind.scale else [InvalidOperation, Inexact]
    unit, context = Decimal(1).scaleb(-kind.scale), Context(kind.precision, ROUND_HALF_UP, traps=traps)

    def convert(value: Any) -> Decimal:
        if type(value) in _NUMBERS:
            with contextlib.suppress(DecimalException):
                return Decimal(value).quantize(unit, context=context)
        raise ValueError

    return convert


def _struct_cast(kind: StructType, place: str) -> Cast:
    plan = [
        (field.keys[0], _AS_IS.get(field.type), cast_for(field.type, f"{place}.{field.name}")) for field in kind.fields
    ]
    clashing = [(field, plan[at][2], at) for at, field in enumerate(kind.fields) if len(field.keys) > 1]
    for _, _, at in clashing:
        plan[at] = ("", None, lambda _: None)

    def cast(data: Any) -> tuple[Any, ...]:
        if type(data) is not dict:
            raise CastError(f"{place} is not an object")
        get = data.get
        values = [v if (v := get(key)) is None or type(v) is as_is else convert(v) for key, as_is, convert in plan]
        for field, convert, at in clashing:
            values[at] = _first_that_casts(field, convert, data)
        return tuple(values)

    return cast


def _first_that_casts(field: StructField, convert: Cast, data: dict[str, Any]) -> Any:
    errors = []
    for value in (data[key] for key in field.keys if data.get(key) is not None):
        try:
            return convert(value)
        except CastError as error:
            errors.append(error)
    if len(errors) == len(field.keys):
        raise errors[0]
    return None


def _list_cast(convert: Cast, place: str) -> Cast:
    def cast(items: Any) -> list[Any]:
        if type(items) is not list:
            raise CastError(f"{place} is not an array")
        return [None if item is None else convert(item) for item in items]

    return cast


def _only(kind: type) -> Cast:
    def convert(value: Any) -> Any:
        if type(value) is not kind:
            raise TypeError
        return value

    return convert


def _integer(bits: int) -> Cast:
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1)

    def convert(value: Any) -> int:
        if type(value) not in _NUMBERS or not low <= value < high or (whole := int(value)) != value:
            raise ValueError
        return whole

    return convert


def _double(value: Any) -> float:
    if type(value) not in _NUMBERS or math.isinf(number := float(value)):
        raise ValueError
    return number


def _date(value: Any) -> int:
    if not _DATE.fullmatch(value):
        raise ValueError
    return (date.fromisoformat(value) - _EPOCH.date()).days


def _timestamp(value: Any) -> int:
    if not _TIMESTAMP.fullmatch(value):
        raise ValueError
    return microseconds(datetime.fromisoformat(value.upper()))


_CONVERTERS: dict[Scalar, Cast] = {
    Scalar.STRING: _only(str),
    Scalar.JSON: lambda value: _encode(value).decode(),
    Scalar.BOOLEAN: _only(bool),
    Scalar.INT32: _integer(32),
    Scalar.INT64: _integer(64),
    Scalar.DOUBLE: _double,
    Scalar.DATE: _date,
    Scalar.TIMESTAMP: _timestamp,
}
