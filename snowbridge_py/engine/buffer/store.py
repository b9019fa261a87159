"""A buffer's folder and its SQLite file. It blocks, and one thread owns it.

A row is a group of messages, since `sqlite3` gives up the GIL for every row and can wait long to get it back.
"""

import contextlib
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from snowbridge_py import PRODUCT
from snowbridge_py.engine.buffer.groups import Group, decode_group, encode_group
from snowbridge_py.plugin import MIB, FatalError

FORMAT_VERSION = 1
FILE_NAME = "buffer.sqlite"

_DAMAGED_FOLDER = "damaged"
_PAGE_BYTES = 16384
# In this order: the first two are ignored once WAL is on. A commit is synced only with FULL, and fullfsync on macOS.
_PRAGMAS = (
    f"page_size={_PAGE_BYTES}",
    "auto_vacuum=INCREMENTAL",
    "locking_mode=EXCLUSIVE",
    "journal_mode=WAL",
    "synchronous=FULL",
    "fullfsync=ON",
    "secure_delete=OFF",
    f"journal_size_limit={8 * MIB}",
    f"wal_autocheckpoint={4 * MIB // _PAGE_BYTES}",
    "temp_store=MEMORY",
)
# The totals spare the start a pass over all rows, and ids must not start again when the table is empty.
_TABLES = f"""
    BEGIN;
    CREATE TABLE groups (id INTEGER PRIMARY KEY, read_ns INTEGER, messages INTEGER, crc INTEGER, body BLOB);
    CREATE TABLE totals (owner TEXT, last_id INTEGER, messages INTEGER, bytes INTEGER);
    INSERT INTO totals VALUES ('', 0, 0, 0);
    PRAGMA user_version={FORMAT_VERSION};
    COMMIT;
"""
_ROWS = "SELECT id, messages, crc, CAST(body AS BLOB) FROM groups"
# On a disk that is quite full, not even a delete works.
_MOST_RESERVE_BYTES, _RESERVE_SHARE = 128 * MIB, 0.1
_BALLAST_BYTES = 12 * MIB
_SPARE_PAGES, _PAGES_AT_ONCE = 16 * MIB // _PAGE_BYTES, 4 * MIB // _PAGE_BYTES


class Row(NamedTuple):
    id: int
    messages: int
    bytes: int


class Totals(NamedTuple):
    last_id: int = 0
    messages: int = 0
    bytes: int = 0


class Store:
    """Its methods raise sqlite3.Error or OSError, and then have changed nothing."""

    def __init__(self, folder: Path, owner: str) -> None:
        """Raises FatalError. `owner` names the buffer's place, since another's messages have had other steps."""
        self._folder = folder
        self.totals = Totals()
        self.oldest_ns: int | None = None
        try:
            _make_private(folder)
            self._database = sqlite3.connect(folder / FILE_NAME, timeout=0, isolation_level=None)
            self._prepare(owner)
        except OSError as error:
            raise FatalError(f"cannot use {folder}: {error.strerror}") from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise FatalError(f"another daemon is using {folder}") from None
            raise FatalError(f"cannot use {folder / FILE_NAME}: {error}") from None

    def append(self, groups: Sequence[Group]) -> list[Row]:
        """They are on disk when it returns."""
        last_id, messages, size = self.totals
        with self._transaction():
            rows = [Row(at, len(group.sizes), self._put(at, group)) for at, group in enumerate(groups, last_id + 1)]
            messages, size = messages + sum(row.messages for row in rows), size + sum(row.bytes for row in rows)
            self._save(totals := Totals(rows[-1].id, messages, size))
        self.totals, self.oldest_ns = totals, self.oldest_ns or groups[0].read_ns[0]
        return rows

    def read(self, after_id: int, most_bytes: int) -> list[tuple[Row, Group | None]]:
        """The next rows. A damaged one has no group, and its bytes are set aside if they can be read."""
        found: list[tuple[Row, Group | None]] = []
        try:
            with contextlib.closing(self._database.execute(f"{_ROWS} WHERE id > ? ORDER BY id", [after_id])) as rows:
                for row in rows:
                    found.append(self._checked(*row))
                    if (most_bytes := most_bytes - found[-1][0].bytes) <= 0:
                        break
        except sqlite3.DatabaseError as error:
            _raise_unless_damage(error)
            return found or self._read_one(after_id + 1)
        return found

    def delete(self, rows: Sequence[Row]) -> None:
        try:
            self._delete(rows, from_table=True)
        except sqlite3.DatabaseError as error:
            _raise_unless_damage(error)
            if len(rows) == 1:
                self._delete(rows, from_table=False)
            else:
                for row in rows:
                    self.delete([row])

    def keep_only(self, row: Row, positions: Sequence[int]) -> None:
        for _, group in self._read_one(row.id):
            if group:
                with self._transaction():
                    size = self.totals.bytes - row.bytes + self._put(row.id, group.only(positions))
                    totals = Totals(self.totals.last_id, self.totals.messages - row.messages + len(positions), size)
                    self._save(totals)
                self.totals = totals

    def disk_is_full(self) -> bool:
        total, _, free = shutil.disk_usage(self._folder)
        return free < min(_MOST_RESERVE_BYTES, total * _RESERVE_SHARE)

    def keep_ballast(self) -> None:
        """Others can fill the disk too. Giving this file up then lets us delete rows, and so free far more."""
        ballast, is_wanted = (
            self._folder / "ballast",
            self.totals.bytes > 2 * _BALLAST_BYTES and not self.disk_is_full(),
        )
        if is_wanted and not ballast.exists():
            ballast.write_bytes(os.urandom(_BALLAST_BYTES))  # which no file system can compress
        elif self.totals.bytes < _BALLAST_BYTES:
            self.drop_ballast()

    def drop_ballast(self) -> None:
        (self._folder / "ballast").unlink(missing_ok=True)

    def shrink(self, *, is_urgent: bool) -> bool:
        """Gives some unused space back, and says whether there may be more."""
        free, pages = self._one("PRAGMA freelist_count"), self._one("PRAGMA page_count")
        # A step moves rows from the end of the file, which is wasted while the backlog is large or flowing.
        if not free or not (is_urgent or (free > _SPARE_PAGES and free > 0.75 * pages)):
            return False
        self._database.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")  # `execute` frees one page
        if free <= _PAGES_AT_ONCE:
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return True

    def close(self) -> None:
        self.drop_ballast()
        if not self.totals.messages:
            with contextlib.suppress(sqlite3.Error):  # it only saves space
                self._database.execute("VACUUM")
        self._database.close()

    def _prepare(self, owner: str) -> None:
        for pragma in _PRAGMAS:
            self._database.execute(f"PRAGMA {pragma}")
        if (version := self._one("PRAGMA user_version")) > FORMAT_VERSION:
            raise FatalError(f"{self._folder} has format {version}, which needs a newer {PRODUCT}")
        if not version:
            self._database.executescript(_TABLES)
        earlier, *totals = self._database.execute("SELECT * FROM totals").fetchone()
        self.totals = Totals(*totals)
        if earlier != owner:
            if self.totals.messages:
                raise FatalError(
                    f"{self._folder} holds messages of the {earlier}; drain it there, or name another folder"
                )
            self._database.execute("UPDATE totals SET owner = ?", [owner])
        self._find_oldest()

    def _put(self, row_id: int, group: Group) -> int:
        body = encode_group(group)
        values = row_id, group.read_ns[0], len(group.sizes), zlib.crc32(body), body
        self._database.execute("INSERT OR REPLACE INTO groups VALUES (?, ?, ?, ?, ?)", values)
        return len(body)

    def _delete(self, rows: Sequence[Row], *, from_table: bool) -> None:
        last_id, messages, size = self.totals
        totals = Totals(last_id, messages - sum(row.messages for row in rows), size - sum(row.bytes for row in rows))
        with self._transaction():
            if from_table:
                self._database.execute(f"DELETE FROM groups WHERE id IN ({','.join(str(row.id) for row in rows)})")
            self._find_oldest()
            self._save(totals := totals if self.oldest_ns else Totals(last_id))  # damage may have spoilt the counts
        self.totals = totals

    def _read_one(self, row_id: int) -> list[tuple[Row, Group | None]]:
        """For rows near damage, which a range cannot pass. An id that has no row gives an empty group."""
        try:
            row = self._database.execute(f"{_ROWS} WHERE id = ?", [row_id]).fetchone()
        except sqlite3.DatabaseError as error:
            _raise_unless_damage(error)
            return [(Row(row_id, 0, 0), None)]
        return [self._checked(*row) if row else (Row(row_id, 0, 0), Group(b"", [], [], [], [], [], "tsv"))]

    def _checked(self, row_id: int, messages: object, crc: object, body: bytes | None) -> tuple[Row, Group | None]:
        """A flipped bit passes SQLite's own checks."""
        body = body or b""
        if zlib.crc32(body) == crc:
            with contextlib.suppress(msgspec.DecodeError):
                return Row(row_id, len((group := decode_group(body)).sizes), len(body)), group
        (folder := self._folder / _DAMAGED_FOLDER).mkdir(exist_ok=True)
        (folder / f"{time.time_ns()}-row-{row_id}.msgpack").write_bytes(body)
        return Row(row_id, messages if isinstance(messages, int) else 0, len(body)), None

    def _find_oldest(self) -> None:
        try:
            first = self._database.execute("SELECT read_ns FROM groups ORDER BY id LIMIT 1").fetchone()
            self.oldest_ns = first and (first[0] if isinstance(first[0], int) and first[0] else time.time_ns())
        except sqlite3.DatabaseError as error:
            _raise_unless_damage(error)
            self.oldest_ns = self.oldest_ns or time.time_ns()

    def _save(self, totals: Totals) -> None:
        self._database.execute("UPDATE totals SET last_id = ?, messages = ?, bytes = ?", totals)

    def _one(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0])

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN")
        with self._database:
            yield


def _raise_unless_damage(error: sqlite3.DatabaseError) -> None:
    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
        raise error


def _make_private(folder: Path) -> None:
    """Its files hold messages unmasked."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    names = os.listdir(folder)
    if FILE_NAME not in names and set(names) - {"lost+found", _DAMAGED_FOLDER}:
        raise FatalError(f"{folder} holds other files; name a new or empty folder")
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
