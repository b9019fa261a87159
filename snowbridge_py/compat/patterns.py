"""Users' regular expressions, which are RE2 as in Go: the same syntax, and linear time."""

from dataclasses import dataclass
from typing import Any

import re2


def compile_pattern(pattern: str) -> Any:
    """Raises ValueError."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"invalid regular expression (RE2 syntax): {reason}") from None


@dataclass(frozen=True)
class Regex:
    pattern: str

    @classmethod
    def from_text(cls, pattern: str) -> "Regex":
        compile_pattern(pattern)
        return cls(pattern)

    def __str__(self) -> str:
        return self.pattern
