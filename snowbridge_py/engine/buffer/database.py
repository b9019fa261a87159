"""A buffer's SQLite file: making it, opening it, and saving what can be read of a damaged one."""

import contextlib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snowbridge_py import PRODUCT
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.folders import make_folders, sync_folder

# A file gets format 3 only with its first erased message, which an older version would deliver as an empty one.
FORMAT_VERSION = 3
FILE_NAME = "buffer.sqlite"
CLEAN_FILE_NAME = "clean.sqlite"
DAMAGED_FOLDER = "damaged"
PART = re.compile(r"pipeline-([0-9]+)")

_NEW_FILE_NAME = "new.sqlite"
_LEFTOVERS = {"lost+found", "ballast", DAMAGED_FOLDER, _NEW_FILE_NAME, f"{_NEW_FILE_NAME}-wal", f"{FILE_NAME}-wal"}
_LEFTOVERS |= {CLEAN_FILE_NAME, f"{CLEAN_FILE_NAME}-wal"}
PAGE_BYTES = 16384
# These pragmas are ignored once WAL is on.
_LAYOUT = (f"page_size={PAGE_BYTES}", "auto_vacuum=INCREMENTAL")
# A commit is synced only with FULL, and with fullfsync on macOS.
_PRAGMAS = (
    "locking_mode=EXCLUSIVE",
    "journal_mode=WAL",
    "synchronous=FULL",
    "fullfsync=ON",
    "secure_delete=OFF",
    "temp_store=MEMORY",
)
# The totals spare the start a pass over all rows, and ids must not start again when the table is empty.
_TABLES = """
    BEGIN;
    CREATE TABLE groups (id INTEGER PRIMARY KEY, read_ns INTEGER, messages INTEGER, crc INTEGER, body BLOB);
    CREATE TABLE totals (owner TEXT, first_id INTEGER, last_id INTEGER, messages INTEGER, bytes INTEGER);
    INSERT INTO totals VALUES ('', 0, 0, 0, 0);
    PRAGMA user_version=1;
    COMMIT;
"""
# Notes have their own table, so that a note can change without its row being written again.
_NOTES = """
    BEGIN;
    CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, note TEXT);
    PRAGMA user_version=2;
    COMMIT;
"""


def connect(path: Path, log_pages: int, *, sets_layout: bool = True) -> sqlite3.Connection:
    """Raises FatalError and sqlite3.Error. Setting the layout is a write, which a full disk can refuse."""
    database = sqlite3.connect(path, timeout=0, isolation_level=None)
    # Without this pragma, a file that has lost its end could not be read at all.
    database.execute("PRAGMA writable_schema=ON")
    of_the_log = f"wal_autocheckpoint={log_pages}", f"journal_size_limit={2 * log_pages * PAGE_BYTES}"
    for pragma in (*(_LAYOUT if sets_layout else ()), *_PRAGMAS, *of_the_log):
        database.execute(f"PRAGMA {pragma}")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise FatalError(f"{path.parent} has format {version}, which needs a newer {PRODUCT}")
    if not version:
        database.executescript(_TABLES + _NOTES)
    return database


def upgrade(database: sqlite3.Connection) -> None:
    """The upgrade stands apart from `connect`, since a damaged file may need its repair first."""
    if database.execute("PRAGMA user_version").fetchone()[0] == 1:
        with database:
            database.executescript(_NOTES)


def copy_version(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    if old.execute("PRAGMA user_version").fetchone()[0] == FORMAT_VERSION:
        new.execute(f"PRAGMA user_version={FORMAT_VERSION}")


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT


def rebuilt(
    old: sqlite3.Connection, folder: Path, owner: str, first_id: int, last_id: int, log_pages: int
) -> sqlite3.Connection:
    """Make a new file of the readable rows, with their ids but no notes. The old file is kept as damaged."""
    make_folders(folder, 0o700)
    for leftover in folder.glob(f"{_NEW_FILE_NAME}*"):
        leftover.unlink()
    with contextlib.closing(connect(folder / _NEW_FILE_NAME, log_pages)) as new:
        for row in readable_rows(old, first_id, last_id):
            new.execute("INSERT OR IGNORE INTO groups VALUES (?, ?, ?, ?, ?)", row)
        sums = "(SELECT coalesce(sum(messages), 0), coalesce(sum(length(body)), 0) FROM groups)"
        new.execute(
            f"UPDATE totals SET owner = ?, first_id = ?, last_id = ?, (messages, bytes) = {sums}",
            [owner, first_id, last_id],
        )
        copy_version(old, new)
        # Closing the file would not report a disk that is too full for the checkpoint.
        new.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if (path := folder / FILE_NAME).exists():
        (folder / DAMAGED_FOLDER).mkdir(exist_ok=True)
        os.link(path, folder / DAMAGED_FOLDER / f"{time.time_ns()}-{FILE_NAME}")
    old.close()
    (folder / f"{FILE_NAME}-wal").unlink(missing_ok=True)
    (folder / _NEW_FILE_NAME).replace(path)
    sync_folder(folder)
    return connect(path, log_pages)


def readable_rows(database: sqlite3.Connection, row_id: int, last_id: int) -> Iterator[Any]:
    while row_id <= last_id:
        try:
            row = database.execute("SELECT * FROM groups WHERE id >= ? ORDER BY id LIMIT 1", [row_id]).fetchone()
            if not row:
                return
            yield row
            row_id = max(row_id, row[0]) + 1
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            row_id += 1


def make_private(folder: Path) -> None:
    """Make the folder private, since a buffer's files hold messages unmasked."""
    make_folders(folder, 0o700)
    refuse_other_files(folder)
    if folder.stat().st_mode & 0o077:
        with _as_owner_of(folder):
            folder.chmod(0o700)


def check_folder(folder: Path) -> None:
    """Raises FatalError if a start would refuse the folder. It opens no file, since that would lock out a daemon."""
    refuse_other_files(folder)
    if (found := folder.stat()).st_mode & 0o077:
        with _as_owner_of(folder):  # Setting the times needs the same right as setting the mode.
            os.utime(folder, ns=(found.st_atime_ns, found.st_mtime_ns))


@contextlib.contextmanager
def _as_owner_of(folder: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        advice = "name a new folder inside it, or give it to the daemon's user"
        raise FatalError(f"{folder} cannot be made private, since another user owns it; {advice}") from None


def refuse_other_files(folder: Path) -> None:
    names = [name for name in os.listdir(folder) if not PART.fullmatch(name)]
    if FILE_NAME not in names and set(names) - _LEFTOVERS:
        raise FatalError(f"{folder} holds other files; name a new or empty folder")
