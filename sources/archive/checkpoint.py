"""Which objects a backfill has finished, and how far it is in the others.

"The last key done" would skip a new key that sorts before it, so the checkpoint holds 8 bytes for each finished object.
They go to files that never change, and so the file that is written each second stays small.

Each shard writes a folder of its own. It also reads the folders that other counts of shards have left, and never
changes them, so no pipeline has to wait for another when the count changes.
"""

import math
import re
import struct
from array import array
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, chain, takewhile
from typing import NamedTuple

import msgspec

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ignoring, persist_blocking
from snowbridge_py.connectors.object_stores.store import MISSING, ObjectStore, StoredObject
from snowbridge_py.plugin import MIB, FatalError
from snowbridge_py.support.digest_set import DigestSet
from snowbridge_py.support.versioned import NewerFormatError, Versioned, decode_versioned

from .identity import id_of, id_without_version

FORMAT_VERSION = 2
_IDS_IN_A_FILE = 2000
_MOST_BYTES_OF_NOTES = MIB
_READS_AT_ONCE = 16
_STATE_KEY = re.compile(r"(shard-([0-9]+)-of-([1-9][0-9]*))/state\.json")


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
    # Ids without a version were stored until this time. A state that lacks the time has only such ids.
    unversioned_until: float | None = None


def _state_key(folder: str) -> str:
    return f"{folder}/state.json"


def _done_key(folder: str, number: int) -> str:
    return f"{folder}/done-{number:06}"


def _within_limit(notes: dict[int, str]) -> dict[int, str]:
    """The latest notes are kept, since the earliest may be of objects that are gone."""
    latest_first = list(reversed(notes.items()))
    sizes = accumulate(len(note) for _, note in latest_first)
    kept = [pair for pair, size in zip(latest_first, sizes, strict=True) if pair[1] and size <= _MOST_BYTES_OF_NOTES]
    return dict(reversed(kept))


class BackfillCheckpoint:
    """The constructor and `save` block, and raise FatalError."""

    def __init__(self, store: ObjectStore, shard: tuple[int, int], url: str) -> None:
        self._store, self._shard, self._url = store, shard, url
        self._folder = "shard-{}-of-{}".format(*shard)
        persist_blocking(store.prepare_for_writing, ATTEMPTS_AT_START)
        found = persist_blocking(self._list, ATTEMPTS_AT_START)
        loaded = {folder: self._load(folder, found) for folder in self._folders_with_our_objects(found)}
        self._done_before = DigestSet(chain.from_iterable(done for _, done in loaded.values()))
        states = {folder: state for folder, (state, _) in loaded.items()}
        self._unversioned_until = max((state.unversioned_until or 0 for state in states.values()), default=0)
        self._begun_before: dict[int, list[Begun]] = {}
        for state in states.values():
            for identity in {*state.lines, *state.notes}:
                begun = Begun(state.lines.get(identity, 0), state.notes.get(identity, ""))
                self._begun_before.setdefault(identity, []).append(begun)
        self._state = states.get(self._folder) or _State(FORMAT_VERSION, url, unversioned_until=0)

    def begun_before(self, stored: StoredObject) -> list[Begun]:
        """Each folder may know a part of the object's progress."""
        return [begun for identity in self._ids_of(stored) for begun in self._begun_before.get(identity, [])]

    def was_done(self, stored: StoredObject) -> bool:
        return any(identity in self._done_before for identity in self._ids_of(stored))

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
            ids = struct.pack(f"!{len(state.done)}Q", *state.done)
            self._store.put(_done_key(self._folder, state.done_files), ids)
            state.done_files, state.done = state.done_files + 1, []
        self._store.put(_state_key(self._folder), msgspec.json.encode(state))

    def _ids_of(self, stored: StoredObject) -> list[int]:
        """An id without a version cannot stand for an object that has changed since such ids were stored."""
        if stored.modified <= self._unversioned_until:
            return [id_without_version(stored), id_of(stored)]
        return [id_of(stored)]

    def _list(self) -> dict[str, StoredObject]:
        """The checkpoint's folder may hold much else, even the archive."""
        with ignoring(MISSING):
            ours = takewhile(lambda one: one.key.startswith("shard-"), self._store.objects(after="shard-"))
            return {one.key: one for one in ours}
        return {}

    def _folders_with_our_objects(self, keys: Iterable[str]) -> list[str]:
        """A hash can leave both shards' indexes as remainders only if they agree modulo the counts' common divisor."""
        index, count = self._shard
        states = filter(None, map(_STATE_KEY.fullmatch, keys))
        return [state[1] for state in states if (int(state[2]) - index) % math.gcd(int(state[3]), count) == 0]

    def _load(self, folder: str, found: dict[str, StoredObject]) -> tuple[_State, Iterable[int]]:
        """Returns the folder's state in today's format, and all its finished objects."""
        name, stored = self._store.name_of(folder), found[_state_key(folder)]
        try:
            state = decode_versioned(self._whole(stored), _State, FORMAT_VERSION)
            if state.url != self._url:
                raise FatalError(f"the checkpoint {name} is for {state.url}; name another for {self._url}")
            files = [found[_done_key(folder, number)] for number in range(state.done_files)]
            done = array("Q", state.done)
            with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
                for data in threads.map(self._whole, files):
                    done.extend(one for (one,) in struct.iter_unpack("!Q", data))
        except NewerFormatError as newer:
            raise FatalError(f"the checkpoint {name} {newer}") from None
        except (ValueError, LookupError, OverflowError, struct.error):
            raise FatalError(f"the checkpoint {name} is damaged; delete it to read its objects again") from None
        state.format = FORMAT_VERSION
        if state.unversioned_until is None:
            state.unversioned_until = stored.modified
        return state, done

    def _whole(self, stored: StoredObject) -> bytes:
        if not stored.size:
            return b""
        return persist_blocking(lambda: self._store.read(stored, 0, stored.size), ATTEMPTS_AT_START)
