"""A message is the unit that flows from a source to a target."""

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
    """A message is immutable. Steps use the `with_` methods, so that its data and its event never disagree."""

    data: bytes
    # The source sets the next three. Times are nanoseconds since 1970, and default to the time of the read. The receipt
    # comes back in `Source.ack`. Steps and targets never see a receipt, and one that a step sets is ignored.
    read_ns: int = 0
    created_ns: int = 0
    receipt: Any = None
    # A target reads here when the chain passed the message on, or 0 if there is no step.
    transformed_ns: int = 0
    # Steps set the next four. Any format but "tsv" vouches that the data is valid JSON.
    format: Format = "tsv"
    key: str | None = None
    headers: Mapping[str, str] | None = None
    attributes: Mapping[str, str] | None = None
    # Inside the chain, a message carries what `data` was parsed into or written from, to spare the next step a parse.
    carried: object = None
    # `privacy/copies.py` notes here what it has replaced. The notes outlast every edit, and never leave the worker.
    copy_maskings: tuple[Any, ...] = ()
    # The same holds for these notes, which `privacy/earlier_steps.py` describes.
    earlier_maskings: tuple[Any, ...] = ()

    def partition_key(self) -> str:
        """Returns the key that was set, or else a fresh random one."""
        return self.key or str(uuid.uuid4())

    def event(self, *, split: bool = True) -> Event:
        """Returns the carried event, or else parses the data. Raises BadEventError."""
        return self.carried if isinstance(self.carried, Event) else Event.parse(self.data, split=split)

    def event_for_json(self) -> Event:
        """Returns the event for a step that only writes it as JSON. The accelerator splits the line by itself."""
        return self.event(split=not IS_ACCELERATED)

    def carrying(self, parsed: object) -> "Message":
        """Keeps the parsed form of the data for the next step."""
        return replace(self, carried=parsed)

    def passed_on(self) -> "Message":
        """Drops whatever is carried except an event, since any other parsed form is meant for one step only."""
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
