"""The changes that vendors' data needs to fit their schemas. A value that does not convert stays as it is."""

import contextlib
import re
from collections.abc import Callable, Container
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from .. import conversions as to

Data = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WORD_BREAK = re.compile(r"(?<![_-])[_-]++([^\W_])")


def everywhere(value: Any, change: Callable[[str, Any], tuple[str, Any]]) -> Any:
    """Changes the keys and values of every object, at any depth."""
    if isinstance(value, list):
        return [everywhere(item, change) for item in value]
    if isinstance(value, dict):
        return dict(change(key, everywhere(item, change)) for key, item in value.items())
    return value


def converted(data: Data, keys: Container[str], convert: Callable[[Any], Any]) -> Any:
    """At any depth."""
    return everywhere(data, lambda key, value: (key, convert(value) if key in keys else value))


def camel(data: Data) -> Any:
    def change(key: str, value: Any) -> tuple[str, Any]:
        joined = _WORD_BREAK.sub(lambda match: match[1].upper(), key)
        return joined[:1].lower() + joined[1:], value

    return everywhere(data, change)


def without(data: Data, *keys: str) -> Data:
    return {key: value for key, value in data.items() if key not in keys}


def with_converted(data: Data, **conversions: Callable[[Any], Any]) -> Data:
    """At the top level."""
    return data | {key: convert(data[key]) for key, convert in conversions.items() if key in data}


def from_seconds(value: Any, milliseconds: int = 1000) -> Any:
    text = bytes(value).decode() if isinstance(value, msgspec.Raw) else str(value)
    with contextlib.suppress(ValueError, ArithmeticError):
        return to.iso_time(int(Decimal(to.decimal(text)) * milliseconds))
    return value


def from_milliseconds(value: Any) -> Any:
    return from_seconds(value, 1)


def from_plain_time(value: Any) -> Any:
    """`2026-01-02 03:04:05`, in UTC."""
    with contextlib.suppress(ValueError, TypeError):
        return to.iso_time(_milliseconds(datetime.strptime(value, "%Y-%m-%d %H:%M:%S")))
    return value


def iso_as_milliseconds(value: Any) -> int | None:
    with contextlib.suppress(ValueError, TypeError):
        return _milliseconds(datetime.fromisoformat(value))
    return None


def as_integer(value: Any) -> Any:
    with contextlib.suppress(ValueError):
        return to.whole_number(value) if isinstance(value, str) else value
    return value


def as_boolean(value: Any) -> Any:
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower(), value)


def _milliseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)
