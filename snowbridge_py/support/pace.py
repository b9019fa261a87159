"""A limit on the rate of requests."""

import asyncio
import contextlib
import math

from snowbridge_py.support.changes import Changes
from snowbridge_py.support.share import share

_LONGEST_HOLD_SECONDS = 300


class Pace:
    """Spaces requests evenly, in the order in which they ask. The rate is for all pipelines; 0 is no limit."""

    def __init__(self, per_second: int) -> None:
        self._gap_seconds = share.count / per_second if per_second else 0
        self._next_at, self._is_closed = -math.inf, False
        self._in_turn, self._changes = asyncio.Lock(), Changes()

    async def turn(self, before: float = math.inf) -> bool:
        """Returns whether the request may begin. It may not once the pace is closed, or the time `before` has come."""
        clock = asyncio.get_running_loop().time
        if self._is_closed or (now := clock()) >= before:
            return False
        if now >= self._next_at and not self._in_turn.locked():  # A timer would cost a tenth of a small request.
            self._next_at = now + self._gap_seconds
            return True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(before if before < math.inf else None), self._in_turn:
                while not self._is_closed:
                    if (wait := self._next_at - clock()) <= 0:
                        self._next_at = clock() + self._gap_seconds
                        return True
                    await self._changes.next(wait)
        return False

    def hold(self, seconds: float) -> None:
        """Retry-After speaks to the whole client, so every request waits."""
        self._next_at = max(self._next_at, asyncio.get_running_loop().time() + min(seconds, _LONGEST_HOLD_SECONDS))

    def set_closed(self, is_closed: bool) -> None:
        self._is_closed = is_closed
        self._changes.notify()
