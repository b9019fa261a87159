"""Keyed pseudonyms that keep a value's shape.

Users join on these results across years of data, so no release may change them. docs/pseudonyms.md states the method.
"""

import ipaddress
import re
import unicodedata
from functools import cached_property
from typing import TYPE_CHECKING

from snowbridge_py.privacy.keyed import KeyedDigest, utf8
from snowbridge_py.support.memo import memoized_if_short

if TYPE_CHECKING:
    from snowbridge_py.privacy.digits import DigitPermutation

SHORTEST_SECRET = 16  # in bytes of UTF-8
ADDRESS_DOMAIN = "pseudonym.invalid"

_MOST_REMEMBERED = 16_384

# This is Unicode's White_Space. It is spelt out, so that a new Python cannot change a result.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_LABEL = rf"(?:[A-Za-z0-9_-]|[^\x00-\x7f{_SPACES}])++"
_SHAPES = re.compile(
    r"(?P<digits>-?[0-9]++)"
    r"|(?P<uuid>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{16})"
    rf'|(?P<address>[^@"(),:;<>\[\\\]{_SPACES}]++@{_LABEL}(?:\.{_LABEL})++)'
    r"|(?P<ipv6>[0-9a-fA-F]{0,4}:[0-9a-fA-F:.]{1,44})"
)
_PSEUDONYMOUS_ADDRESS = re.compile(rf"[0-9a-f]{{32}}@{re.escape(ADDRESS_DOMAIN)}", re.IGNORECASE | re.ASCII)


def is_pseudonymous_address(text: str) -> bool:
    return _PSEUDONYMOUS_ADDRESS.fullmatch(text) is not None


def is_long_enough(secret: str) -> bool:
    return len(utf8(secret)) >= SHORTEST_SECRET


class Pseudonyms:
    """Gives each text its pseudonym under one secret. Building one is cheap, and one is not shared between threads."""

    def __init__(self, secret: str) -> None:
        if not is_long_enough(secret):
            raise ValueError(f"the secret of a pseudonym needs at least {SHORTEST_SECRET} bytes")
        self._secret = secret
        self._address = KeyedDigest(secret, "pseudonym address")
        self._uuid = KeyedDigest(secret, "pseudonym uuid")
        self._ipv6 = KeyedDigest(secret, "pseudonym ipv6")
        self._text = KeyedDigest(secret, "pseudonym text")
        self._remembered = memoized_if_short(_MOST_REMEMBERED, self._computed)

    def of(self, text: str) -> str:
        return self._remembered(text)

    def _computed(self, written: str) -> str:
        text = unicodedata.normalize("NFC", written.strip(_SPACES))
        match = _SHAPES.fullmatch(text)
        shape = match.lastgroup if match else None
        if shape == "digits":
            return self._digits.of("-" if text.startswith("-") else "", text.removeprefix("-"))
        if shape == "uuid":
            return _as_uuid(self._uuid.of(text.lower().encode()))
        if shape == "address":
            return f"{self._address.of(utf8(text.lower()))[:16].hex()}@{ADDRESS_DOMAIN}"
        if shape == "ipv6" and (packed := _packed_ipv6(text)):
            return self._ipv6.of(packed)[:16].hex()
        return self._text.of(utf8(text))[:16].hex() if text else ""

    @cached_property
    def _digits(self) -> "DigitPermutation":
        from snowbridge_py.privacy.digits import DigitPermutation  # `cryptography` is slow to import.

        return DigitPermutation(self._secret)


def _as_uuid(digest: bytes) -> str:
    text = digest.hex()
    variant = "89ab"[digest[8] >> 4 & 3]
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-{variant}{text[17:20]}-{text[20:32]}"


def _packed_ipv6(text: str) -> bytes | None:
    """Python's own spelling of an address differs between releases, and its bytes do not."""
    try:
        return ipaddress.IPv6Address(text).packed
    except ValueError:
        return None
