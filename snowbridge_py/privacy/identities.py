"""Says which masked values are worth following into other fields, and keeps ids from being masked in part."""

import re
from collections.abc import Sequence
from typing import Literal

from snowbridge_py.plugin import Field
from snowbridge_py.privacy.catalogue import categories_in, known_replacements
from snowbridge_py.privacy.encodings import Edit, decoded, edited
from snowbridge_py.privacy.key_names import name_of
from snowbridge_py.privacy.survey import mark_of_whole
from snowbridge_py.snowplow.masking import REDACTED
from snowbridge_py.support.memo import memoized

# A field is known to name a person, or is masked although no table knows it, or holds something else.
Standing = Literal["identity", "unknown", "secret", "other"]

SHORTEST_COPY = 4
# A shorter value turns up in other texts by chance, so it counts only as a whole segment, parameter or field.
SHORTEST_IN_TEXT = 6
# A shorter secret may be a password such as `summer2024`, which a campaign has as its name too.
_SHORTEST_TOKEN = 16
# Enrich cuts these out of a URL, so masking one alone would hide nothing.
_PARTS_OF_A_URL = (
    "page_urlquery", "page_urlfragment", "refr_urlquery", "refr_urlfragment", "refr_term", "mkt_term", "mkt_content",
)  # fmt: skip

_NAME_OF_AN_ID = re.compile(r"(?:(?<![^\W_])(?i:id)|(?<=[a-z])I[dD])\Z")
_SIGN_OF_IDENTITY = re.compile(r"[0-9@]")
# Dates, times, fractions, versions and fillers such as the nil UUID identify nobody.
_COMMONPLACE = re.compile(r"\d{4}-\d\d-\d\d(?:[t ][\d:. z-]*)?|\d\d:\d\d:\d\d|-?\d{1,7}\.\d+(?:\.\d+)?|[0-]+")
_ROUND_NUMBER_OR_URL = re.compile(r"\d0+\Z|https?://")
_PLACEHOLDER = re.compile(
    r"\W*(?:(?:not?|un)\W?_?)?(?:set|user|id|known|defined|available|provided|(?:logged|signed)[\W_]?(?:in|out)"
    r"|(?:anonymous|guest|unknown)[\W_]?(?:user|id)?|object object|redacted)\W*"
)


@memoized(4096)
def is_id(path: str) -> bool:
    """Whether the field's values are there to tell people, devices or things apart."""
    return bool(_NAME_OF_AN_ID.search(path) or ((known := name_of(path)) and known.holds == "id"))


def with_parts_masked(text: str, edits: Sequence[Edit], *, is_an_id: bool) -> str:
    """An id is redacted whole or not at all.

    The rest of an id such as `shop:[REDACTED]` is the same for many people. Once it is hashed, or if the part was
    removed, nobody can see that it is no real id.
    """
    new = edited(text, edits)
    if not (is_an_id and new) or new in known_replacements():
        return new
    is_whole = any(edit.end - edit.start == len(text) for edit in edits)
    parts = [new] if is_whole else [edit.text for edit in edits]
    return REDACTED if any(_is_shared_by_many(decoded(part)) for part in parts) else new


def _is_shared_by_many(part: str) -> bool:
    """A cut IP address ends in an x."""
    return part in ("", REDACTED) or part in known_replacements() or part.endswith((".x", ":x"))


def can_have_copies(field: Field) -> bool:
    """A column of numbers, times or JSON names nobody, so texts that equal its value are not copies."""
    return not field.column or field.column.type == "string"


@memoized(4096)
def standing_of(name: str) -> Standing:
    """Takes the name of a masked field, which may be a whole entity."""
    categories = categories_in(name)
    if not categories and (known := name_of(name)) and known.verdict.is_personal:
        categories = {known.verdict.category}
    if categories & {"identifier", "contact"}:
        return "identity"
    if not categories or name in _PARTS_OF_A_URL:
        return "unknown"
    return "secret" if "secret" in categories else "other"


def identifies(value: str, standing: Standing) -> bool:
    """Takes a value that is decoded and in lower case. Only masking knows that an unknown field is personal."""
    if len(value) < SHORTEST_COPY or _COMMONPLACE.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
        return False
    has_sign = bool(_SIGN_OF_IDENTITY.search(value))
    if standing == "identity":
        return has_sign or (len(value) >= SHORTEST_IN_TEXT and not value.isalpha())
    if standing == "unknown":
        return has_sign and len(value) >= SHORTEST_IN_TEXT and not _ROUND_NUMBER_OR_URL.match(value)
    return has_sign and ((standing == "secret" and len(value) >= _SHORTEST_TOKEN) or bool(mark_of_whole(value)))
