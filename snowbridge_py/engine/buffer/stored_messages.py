"""What one row of a buffer holds. A change to these classes needs a new FORMAT_VERSION in `database`."""

import contextlib
import zlib
from collections.abc import Sequence

import msgspec
from msgspec import structs

from snowbridge_py.plugin import Findings, Messages, Oversized, People, as_lines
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
    # An erased message keeps its position, without data, since notes and receipts count by position.
    erased: frozenset[int] = frozenset()

    @classmethod
    def of(cls, messages: Messages, too_large: Oversized | None = None) -> "StoredMessages":
        times = messages.read_ns, messages.created_ns, messages.transformed_ns
        return cls(messages.lines, messages.sizes, *times, messages.extras, messages.format, too_large)

    def messages(self) -> Messages:
        return Messages(
            self.lines, self.sizes, self.read_ns, self.created_ns, self.transformed_ns, self.extras, self.format
        )

    def only(self, positions: Sequence[int]) -> "StoredMessages":
        erased = frozenset(new for new, old in enumerate(positions) if old in self.erased)
        return structs.replace(self.of(self.messages().only(positions), self.too_large), erased=erased)

    def sifted(self, people: People, findings: Findings) -> "StoredMessages | None":
        """Return the row without the people's data, or None if it has none."""
        before = self.messages().data()
        after = [data if at in self.erased else findings.sift(people, data) for at, data in enumerate(before)]
        if after == before:
            return None
        erased = self.erased.union(at for at, data in enumerate(after) if data is None)
        lines, sizes = as_lines([data or b"" for data in after])
        extras = [None if at in erased else one for at, one in enumerate(self.extras)]
        return structs.replace(self, lines=lines, sizes=sizes, extras=extras, erased=erased)


encode_group = msgspec.msgpack.Encoder().encode
decode_group = msgspec.msgpack.Decoder(StoredMessages).decode


def checked_group(crc: object, body: object) -> StoredMessages | None:
    """A flipped bit passes SQLite's own checks."""
    if isinstance(body, bytes) and zlib.crc32(body) == crc:
        with contextlib.suppress(msgspec.DecodeError):
            return decode_group(body)
    return None
