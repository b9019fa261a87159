"""gzip and zstd."""

import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from snowbridge_py.support.errors import FatalError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DAMAGE", "open_unpacked", "zstd"]

DAMAGE = (gzip.BadGzipFile, zlib.error, zstd.ZstdError)
_UNPACKERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".zst": zstd.open}


@contextlib.contextmanager
def open_unpacked(path: Path) -> Iterator[tuple[io.BufferedIOBase, io.BufferedIOBase]]:
    """The file as it is stored, and as its name says to unpack it. Errors in reading become FatalError."""
    try:
        with io.BufferedReader(io.FileIO(path)) as stored:
            unpack = _UNPACKERS.get(path.suffix.lower())
            if unpack and not stored.peek(1):
                raise EOFError
            yield stored, unpack(stored) if unpack else stored
    except EOFError:
        raise FatalError(f"{path} is truncated") from None
    except DAMAGE:
        raise FatalError(f"{path} is damaged, or is not a {path.suffix} file") from None
    except OSError as error:
        raise FatalError(f"cannot read {path}: {error.strerror}") from None
