"""Turns a stream of bytes into one message a line."""

import io
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from operator import itemgetter

from snowbridge_py.plugin import MIB, Batch, Failure, Message, Messages, Oversized, as_lines
from snowbridge_py.support.accelerator import IS_ACCELERATED, native

# A read must fit in a target's usual batch together with the unfinished line of the read before.
READ_BYTES = MIB - 32 * 1024
MAX_LINE_BYTES = 16 * MIB
# A failure record shows this much of a line that is too long.
KEPT_OF_LONG_LINE = 64 * 1024
NOT_ONE_LINE = Failure.at_target("message holds a line break, so it cannot be one line of a file")
# A byte order mark and a CR are not part of the message.
_MAX_RAW_LINE = MAX_LINE_BYTES + len(BOM_UTF8) + 1
# A line that starts with one of these bytes may be blank or have a byte order mark.
_ODD_STARTS = frozenset(b" \t\n\r\x0b\x0c" + BOM_UTF8[:1])
_CR = ord("\r")


class LineSplitter:
    """The caller feeds chunks of less than MAX_LINE_BYTES, and calls `finish` at the end of each stream."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._length = 0

    @property
    def in_line(self) -> bool:
        return self._length > 0

    def feed(self, chunk: bytes) -> Batch:
        start = chunk.find(b"\n") + 1
        if not start:
            self._hold(chunk)
            return Batch([])
        self._hold(chunk[: start - 1])
        first, length = b"".join(self._pieces), self._length
        self._pieces, self._length = [], 0
        end = chunk.rfind(b"\n") + 1
        self._hold(chunk[end:])
        now, oversized = time.time_ns(), []
        length -= len(first) - len(bare(first))
        if length > MAX_LINE_BYTES:
            kept = _whole_characters(bare(first)[:KEPT_OF_LONG_LINE])
            oversized.append((Message(kept, now, now), Oversized(MAX_LINE_BYTES, length, is_cut=True)))
            first = b""
        lines, sizes = _cleaned(b"".join([first, memoryview(chunk)[start - 1 : end]]))
        times = [now] * len(sizes)
        return Batch(Messages(lines, sizes, times, times), oversized)

    def finish(self) -> Batch:
        return self.feed(b"\n")

    def _hold(self, piece: bytes) -> None:
        if piece:
            self._length += len(piece)
            self._pieces.append(piece)
            if self._length > _MAX_RAW_LINE:  # The record needs the line's start, and the last byte may be a CR.
                self._pieces = [b"".join(self._pieces)[: 2 * KEPT_OF_LONG_LINE], piece[-1:]]


def batches_in(stream: io.BufferedIOBase, *, is_packed: bool) -> Iterator[Batch]:
    """Reading blocks. The whole lines before a fault are yielded before its exception is raised."""
    lines, chunk = LineSplitter(), bytearray()
    try:
        # Unlike read, read1 hands over what precedes a fault before it raises.
        while piece := stream.read1(READ_BYTES):
            chunk += piece
            if len(chunk) >= READ_BYTES // 2 or not is_packed:
                yield lines.feed(bytes(chunk))
                chunk.clear()
    except Exception:
        yield lines.feed(bytes(chunk))
        raise
    yield lines.feed(bytes(chunk))
    yield lines.finish()


def _cleaned(text: bytes) -> tuple[bytes, list[int]]:
    """Returns the text without blank lines, marks and CRs, and each line's size. Most text needs no change."""
    if IS_ACCELERATED and (sizes := native.line_sizes(text)):
        return text, sizes
    lines = io.BytesIO(text).readlines()  # Unlike split, readlines searches with memchr.
    if _CR not in text and _ODD_STARTS.isdisjoint(map(itemgetter(0), lines)):
        return text, [len(line) - 1 for line in lines]
    return as_lines([data for line in lines if (data := bare(line[:-1])) and not data.isspace()])


def bare(line: bytes) -> bytes:
    # A byte order mark can start any line, since files get concatenated.
    return line.removeprefix(BOM_UTF8).removesuffix(b"\r")


def _whole_characters(start: bytes) -> bytes:
    """Drops a character that the cut may have split, since one would turn the record's payload into base64."""
    stripped = start.rstrip(bytes(range(0x80, 0xC0)))
    return stripped[:-1] if stripped[-1:] >= b"\xc0" else start
