"""Waiting for a condition that other tasks bring about."""

import asyncio
from collections.abc import Callable

_LOOK_SECONDS = 0.005


class Changes:
    """Unlike asyncio.Condition, it can be notified from code that cannot await.

    Each batch passes here a dozen times, so it uses bare futures: an Event with a timeout costs four times as much.
    """

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[None], None] = {}  # in the order of arrival

    def notify(self) -> None:
        for future in self._waiting:
            _wake(future)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.next()

    async def next(self, seconds: float | None = None) -> None:
        """Returns after the next change, or after that time."""
        loop = asyncio.get_running_loop()
        self._waiting[future := loop.create_future()] = None
        timer = None if seconds is None else loop.call_later(seconds, _wake, future)
        try:
            await future
        finally:
            del self._waiting[future]
            if timer:
                timer.cancel()


async def wait_while(condition: Callable[[], object], seconds: float) -> bool:
    """For a condition that many parts change, so it is polled. Returns whether it ended in time."""
    deadline = asyncio.get_running_loop().time() + seconds
    while condition():
        if asyncio.get_running_loop().time() >= deadline:
            return False
        await asyncio.sleep(_LOOK_SECONDS)
    return True


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
