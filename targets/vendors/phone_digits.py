"""A phone number as it is dialled from abroad, which is the form whose digest Meta and Google match."""

import re
from functools import lru_cache

_INTERNATIONAL = re.compile(r"[^0-9]*(?:\+|00)|.*\(0\)")
_LONGEST_COUNTRY_CODE = 3


def phone_digits(text: str) -> str:
    """Returns the digits, without the zeros that stand before the country code or are dialled only at home."""
    digits = re.sub("[^0-9]", "", text).lstrip("0")
    if "0" in digits[: _LONGEST_COUNTRY_CODE + 1] and _INTERNATIONAL.match(text):
        return _without_trunk_zero(digits)
    return digits


@lru_cache(maxsize=4096)
def _without_trunk_zero(digits: str) -> str:
    """The zero in `+44 (0)20…` is no part of the number, but in Italy and a few other countries it is."""
    import phonenumbers  # The library is slow to import.

    starts = (digits[:size] for size in range(1, _LONGEST_COUNTRY_CODE + 1))
    code = next((one for one in starts if int(one) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE), None)
    if code is None or not digits.startswith(f"{code}0"):
        return digits
    shorter = code + digits[len(code) + 1 :]
    try:
        written = phonenumbers.parse(f"+{digits}")
        if written.italian_leading_zero and phonenumbers.is_valid_number(written):
            return digits
        return shorter if phonenumbers.is_valid_number(phonenumbers.parse(f"+{shorter}")) else digits
    except phonenumbers.NumberParseException:
        return digits
