"""Files of one message a line, read as the `file` source reads them, with line numbers."""

import io
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from snowbridge_py.connectors.files.compression import STDIN, open_stored, unpacked
from snowbridge_py.connectors.files.lines import bare
from snowbridge_py.connectors.object_stores.reading import data_objects, with_contents
from snowbridge_py.connectors.object_stores.settings import Location, StoreSettings
from snowbridge_py.connectors.object_stores.store import ObjectStore, StoredObject
from snowbridge_py.plugin import MIB, FatalError, Message

# A failure record can be several times its message.
MAX_LINE_BYTES = 256 * MIB
# Each message counts for this much beside its data, so that a batch of tiny messages has an end too.
_BYTES_PER_MESSAGE = 256


class LineOfFile(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


def read_lines(paths: Iterable[str], broken: dict[str, str] | None = None) -> Iterator[tuple[LineOfFile, bytes]]:
    """`-` is stdin, and a folder or a URL stands for all its objects. Raises FatalError.

    If `broken` is given, a damaged file's problem is noted there, and the reading goes on with the next file.
    """
    for name, contents in (one for path in paths for one in _files(path)):
        with contents as stored:
            try:
                yield from _lines_of(name, stored)
            except FatalError as error:
                if broken is None:
                    raise
                broken[name] = str(error)


def _lines_of(name: str, stored: io.RawIOBase) -> Iterator[tuple[LineOfFile, bytes]]:
    with unpacked(name, stored) as (file, _):
        for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(raw) > MAX_LINE_BYTES:
                raise FatalError(f"{LineOfFile(name, number)} is longer than {MAX_LINE_BYTES // MIB} MiB")
            if (line := bare(raw.removesuffix(b"\n"))).strip():
                yield LineOfFile(name, number), line


def in_batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    batch, size = [], 0
    for message in messages:
        batch.append(message)
        size += len(message.data) + _BYTES_PER_MESSAGE
        if size >= MIB:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def is_archive(path: str) -> bool:
    return "://" in path or Path(path).is_dir()


def _files(path: str) -> Iterable[tuple[str, AbstractContextManager[io.RawIOBase]]]:
    if not is_archive(path):
        return [(path, open_stored(STDIN if path == "-" else Path(path)))]
    store, objects = _listed(path)
    return ((store.name_of(stored.key), contents) for stored, contents in with_contents(store, objects))


def added_since_it_was_read(url: str) -> list[str]:
    """Raises FatalError."""
    store, objects = _listed(url)
    known = {stored.key for stored in objects}
    return [store.name_of(stored.key) for stored in data_objects(store) if stored.key not in known]


@cache
def _listed(url: str) -> tuple[ObjectStore, list[StoredObject]]:
    """A folder is listed only once, since `replay` reads it several times while a daemon may be adding to it."""
    try:
        settings = StoreSettings(url=Location.from_text(url))
    except ValueError as error:
        raise FatalError(f"{url}: {error}") from None
    if any(settings.check()):
        raise FatalError(f"set the environment variable AWS_REGION to the region of {url}")
    return (store := settings.store(settings.url)), list(data_objects(store))


class SameCause:
    """Counts the lines that have one cause, and remembers the first of them."""

    def __init__(self, first: LineOfFile, example: str = "") -> None:
        self.first, self.example, self.count = first, example, 0
