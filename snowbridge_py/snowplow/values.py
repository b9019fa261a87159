"""Column text to typed values. Each converter raises ValueError with the words that follow a column's name."""

import math
import re
from collections.abc import Callable
from datetime import datetime

from snowbridge_py.support.memo import memoized

Scalar = str | int | float | bool

# This also bounds what the caches hold.
MAX_NUMBER_LENGTH = 400

_INTEGER = re.compile(r"[+-]?[0-9]+")
_FLOAT = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_SECOND = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2} ([01][0-9]|2[0-3]):[0-9]{2}:[0-9]{2}")
_FRACTION = re.compile(r"(\.[0-9]{1,9})?")
_NOT_A_TIMESTAMP = "is not a timestamp (YYYY-MM-DD hh:mm:ss.fff)"


@memoized(16384)  # ports, sizes and counts, which repeat
def integer(text: str) -> int:
    if len(text) <= MAX_NUMBER_LENGTH and _INTEGER.fullmatch(text):
        return int(text)
    raise ValueError("is not an integer")


@memoized(2048)
def number(text: str) -> float:
    if len(text) > MAX_NUMBER_LENGTH or not _FLOAT.fullmatch(text) or math.isinf(value := float(text)):
        raise ValueError("is not a number")
    # JSON then has 3 and not 3.0.
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


@memoized(16)
def boolean(text: str) -> bool:
    if text not in ("1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE"):
        raise ValueError("is not a boolean")
    return text[0] in "1tT"


def timestamp(text: str) -> str:
    """`2026-01-15 09:00:00.120` as `2026-01-15T09:00:00.12Z`."""
    return _whole_second(text[:19]) + _fraction_and_zone(text[19:])


@memoized(256)
def _whole_second(text: str) -> str:
    if not _SECOND.fullmatch(text):
        raise ValueError(_NOT_A_TIMESTAMP)
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("is not a possible date and time") from None
    return text.replace(" ", "T")


@memoized(2048)
def _fraction_and_zone(text: str) -> str:
    if not _FRACTION.fullmatch(text):
        raise ValueError(_NOT_A_TIMESTAMP)
    return text.rstrip("0").rstrip(".") + "Z"


CONVERTERS: dict[str, Callable[[str], Scalar]] = {
    "string": str,
    "integer": integer,
    "float": number,
    "boolean": boolean,
    "timestamp": timestamp,
}
