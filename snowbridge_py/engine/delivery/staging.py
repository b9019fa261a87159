"""The windows of a staged target. A message's memory is freed when a window takes it, and its token later."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

from snowbridge_py.engine.flow.acknowledgement import Origins, Token
from snowbridge_py.engine.flow.budgets import Budget
from snowbridge_py.engine.flow.tracking import TrackedBatch, length_of
from snowbridge_py.plugin import StagedTarget, Window
from snowbridge_py.support.changes import Changes

# Destinations poll at this pace, since a source does not announce that it waits for acknowledgements.
LOOK_SECONDS = 0.05

_MOST_FINISHED = 2
# A window's messages are limited because each keeps a receipt in memory, however small the message is.
_MOST_MESSAGES = 500_000


@dataclass(eq=False)
class Stage:
    """A window, and what the engine keeps of its messages."""

    window: Window
    began_at: float
    opened_ns: int = field(default_factory=time.time_ns)
    holds: list[tuple[Token, Origins]] = field(default_factory=list)
    messages: int = 0
    data_bytes: int = 0
    # The two lists of times hold only the earliest and the latest time.
    read_ns: list[int] = field(default_factory=list)
    created_ns: list[int] = field(default_factory=list)


class Staging:
    """One window is open at a time. The destination stores the windows that are finished."""

    def __init__(
        self, target: StagedTarget[Any], budget: Budget, changes: Changes, on_finished: Callable[[Stage], None]
    ) -> None:
        self._target, self._budget, self._changes, self._on_finished = target, budget, changes, on_finished
        self._open: Stage | None = None
        self._finished: deque[Stage] = deque()
        self._turns = asyncio.Lock()

    @property
    def is_filling(self) -> bool:
        return self._turns.locked()

    @property
    def stages(self) -> list[Stage]:
        """The windows that are not yet stored."""
        return [*self._finished, self._open] if self._open else [*self._finished]

    @contextlib.asynccontextmanager
    async def open_window(self) -> AsyncIterator[Window]:
        """Wait for a turn and for room. The caller must `hold` what the window takes before leaving the block."""
        async with self._turns:
            await self._changes.until(lambda: len(self._finished) < _MOST_FINISHED)
            self._open = stage = self._open or Stage(self._target.new_window(), _now())
            yield stage.window
            if stage.window.is_full or stage.messages >= _MOST_MESSAGES:
                self._finish()

    def hold(self, taken: list[TrackedBatch]) -> None:
        stage = self._open
        assert stage
        for batch in taken:
            stage.holds.append((batch.token, batch.origins))
            stage.data_bytes += batch.messages.data_bytes
            stage.read_ns = _extremes(stage.read_ns + batch.messages.read_ns)
            stage.created_ns = _extremes(stage.created_ns + batch.messages.created_ns)
        stage.messages += length_of(taken)
        self._budget.staged += length_of(taken)
        self._budget.remove(taken)

    def forget(self, stored: Stage) -> None:
        self._finished.remove(stored)
        self._budget.add_staged(-stored.messages)
        self._changes.notify()

    def drop_the_finished(self) -> None:
        """Forget the finished windows after a fatal error. Their messages stay unacknowledged."""
        while self._finished:
            self.forget(self._finished[0])

    def give_up(self) -> list[tuple[Token, Origins]]:
        """Return the holds of all windows. The caller must not release them."""
        self._budget.staged -= sum(stage.messages for stage in self.stages)
        return [hold for stage in self.stages for hold in stage.holds]

    def finish_soon(self) -> None:
        if self._open:
            self._open.began_at = float("-inf")

    async def finish_in_time(self, is_in_a_hurry: Callable[[], bool], straggler_seconds: Callable[[], float]) -> None:
        """Finish each window that is old or that a hurry has waited for long enough, until cancelled."""
        calm_at = _now()
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            # A source may be waiting only for a finished window, which is no reason to cut the open window short.
            if not is_in_a_hurry() or self._finished:
                calm_at = _now()
            else:
                self._changes.notify()
            is_wanted = _now() - calm_at > straggler_seconds()
            if self._open and (is_wanted or _now() - self._open.began_at >= self._target.max_window_seconds):
                async with self._turns:
                    self._finish()

    def _finish(self) -> None:
        if self._open and self._open.messages:
            self._finished.append(self._open)
            self._on_finished(self._open)
        self._open = None
        self._changes.notify()


def _extremes(times: list[int]) -> list[int]:
    return [min(times), max(times)]


def _now() -> float:
    return asyncio.get_running_loop().time()
