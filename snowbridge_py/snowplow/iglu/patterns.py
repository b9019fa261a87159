"""A schema's `pattern`, where the validator's engine of linear time cannot run it."""

import re
from functools import cache
from typing import Any

import jsonschema_rs

from snowbridge_py.compat.patterns import compile_pattern

# A visitor chooses the value, so the work must grow no faster than its length.
_BACKTRACKS_PER_CHARACTER, _FEWEST_BACKTRACKS = 16, 256
# A look-around may read the whole value again at each position, unless it stands once at the start.
_LONGEST_VALUE = 4096
_LOOKS_ONLY_AT_THE_START = re.compile(r"\^(\(\?[=!][^()]*\))*(?!.*(\(\?<?[=!]|\\[1-9k]))", re.DOTALL)


def is_linear(pattern: str) -> bool:
    try:
        jsonschema_rs.Draft4Validator({"pattern": pattern}, pattern_options=jsonschema_rs.RegexOptions())
    except ValueError:
        return False
    return True


class OwnPattern:
    """Enrich reads patterns as Java does. RE2 knows most of Java's own syntax, but not look-arounds or references."""

    def __init__(self, parent_schema: Any, value: str, schema_path: Any) -> None:
        self._text, self._re2 = value, None
        try:
            self._re2 = compile_pattern(re.sub(r"(\\\\)|\\Z", lambda match: match[1] or r"\n?\z", value))
        except ValueError:
            _backtracking(value, _FEWEST_BACKTRACKS)

    def validate(self, instance: Any) -> None:
        if not isinstance(instance, str):
            return
        if self._re2:
            matches = self._re2.search(instance)
        elif len(instance) > _LONGEST_VALUE and not _LOOKS_ONLY_AT_THE_START.match(self._text):
            raise ValueError("the value is too long to be matched against the pattern")
        else:
            backtracks = max(_BACKTRACKS_PER_CHARACTER << len(instance).bit_length(), _FEWEST_BACKTRACKS)
            matches = _backtracking(self._text, backtracks).is_valid(instance)
        if not matches:
            raise ValueError("the value does not match the pattern")


@cache
def _backtracking(pattern: str, limit: int) -> jsonschema_rs.Draft4Validator:
    options = jsonschema_rs.FancyRegexOptions(backtrack_limit=limit)
    return jsonschema_rs.Draft4Validator({"pattern": pattern}, pattern_options=options)
