"""Turns a stream of bytes into one message a line."""

import time
from codecs import BOM_UTF8

from snowbridge_py.plugin import MIB, Batch, Message, Oversized

READ_BYTES = MIB
MAX_LINE_BYTES = 16 * MIB
# What a size violation shows of a longer line.
KEPT_OF_LONG_LINE = 64 * 1024
# A byte order mark and a CR are not part of the message.
_MAX_RAW_LINE = MAX_LINE_BYTES + len(BOM_UTF8) + 1


class LineSplitter:
    """Feed it chunks of less than MAX_LINE_BYTES, and `finish` at the end of each stream."""

    def __init__(self, receipt: object = None) -> None:
        self._receipt = receipt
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
        lines, find = [], chunk.find  # which, unlike split, searches with memchr
        while (end := find(b"\n", start)) >= 0:
            lines.append(chunk[start:end])
            start = end + 1
        self._hold(chunk[start:])
        now, receipt = time.time_ns(), self._receipt
        oversized = []
        if (length := length - len(first) + len(bare(first))) > MAX_LINE_BYTES:
            kept = _whole_characters(bare(first)[:KEPT_OF_LONG_LINE])
            oversized.append((Message(kept, now, now, receipt), Oversized(MAX_LINE_BYTES, length, is_cut=True)))
        else:
            lines.insert(0, first)
        return Batch(
            [Message(line, now, now, receipt) for line in map(bare, lines) if line and not line.isspace()], oversized
        )

    def finish(self) -> Batch:
        return self.feed(b"\n")

    def _hold(self, piece: bytes) -> None:
        if piece:
            self._length += len(piece)
            self._pieces.append(piece)
            if self._length > _MAX_RAW_LINE:  # keep the start, and the last byte in case it is a CR
                self._pieces = [b"".join(self._pieces)[: 2 * KEPT_OF_LONG_LINE], piece[-1:]]


def bare(line: bytes) -> bytes:
    # A mark can start any line, since files get concatenated.
    return line.removeprefix(BOM_UTF8).removesuffix(b"\r")


def _whole_characters(start: bytes) -> bytes:
    """Without a character that the cut may have split, which would turn the whole payload into base64."""
    stripped = start.rstrip(bytes(range(0x80, 0xC0)))
    return stripped[:-1] if stripped[-1:] >= b"\xc0" else start
