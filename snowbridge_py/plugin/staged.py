"""The contract of a target that takes messages now and stores them later, as an archive does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import Retry, WriteOutcome
from snowbridge_py.plugin.target import Target, TargetSettingsT


class Window(ABC):
    """Messages that are stored together. It keeps their bytes, and the engine keeps only their tokens."""

    @property
    @abstractmethod
    def is_full(self) -> bool: ...

    @abstractmethod
    async def take(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        """One outcome for each, which is never a Retry. A message is refused now or never. Calls do not overlap.

        With an `Encoder`, these are the messages that it did not fail. `encoded` has its data, in one or more parts.
        """

    @abstractmethod
    async def store(self) -> Retry | None:
        """None means that all it took is safely stored. After a Retry it is called again. Raises FatalError."""


class StagedTarget(Target[TargetSettingsT]):
    # A window is stored when it is full, or at the latest this long after its first message.
    max_window_seconds: float = 60

    @abstractmethod
    def new_window(self) -> Window: ...

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        raise NotImplementedError("its windows take its messages")
