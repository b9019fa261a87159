"""Erases people from a file of lines while daemons append to it. They wait only while its last lines are copied."""

import contextlib
import fcntl
import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from snowbridge_py.connectors.files.appended import has_the_name, locked_for_appending
from snowbridge_py.plugin import MIB, FatalError, Findings, People
from snowbridge_py.support.folders import copy_access, sync_folder

_MOST_BYTES_UNDER_THE_LOCK = 4 * MIB
# Writers that are faster than the copy must wait in the end.
_MOST_ROUNDS = 10


def search_file(path: Path, people: People, findings: Findings) -> None:
    """Raises FatalError."""
    with _errors_named(path):
        if _copy_of(path).exists():
            findings.remarks.append(f"a run that was killed has left {_copy_of(path)}, which erasing removes")
        if rotated := sorted(path.parent.glob(f"{glob.escape(path.name)}[.-][0-9]*")):
            findings.undone.append(f"rotated files such as {rotated[0]} are not searched; delete or move them")
        matches_before = findings.matches
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            for line in _lines(file, _size_between_writes(file)):
                _sifted(line, people, findings)
        findings.files += findings.matches > matches_before


def erase_from_file(path: Path, people: People, findings: Findings) -> None:
    """Raises FatalError. A kill leaves the old file or the new one, and perhaps a copy that the next run removes."""
    # The matcher must have seen all parts of a failure record before it judges the first.
    search_file(path, people, found := Findings())
    findings.undone += found.undone
    with _errors_named(path):
        if not (found.matches or _copy_of(path).exists()):
            findings.total, findings.unreadable = findings.total + found.total, findings.unreadable + found.unreadable
            return
        # The lock on the copy makes two erasures take turns.
        with locked_for_appending(_copy_of(path), 0o600) as copy:
            try:
                copy.truncate(0)
                if path.exists():
                    _rewrite(path, copy, people, findings)
            finally:
                if has_the_name(copy, _copy_of(path)):
                    _copy_of(path).unlink()
        findings.files += bool(found.matches)


def _rewrite(path: Path, copy: IO[bytes], people: People, findings: Findings) -> None:
    with path.open("rb") as file:
        start = os.pread(file.fileno(), MIB, 0)

        def copy_up_to(size: int) -> None:
            copy.writelines(_sifted(line, people, findings) for line in _lines(file, size))
            copy.flush()
            os.fsync(copy.fileno())

        for _ in range(_MOST_ROUNDS):
            if (size := _size_between_writes(file)) - file.tell() <= _MOST_BYTES_UNDER_THE_LOCK:
                break
            copy_up_to(size)
        fcntl.flock(file, fcntl.LOCK_EX)
        copy_up_to((status := os.fstat(file.fileno())).st_size)
        was_emptied = file.tell() != status.st_size or os.pread(file.fileno(), len(start), 0) != start
        if was_emptied or not has_the_name(file, path):
            raise FatalError(f"{path} was rotated meanwhile; run this again")
        if status.st_nlink > 1:
            findings.undone.append(f"{path} has other hard links, which keep what it held; delete them")
        copy_access(status, _copy_of(path))
        _copy_of(path).replace(path)
        # Writers wait for the lock on the copy, so none is acknowledged before the new name is durable.
        sync_folder(path.parent)


def _copy_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.erasing")


def _size_between_writes(file: IO[bytes]) -> int:
    fcntl.flock(file, fcntl.LOCK_SH)
    size = os.fstat(file.fileno()).st_size
    fcntl.flock(file, fcntl.LOCK_UN)
    return size


def _lines(file: IO[bytes], end: int) -> Iterator[bytes]:
    left = end - file.tell()
    while left > 0 and (line := file.readline(left)):
        left -= len(line)
        yield line


def _sifted(line: bytes, people: People, findings: Findings) -> bytes:
    """Return what is left of the line, with its line break."""
    if not (data := line.removesuffix(b"\n")):
        return line
    rest = findings.sift(people, data)
    return b"" if rest is None else rest + line[len(data) :]


@contextlib.contextmanager
def _errors_named(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FatalError(f"cannot read or replace {path}: {error.strerror}") from None
