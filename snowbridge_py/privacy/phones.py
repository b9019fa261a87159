"""Finds phone numbers. A pattern picks the candidates, since the library takes far longer over each."""

import re
from collections.abc import Iterator
from functools import lru_cache

import phonenumbers

from snowbridge_py.privacy.detectors import DIGITS, Match, with_plain_separators

_GROUPS = r"[0-9]{1,15}+(?:(?:\)?(?: [/-] |[ +./-])?\(?)[0-9]{1,12}+){0,7}"
_DAY_FIRST = r"[0-3]?[0-9][./-][0-3]?[0-9][./-](?:19|20)?[0-9][0-9](?![./-]?[0-9])"
# A candidate is neither a date nor the end of a word, a UUID, a fraction or a time.
_CANDIDATE = re.compile(
    r"(?=[+(0-9])(?<![0-9A-Za-z])(?:(?=[+(])|(?<![0-9]-)(?<![0-9A-Fa-f]{4}-)(?<![0-9][.:]))"
    rf"(?![0-9]{{4}}-[0-9][0-9]-[0-9][0-9]|{_DAY_FIRST})(?=(\(?\+?{_GROUPS}))"
)
_GOES_ON = re.compile(r"(?!(?:x|ext)\.? ?[0-9]{1,6}\b)[0-9A-Za-z]|[.:][0-9]|-[0-9a-f]{4}\b")
_DIGITS = re.compile("[0-9]+")
_FRACTION = re.compile(r"[0-9]+\.[0-9]+")
_AREA_AND_REST = re.compile(r"[0-9]+-[0-9]+")
_USUAL_DIGITS = 10
_SHORTEST = DIGITS.fewest_in_phone + 1


def phones(text: str, regions: tuple[str, ...]) -> Iterator[Match]:
    """Finds numbers with a country code, and numbers that are written as one of the regions writes its own."""
    if len(text) < _SHORTEST:
        return
    done, text = 0, with_plain_separators(text)
    for found in _CANDIDATE.finditer(text):
        if (start := found.start()) < done or len(found[1]) < _SHORTEST or (found[1].isdigit() and found[1][0] != "0"):
            continue
        for end in reversed([group.end() for group in _DIGITS.finditer(text, start, found.end(1))]):
            if (
                end - start >= _SHORTEST
                and not _GOES_ON.match(text, end)
                and (number := _number(text[start:end], regions, is_whole=end == found.end(1)))
            ):
                is_in_brackets = text[start] == "(" and ")" not in text[start:end]
                could_be = () if text.startswith(("+", "("), start) else ("code",)
                yield Match(start + is_in_brackets, done := end, number, could_be)
                break


@lru_cache(1024)
def _number(written: str, regions: tuple[str, ...], *, is_whole: bool) -> str | None:
    groups = _DIGITS.findall(written)
    if not DIGITS.fewest_in_phone <= len(digits := "".join(groups)) <= 16 or _FRACTION.fullmatch(written):
        return None
    is_international = written.lstrip("(").startswith("+")
    for region in [None] if is_international else regions:
        try:
            number = phonenumbers.parse(f"+{digits}" if is_international else digits, region)
        except phonenumbers.NumberParseException:
            continue
        # The library does not know the newest ranges, so the right length is enough for a number in groups.
        is_long = is_international and is_whole and len(groups) > 2 and len(digits) >= _USUAL_DIGITS
        is_grouped = is_long and phonenumbers.is_possible_number(number)
        if (is_grouped or phonenumbers.is_valid_number(number)) and (
            not _is_signed_fraction(written, number)
            if is_international
            else _is_usual(written, number, is_whole=is_whole)
        ):
            return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    return None


def _is_signed_fraction(written: str, number: phonenumbers.PhoneNumber) -> bool:
    """Domain registries write +1.4155552671. A number with its dot anywhere else is a fraction."""
    return bool(_FRACTION.fullmatch(written, 1)) and not written.startswith(f"+{number.country_code}.")


def _is_usual(written: str, number: phonenumbers.PhoneNumber, *, is_whole: bool) -> bool:
    """Most runs of ten digits are valid somewhere, so a national number needs its leading 0 or its usual groups."""
    groups = _DIGITS.findall(written)
    usual = _DIGITS.findall(phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL))
    dialled = tuple(f"{way_out}{number.country_code}" for way_out in ("00", "011"))
    if groups[0].startswith("00") or (groups[0] == "011" and "".join(groups).startswith(dialled)):
        return len(groups) > 1 and "".join(groups).startswith(dialled)
    # The start of a longer run of groups, such as an order number, can look like an area code and the rest.
    has_area_code = is_whole and groups[0] == usual[0] and _AREA_AND_REST.fullmatch(written)
    if has_area_code or written.startswith(f"({usual[0]})") or groups[0].startswith("0"):
        return "".join(groups) == "".join(usual)
    return len(usual) > 1 and groups in (usual, [str(number.country_code), *usual])
