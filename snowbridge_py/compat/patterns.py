"""Users' regular expressions, which are RE2 as in Go: the same syntax, and linear time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from snowbridge_py.support.memo import memoized_if_short


def compile_pattern(pattern: str) -> Any:
    """Raises ValueError."""
    import re2  # A step whose patterns are optional must run without it.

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

    def searcher(self) -> Callable[[str], bool]:
        """The function says whether the pattern is found anywhere in a text."""
        pattern = compile_pattern(self.pattern)

        def search(text: str) -> bool:
            return pattern.search(text.encode()) is not None

        # A call into RE2 costs microseconds, and the columns that people filter on have few values.
        return memoized_if_short(1024, search)

    def needs_no_text(self) -> bool:
        """Whether the pattern, like `bot|` or `^a*`, matches nothing at all at an end of a text that is not empty."""
        pattern = compile_pattern(self.pattern)
        return any(pattern.fullmatch(b"a", at, at) for at in (0, 1))
