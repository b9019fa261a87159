"""Erases people from one part of a buffer, whether a daemon has it open or not."""

import sqlite3
from collections.abc import Iterator

from snowbridge_py.engine.buffer.database import DAMAGED_FOLDER
from snowbridge_py.engine.buffer.store import BufferStore
from snowbridge_py.plugin import MIB, FatalError, Findings, People

_BYTES_AT_ONCE = MIB // 4


def sifting_steps(store: BufferStore, people: People, findings: Findings, *, erases: bool) -> Iterator[bool]:
    """Yield True after each short step, so that a daemon can use the store in between. Problems go to `findings`."""
    try:
        yield from _sift_rows(store, people, findings, erases)
        # Even without a match, free pages and the log may hold the people's messages that were delivered.
        if erases:
            yield from store.renew()
        if any((damaged := store.folder / DAMAGED_FOLDER).glob("*")):
            findings.undone.append(f"{damaged} holds damaged data, which cannot be searched; delete that folder")
    except (sqlite3.Error, OSError, FatalError) as error:
        findings.undone.append(f"cannot finish {store.folder}: {getattr(error, 'strerror', None) or error}")


def _sift_rows(store: BufferStore, people: People, findings: Findings, erases: bool) -> Iterator[bool]:
    done_id, last_id, matches_before = 0, store.totals.last_id, findings.matches
    while done_id < last_id and (rows := store.read(done_id, _BYTES_AT_ONCE, sets_damage_aside=False)):
        changed = {}
        for row, group in rows:
            if not group:
                findings.unreadable += max(row.messages, 1)
            elif rest := group.sifted(people, findings):
                changed[row.id] = rest
        if erases and changed:
            store.replace(changed)
        done_id = rows[-1][0].id
        yield True
    findings.files += findings.matches > matches_before
