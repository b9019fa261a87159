"""Ways to hide one value."""

import re
import socket
import struct
from decimal import ROUND_HALF_UP, Context, Decimal

from snowbridge_py.snowplow.requests import OCTET
from snowbridge_py.snowplow.values import MAX_NUMBER_LENGTH

REDACTED = "[REDACTED]"
# Five hidden groups leave 48 bits of an IPv6 address. A home's own prefix has 56 or 64.
USUAL_OCTETS, USUAL_SEGMENTS = 2, 5

_OCTET = f"(?:{OCTET}|x)"
_IPV4 = re.compile(rf"(::ffff:)?({_OCTET}(?:\.{_OCTET}){{3}})", re.IGNORECASE)
_WHOLE_IPV6 = re.compile(r"(?:[0-9a-f]{1,4}|x)(?::(?:[0-9a-f]{1,4}|x)){7}", re.IGNORECASE)
_MAPPED_PREFIX = bytes(10) + b"\xff\xff"
NOT_AN_ADDRESS = "x.x.x.x"
_NUMBER = r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]{1,3})?"
_ONE_OR_TWO_NUMBERS = re.compile(rf"\s*+({_NUMBER})(?:(\s*+,\s*+)({_NUMBER}))?\s*+")
_ROUNDING = Context(prec=MAX_NUMBER_LENGTH, rounding=ROUND_HALF_UP)


def anonymize_ip(address: str, octets: int, segments: int) -> str:
    """Replace the last groups with `x`. What is not one address is hidden whole, since it may hold several."""
    if match := _IPV4.fullmatch(address):
        prefix = "::ffff:" if match[1] else ""
        return prefix + _hide_last(match[2].split("."), octets, ".") if octets else address
    try:
        packed = socket.inet_pton(socket.AF_INET6, address)
    except (OSError, ValueError):
        if not _WHOLE_IPV6.fullmatch(address):
            return NOT_AN_ADDRESS
        groups = [group.lstrip("0") or "0" for group in address.lower().split(":")]  # masked earlier
    else:
        if packed.startswith(_MAPPED_PREFIX):
            return "::ffff:" + _hide_last(list(map(str, packed[12:])), octets, ".") if octets else address
        groups = [f"{group:x}" for group in struct.unpack("!8H", packed)]
    return _hide_last(groups, segments, ":") if segments else address


def spared_groups(octets: int, segments: int) -> frozenset[str]:
    """The names of the groups of an address that `anonymize_ip` leaves as they are."""
    return frozenset([*(f"octet {at}" for at in range(4 - octets)), *(f"segment {at}" for at in range(8 - segments))])


def rounded(text: str, decimals: int) -> str | None:
    """Rounds a number, or both parts of "latitude,longitude". Returns None for any other text."""
    if len(text) > MAX_NUMBER_LENGTH or not (match := _ONE_OR_TWO_NUMBERS.fullmatch(text)):
        return None
    first, comma, second = match.groups()
    if not comma:
        return _rounded(first, decimals)
    # Without a point, the comma may be a decimal one, as in 52,520008.
    return _rounded(first, decimals) + comma + _rounded(second, decimals) if "." in text else None


def spared_digits(decimals: int) -> frozenset[str]:
    """The names of the parts of a number that `rounded` leaves."""
    return frozenset(["the whole part", *(f"decimal {at}" for at in range(decimals))])


def _rounded(text: str, decimals: int) -> str:
    number = Decimal(text)
    if int(number.as_tuple().exponent) >= -decimals:
        return text
    number = number.quantize(Decimal(1).scaleb(-decimals), context=_ROUNDING)
    # The sign of a zero would tell on which side of the equator or the meridian a place is.
    return f"{number or abs(number):f}"


def _hide_last(groups: list[str], count: int, separator: str) -> str:
    return separator.join(groups[:-count] + ["x"] * count)
