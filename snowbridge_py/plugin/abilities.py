"""What a few steps can do beside `apply`. A step has an ability if it has the methods."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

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
