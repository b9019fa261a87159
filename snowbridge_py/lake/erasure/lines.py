"""Finds people's messages in a file of lines, and writes it again without them."""

import contextlib
import gzip
import io
from collections.abc import Callable, Iterator
from typing import Any

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.files.compression import DAMAGE, unpacked, zstd
from snowbridge_py.lake.erasure.job import FileCounts
from snowbridge_py.lake.fetching import RANGE_BYTES, Ranges
from snowbridge_py.lake.growing_file import GrowingFile
from snowbridge_py.lake.names import EXTENSIONS_OF_LINES, LINES_NAME
from snowbridge_py.plugin import MIB, FatalError, Findings, People

_COMPRESSIONS = {extension: name for name, extension in EXTENSIONS_OF_LINES.items()}
_UNPACKERS: dict[str, Callable[[Any], Any]] = {"gzip": gzip.open, "zstd": zstd.open, "none": contextlib.nullcontext}
_LONGEST_LINE_BYTES = 256 * MIB


class StoredLines:
    """Its methods raise FatalError. Errors name no folder, since a folder may hold an event's values."""

    def __init__(self, key: str, size: int, read: Callable[[int, int], bytes]) -> None:
        self._key, self._name, self._size, self._read = key, key.rpartition("/")[2], size, read
        # A message of ours may start like a packed file, so our own files are known by their names.
        self._compression = _COMPRESSIONS[ours["extension"]] if (ours := LINES_NAME.fullmatch(key)) else None

    def tally(self, people: People) -> FileCounts:
        counts = Findings()
        for line in self._lines():
            counts.sift(people, line)
        return FileCounts(counts.total, counts.matches, counts.unreadable)

    def without(self, people: People) -> bytes:
        """It is empty if no message is left."""
        rest, is_empty = GrowingFile(self._compression or "none"), True
        for line in self._lines():
            if (kept := Findings().sift(people, line)) is None:
                continue
            if b"\n" in kept:
                raise FatalError(f"{self._name} has a shared message whose other events would not fit on one line")
            rest.add(kept + b"\n")
            is_empty = False
        return b"" if is_empty else rest.finish()

    def _lines(self) -> Iterator[bytes]:
        try:
            with self._opened() as content:
                while line := content.readline(_LONGEST_LINE_BYTES):
                    if len(line) == _LONGEST_LINE_BYTES:
                        raise FatalError(f"{self._name} has a line of over {_LONGEST_LINE_BYTES // MIB} MiB")
                    yield line.removesuffix(b"\n")
        except (*DAMAGE, EOFError):
            raise FatalError(f"{self._name} is damaged") from None
        except ServiceError as error:
            raise FatalError(f"{self._name} cannot be read: {str(error).replace(self._key, self._name)}") from None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        ranges = Ranges(self._read, self._size)
        if self._compression:
            with _UNPACKERS[self._compression](io.BufferedReader(ranges, RANGE_BYTES)) as content:
                yield content
        else:
            with unpacked(self._name, ranges) as (content, _):
                yield content
