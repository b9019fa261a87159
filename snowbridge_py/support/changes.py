"""Waiting for a condition that other tasks bring about."""

import asyncio
import contextlib
from collections.abc import Callable


class Changes:
    """Unlike asyncio.Condition, it can be notified from code that cannot await."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self._changed.set()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.next()

    async def next(self, seconds: float | None = None) -> None:
        """Returns after the next change, or after that time."""
        self._changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
