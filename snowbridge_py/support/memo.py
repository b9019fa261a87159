"""A bounded cache for functions that run dozens of times for each event."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_LONGEST_REMEMBERED = 256


def memoized(most: int) -> Callable[[Callable[[str], T]], Callable[[str], T]]:
    """A hit is one dictionary look-up. `lru_cache` also builds a tuple and relinks a list, at thrice the cost."""

    def decorate(function: Callable[[str], T]) -> Callable[[str], T]:
        class Memo(dict[str, T]):
            def __missing__(self, text: str) -> T:
                if len(self) >= most:
                    self.clear()
                value = self[text] = function(text)
                return value

        return Memo().__getitem__

    return decorate


def memoized_if_short(most: int, function: Callable[[str], T]) -> Callable[[str], T]:
    """For texts from events. Keys and most values come again and again, but long ones would fill the memory."""
    remembered = memoized(most)(function)
    return lambda text: remembered(text) if len(text) <= _LONGEST_REMEMBERED else function(text)
