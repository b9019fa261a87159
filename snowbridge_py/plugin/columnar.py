"""Many messages as one buffer and a few columns, which cost far less than an object for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import overload

from msgspec import Struct

from snowbridge_py.plugin.message import Message
from snowbridge_py.snowplow.formats import Format


class Extras(Struct, array_like=True, gc=False):
    """What few messages have beside their data."""

    key: bytes = b""  # one that a source preserved need not be UTF-8
    headers: Mapping[str, str] | None = None
    attributes: Mapping[str, str] | None = None

    def on(self, data: bytes, read_ns: int = 0, created_ns: int = 0, done_ns: int = 0, form: Format = "tsv") -> Message:
        key = self.key.decode(errors="surrogateescape") or None
        return Message(data, read_ns, created_ns, None, done_ns, form, key, self.headers, self.attributes)


class Messages(Sequence[Message]):
    """Immutable. It makes a `Message` only when one is asked for.

    `lines` holds each message's data, followed by a line break. The data may hold line breaks too.
    """

    __slots__ = ("_objects", "created_ns", "extras", "format", "lines", "read_ns", "sizes", "transformed_ns")

    def __init__(
        self,
        lines: bytes,
        sizes: list[int],
        read_ns: list[int],
        created_ns: list[int],
        transformed_ns: list[int] | None = None,
        extras: list[Extras | None] | None = None,
        form: Format = "tsv",
    ) -> None:
        self.lines, self.sizes = lines, sizes
        self.read_ns, self.created_ns = read_ns, created_ns
        self.transformed_ns = transformed_ns or [0] * len(sizes)
        self.extras = extras or [None] * len(sizes)
        self.format = form
        self._objects: list[Message] | None = None

    @classmethod
    def of(cls, messages: Sequence[Message], now_ns: int = 0) -> "Messages":
        """`now_ns` stands in for the times that a message lacks. Receipts are left behind."""
        if isinstance(messages, Messages):
            return messages
        return cls(
            *as_lines([message.data for message in messages]),
            [message.read_ns or now_ns for message in messages],
            [message.created_ns or now_ns for message in messages],
            [message.transformed_ns for message in messages],
            extras_of(messages),
            common_format(message.format for message in messages),
        )

    @classmethod
    def joined(cls, parts: Sequence["Messages"]) -> "Messages":
        if len(parts) == 1:
            return parts[0]
        return cls(
            b"".join([part.lines for part in parts]),
            list(chain.from_iterable([part.sizes for part in parts])),
            list(chain.from_iterable([part.read_ns for part in parts])),
            list(chain.from_iterable([part.created_ns for part in parts])),
            list(chain.from_iterable([part.transformed_ns for part in parts])),
            list(chain.from_iterable([part.extras for part in parts])),
            common_format(part.format for part in parts),
        )

    @property
    def data_bytes(self) -> int:
        return len(self.lines) - len(self.sizes)

    def data(self) -> list[bytes]:
        return split_lines(self.lines, self.sizes)

    def cut(self, ends: Iterable[int]) -> list["Messages"]:
        """Consecutive parts. Each has a buffer of its own, so that a slow one does not keep the others in memory."""
        parts, start, offset = [], 0, 0
        for end in ends:
            part = slice(start, end)
            size = sum(sizes := self.sizes[part]) + len(sizes)
            times = self.read_ns[part], self.created_ns[part], self.transformed_ns[part]
            parts.append(Messages(self.lines[offset : offset + size], sizes, *times, self.extras[part], self.format))
            start, offset = end, offset + size
        return parts

    def only(self, positions: Sequence[int]) -> "Messages":
        columns = self.sizes, self.read_ns, self.created_ns, self.transformed_ns
        sizes, read_ns, created_ns, transformed_ns = ([column[at] for at in positions] for column in columns)
        extras = [self.extras[at] for at in positions]
        return Messages(self.lines_at(positions), sizes, read_ns, created_ns, transformed_ns, extras, self.format)

    def lines_at(self, positions: Iterable[int]) -> bytes:
        offsets, view = list(accumulate(self.sizes, initial=0)), memoryview(self.lines)
        return b"".join([view[offsets[at] + at : offsets[at + 1] + at + 1] for at in positions])

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._as_objects())

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        return self._as_objects()[index]

    def _as_objects(self) -> list[Message]:
        if self._objects is None:
            columns = zip(self.data(), self.read_ns, self.created_ns, self.transformed_ns, self.extras, strict=True)
            form = self.format
            self._objects = [
                extras.on(data, read, created, done, form) if extras else Message(data, read, created, None, done, form)
                for data, read, created, done, extras in columns
            ]
        return self._objects


def as_lines(data: list[bytes]) -> tuple[bytes, list[int]]:
    return b"\n".join([*data, b""]), list(map(len, data))


def split_lines(lines: bytes, sizes: list[int]) -> list[bytes]:
    end = -1
    return [lines[end + 1 : (end := end + 1 + size)] for size in sizes]


def extras_of(messages: Sequence[Message]) -> list[Extras | None]:
    return [
        Extras((one.key or "").encode(errors="surrogateescape"), one.headers, one.attributes)
        if one.key or one.headers or one.attributes
        else None
        for one in messages
    ]


def common_format(formats: Iterable[Format]) -> Format:
    """A format vouches for the data, so a mixture counts as the one that vouches for nothing."""
    distinct = set(formats)
    return distinct.pop() if len(distinct) == 1 else "tsv"
