"""Memory shared with one worker. Data on it is copied twice, where a frame in a pipe is copied four times."""

import mmap
import os
from typing import Any

# A few batches' worth. Pages that are never touched cost nothing.
_BYTES = 8 * 1024 * 1024

# Bytes, or None. In a frame, a number stands for data of that length on the shelf.
Stowed = list[Any]


def new_shelf_file() -> int:
    if hasattr(os, "memfd_create"):  # it needs no writable folder, but some builds of Python lack it
        descriptor = os.memfd_create("snowbridge-shelf")
    else:
        import tempfile

        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, _BYTES)
    return descriptor


class Shelf:
    """It holds one list at a time. The two sides take turns, as their frames do."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _BYTES)
        self.close = self._memory.close

    def put(self, items: Stowed) -> Stowed:
        """If they do not fit, they stay in the list, and so go through the pipe."""
        self._memory.seek(0)
        write = self._memory.write
        try:
            return [item and write(item) for item in items]
        except ValueError:
            return items

    def take(self, items: Stowed) -> Stowed:
        self._memory.seek(0)
        read = self._memory.read
        return [read(item) if type(item) is int else item for item in items]
