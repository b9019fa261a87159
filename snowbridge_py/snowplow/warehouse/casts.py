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

from snowbridge_py.snowplow.warehouse.types import DecimalType, ListType, Scalar, StructType, Type

# It is never given null.
Cast = Callable[[Any], Any]

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_DATE = re.compile(_DAY)
_TIMESTAMP = re.compile(_DAY + r"[Tt][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?([Zz]|[+-][0-9]{2}(:?[0-9]{2})?)")
_NUMBERS = (int, float, Decimal)
_AS_IS: dict[Type, type] = {Scalar.STRING: str, Scalar.BOOLEAN: bool, Scalar.DOUBLE: float}
_VERSIONS_DISAGREE = "a schema has changed while its versions were read"
_encode = msgspec.json.Encoder(decimal_format="number").encode


class CastError(Exception):
    """Its text names the field and the type, and never the value."""


class InexactNumberError(Exception):
    """JSON text would get a float, so the entity must be decoded again with its numbers as they were written."""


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


def widening(own: Type, wide: Type) -> Cast:
    """Turns what was cast to `own` into a value of `wide`, the type of a later version, whose new fields are null."""
    if own == wide:
        return lambda value: value
    if isinstance(own, ListType) and isinstance(wide, ListType):
        return _list_cast(widening(own.item, wide.item), "")
    if isinstance(own, StructType) and isinstance(wide, StructType):
        return _struct_widening(own, wide)
    raise CastError(_VERSIONS_DISAGREE)


def _struct_widening(own: StructType, wide: StructType) -> Cast:
    places = {field.name: at for at, field in enumerate(wide.fields)}
    if any(field.name not in places for field in own.fields):
        raise CastError(_VERSIONS_DISAGREE)
    plan = []
    for field in own.fields:
        later = wide.fields[at := places[field.name]]
        plan.append((at, None if field.type == later.type else widening(field.type, later.type)))

    def widen(values: tuple[Any, ...]) -> tuple[Any, ...]:
        widened = [None] * len(places)
        for value, (at, convert) in zip(values, plan, strict=True):
            widened[at] = convert(value) if convert and value is not None else value
        return tuple(widened)

    return widen


def needs_exact_numbers(kind: Type) -> bool:
    """Other keys do not count, since they are rare and exact numbers are slow to decode."""
    if isinstance(kind, StructType):
        return any(needs_exact_numbers(field.type) for field in kind.fields if field.keys)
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
    plan: list[tuple[str | None, type | None, Cast]] = []
    lenient = []
    for at, field in enumerate(kind.fields):
        convert = cast_for(field.type, f"{place}.{field.name}")
        # No JSON object has the key None, so such a field starts as null.
        plan.append((field.keys[0] if field.must_fit else None, _AS_IS.get(field.type), convert))
        if field.keys and not field.must_fit:
            lenient.append((at, field.keys, convert))
    strict_keys = frozenset(field.keys[0] for field in kind.fields if field.must_fit)
    others_at = next((at for at, field in enumerate(kind.fields) if not field.keys), None)

    def cast(data: Any) -> tuple[Any, ...]:
        if type(data) is not dict:
            raise CastError(f"{place} is not an object")
        get = data.get
        values = [v if (v := get(key)) is None or type(v) is as_is else convert(v) for key, as_is, convert in plan]
        if others_at is not None and not strict_keys.issuperset(data):
            others = {key: value for key, value in data.items() if key not in strict_keys}
            for at, keys, convert in lenient:
                values[at] = _take_first_that_casts(others, keys, convert)
            if _has_float(others):
                raise InexactNumberError
            values[others_at] = _encode(others).decode() if others else None
        return tuple(values)

    return cast


def _take_first_that_casts(data: dict[str, Any], keys: tuple[str, ...], convert: Cast) -> Any:
    """Removes the key that it takes, and those that are null, since the field can say as much."""
    taken = None
    for key in keys:
        if data.get(key) is None:
            data.pop(key, None)
        elif taken is None:
            with contextlib.suppress(CastError):
                taken = convert(data[key])
                del data[key]
    return taken


def _has_float(value: Any) -> bool:
    if type(value) is dict:
        return any(map(_has_float, value.values()))
    return any(map(_has_float, value)) if type(value) is list else type(value) is float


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
