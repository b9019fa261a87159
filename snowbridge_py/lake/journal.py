"""Replaces files in a plain folder, so that the next run can finish or undo what a crash has left."""

import uuid
from collections.abc import Callable, Mapping

import msgspec

from snowbridge_py.connectors.object_stores.store import ObjectStore, StoredObject
from snowbridge_py.lake.names import UPKEEP_FOLDER
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.versioned import DocumentT, NewerFormatError, Versioned, decode_versioned

FORMAT_VERSION = 1
START_OF_JOURNAL = f"{UPKEEP_FOLDER}/journal-"


class _Journal(Versioned):
    inputs: list[str]
    outputs: list[str] = msgspec.field(default_factory=list)
    has_all_outputs: bool = False


class Replacement:
    """The caller holds the folder's lock, and `confirm_lock` raises if it is lost."""

    def __init__(self, store: ObjectStore, confirm_lock: Callable[[], None], inputs: list[str]) -> None:
        self._store, self._confirm_lock = store, confirm_lock
        self._key, self._journal = f"{START_OF_JOURNAL}{uuid.uuid4()}.json", _Journal(FORMAT_VERSION, inputs)

    def add(self, key: str, data: bytes) -> None:
        self._journal.outputs.append(key)
        self._save()
        self._store.put(key, data)

    def finish(self) -> None:
        self._journal.has_all_outputs = True
        self._save()
        self._delete(self._journal.inputs)

    def undo(self) -> None:
        self._delete(self._journal.outputs)

    def _save(self) -> None:
        self._confirm_lock()
        self._store.put(self._key, msgspec.json.encode(self._journal))

    def _delete(self, keys: list[str]) -> None:
        self._confirm_lock()
        self._store.delete(keys)
        self._store.delete([self._key])


def settle_journals(store: ObjectStore, confirm_lock: Callable[[], None], found: dict[str, StoredObject]) -> None:
    """`found` is the folder's whole listing, and loses what is deleted. Raises FatalError."""
    for key in [key for key in found if key.startswith(START_OF_JOURNAL)]:
        doomed = _left_over(read_journal(store, found[key], _Journal, "some rows may stay doubled"), found)
        confirm_lock()
        store.delete(doomed)
        store.delete([key])
        for one in (*doomed, key):
            found.pop(one, None)


def _left_over(journal: _Journal, found: Mapping[str, StoredObject]) -> list[str]:
    """One side goes only if the other is whole. If neither is, both stay, and a later merge drops the repeats."""
    if journal.has_all_outputs and all(key in found for key in journal.outputs):
        return journal.inputs
    return journal.outputs if all(key in found for key in journal.inputs) else []


def read_journal(store: ObjectStore, stored: StoredObject, kind: type[DocumentT], risk: str) -> DocumentT:
    text, name = store.read(stored, 0, stored.size) if stored.size else b"", store.name_of(stored.key)
    try:
        return decode_versioned(text, kind, FORMAT_VERSION)
    except NewerFormatError as newer:
        raise FatalError(f"the journal {name} {newer}") from None
    except ValueError:
        raise FatalError(f"the journal {name} is damaged; if you delete it, {risk}") from None
