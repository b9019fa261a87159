"""The contract of a target."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from snowbridge_py.plugin.base import Plugin
from snowbridge_py.plugin.batching import UNLIMITED, TargetSettings
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import WriteOutcome
from snowbridge_py.plugin.surroundings import Role, Surroundings

if TYPE_CHECKING:
    from snowbridge_py.support.pace import Pace

TargetSettingsT = TypeVar("TargetSettingsT", bound=TargetSettings)


class Target(Plugin[TargetSettingsT]):
    # Whether `max_message_bytes` is only a convention, which failure records may ignore unless the user wrote it.
    takes_any_size: ClassVar[bool] = False
    # Whether its readers take Snowplow's packed records, which then pass as they are if there is no step.
    is_stream: ClassVar[bool] = False
    # Whether it ignores the data, which a filter target then need not be given.
    discards: ClassVar[bool] = False
    # If set, the messages for which it is true each get a batch of their own.
    travels_alone: Callable[[Message], bool] | None = None
    # Whether each write must hold only messages with the same partition key.
    groups_by_key = False
    # The constructor of its encoder gets these after the settings. They must be able to be pickled.
    encoder_arguments: tuple[Any, ...] = ()
    # A target sets this if each of its requests takes a turn there and has a time limit. A stop or a reload then
    # closes the pace, and waits for the answers.
    pace: "Pace | None" = None

    def __init__(self, settings: TargetSettingsT, role: Role) -> None:
        super().__init__(settings)
        self.role = role
        # For the metrics, `write` counts here what it did to values, such as ("cut", a field's name).
        self.changed_values: Counter[tuple[str, str]] = Counter()
        self.limits = settings.limits()
        if self.takes_any_size and role == "failure target" and settings.batching.max_message_bytes is None:
            self.limits = replace(self.limits, max_message_bytes=UNLIMITED)

    @classmethod
    def arguments(cls, settings: TargetSettingsT, surroundings: Surroundings) -> tuple[Any, ...]:
        return (surroundings.role,)

    def size(self, message: Message) -> int:
        """The bytes that count against this target's limits."""
        return len(message.data)

    def refusal(self, message: Message) -> str | None:
        """For `try`, without `open`: why this message could not be sent, beside its size and its encoding."""
        return None

    def credentials(self) -> Sequence[str]:
        """The secrets that it has sent lately and that stand in no option, so that `status` can hide them."""
        return ()

    def preview(self, messages: Sequence[Message]) -> str | None:
        """For `try`, without `open`: what would be sent for the first of these, with secrets hidden."""
        return None

    @abstractmethod
    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        """Return one outcome for each message, in order. ACCEPTED means that it is safely stored.

        The engine batches, retries and acknowledges. FatalError stops the daemon; any other exception counts as a
        transient failure of the whole batch. `Messages.of(messages)` has all the data in one buffer, at no cost.
        """


class EncodingTarget(Target[TargetSettingsT]):
    """A target whose `describe` names an `Encoder`."""

    @abstractmethod
    async def write_encoded(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        """As `write`, for the messages that the encoder did not fail. `encoded` has its data, in one or more parts."""

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        raise NotImplementedError("its messages come encoded")
