"""For sources that are logs: how far one partition may be committed."""

from collections import deque
from collections.abc import Hashable
from typing import Generic, TypeVar

PositionT = TypeVar("PositionT", bound=Hashable)


class Positions(Generic[PositionT]):
    """Messages finish in any order, but a commit covers all before it, so it stops at the oldest unfinished one.

    One thread may `hand_out` while another calls `finish`.
    """

    def __init__(self) -> None:
        self._in_order: deque[PositionT] = deque()
        self._finished: set[PositionT] = set()
        self.hand_out = self._in_order.append

    @property
    def all_finished(self) -> bool:
        return not self._in_order

    def finish(self, positions: list[PositionT]) -> PositionT | None:
        """The last position of the unbroken finished run, if that run has grown."""
        in_order, finished = self._in_order, self._finished
        finished.update(positions)
        last = None
        while in_order and in_order[0] in finished:
            finished.remove(last := in_order.popleft())
        return last
