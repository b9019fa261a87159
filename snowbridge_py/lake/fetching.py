"""Fetches stored files by ranges, and several at a time. Archives of lines use this too, so it needs no Arrow."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from snowbridge_py.plugin import MIB

Item = TypeVar("Item")
Result = TypeVar("Result")

RANGE_BYTES = 8 * MIB
_FILES_AHEAD = 8


class Ranges(io.RawIOBase):
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        data = self._read(self._position, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but a few items ahead, since most of a small file's time is the round trip."""
    with ThreadPoolExecutor(_FILES_AHEAD) as threads:
        begun: deque[Future[Result]] = deque()
        for item in items:
            begun.append(threads.submit(work, item))
            if len(begun) > _FILES_AHEAD:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
