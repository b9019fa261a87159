"""Opens files and pipes, and unpacks gzip, zstd and bzip2."""

import bz2
import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from snowbridge_py.connectors.files.signatures import (
    CONTROL_CHARACTER,
    format_of,
    is_binary,
    is_part_of_a_signature,
    length_of_text,
    refusal_of_the_rest,
)
from snowbridge_py.support.errors import FatalError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DAMAGE", "STDIN", "open_stored", "unpacked", "zstd"]

STDIN = Path("/dev/stdin")
DAMAGE = (gzip.BadGzipFile, zlib.error, zstd.ZstdError)
_Read = Callable[[int], bytes | None]
_FIRST_READ_BYTES = 2**16
_HEADER_BYTES = 64
# Each layer has buffers of its own, and a file can be made that unpacks to itself.
_MOST_LAYERS = 4
_ADVICE = "convert it to lines of UTF-8, plain or in gzip or zstd"


class _Bzip2Streams:
    """Stands in for bz2.open, which ends in silence where a whole stream is followed by a damaged one."""

    def __init__(self, packed: io.BufferedIOBase) -> None:
        self._packed, self._stream = packed, bz2.BZ2Decompressor()

    def read1(self, most_bytes: int) -> bytes:
        while True:
            packed = b""
            if self._stream.eof:
                if not (packed := self._stream.unused_data or self._packed.read1()):
                    return b""
                self._stream = bz2.BZ2Decompressor()
            elif self._stream.needs_input and not (packed := self._packed.read1()):
                raise EOFError
            if piece := self._stream.decompress(packed, most_bytes):
                return piece


_UNPACKERS: dict[str, Callable[[Any], Any]] = {"gzip": gzip.open, "zstd": zstd.open, "bzip2": _Bzip2Streams}


@contextlib.contextmanager
def open_stored(path: Path) -> Iterator[io.RawIOBase]:
    """Opens a file or a pipe. Raises FatalError."""
    try:
        stored = io.FileIO(0, closefd=False) if path == STDIN else io.FileIO(path)
    except OSError as error:
        raise FatalError(f"cannot read {path}: {error.strerror}") from None
    with stored:
        yield stored


@contextlib.contextmanager
def unpacked(name: str, stored: io.RawIOBase, already_read: bytes = b"") -> Iterator[tuple[io.BufferedIOBase, bool]]:
    """Gives the content, and whether the input's first bytes showed it to be packed. Read errors become FatalError."""
    try:
        read: _Read = stored.read
        start, layers = _read_start(read, already_read), 0
        if format_of(start) is None:
            _refuse_a_broken_header(name, start)
        while packing := format_of(start):
            if packing not in _UNPACKERS:
                raise FatalError(f"{name} is in {packing} format; {_ADVICE}")
            if (layers := layers + 1) > _MOST_LAYERS:
                raise FatalError(f"{name} is compressed more than {_MOST_LAYERS} times; {_ADVICE}")
            # Unlike read, read1 hands over what precedes a fault before it raises.
            read = _UNPACKERS[packing](io.BufferedReader(_FromTheStart(start, read))).read1
            start = _read_start(read)
        if is_binary(start):
            raise FatalError(f"{name} holds binary data; {_ADVICE}")
        yield io.BufferedReader(_OnlyText(name, start, read)), layers > 0
    except EOFError:
        raise FatalError(f"{name} is truncated") from None
    except (*DAMAGE, OSError) as error:  # bz2 reports damage with a bare OSError.
        reason = getattr(error, "strerror", None)
        raise FatalError(f"cannot read {name}: {reason}" if reason else f"{name} is damaged") from None


def _read_start(read: _Read, already_read: bytes = b"") -> bytes:
    """A pipe may give a signature in pieces, but a short line must not wait for more input."""
    start = already_read or read(_FIRST_READ_BYTES) or b""
    while is_part_of_a_signature(start) and (more := read(_FIRST_READ_BYTES)):
        start += more
    return start


def _refuse_a_broken_header(name: str, start: bytes) -> None:
    """Text under an archive's name is fine, since downloads often unpack a file and keep its name."""
    is_no_text = is_part_of_a_signature(start) or CONTROL_CHARACTER.search(start, 0, _HEADER_BYTES)
    if is_no_text and name.lower().endswith((".gz", ".zst", ".bz2")):
        raise FatalError(f"{name} is damaged: it is not gzip, zstd or text")


class _FromTheStart(io.RawIOBase):
    """Gives back the bytes that were already read, since a pipe cannot seek."""

    def __init__(self, start: bytes, read_rest: _Read) -> None:
        self._start, self._read_rest = io.BytesIO(start), read_rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._next_piece(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)

    def _next_piece(self, most_bytes: int) -> bytes:
        return self._start.read(most_bytes) or self._read_rest(most_bytes) or b""


class _OnlyText(_FromTheStart):
    """Gives the lines that precede a file of another format, and then raises FatalError."""

    def __init__(self, name: str, start: bytes, read_rest: _Read) -> None:
        super().__init__(start, read_rest)
        self._name, self._has_text_ended = name, False

    def _next_piece(self, most_bytes: int) -> bytes:
        piece = b"" if self._has_text_ended else super()._next_piece(most_bytes)
        text = piece[: length_of_text(piece)]
        self._has_text_ended |= len(text) < len(piece)
        if self._has_text_ended and not text:
            raise refusal_of_the_rest(self._name)
        return text
