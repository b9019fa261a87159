"""The files that a config is made from. A reload compares them, and `--watch` watches them."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

# A path, and for a folder the pattern of the files in it that matter.
Watched = tuple[str, str]
Stamps = dict[Watched, str]


@dataclass
class Inputs:
    stamps: Stamps = field(default_factory=dict)
    # Equal only if what was read is equal.
    contents: list[str] = field(default_factory=list)
    # Of folders and services, whose content is not read. These may differ although nothing has changed.
    guesses: list[str] = field(default_factory=list)


_open_records: ContextVar[tuple[Inputs, ...]] = ContextVar("inputs", default=())


@contextlib.contextmanager
def recording_inputs() -> Iterator[Inputs]:
    token = _open_records.set((*_open_records.get(), inputs := Inputs()))
    try:
        yield inputs
    finally:
        _open_records.reset(token)


def is_recording_inputs() -> bool:
    return bool(_open_records.get())


def depends_on(path: str | Path, pattern: str = "") -> None:
    """Call it before reading, so that a change in between is not missed."""
    if records := _open_records.get():
        content = stamp = _stamp(watched := (str(path), pattern))
        if not pattern and os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        for inputs in records:
            inputs.stamps.setdefault(watched, stamp)
            (inputs.guesses if pattern else inputs.contents).append(content)


def depends_on_a_service() -> None:
    """Nobody can say whether what it serves has changed, so every reload takes it that it has."""
    for inputs in _open_records.get():
        inputs.guesses.append(uuid.uuid4().hex)


def stamps_now(watched: Iterable[Watched]) -> Stamps:
    return {one: _stamp(one) for one in watched}


def _stamp(watched: Watched) -> str:
    """Links are followed, so the swap of a Kubernetes ConfigMap shows as another inode."""
    (path, pattern), marks = watched, []
    with contextlib.suppress(OSError, ValueError):
        for one in sorted(Path(path).glob(pattern)) if pattern else [Path(path)]:
            with contextlib.suppress(OSError):
                status = one.stat()
                marks.append((one.name, status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size))
    return hashlib.sha256(ascii(marks).encode()).hexdigest()
