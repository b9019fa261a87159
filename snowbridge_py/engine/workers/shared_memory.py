"""Memory shared with one worker. Data is copied twice on its way through here, but four times through a pipe."""

import mmap
import os
from collections.abc import Iterable

from snowbridge_py.engine.workers.frames import Encode, Output, Request
from snowbridge_py.support.progress import PROGRESS_BYTES

# The memory holds a few batches. Pages that are never touched cost nothing.
_BYTES = 8 * 1024 * 1024


def new_shared_file() -> int:
    if hasattr(os, "memfd_create"):  # A memfd needs no writable folder, but some builds of Python lack the call.
        descriptor = os.memfd_create("snowbridge-batches")
    else:
        import tempfile

        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, _BYTES)
    return descriptor


class SharedMemory:
    """The memory holds the worker's progress and the lines of one frame. The two processes take turns with it."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _BYTES)
        self.progress = memoryview(self._memory)[:PROGRESS_BYTES].cast("q")

    def put(self, holders: Iterable[Request | Encode | Output]) -> None:
        """Move the holders' lines into the memory. Lines that do not fit stay, and so go through the pipe."""
        self._memory.seek(PROGRESS_BYTES)
        for holder in holders:
            if len(holder.lines) <= _BYTES - self._memory.tell():
                self._memory.write(holder.lines)
                holder.lines = b""

    def take(self, holders: Iterable[Request | Encode | Output]) -> None:
        self._memory.seek(PROGRESS_BYTES)
        for holder in holders:
            holder.lines = holder.lines or self._memory.read(sum(holder.sizes) + len(holder.sizes))
