"""The lock of a file to which roles and replicas append, and which `erase` may replace."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def is_device(path: Path) -> bool:
    """The name decides too, since /dev/stdout is another file in each process."""
    return path.is_char_device() or path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd"))


def is_regular(file: IO[bytes]) -> bool:
    return stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def has_the_name(file: IO[bytes], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def locked_for_appending(path: Path, mode: int) -> Iterator[IO[bytes]]:
    """Make the file if need be. It may be replaced while this waits for the lock, so the name is checked afterwards."""
    while True:
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if is_regular(file):
                fcntl.flock(file, fcntl.LOCK_EX)
            if not is_regular(file) or has_the_name(file, path):
                yield file
                return
