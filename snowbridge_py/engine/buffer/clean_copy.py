"""Copies a buffer's rows into a new file, which has nothing of the rows that were deleted or replaced.

SQLite leaves those in free pages, in the unused ends of pages and in its log. VACUUM would clear them too, but it needs
memory for the whole backlog and stops the buffer until it is done.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

from snowbridge_py.engine.buffer.database import CLEAN_FILE_NAME, FILE_NAME, connect, copy_version
from snowbridge_py.plugin import MIB
from snowbridge_py.support.folders import copy_access

# This is more than one commit can add, so the copy catches up with a buffer that is being written.
_BYTES_AT_ONCE = 16 * MIB


def remove_clean_copy(folder: Path) -> None:
    for leftover in folder.glob(f"{CLEAN_FILE_NAME}*"):
        leftover.unlink()


class CleanCopy:
    """While it is made, the old file may only gain rows at its end, and lose the rows that are put in `deleted`."""

    def __init__(self, old: sqlite3.Connection, folder: Path, log_pages: int) -> None:
        remove_clean_copy(folder)
        self._old, self._folder, self._new = old, folder, connect(folder / CLEAN_FILE_NAME, log_pages)
        self._copied_id = 0
        self.deleted: list[int] = []

    def catch_up(self) -> bool:
        """Copy some rows, and return whether the copy now has all."""
        query, size = "SELECT * FROM groups WHERE id > ? ORDER BY id", 0
        self._new.execute("BEGIN")
        with self._new, contextlib.closing(self._old.execute(query, [self._copied_id])) as rows:
            self._new.executemany("DELETE FROM groups WHERE id = ?", [[row_id] for row_id in self.deleted])
            self.deleted.clear()
            for row in rows:
                self._new.execute("INSERT INTO groups VALUES (?, ?, ?, ?, ?)", row)
                self._copied_id = row[0]
                if (size := size + len(row[-1] or b"")) >= _BYTES_AT_ONCE:
                    return False
        return True

    def take_the_old_name(self) -> None:
        """The copy must have all rows. Afterwards, the caller must close the old file and open the new one."""
        old, new, path = self._old, self._new, self._folder / FILE_NAME
        new.execute("BEGIN")
        with new:
            new.executemany("INSERT INTO notes VALUES (?, ?)", old.execute("SELECT * FROM notes"))
            new.execute("DELETE FROM totals")
            new.executemany("INSERT INTO totals VALUES (?, ?, ?, ?, ?)", old.execute("SELECT * FROM totals"))
            copy_version(old, new)
        for database in (new, old):
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        new.close()
        # If a power cut brought the old log back, SQLite would apply it to the new file.
        with contextlib.suppress(FileNotFoundError), open(f"{path}-wal", "rb") as log:
            os.fsync(log.fileno())
        copy_access(path.stat(), self._folder / CLEAN_FILE_NAME)
        (self._folder / CLEAN_FILE_NAME).replace(path)

    def close(self) -> None:
        self._new.close()
        remove_clean_copy(self._folder)
