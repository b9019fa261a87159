"""Finds e-mail addresses, IP addresses, card numbers, IBANs and secrets in decoded text, in linear time."""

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
    # These other things have this form too, so a name nearby can speak against the match.
    could_be: tuple[str, ...] = ()
    is_in_base64: bool = False


class Digits(NamedTuple):
    """The accelerator gets these limits too, and hides from the detectors every number that is outside them."""

    fewest_in_phone: int = 8
    fewest_if_named: int = 7
    in_card: range = range(14, 20)
    first_in_card: str = "23456"


DIGITS = Digits()

# These ranges hold the letters and marks of other scripts, without the blocks of punctuation, symbols and emoji.
_FOREIGN = (
    "\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u060b\u0620-\u0963\u0966-\u1fff\u2c00-\u2dff\u3040-\ud7ff\uf900-\ufdff"
    "\U00010000-\U0001cfff\U00020000-\U0003ffff"
)
_LOCAL = f"[a-zA-Z0-9_.+'\u2019{_FOREIGN}-]"
_FILE_ENDING = (
    "(?i:png|jpe?g|gif|webp|avif|svg|ico|css|[cm]?js|json|html?|pdf|txt|csv|woff2?|mp[34]|webm|min"
    "|(?:js)?bundle|[jt]sx|ts|vue|dart|swift|kt|php|wasm)(?![a-zA-Z])"
)
# A stack trace has `function@file:line:column`.
_REST_OF_A_FRAME = re.compile(r"[\w.]{0,20}:[0-9]+:[0-9]|\.(?:js)?bundle\b")
_EMAIL = re.compile(
    rf"(?<!{_LOCAL})({_LOCAL}++)@(?![0-9]+(?:x\.|\.[0-9])|v[0-9]+\.)"  # `logo@2x.png` and `lib@v1.beta` are none.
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
_PORT = re.compile(r":[0-9]{2,5}\Z")
_SHORT_START = re.compile(r"[0-9a-fA-F]{1,2}::|::[0-9]{1,2}::")
# Few addresses have such small numbers, so even a weak sign is enough to take them for a section or a release.
_SMALL = re.compile(r"(?:[12]?[0-9]\.){2}[0-9]{1,2}\.")
_PRODUCT = r"(?:\A|(?<=[ (;\[]))(?=[\w.-]*[A-Z])[A-Za-z][\w.-]*"
_BEFORE_VERSION = re.compile(rf"{_PRODUCT}/\Z")
# Java writes a host as `name/address:port`, and a version has no port.
_PROGRAM_AND_VERSION = re.compile(r"(?<![^ (;\[])(?![\w.-]*(?:ip|addr|address|host|client)s?/)[a-z][\w.-]*/\Z")
_VERSIONED_FILE = re.compile(r"[a-z][_-][0-9.]+(?<=\.)(?:jar|exe|msi|dmg|apk|ipa|zip|tar|nupkg|dll|bin)\b")
_BEFORE_VERSION_IN_WORDS = re.compile(rf"(?:{_PRODUCT} |[a-z][/-])\Z")

_CARD = re.compile(
    rf"(?<![0-9A-Za-z])(?<![0-9]\.)(?=([{DIGITS.first_in_card}][0-9]{{3}}"
    rf"(?:[0-9]{{{min(DIGITS.in_card) - 4},{max(DIGITS.in_card) - 4}}}|( - |[ +.-])"
    r"(?:[0-9]{4}\2[0-9]{4}\2[0-9]{4}(?:\2[0-9]{3})?|[0-9]{6}\2[0-9]{4,5})))(?![0-9A-Za-z]|\.[0-9]))"
)
_MAESTRO = "50(?:18|20|38)|5893|6304|6759|676[1-3]"
_ISSUED = re.compile(
    r"(?:4...|220[0-4]|35[2-8].|6011|62..|6[45]..).{12}(?:...)?|(?:5[1-5]..|222[1-9]|22[3-9].|2[3-6]..|27[01].|2720).{12}"
    rf"|3[47].{{13}}|3[068].{{12}}|(?:{_MAESTRO}).{{10,15}}"
)
_COUNTRIES_BY_IBAN_LENGTH = {
    15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST", 26: "IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
}  # fmt: skip
SHORTEST_IBAN = min(_COUNTRIES_BY_IBAN_LENGTH)
_IBAN_OF_A_COUNTRY = "|".join(
    f"(?:{countries.replace(' ', '|')})(?:[ +-]?[0-9A-Z]){{{length - 2}}}"
    for length, countries in _COUNTRIES_BY_IBAN_LENGTH.items()
)
_IBAN = re.compile(
    rf"(?ai)(?<![0-9A-Z])(?<![0-9A-F]{{4}}-)(?=[A-Z][A-Z][0-9][0-9])(?=((?:{_IBAN_OF_A_COUNTRY})(?![0-9A-Z])))"
)
# Each service starts its keys in its own way, so that they can be recognised.
_KEY_PREFIXES = ("sk_live_", "sk_test_", "rk_live_", "ghp_", "gho_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "AKIA")
# A secret that has no name holds one of these texts.
SIGNS_OF_A_SECRET = ("eyJ", "earer", "uthorization", "@", *_KEY_PREFIXES)
_SIGN_OF_A_SECRET = re.compile("|".join(SIGNS_OF_A_SECRET))
_SECRET = re.compile(
    r"(?<![\w-])(eyJ[\w-]{7,}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?)"  # This is a JWT, signed or encrypted.
    r"|\b[Bb]earer[ +]((?=[A-Za-z._~-]{0,99}[0-9])[\w.~+/-]{8,}+=*)"
    r"|uthorization[:=] ?(?:Basic|Token)[ +]((?=[a-z]{0,99}+[A-Z0-9])[\w+/-]{8,}+=*)"
    rf"|(?<![\w-])((?:{'|'.join(_KEY_PREFIXES)})[\w-]{{16,}})",
    re.ASCII,
)
# A password reaches to the last `@`, but not into a parameter, where an `@` belongs to an address.
_URL_PASSWORD = re.compile(r'://[^\s/:@"?#&\[]*+:((?:(?![?&#][\w.%\[\]-]{1,40}=)[^\s/"])+)@')
_PLAIN_SEPARATORS = str.maketrans("\u00a0\u2007\u2009\u202f\u2010\u2011\u2012\u2013\u2014\u2212", "    ------")
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def emails(text: str) -> Iterator[Match]:
    found = _EMAIL.search(text) if "@" in text else None
    while found:
        prefix = _NOT_OF_THE_ADDRESS.match(found[1])
        start = found.start() + (prefix.end() if prefix else 0)
        is_other = _BEFORE_URL_USER.search(_before(text, start)) or _REST_OF_A_FRAME.match(text, found.end())
        if start < found.end(1) and not is_other and text[start : found.end(1)] != "git":
            yield Match(start, found.end(), unicodedata.normalize("NFC", text[start : found.end()]).lower())
        # A form encodes a space as `+`, so the next address may follow with nothing else in between.
        found = _REST_OF_EMAIL.match(text, found.end()) or _EMAIL.search(text, found.end())


def ip_addresses(text: str) -> Iterator[Match]:
    end = 0
    for found in _IPV6.finditer(text) if "::" in text or text.count(":") >= 6 else ():
        # No address in use starts with a group of one or two digits and then `::`.
        if _SHORT_START.match(found[1]):
            continue
        if found.start() < end or not any(map(str.isdigit, found[1])):
            continue
        # CloudFront and Java write a port after the address, without brackets.
        for written in (found[1], _PORT.sub("", found[1])):
            if address := _ipv6(written):
                yield Match(found.start(), end := found.start() + len(written), address)
                break
    for found in _IPV4.finditer(text) if text.count(".") >= 3 else ():
        if not _is_version(text, found):
            yield Match(*found.span(), found[0], ("version", "outline") if _SMALL.match(found[0]) else ("version",))


def _is_version(text: str, found: re.Match[str]) -> bool:
    before, has_port = _before(text, found.start()), text.startswith(":", found.end())
    is_likely = found[0].endswith(".0.0") or text.startswith("Mozilla/")
    return bool(
        found[0].endswith(".0.0.0")  # Browsers have such versions, and nobody has such an address.
        or _BEFORE_VERSION.search(before)
        or (is_likely and _BEFORE_VERSION_IN_WORDS.search(before))
        or (not has_port and found[0].index(".") < 3 and _PROGRAM_AND_VERSION.search(before))
        or _VERSIONED_FILE.match(text, max(found.start() - 2, 0))
    )


def cards(text: str) -> Iterator[Match]:
    for found in _CARD.finditer(with_plain_separators(text)) if len(text) >= DIGITS.in_card.start else ():
        # Three more digits after four groups are the end of a long number, or else its security code.
        for written in dict.fromkeys([found[1], found[1].removesuffix(f"{found[2]}{found[1][-3:]}")]):
            digits = written.replace(found[2] or " ", "")
            if _ISSUED.fullmatch(digits) and has_card_checksum(digits):
                yield Match(found.start(), found.start() + len(written), digits, ("code",))
                break


def has_card_checksum(digits: str) -> bool:
    return not (sum(map(int, digits[::-2])) + sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])) % 10


def ibans(text: str) -> Iterator[Match]:
    for found in _IBAN.finditer(with_plain_separators(text)) if len(text) >= SHORTEST_IBAN else ():
        plain = re.sub("[ +-]", "", found[1]).upper()
        if int("".join(str(int(character, 36)) for character in plain[4:] + plain[:4])) % 97 == 1:
            yield Match(*found.span(1), plain)


def secrets(text: str) -> Iterator[Match]:
    for found in _SECRET.finditer(text) if _SIGN_OF_A_SECRET.search(text) else ():
        yield Match(*found.span(group := found.lastindex or 0), found[group])


def url_passwords(text: str) -> Iterator[Match]:
    for found in _URL_PASSWORD.finditer(text) if "@" in text else ():
        yield Match(*found.span(1), found[1])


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
