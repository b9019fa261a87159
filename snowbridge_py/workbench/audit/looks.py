"""What one value says about itself, by its name and its form, whatever event it is in."""

import re
from functools import lru_cache
from typing import NamedTuple

from snowbridge_py.privacy.catalogue import catalogued
from snowbridge_py.privacy.key_names import verdict_on
from snowbridge_py.privacy.survey import found_in
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.masking import REDACTED
from snowbridge_py.snowplow.requests import UUID
from snowbridge_py.snowplow.schemas import FLAT_KEY, flat_name_in
from snowbridge_py.support.memo import memoized
from snowbridge_py.workbench.views import Value

DIGEST = "[0-9a-fA-F]{32,}"
ANONYMISED_IP = r"(?:::ffff:)?(?:(?:[0-9]{1,3}|x)\.){3}x|(?:(?:[0-9a-fA-F]{1,4}|x):){7}x"

_EVIDENTLY_MASKED = re.compile(rf"{re.escape(REDACTED)}|{ANONYMISED_IP}|[0-9a-f]+@pseudonym\.invalid")
_LIKE_A_PSEUDONYM = re.compile(f"{DIGEST}|{UUID.pattern}|-?[0-9]+")
_IN_NESTED_JSON = re.compile(rf"(?:{'|'.join(column.name for column in JSON_COLUMNS)})\.([^.]+)\.data(\..*)")
# Safe times, counts and ids are most of a sample's distinct texts, and have no room for anything else.
_ALWAYS_NEW = re.compile(rf"[0-9]{{1,13}}|{UUID.pattern}|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[ T][0-9:.]{{8,18}}Z?")
_LONGEST_REMEMBERED = 1000


class Look(NamedTuple):
    # A category such as "identifier" says that the value's name is personal.
    category: str = ""
    # Each finding is the mark and the value of a piece of personal data inside the text.
    findings: tuple[tuple[str, str], ...] = ()
    is_safe: bool = False
    is_masked: bool = False
    is_like_a_pseudonym: bool = False


_SAFE = Look(is_safe=True)


def look_of(value: Value) -> Look:
    name, text, beside = value
    if _is_safe_field(name) and not beside and _ALWAYS_NEW.fullmatch(text):
        return _SAFE
    return _remembered(value) if len(text) <= _LONGEST_REMEMBERED else _look_of(value)


def is_like_a_pseudonym(text: str) -> bool:
    return bool(_LIKE_A_PSEUDONYM.fullmatch(text))


def _look_of(value: Value) -> Look:
    name, text, beside = value
    if _EVIDENTLY_MASKED.fullmatch(text):
        return Look(is_masked=True)
    path = _as_schema_path(name)
    verdict, findings = verdict_on(path, text, beside), found_in(text, path, beside)
    return Look(
        verdict.category if verdict and verdict.is_personal else "",
        tuple(one for one in findings if not _EVIDENTLY_MASKED.fullmatch(one[1])) if findings else (),
        verdict.category == "safe" if verdict else text in ("true", "false"),
        False,
        is_like_a_pseudonym(text),
    )


_remembered = lru_cache(maxsize=32_768)(_look_of)


@memoized(4096)
def _is_safe_field(name: str) -> bool:
    return (verdict := catalogued(_as_schema_path(name))) is not None and verdict.category == "safe"


@memoized(4096)
def _as_schema_path(name: str) -> str:
    """A sample that is JSON already has no event beside it from which to learn the names of its schemas."""
    key, dot, rest = name.partition(".")
    if FLAT_KEY.fullmatch(key):
        return f"{flat_name_in(key)}{dot}{rest}"
    return nested.expand(r"\1\2") if (nested := _IN_NESTED_JSON.fullmatch(name)) else name
