"""The contract of a source."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from snowbridge_py.plugin.base import Plugin, SettingsT
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import Oversized

# In place of a route's name, for messages that all routes have finished.
EVERY_ROUTE = "*"


@dataclass(frozen=True, slots=True)
class Batch:
    messages: Sequence[Message]
    # Input too large to hold: its first bytes, and its size. It goes straight to the failure target.
    oversized: Sequence[tuple[Message, Oversized]] = ()
    # If `messages` is a `Messages`, which has no room for them: one for each.
    receipts: list[Any] | None = None


class Source(Plugin[SettingsT]):
    """`close` commits what was acknowledged and hands back the rest, so that it is delivered again."""

    # Whether a record may be a packed one of Snowplow's, which the engine then unpacks.
    is_stream: ClassVar[bool] = True
    # Whether several processes with the same options share the input, so that `engine.pipelines` may be above 1.
    is_divisible: ClassVar[bool] = False
    # Whether it stores, beside its position, how far each route has got. It then overrides `finished_before`, and calls
    # `newly_finished` before each commit.
    keeps_route_progress = False
    # The engine sets it before the first `read`, and it must be called on the event loop. By a route's name, it gives
    # the receipts of unacknowledged messages which that route has finished since the last call.
    newly_finished: Callable[[], Mapping[str, list[Any]]] = dict

    @property
    def awaits_acknowledgements(self) -> bool:
        """Whether it cannot go on until what was read is acknowledged. Open files are then finished at once."""
        return False

    @property
    def delivers_again(self) -> bool:
        """Whether the next run gets what this one leaves unacknowledged."""
        return True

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

    def note_failed(self, receipts: list[Any]) -> None:
        """A failure record is made of each of these messages. `ack` still follows when that is written."""

    def local_files(self) -> Sequence[Path]:
        """The files that it reads, once it is open, so that a run cannot feed on its own output."""
        return ()

    def finished_before(self, receipts: list[Any]) -> Mapping[str, Set[int]]:
        """By a route's name, the indexes of those messages, just read, which that route finished in an earlier run."""
        return {}

    def deadline(self, receipt: Any) -> float:
        """When, by `time.monotonic`, a sender that waits for this message is about to give up."""
        return math.inf


class LocalSource(Source[SettingsT]):
    """The input of a one-off job on this machine.

    A run that leaves a message unwritten has failed, and a local file is a sane default home for failure records.
    """

    is_stream = False

    @property
    def delivers_again(self) -> bool:
        return False


@dataclass(frozen=True)
class Flow:
    """What a `PushSource` may ask of the engine."""

    # Whether more may be taken, given the messages and bytes that the source holds unread.
    has_room: Callable[[int, int], bool]
    is_flowing: Callable[[], bool]
    # The most bytes that the targets take in one message, as far as that is known before the steps.
    largest_message: Callable[[], int]


class PushSource(Source[SettingsT]):
    """Senders push to it, and may lose what it does not take. So transient write errors default to endless retries.

    It must turn senders away at once while `flow`, which the engine sets before `open`, has no room.
    """

    is_stream = False
    flow: Flow

    def announce_stop(self) -> float:
        """After SIGTERM. Returns the seconds for which it goes on as usual, while a load balancer withdraws it."""
        return 0
