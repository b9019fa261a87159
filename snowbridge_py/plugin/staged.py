"""The contract of a target that takes messages now and stores them later, as an archive does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import Retry, WriteOutcome
from snowbridge_py.plugin.target import Target, TargetSettingsT
from snowbridge_py.plugin.transform import Transform


class Window(ABC):
    """Messages that are stored together. It keeps their bytes, and the engine keeps only their tokens."""

    @property
    @abstractmethod
    def is_full(self) -> bool: ...

    @abstractmethod
    async def take(self, messages: Sequence[Message], prepared: list[Any]) -> Sequence[WriteOutcome]:
        """One outcome for each, which is never a Retry. A message is refused now or never. Calls do not overlap.

        With a preparer, these are the messages that it kept, and `prepared` has its reports on them.
        """

    @abstractmethod
    async def store(self) -> Retry | None:
        """None means that all it took is safely stored. After a Retry it is called again. Raises FatalError."""


class StagedTarget(Target[TargetSettingsT]):
    max_window_seconds: float
    # A step that the engine runs over each batch, in workers of its own, before a window takes it.
    preparer: Transform[Any] | None = None

    @abstractmethod
    def new_window(self) -> Window: ...

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        raise NotImplementedError("its windows take its messages")
