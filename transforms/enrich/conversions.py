"""A tracker's text to a column's text. Each raises ValueError with words that do not quote the value."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from snowbridge_py.snowplow.requests import UUID
from snowbridge_py.support.memo import memoized

PLATFORMS = ("web", "mob", "pc", "srv", "app", "tv", "cnsl", "iot", "headset")

_EVENTS = {
    "pv": "page_view",
    "pp": "page_ping",
    "ue": "unstruct",
    "se": "struct",
    "ev": "struct",
    "tr": "transaction",
    "ti": "transaction_item",
    "ad": "ad_impression",
}
_CONTROLS = dict.fromkeys([*range(32), 127]) | {9: "    "}
_WHOLE = re.compile(r"([+-]?)0*([0-9]{1,18})")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,9})?")
_BETWEEN_ADDRESSES = re.compile("[,| ]")
_SIZE = re.compile("([0-9]+)x([0-9]+)")
_MAX_DIGITS = 1000
_EPOCH = datetime(1970, 1, 1)
_SECONDS, _FRACTIONS = [f":{number:02}" for number in range(60)], [f".{number:03}" for number in range(1000)]


def clean(text: str) -> str:
    """So that no value can add a column or a line."""
    return text if text.isprintable() else text.translate(_CONTROLS)


def event(text: str) -> str:
    if text not in _EVENTS:
        raise ValueError("is not a known event type")
    return _EVENTS[text]


def platform(text: str) -> str:
    if text not in PLATFORMS:
        raise ValueError(f"is not one of {', '.join(PLATFORMS)}")
    return text


def address(text: str) -> str:
    return clean(_BETWEEN_ADDRESSES.split(text, 1)[0])


def uuid(text: str) -> str:
    if not UUID.fullmatch(text):
        raise ValueError("is not a UUID")
    return text.lower()


def whole_number(text: str) -> int:
    if len(text) <= 18 and text.isdigit() and text.isascii():
        return int(text)
    if not (match := _WHOLE.fullmatch(text[:_MAX_DIGITS])) or len(text) > _MAX_DIGITS:
        raise ValueError("is not a whole number")
    return int(match[1] + match[2])


def time_text(milliseconds: int) -> str:
    return _minute_text(milliseconds // 60_000) + _SECONDS[milliseconds // 1000 % 60] + _FRACTIONS[milliseconds % 1000]


@lru_cache(1024)
def _minute_text(minutes: int) -> str:
    try:
        return (_EPOCH + timedelta(minutes=minutes)).isoformat(" ", "minutes")
    except OverflowError:
        raise ValueError("is not a time in the years 1 to 9999") from None


def iso_time(milliseconds: int) -> str:
    return time_text(milliseconds).replace(" ", "T") + "Z"


def timestamp(text: str) -> str:
    return time_text(whole_number(text))


def integer(text: str) -> str:
    if text.lower() == "null":
        return ""
    if not -(2**31) <= (number := whole_number(text)) < 2**31:
        raise ValueError("does not fit in 32 bits")
    return str(number)


def decimal(text: str) -> str:
    if text.lower() == "null":
        return ""
    if len(text) > 2 * _MAX_DIGITS or not _DECIMAL.fullmatch(text):
        raise ValueError("is not a decimal number")
    number = Decimal(text)
    if max(number.adjusted() + 1, 1) + max(-int(number.as_tuple().exponent), 0) > _MAX_DIGITS:
        raise ValueError(f"has more than {_MAX_DIGITS} digits")
    return format(number or number.copy_abs(), "f")


def boolean(text: str) -> str:
    if text not in ("1", "0"):
        raise ValueError("is not 1 or 0")
    return text


@memoized(4096)
def size(text: str) -> tuple[str, str]:
    if not (match := _SIZE.fullmatch(text)):
        raise ValueError("is not <width>x<height>")
    return integer(match[1]), integer(match[2])
