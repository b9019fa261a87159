"""What the author of a source, transform or target imports.

A plugin is registered in the entry-point group `snowbridge_py.sources`, `.transforms` or `.targets`. Its constructor
checks and compiles, and may raise ConfigError. It opens nothing, because `validate` calls it too.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from snowbridge_py.plugin.batching import MIB, UNLIMITED, Limits, TargetSettings
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import (
    ACCEPTED,
    FILTERED,
    Ended,
    Failure,
    Oversized,
    Retry,
    StepError,
    StepOutcome,
    WriteOutcome,
)
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.support.errors import FatalError, RetryLaterError
from snowbridge_py.support.settings import (
    Address,
    ConfigError,
    ConfigWarning,
    Duration,
    HttpUrl,
    NoSettings,
    Settings,
    TextFile,
    option,
)

__all__ = [
    "ACCEPTED",
    "FILTERED",
    "MIB",
    "UNLIMITED",
    "Address",
    "BadEventError",
    "Batch",
    "Column",
    "ConfigError",
    "ConfigWarning",
    "Duration",
    "Ended",
    "Failure",
    "FatalError",
    "Field",
    "HttpUrl",
    "Limits",
    "Message",
    "NoSettings",
    "Oversized",
    "Retry",
    "RetryLaterError",
    "Role",
    "Rule",
    "Settings",
    "SettingsT",
    "Source",
    "StepError",
    "StepOutcome",
    "Target",
    "TargetSettings",
    "TextFile",
    "Transform",
    "WriteOutcome",
    "option",
]

Role = Literal["target", "filter target", "failure target"]
SettingsT = TypeVar("SettingsT", bound=Settings)
TargetSettingsT = TypeVar("TargetSettingsT", bound=TargetSettings)


class Plugin(ABC, Generic[SettingsT]):
    settings_class: ClassVar[type[Settings]] = NoSettings

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings

    async def open(self) -> None:
        """Connect. Called once, in the main process, before any message is read. Raise FatalError to stop the start."""

    async def close(self) -> None:
        """Called once in the main process if `open` succeeded, however the run ends."""

    def local_files(self) -> Sequence[Path]:
        """Files that this plugin reads or writes once open, so that a run cannot feed on its own output."""
        return ()


@dataclass(frozen=True, slots=True)
class Batch:
    messages: list[Message]
    # Input too large to hold: its first bytes, and its size. It goes straight to the failure target.
    oversized: Sequence[tuple[Message, Oversized]] = ()


class Source(Plugin[SettingsT]):
    """`close` commits what was acknowledged and hands back the rest, so that it is delivered again."""

    # Whether a local file is a sane default home for failure records, as it is for a one-off job.
    reads_local_input: ClassVar[bool] = False
    # Whether messages are lost while the daemon is down. Transient write errors then default to endless retries.
    must_stay_up: ClassVar[bool] = False
    # False for a replay of payloads that steps had changed, whose failure records must not call them "as read".
    yields_originals = True
    # Set by the engine, for a source that must turn senders away at once while too much is in flight.
    has_room: Callable[[], bool]
    # Also set by the engine: false while the flow is stuck.
    is_flowing: Callable[[], bool]

    @abstractmethod
    async def read(self) -> Batch | None:
        """Wait for messages and return all that are ready, or None at the end of the input.

        It is not called while too much is in flight. It is cancelled at shutdown, which must lose nothing.
        """

    async def stop(self) -> Batch | None:
        """Take no more input. Return what was already taken and cannot be handed back."""
        return None

    def ack(self, receipts: list[Any]) -> None:
        """Everything made from these messages is written. Receipts come once each, in any order. Must not block."""

    def prefetched(self) -> tuple[int, int]:
        """For Snowbridge's Kinesis gauges: the records and bytes that wait to be read. It may precede `open`."""
        return 0, 0


class Target(Plugin[TargetSettingsT]):
    # Whether `max_message_bytes` is only a convention, which failure records may ignore unless the user wrote it.
    takes_any_size: ClassVar[bool] = False
    # If set, the messages for which it is true each get a batch of their own.
    travels_alone: Callable[[Message], bool] | None = None

    def __init__(self, settings: TargetSettingsT, role: Role) -> None:
        super().__init__(settings)
        self.role = role
        self.limits = settings.limits()
        if self.takes_any_size and role == "failure target" and settings.batching.max_message_bytes is None:
            self.limits = replace(self.limits, max_message_bytes=UNLIMITED)

    def size(self, message: Message) -> int:
        """The bytes that count against this target's limits."""
        return len(message.data)

    def refusal(self, message: Message) -> str | None:
        """For `try`, without `open`: why this message could not be sent."""
        return None

    def preview(self, messages: Sequence[Message]) -> str | None:
        """For `try`, without `open`: what would be sent for the first of these, with secrets hidden."""
        return None

    @abstractmethod
    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        """Return one outcome for each message, in order. ACCEPTED means that it is safely stored.

        The engine batches, retries and acknowledges. FatalError stops the daemon; any other exception counts as a
        transient failure of the whole batch.
        """


class Rule(Protocol):
    """Something that a step does with one field of an event."""

    label: str  # its name in the step's counters
    field: Field
    masks: bool


class Transform(Plugin[SettingsT]):
    """One step of the chain. It is built once in the main process, and again in each worker, where `apply` runs.

    A message may pass through a step more than once, if a worker dies.
    """

    # The safe description of a failure for which `apply` raised BadEventError.
    bad_event_description = "intermediate state cannot be parsed as parsedEvent"
    # A batch goes through the chain in slices, of the largest size that any step asks for. Small ones stay in the
    # CPU's cache, which makes parsing a quarter faster.
    messages_at_once: ClassVar[int] = 16
    # Set before `open` by `try` and `test`, which must leave no trace outside.
    rehearsing = False
    # For `try`, which checks that each matches and that what it masks has no copy.
    rules: Sequence[Rule] = ()

    def __init__(self, settings: SettingsT) -> None:
        super().__init__(settings)
        # Counted in workers and summed in the main process. Names hold no message content.
        self.counters: Counter[str] = Counter()

    @property
    def masks_personal_data(self) -> bool:
        """Whether it may remove or hide something. If so, failure records never go to stdout by default.

        A step that only filters, or that keeps all of a message, says False.
        """
        return True

    def check_after(self, previous: "Transform[Any]") -> Iterable[ConfigError]:
        """Yield what is wrong with this step following that one."""
        return ()

    @abstractmethod
    def apply(self, message: Message) -> StepOutcome:
        """StepError and BadEventError fail this message; RetryLaterError runs the batch again."""

    def apply_batch(self, messages: Sequence[Message]) -> list[StepOutcome]:
        """One outcome for each message, in order. Override it where a whole batch is cheaper."""
        outcomes: list[StepOutcome] = []
        for message in messages:
            try:
                outcomes.append(self.apply(message))
            except BadEventError as error:
                outcomes.append(Failure.in_step(self.bad_event_description, str(error)))
            except StepError as error:
                outcomes.append(error.failure)
        return outcomes

    def crash_failure(self, cause: str) -> Failure:
        """The failure of a message that brought down its worker in this step."""
        return Failure.in_step("transformation crashed", cause)

    def take_report(self) -> Any:
        """In a worker, after each batch: plain data for `receive_report`, or None."""

    def receive_report(self, report: Any) -> None:
        """In the main process: what a worker's `take_report` returned."""
