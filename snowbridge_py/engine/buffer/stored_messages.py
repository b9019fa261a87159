"""What one row of a buffer holds. A change to these classes needs a new FORMAT_VERSION in `database`."""

import msgspec

from snowbridge_py.plugin import Messages, Oversized
from snowbridge_py.plugin.columnar import Extras
from snowbridge_py.snowplow.formats import Format


class StoredMessages(msgspec.Struct, array_like=True, gc=False):
    """The columns of `Messages`."""

    lines: bytes
    sizes: list[int]
    read_ns: list[int]
    created_ns: list[int]
    transformed_ns: list[int]
    extras: list[Extras | None]
    format: Format
    # `too_large` is set for input that the source found too large, which goes to the failure target.
    too_large: Oversized | None = None

    @classmethod
    def of(cls, messages: Messages, too_large: Oversized | None = None) -> "StoredMessages":
        times = messages.read_ns, messages.created_ns, messages.transformed_ns
        return cls(messages.lines, messages.sizes, *times, messages.extras, messages.format, too_large)

    def messages(self) -> Messages:
        return Messages(
            self.lines, self.sizes, self.read_ns, self.created_ns, self.transformed_ns, self.extras, self.format
        )


encode_group = msgspec.msgpack.Encoder().encode
decode_group = msgspec.msgpack.Decoder(StoredMessages).decode
