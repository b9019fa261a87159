"""The tasks of a source that fetches in the background."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from snowbridge_py.support.changes import Changes


class Background(Changes):
    """Owns the tasks. The first error in any of them reaches the engine when `read` calls `until_or_raise`."""

    def __init__(self) -> None:
        super().__init__()
        self.error: BaseException | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def until_or_raise(self, condition: Callable[[], object]) -> None:
        await self.until(lambda: self.error or condition())
        if self.error:
            raise self.error

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            error = task.exception()
            self.error = self.error or error
        self.notify()
