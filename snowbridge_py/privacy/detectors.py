"""Finds e-mail addresses, IP addresses and card numbers in decoded text, in linear time."""

import re
import socket
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from snowbridge_py.snowplow.requests import OCTET


class Match(NamedTuple):
    start: int
    end: int
    value: str  # The value is normalised, so that every spelling gets the same hash.


class Digits(NamedTuple):
    """The accelerator gets these limits too, and hides from the detectors every number that is outside them."""

    fewest_in_phone: int = 8
    in_card: range = range(14, 17)
    first_in_card: str = "23456"


DIGITS = Digits()

# These ranges hold the letters and marks of other scripts, without the blocks of punctuation, symbols and emoji.
_FOREIGN = (
    "\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u060b\u0620-\u0963\u0966-\u1fff\u2c00-\u2dff\u3040-\ud7ff\uf900-\ufdff"
    "\U00010000-\U0001cfff\U00020000-\U0003ffff"
)
_LOCAL = f"[a-zA-Z0-9_.+'\u2019{_FOREIGN}-]"
_FILE_ENDING = "(?i:png|jpe?g|gif|webp|avif|svg|ico|css|m?js|json|html?|pdf|txt|csv|woff2?|mp[34]|webm|min)(?![a-zA-Z])"
_EMAIL = re.compile(
    rf"(?<!{_LOCAL})({_LOCAL}++)@(?![0-9]+(?:x\.|\.[0-9]))"  # `logo@2x.png` and `lib@1.2` are not addresses.
    rf"(?:[a-zA-Z0-9{_FOREIGN}-]++\.)+(?!{_FILE_ENDING})(?:xn--[a-z0-9-]++|[a-zA-Z]{{2,}}+|[{_FOREIGN}]{{2,}}+)"
)
_REST_OF_EMAIL = re.compile(_EMAIL.pattern.removeprefix(f"(?<!{_LOCAL})"))
# Punctuation, and prose in a script that has no spaces, can stand before an address without being part of it.
_NOT_OF_THE_ADDRESS = re.compile("(?:.*[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af](?=[a-zA-Z]))?[.+'\u2019-]*")
_BEFORE_URL_USER = re.compile(r"(?:https?|ftp)://(?:[\w.-]*:)?\Z")

_IPV4 = re.compile(rf"(?<![0-9A-Za-z])(?<![0-9]\.){OCTET}(?:\.{OCTET}){{3}}(?![0-9A-Za-z]|\.[0-9])")
_IPV6 = re.compile(
    r"(?<![0-9A-Za-z])(?=((?:[0-9a-fA-F]{1,4}:|::)[0-9a-fA-F:.]{0,43}(?:[0-9a-fA-F]|(?<=::)))"
    r"(?![0-9A-Za-z]|[.:][0-9A-Za-z]))"
)
_PRODUCT = r"(?:\A|(?<=[ (;\[]))(?=[\w.-]*[A-Z])[A-Za-z][\w.-]*"
_BEFORE_VERSION = re.compile(rf"(?:{_PRODUCT}/|(?i:(?<!con)version|\b(?:ver|rv|build))[\"':= .]{{1,4}})\Z")
_BEFORE_VERSION_IN_WORDS = re.compile(rf"(?:{_PRODUCT} |[a-z][/-])\Z")

_CARD = re.compile(
    rf"(?<![0-9A-Za-z])(?<![0-9]\.)(?=([{DIGITS.first_in_card}][0-9]{{3}}"
    rf"(?:[0-9]{{{min(DIGITS.in_card) - 4},{max(DIGITS.in_card) - 4}}}|( - |[ +.-])"
    r"(?:[0-9]{4}\2[0-9]{4}\2[0-9]{4}|[0-9]{6}\2[0-9]{4,5})))(?![0-9A-Za-z]|\.[0-9]))"
)
_ISSUED = re.compile(
    r"(?:4...|5[1-5]..|222[1-9]|22[3-9].|2[3-6]..|27[01].|2720|35[2-8].|6011|62..|6[45]..).{12}|3[47].{13}|3[068].{12}"
)
_PLAIN_SEPARATORS = str.maketrans("\u00a0\u2007\u2009\u202f\u2010\u2011\u2012\u2013\u2014\u2212", "    ------")
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def emails(text: str) -> Iterator[Match]:
    found = _EMAIL.search(text) if "@" in text else None
    while found:
        prefix = _NOT_OF_THE_ADDRESS.match(found[1])
        start = found.start() + (prefix.end() if prefix else 0)
        if start < found.end(1) and not _BEFORE_URL_USER.search(_before(text, start)):
            yield Match(start, found.end(), unicodedata.normalize("NFC", text[start : found.end()]).lower())
        # A form encodes a space as `+`, so the next address may follow with nothing else in between.
        found = _REST_OF_EMAIL.match(text, found.end()) or _EMAIL.search(text, found.end())


def ip_addresses(text: str) -> Iterator[Match]:
    end = 0
    for found in _IPV6.finditer(text) if "::" in text or text.count(":") >= 6 else ():
        if found.start() >= end and any(map(str.isdigit, found[1])) and (address := _ipv6(found[1])):
            yield Match(found.start(), end := found.end(1), address)
    for found in _IPV4.finditer(text) if text.count(".") >= 3 else ():
        if found[0].endswith(".0.0.0"):  # Browsers have such versions, and nobody has such an address.
            continue
        before = _before(text, found.start())
        is_likely_version = found[0].endswith(".0.0") or text.startswith("Mozilla/")
        if not (_BEFORE_VERSION.search(before) or (is_likely_version and _BEFORE_VERSION_IN_WORDS.search(before))):
            yield Match(*found.span(), found[0])


def cards(text: str) -> Iterator[Match]:
    for found in _CARD.finditer(with_plain_separators(text)) if len(text) >= DIGITS.in_card.start else ():
        digits = found[1].replace(found[2] or " ", "")
        checksum = sum(map(int, digits[::-2])) + sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])
        if _ISSUED.fullmatch(digits) and not checksum % 10:
            yield Match(found.start(), found.end(1), digits)


def with_plain_separators(text: str) -> str:
    """Typeset numbers have spaces and dashes of other kinds."""
    return text if text.isascii() else text.translate(_PLAIN_SEPARATORS)


def _before(text: str, start: int) -> str:
    return text[max(start - 60, 0) : start]


def _ipv6(text: str) -> str | None:
    try:
        return socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, text))
    except OSError:
        return None
