"""Which objects a backfill has finished, and how far it is in the others.

"The last key done" would skip a new key that sorts before it, so the checkpoint holds 8 bytes for each finished object.
They go to files that never change, and so the file that is written each second stays small.
"""

import hashlib
import struct
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

import msgspec

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ignoring, persist_blocking
from snowbridge_py.connectors.object_stores.store import MISSING, ObjectStore, StoredObject
from snowbridge_py.plugin import MIB, FatalError
from snowbridge_py.support.digest_set import DigestSet
from snowbridge_py.support.versioned import NewerFormatError, Versioned, decode_versioned

FORMAT_VERSION = 2
_IDS_IN_A_FILE = 2000
_MOST_BYTES_OF_NOTES = MIB


class Begun(NamedTuple):
    """How many of an object's first lines are written, and the note of what each route has finished after them."""

    lines: int
    note: str


class _State(Versioned):
    url: str
    done_files: int = 0
    done: list[int] = msgspec.field(default_factory=list)
    # Each object that is begun has the count of its first lines that are written.
    lines: dict[int, int] = msgspec.field(default_factory=dict)
    notes: dict[int, str] = msgspec.field(default_factory=dict)  # A checkpoint of format 1 has no notes.


def id_of(stored: StoredObject) -> int:
    """An object whose size has changed counts as a new one."""
    text = f"{stored.size} {stored.key}".encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


def _within_limit(notes: dict[int, str]) -> dict[int, str]:
    """The latest notes are kept, since the earliest may be of objects that are gone."""
    latest_first = list(reversed(notes.items()))
    sizes = accumulate(len(note) for _, note in latest_first)
    kept = [pair for pair, size in zip(latest_first, sizes, strict=True) if pair[1] and size <= _MOST_BYTES_OF_NOTES]
    return dict(reversed(kept))


class BackfillCheckpoint:
    """The constructor and `save` block, and raise FatalError."""

    def __init__(self, store: ObjectStore, folder: str, url: str) -> None:
        self._store, self._folder = store, folder
        self._state = _State(FORMAT_VERSION, url)
        self._done_before = DigestSet()
        persist_blocking(store.prepare_for_writing, ATTEMPTS_AT_START)
        persist_blocking(self._load, ATTEMPTS_AT_START)
        self._state.format = FORMAT_VERSION
        self._lines_before, self._notes_before = dict(self._state.lines), dict(self._state.notes)

    def begun_before(self, identity: int) -> Begun:
        return Begun(self._lines_before.get(identity, 0), self._notes_before.get(identity, ""))

    def was_done(self, identity: int) -> bool:
        return identity in self._done_before

    def save(self, done: list[int], begun: Mapping[int, Begun]) -> None:
        """Adds progress and stores it. Progress that a failed call could not store is stored by the next call."""
        state = self._state
        state.done += done
        state.lines |= {identity: one.lines for identity, one in begun.items() if one.lines}
        state.notes |= {identity: one.note for identity, one in begun.items()}
        for identity in done:
            state.lines.pop(identity, None)
            state.notes.pop(identity, None)
        state.notes = _within_limit(state.notes)
        if len(state.done) >= _IDS_IN_A_FILE:
            self._store.put(self._key(state.done_files), struct.pack(f"!{len(state.done)}Q", *state.done))
            state.done_files, state.done = state.done_files + 1, []
        self._store.put(self._key(), msgspec.json.encode(state))

    def _key(self, done_file: int | None = None) -> str:
        return f"{self._folder}/{'state.json' if done_file is None else f'done-{done_file:06}'}"

    def _load(self) -> None:
        found: dict[str, StoredObject] = {}
        with ignoring(MISSING):
            found = {one.key: one for one in self._store.objects(self._folder)}
        if self._key() not in found:
            return
        name, url = self._store.name_of(self._folder), self._state.url
        try:
            state = decode_versioned(self._whole(found[self._key()]), _State, FORMAT_VERSION)
            if state.url != url:
                raise FatalError(f"the checkpoint {name} is for {state.url}; name another for {url}")
            self._done_before = DigestSet(self._ids_done(state, found))
        except NewerFormatError as newer:
            raise FatalError(f"the checkpoint {name} {newer}") from None
        except (ValueError, LookupError, OverflowError, struct.error):
            raise FatalError(f"the checkpoint {name} is damaged; delete it to read everything again") from None
        self._state = state

    def _ids_done(self, state: _State, found: dict[str, StoredObject]) -> Iterator[int]:
        for number in range(state.done_files):
            yield from (one for (one,) in struct.iter_unpack("!Q", self._whole(found[self._key(number)])))
        yield from state.done

    def _whole(self, stored: StoredObject) -> bytes:
        return self._store.read(stored, 0, stored.size) if stored.size else b""
