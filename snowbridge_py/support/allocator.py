"""Tells glibc when to keep freed memory, and when to give it back to the kernel."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """By default it gives a batch's memory back as soon as it is freed, and then faults it in again for the next."""
    _call("mallopt", _M_TRIM_THRESHOLD, 64 * 1024 * 1024)
    _call("mallopt", _M_MMAP_THRESHOLD, 8 * 1024 * 1024)


def give_back_freed_memory() -> None:
    """For after a large job, since each thread's heap would stay at its own peak."""
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
