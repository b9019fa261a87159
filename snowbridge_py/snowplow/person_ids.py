"""Says when two spellings of an id name the same person."""

import re
from unicodedata import normalize

from snowbridge_py.snowplow.requests import UUID

# An export writes whole numbers so if their column has a gap, as pandas does.
_WHOLE_NUMBER_AS_FRACTION = re.compile(r"[0-9]+\.0")


def normalised_id(value: str) -> str:
    """Letter case tells two ordinary ids apart, but not two addresses or UUIDs."""
    value = normalize("NFC", value.strip())
    if value.endswith(".0") and _WHOLE_NUMBER_AS_FRACTION.fullmatch(value):
        return value.removesuffix(".0")
    lowered = value.lower()
    return lowered if lowered == value or "@" in value or UUID.fullmatch(value) else value


def usual_spellings(value: str) -> set[str]:
    """A digest of the id may have been made of any of these."""
    normalised = normalised_id(value)
    return {value, value.strip(), normalised, normalised.upper() if UUID.fullmatch(normalised) else normalised}
