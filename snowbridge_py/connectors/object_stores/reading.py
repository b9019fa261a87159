"""Lists and reads an archive's objects, through outages of its store."""

import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist_blocking
from snowbridge_py.connectors.object_stores.store import ObjectStore, Readable, StoredObject
from snowbridge_py.plugin import MIB

# Hadoop, Spark, Beam and macOS leave these markers and unfinished files among the data.
# Our own `compact` keeps its lock and journals in `_upkeep`.
NO_DATA = re.compile(r"(^|/)(_temporary/|_upkeep/|\.temp-beam|_SUCCESS$|\.DS_Store$|\.[^/]*\.crc$)|_\$folder\$$")
_KEYS_AT_ONCE = 200
# A download that stayed open would time out while the flow is held, so objects are read by ranges.
_FIRST_RANGE_BYTES, _RANGE_BYTES = MIB, 8 * MIB
_OBJECTS_AHEAD = 16


def data_objects(store: ObjectStore, folder: str = "") -> Iterator[StoredObject]:
    after, listing = "", None

    def next_page() -> list[StoredObject]:
        nonlocal listing
        # A listing that has raised cannot go on, so `listing` stays None until the page is whole.
        going_on, listing = listing or store.objects(folder, after), None
        page = list(islice(going_on, _KEYS_AT_ONCE))
        listing = going_on
        return page

    # At the start, an error that lasts is more likely a wrong address than an outage.
    while page := persist_blocking(next_page, None if after else ATTEMPTS_AT_START):
        after = page[-1].key
        yield from (one for one in page if one.size and not NO_DATA.search(one.key))


def range_reader(store: Readable, stored: StoredObject) -> Callable[[int, int], bytes]:
    """The function takes a start and a length, and gives up after a short outage."""
    return lambda start, length: persist_blocking(partial(store.read, stored, start, length), ATTEMPTS_AT_START)


def with_contents(store: ObjectStore, objects: Iterable[StoredObject]) -> Iterator[tuple[StoredObject, io.RawIOBase]]:
    """The start of each object is fetched ahead, since most of a small object's time is the round trip."""
    threads = ThreadPoolExecutor(_OBJECTS_AHEAD) if "://" in store.url else None
    ahead: deque[tuple[StoredObject, io.RawIOBase]] = deque()
    for stored in objects:
        ahead.append((stored, _Contents(store, stored, threads)))
        if len(ahead) > _OBJECTS_AHEAD:
            yield ahead.popleft()
    while ahead:
        yield ahead.popleft()


class _Contents(io.RawIOBase):
    """Reads one object by ranges. A read raises ServiceError."""

    def __init__(self, store: ObjectStore, stored: StoredObject, threads: ThreadPoolExecutor | None) -> None:
        self._store, self._stored = store, stored
        self._fetched_to = 0
        self._range = io.BytesIO()
        self._first = threads.submit(self._fetch, _FIRST_RANGE_BYTES) if threads else None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._fetched_to

    def readinto(self, buffer: Any) -> int:
        if not (count := self._range.readinto(buffer)) and self._fetched_to < self._stored.size:
            first, self._first = self._first, None
            data = first.result() if first else self._fetch(_RANGE_BYTES)
            self._range = io.BytesIO(data)
            self._fetched_to += len(data)
            count = self._range.readinto(buffer)
        return count

    def _fetch(self, most_bytes: int) -> bytes:
        length = min(most_bytes, self._stored.size - self._fetched_to)
        return persist_blocking(partial(self._store.read, self._stored, self._fetched_to, length))
