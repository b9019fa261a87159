"""What a few plugins can do beside their main job. A plugin has an ability if it has the methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from snowbridge_py.plugin.message import Message
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.formats import Format


class Sweep(NamedTuple):
    """All that a step does with enriched events, in a form that the accelerator can do for a whole batch."""

    # `keeps` says whether an event with a given text in `column` is kept.
    column: Column | None = None
    keeps: Callable[[str], bool] = bool
    writes: Format | None = None


@runtime_checkable
class Sweeper(Protocol):
    """A chain of such steps runs in the main process, since handing a batch to a worker would cost more."""

    def sweep(self) -> Sweep | None:
        """None if its settings ask for more than a sweep can do."""


@runtime_checkable
class Discoverer(Protocol):
    """A step whose workers find things that the main process sends somewhere. Only the daemon asks for them."""

    def take_findings(self) -> Any:
        """Called in a worker after each batch. Returns plain data, or None."""

    def receive_findings(self, findings: Any) -> None:
        """Called in the main process, on the event loop."""


@runtime_checkable
class Suppressor(Protocol):
    """A step with `Effects.suppresses` that can be asked again about a message which passed it some time ago."""

    def renewed_ns(self) -> int:
        """A message that left the steps before this time may have been checked against an older list."""

    def lists(self, value: str) -> bool:
        """Called in the main process, in any thread. Raises RetryLaterError."""


class Purpose(NamedTuple):
    """A field of a target's own object that is there to hold personal data."""

    path: str
    kind: str
    # The target hashes the value so that the receiver can match it. Such a digest hides nobody.
    is_hashed: bool = False


@runtime_checkable
class Mapper(Protocol):
    """A target that sends an object of its own for each message. `try` and `dev` judge that, and not the message."""

    @property
    def purposes(self) -> Sequence[Purpose]:
        """What leaves in these fields is listed, and is no failure."""

    def mapped(self, message: Message) -> bytes | None:
        """Called without `open`. Returns JSON, or None if nothing would be sent."""


@runtime_checkable
class ConnectionTester(Protocol):
    """A target that `--connection-test` can check."""

    async def test_connection(self) -> tuple[str, list[str]]:
        """Returns what it tried to reach and what went wrong, both without secrets.

        Called without `open`. Raises FatalError if its settings describe no test.
        """


@dataclass
class AccessReport:
    """What `check` found for one plugin. Each text is a clause without secrets."""

    passed: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    # This says what to mend, and is printed after the text of a FatalError that ends the check.
    advice: str = ""
    # These are the IP addresses and ports on which it would listen, which no other part may take too.
    addresses: list[tuple[str, int]] = field(default_factory=list)


@runtime_checkable
class Checkable(Protocol):
    """A plugin whose connections and rights `check` can try."""

    async def check_access(self, report: AccessReport) -> None:
        """Called without `open`, perhaps beside a running daemon. Raises FatalError if it cannot go on.

        It must send and take no message, and create nothing that stays.
        """


@dataclass
class CompactionReport:
    """The counts of files and rows cover only what was merged."""

    files_before: int = 0
    files_after: int = 0
    rows_before: int = 0
    rows_after: int = 0
    open_partitions: int = 0
    expired_snapshots: int = 0
    deleted_orphans: int = 0
    undone: list[str] = field(default_factory=list)

    def add(self, before: Sequence[int], after: Sequence[int]) -> None:
        """Each has the number of rows of every file."""
        self.files_before += len(before)
        self.files_after += len(after)
        self.rows_before += sum(before)
        self.rows_after += sum(after)


@runtime_checkable
class Compactable(Protocol):
    """A target whose stored files `compact` can merge."""

    @property
    def lake_name(self) -> str | None:
        """Targets that write to the same place have the same name. None if its settings give nothing to merge."""

    def compact(self, report: CompactionReport, include_open: bool) -> None:
        """Called without `open`, and it may block. Raises FatalError if it cannot go on."""
