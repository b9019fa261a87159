"""Opens files and pipes, and unpacks gzip, zstd and bzip2."""

import bz2
import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from snowbridge_py.connectors.files.signatures import format_of, is_part_of_a_signature
from snowbridge_py.support.errors import FatalError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DAMAGE", "STDIN", "open_stored", "unpacked", "zstd"]

STDIN = Path("/dev/stdin")
DAMAGE = (gzip.BadGzipFile, zlib.error, zstd.ZstdError)
_UNPACKERS: dict[str, Callable[[Any], Any]] = {"gzip": gzip.open, "zstd": zstd.open, "bzip2": bz2.open}
_FIRST_READ_BYTES = 2**16
_HEADER_BYTES = 64
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")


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
        start = _read_start(stored, already_read)
        content = io.BufferedReader(_FromTheStart(start, stored))
        if (packing := format_of(start)) is None:
            _refuse_a_broken_header(name, start)
            yield content, False
        elif packing in _UNPACKERS:
            yield _UNPACKERS[packing](content), True
        else:
            raise FatalError(f"{name} is in {packing} format; convert it to lines of UTF-8, plain or in gzip or zstd")
    except EOFError:
        raise FatalError(f"{name} is truncated") from None
    except (*DAMAGE, OSError) as error:  # bz2 reports damage with a bare OSError.
        reason = getattr(error, "strerror", None)
        raise FatalError(f"cannot read {name}: {reason}" if reason else f"{name} is damaged") from None


def _read_start(file: io.RawIOBase, already_read: bytes) -> bytes:
    """A pipe may give a signature in pieces, but a short line must not wait for more input."""
    start = already_read or file.read(_FIRST_READ_BYTES) or b""
    while is_part_of_a_signature(start) and (more := file.read(_FIRST_READ_BYTES)):
        start += more
    return start


def _refuse_a_broken_header(name: str, start: bytes) -> None:
    """Text under an archive's name is fine, since downloads often unpack a file and keep its name."""
    is_binary = is_part_of_a_signature(start) or _CONTROL_CHARACTER.search(start, 0, _HEADER_BYTES)
    if is_binary and name.lower().endswith((".gz", ".zst", ".bz2")):
        raise FatalError(f"{name} is damaged: it is not gzip, zstd or text")


class _FromTheStart(io.RawIOBase):
    """Gives back the bytes that were already read, since a pipe cannot seek."""

    def __init__(self, start: bytes, rest: io.RawIOBase) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        return self._start.readinto(buffer) or self._rest.readinto(buffer)
