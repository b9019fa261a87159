"""gzip and zstd."""

import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from snowbridge_py.connectors.signatures import format_of, is_part_of_a_signature
from snowbridge_py.support.errors import FatalError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DAMAGE", "STDIN", "OpenFile", "open_unpacked", "zstd"]

STDIN = Path("/dev/stdin")
DAMAGE = (gzip.BadGzipFile, zlib.error, zstd.ZstdError)
_UNPACKERS: dict[str, Callable[[Any], Any]] = {"gzip": gzip.open, "zstd": zstd.open}
_FIRST_READ_BYTES = 2**20
_HEADER_BYTES = 64
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class OpenFile(NamedTuple):
    stored: io.FileIO  # only to ask how far it has been read
    content: io.BufferedIOBase
    is_packed: bool


@contextlib.contextmanager
def open_unpacked(path: Path, already_read: bytes = b"") -> Iterator[OpenFile]:
    """Opens a file or a pipe, whose first bytes say how to unpack it. Errors in reading become FatalError."""
    try:
        with io.FileIO(0, closefd=False) if path == STDIN else io.FileIO(path) as stored:
            start = _read_start(stored, already_read)
            content = io.BufferedReader(_FromTheStart(start, stored))
            if (name := format_of(start)) is None:
                _refuse_a_broken_header(path, start)
                yield OpenFile(stored, content, is_packed=False)
            elif name in _UNPACKERS:
                yield OpenFile(stored, _UNPACKERS[name](content), is_packed=True)
            else:
                raise FatalError(f"{path} is in {name} format; convert it to lines of UTF-8, plain or in gzip or zstd")
    except EOFError:
        raise FatalError(f"{path} is truncated") from None
    except DAMAGE:
        raise FatalError(f"{path} is damaged") from None
    except OSError as error:
        raise FatalError(f"cannot read {path}: {error.strerror}") from None


def _read_start(file: io.FileIO, already_read: bytes) -> bytes:
    """A pipe may give a signature in pieces. A short line on it must not wait for more."""
    start = already_read or file.read(_FIRST_READ_BYTES)
    while is_part_of_a_signature(start) and (more := file.read(_FIRST_READ_BYTES)):
        start += more
    return start


def _refuse_a_broken_header(path: Path, start: bytes) -> None:
    """Text under an archive's name is fine, since downloads often unpack a file and keep its name."""
    is_binary = is_part_of_a_signature(start) or _CONTROL_CHARACTER.search(start, 0, _HEADER_BYTES)
    if is_binary and path.suffix.lower() in (".gz", ".zst"):
        raise FatalError(f"{path} is damaged: it is not gzip, zstd or text")


class _FromTheStart(io.RawIOBase):
    """Gives back the bytes that were already read, since a pipe cannot seek."""

    def __init__(self, start: bytes, rest: io.FileIO) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        return self._start.readinto(buffer) or self._rest.readinto(buffer)
