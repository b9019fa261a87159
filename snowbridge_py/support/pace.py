"""A limit on the rate of requests."""

import asyncio

from snowbridge_py.support.share import share


class Pace:
    """Spaces requests evenly, in the order in which they ask. The rate is for all pipelines; 0 is no limit."""

    def __init__(self, per_second: int) -> None:
        self._gap_seconds = share.count / per_second if per_second else 0
        self._next_at = float("-inf")
        self._in_turn = asyncio.Lock()

    async def turn(self) -> None:
        clock = asyncio.get_running_loop().time
        async with self._in_turn:
            while (wait := self._next_at - clock()) > 0:  # noqa: ASYNC110 - it can move meanwhile
                await asyncio.sleep(wait)
            self._next_at = clock() + self._gap_seconds

    def hold(self, seconds: float) -> None:
        self._next_at = max(self._next_at, asyncio.get_running_loop().time() + seconds)
