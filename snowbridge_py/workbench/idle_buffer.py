"""`buffer`: reads or empties a buffer that no daemon holds. Unlike the daemon, reading repairs and upgrades nothing."""

import contextlib
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from snowbridge_py.engine.buffer.clean_copy import remove_clean_copy
from snowbridge_py.engine.buffer.database import DAMAGED_FOLDER, FILE_NAME, connect, is_damage, readable_rows
from snowbridge_py.engine.buffer.parts import parts_in
from snowbridge_py.engine.buffer.rows import OpenRow, Row
from snowbridge_py.engine.buffer.stored_messages import checked_group
from snowbridge_py.plugin import FatalError, Messages

_LOG_PAGES = 256


@dataclass
class BufferContents:
    messages: int = 0
    bytes: int = 0
    oldest_ns: int | None = None
    newest_ns: int | None = None
    # The source kept only the start of these messages, which are on their way to the failure target.
    too_large: int = 0
    unreadable: int = 0

    def add(self, messages: Messages) -> None:
        self.messages += len(messages)
        self.bytes += sum(messages.sizes)
        times = [*messages.read_ns, *filter(None, [self.oldest_ns, self.newest_ns])]
        self.oldest_ns, self.newest_ns = min(times), max(times)


class IdleBuffer:
    """It holds the lock of every part, so no daemon starts on the folder meanwhile. Its methods raise FatalError."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.contents = folder, BufferContents()
        self._parts: dict[Path, sqlite3.Connection] = {}
        with self._explained():
            for place in parts_in(folder).values():
                file = place / FILE_NAME
                self._parts[place] = connect(file, _LOG_PAGES, sets_layout=not file.stat().st_size)
            if not self._parts:
                raise FatalError(f"{folder} holds no buffer; name the folder that is the path of a buffer block")
            self.owner: str = next(iter(self._parts.values())).execute("SELECT owner FROM totals").fetchone()[0]

    @property
    def part_count(self) -> int:
        return len(self._parts)

    def damaged_folders(self) -> list[Path]:
        return [place / DAMAGED_FOLDER for place in self._parts if any((place / DAMAGED_FOLDER).glob("*"))]

    def waiting(self) -> Iterator[Messages]:
        """Yields, part by part, the whole messages that a daemon would deliver, and counts them in `contents`."""
        with self._explained():
            for database in self._parts.values():
                yield from self._waiting_in(database)

    def count(self) -> BufferContents:
        for _ in self.waiting():
            pass
        return self.contents

    def drop(self) -> None:
        """The files are emptied and not deleted, since deleting one would give up its lock."""
        with self._explained():
            for place, database in self._parts.items():
                (place / "ballast").unlink(missing_ok=True)  # On a full disk, this makes room for the change.
                remove_clean_copy(place)
                notes = "DELETE FROM notes;" if _has_notes(database) else ""
                totals = "UPDATE totals SET first_id = last_id, messages = 0, bytes = 0;"
                database.executescript(f"BEGIN; DELETE FROM groups; {notes} {totals} COMMIT; VACUUM;")
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        for database in self._parts.values():
            database.close()

    def _waiting_in(self, database: sqlite3.Connection) -> Iterator[Messages]:
        first_id, last_id, unseen = database.execute("SELECT first_id, last_id, messages FROM totals").fetchone()
        notes, damaged = _notes(database), 0
        for row_id, _, _, crc, body in readable_rows(database, first_id, last_id):
            if not (group := checked_group(crc, body)):
                damaged += 1
                continue
            unseen -= len(group.sizes)
            kept: range | list[int] = range(len(group.sizes))
            if note := notes.get(row_id):
                kept, _ = OpenRow(Row(row_id, len(group.sizes), len(body), note)).rest()
            kept = [at for at in kept if at not in group.erased]
            if group.too_large:
                self.contents.too_large += len(kept)
            elif kept:
                self.contents.add(messages := group.messages().only(kept))
                yield messages
        self.contents.unreadable += max(unseen, damaged)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FatalError(f"cannot use {self.folder}: {error.strerror}") from None
        except sqlite3.Error as error:
            if (code := getattr(error, "sqlite_errorcode", 0)) == sqlite3.SQLITE_BUSY:
                raise FatalError(f"a daemon or another command is using {self.folder}; stop it first") from None
            advice = "; a daemon repairs what it can when it starts on the folder" if is_damage(error) else ""
            if code == sqlite3.SQLITE_FULL:
                advice = "; free some space, or delete the whole folder"
            raise FatalError(f"cannot use {self.folder}: {error}{advice}") from None


def _has_notes(database: sqlite3.Connection) -> bool:
    return bool(database.execute("PRAGMA user_version").fetchone()[0] > 1)


def _notes(database: sqlite3.Connection) -> dict[int, str]:
    """A note only spares repeats, so notes that cannot be read count as none."""
    with contextlib.suppress(sqlite3.DatabaseError):
        return dict(database.execute("SELECT id, note FROM notes"))
    return {}
