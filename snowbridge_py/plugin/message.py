"""The unit that flows from a source to a target."""

import uuid
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import WRITERS, Format
from snowbridge_py.support.accelerator import IS_ACCELERATED
from snowbridge_py.support.headers import can_carry_headers


class Message(Struct, frozen=True, gc=False):
    """Immutable. A step changes content only through the `with_` methods, so that data and event never disagree."""

    data: bytes
    # Set by the source. Times are nanoseconds since 1970, and default to the time of the read. The receipt comes back
    # in `Source.ack`; steps and targets never see it, and one that a step sets is ignored.
    read_ns: int = 0
    created_ns: int = 0
    receipt: Any = None
    # For targets: when the chain passed it on, or 0 if there is no step.
    transformed_ns: int = 0
    # Set by steps. Any format but "tsv" vouches that the data is valid JSON.
    format: Format = "tsv"
    key: str | None = None
    headers: Mapping[str, str] | None = None
    attributes: Mapping[str, str] | None = None
    # Only inside the chain: what `data` was parsed into or written from.
    carried: object = None
    # `privacy/copies.py` notes here what it has replaced. The notes outlast every edit, and never leave the worker.
    copy_maskings: tuple[Any, ...] = ()

    def partition_key(self) -> str:
        """The key that was set, or else a fresh random one."""
        return self.key or str(uuid.uuid4())

    def event(self, *, split: bool = True) -> Event:
        """The carried event, or else the data given to `Event.parse`. Raises BadEventError."""
        return self.carried if isinstance(self.carried, Event) else Event.parse(self.data, split=split)

    def event_for_json(self) -> Event:
        """As `event`, for a step that will only write it as JSON. The accelerator splits the line by itself."""
        return self.event(split=not IS_ACCELERATED)

    def carrying(self, parsed: object) -> "Message":
        """The same data, with its parsed form kept for the next step."""
        return replace(self, carried=parsed)

    def passed_on(self) -> "Message":
        """Unchanged, for the next step. Of what was carried, only an event stays."""
        return self if self.carried is None or isinstance(self.carried, Event) else replace(self, carried=None)

    def with_data(self, data: bytes) -> "Message":
        return replace(self, data=data, carried=None, format="tsv")

    def with_event(self, event: Event, output_format: Format) -> "Message":
        """Raises BadEventError if the event cannot be written in that format."""
        return replace(self, data=WRITERS[output_format](event), carried=event, format=output_format)

    def with_key(self, key: str | None) -> "Message":
        """Raises BadEventError for a line break, which would add a line to the `stdout` target's output."""
        if key and ("\n" in key or "\r" in key):
            raise BadEventError("a partition key cannot hold a line break")
        return replace(self, key=key or None)

    def with_headers(self, headers: Mapping[str, str]) -> "Message":
        """Raises BadEventError."""
        if not can_carry_headers(headers):
            raise BadEventError("HTTP cannot carry one of the headers")
        return replace(self, headers=headers or None)

    def with_attributes(self, attributes: Mapping[str, str]) -> "Message":
        return replace(self, attributes=attributes or None)

    def __repr__(self) -> str:
        return f"<Message of {len(self.data)} bytes>"
