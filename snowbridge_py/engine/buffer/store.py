"""A buffer's folder and its SQLite file. The store blocks, and one thread owns it.

A row is a group of messages, since `sqlite3` gives up the GIL for every row and can wait long to get it back.
"""

import contextlib
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from snowbridge_py.engine.buffer.clean_copy import CleanCopy, remove_clean_copy
from snowbridge_py.engine.buffer.database import (
    DAMAGED_FOLDER,
    FILE_NAME,
    FORMAT_VERSION,
    PAGE_BYTES,
    connect,
    is_damage,
    make_private,
    rebuilt,
    upgrade,
)
from snowbridge_py.engine.buffer.rows import Row
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.stored_messages import StoredMessages, checked_group, encode_group
from snowbridge_py.plugin import MIB, FatalError
from snowbridge_py.support.folders import sync_folder
from snowbridge_py.support.logs import log

T = TypeVar("T")

_ROWS = "SELECT id, messages, crc, CAST(body AS BLOB), CAST(note AS BLOB) FROM groups LEFT JOIN notes USING (id)"
_USED_PAGES = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
# Some of the disk is kept in reserve, since not even a delete works on a disk that is quite full.
_MOST_RESERVE_BYTES, _RESERVE_SHARE = 128 * MIB, 0.1
_SPARE_PAGES = 16 * MIB // PAGE_BYTES


class Totals(NamedTuple):
    last_id: int = 0
    messages: int = 0
    bytes: int = 0


class BufferStore:
    """A method that raises sqlite3.Error or OSError has changed nothing."""

    def __init__(self, folder: Path, owner: str, space: Space) -> None:
        """Raises FatalError. `owner` names the buffer's place, since messages of another place have had other steps."""
        self.folder, self._owner, self._space = folder, owner, space
        self.totals, self._first_id = Totals(), 0
        self.oldest_ns: int | None = None
        self.repairs = self._used_pages = 0
        self._holds_remains = True
        self._copy: CleanCopy | None = None
        try:
            make_private(folder)
            self._database = connect(folder / FILE_NAME, space.log_pages)
            self.drop_ballast()  # Ballast that a crash has left may be sized for another limit.
            self._check_owner()
            remove_clean_copy(folder)
            self.with_repair(self._load)
        except OSError as error:
            raise FatalError(f"cannot use {folder}: {error.strerror}") from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise FatalError(f"another daemon is using {folder}") from None
            is_lost = is_damage(error) or error.sqlite_errorcode == sqlite3.SQLITE_NOTADB
            advice = "; move the folder away to start with an empty buffer" if is_lost else ""
            raise FatalError(f"cannot use {folder / FILE_NAME}: {error}{advice}") from None

    def with_repair(self, work: Callable[[], T]) -> T:
        """Do the work, and do it again in a new file if it meets a damaged page."""
        try:
            return work()
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        self._rebuild("is damaged")
        return work()

    def check_file(self) -> None:
        """Rebuild the file if somebody has deleted it, since SQLite would go on writing to the deleted file."""
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat((self.folder / FILE_NAME).stat(), self._file):
                return
        self._rebuild("was moved or deleted")

    def append(self, groups: Sequence[StoredMessages]) -> list[Row]:
        """The groups are on disk when this method returns."""
        last_id, messages, size = self.totals
        with self._transaction():
            rows = [Row(at, len(group.sizes), self._put(at, group)) for at, group in enumerate(groups, last_id + 1)]
            messages, size = messages + sum(row.messages for row in rows), size + sum(row.bytes for row in rows)
            self._save(totals := Totals(rows[-1].id, messages, size))
        self.totals, self.oldest_ns = totals, self.oldest_ns or groups[0].read_ns[0]
        return rows

    def read(
        self, after_id: int, most_bytes: int, *, sets_damage_aside: bool = True
    ) -> list[tuple[Row, StoredMessages | None]]:
        """Return the next rows. A row whose checksum fails has no group, and its bytes are set aside."""
        found: list[tuple[Row, StoredMessages | None]] = []
        with contextlib.closing(self._database.execute(f"{_ROWS} WHERE id > ? ORDER BY id", [after_id])) as rows:
            for row in rows:
                found.append(self._checked(sets_damage_aside, *row))
                if (most_bytes := most_bytes - found[-1][0].bytes) <= 0:
                    break
        return found

    def read_again(self, row: Row) -> StoredMessages | None:
        return next((group for found, group in self.read(row.id - 1, 1) if found.id == row.id), None)

    def delete(self, rows: Sequence[Row]) -> None:
        last_id, messages, size = self.totals
        row_ids = [row.id for row in rows]
        totals = Totals(last_id, messages - sum(row.messages for row in rows), size - self._bytes_of(row_ids))
        with self._transaction():
            # The ids are a parameter, since `sqlite3` keeps the last 128 statements, however long they are.
            ids = msgspec.json.encode(row_ids).decode()
            for table in ("groups", "notes"):
                self._database.execute(f"DELETE FROM {table} WHERE id IN (SELECT value FROM json_each(?))", [ids])
            first_id, oldest_ns = self._first_row()
            # An empty buffer's totals start again, since damage may have spoilt the counts.
            self._save(totals := totals if oldest_ns else Totals(last_id))
            self._database.execute("UPDATE totals SET first_id = ?", [first_id])
        self.totals, self._first_id, self.oldest_ns = totals, first_id, oldest_ns
        self._holds_remains = True
        if self._copy:
            self._copy.deleted += row_ids

    def save_notes(self, by_id: Mapping[int, str]) -> None:
        if by_id:
            query = "INSERT OR REPLACE INTO notes SELECT CAST(key AS INTEGER), value FROM json_each(?)"
            self._database.execute(query, [msgspec.json.encode(by_id).decode()])

    def keep_only(self, row: Row, positions: Sequence[int]) -> None:
        """Keep only those messages of the row. The row's note is then no longer valid."""
        if group := self.read_again(row):
            self.replace({row.id: group.only(positions)}, row.messages - len(positions))

    def replace(self, by_id: Mapping[int, StoredMessages], lost_messages: int = 0) -> None:
        last_id, messages, size = self.totals
        self._copy = None  # A copy that is under way would keep the old rows.
        with self._transaction():
            size -= self._bytes_of(list(by_id))
            size += sum([self._put(row_id, group) for row_id, group in by_id.items()])
            self._save(totals := Totals(last_id, messages - lost_messages, size))
        self.totals = totals

    def renew(self) -> Iterator[bool]:
        """Go on in a clean copy of the file. The store can be used at each yield. Raises FatalError."""
        needed, old = self._one(_USED_PAGES) * PAGE_BYTES, self._database
        if self.disk_is_full(needed):
            raise FatalError(f"clearing its free pages needs room for a copy of {needed // MIB + 1} MiB")
        self._copy = copy = CleanCopy(old, self.folder, self._space.log_pages)
        try:
            while not copy.catch_up():
                yield True
                if not self._copy:
                    raise FatalError("the daemon is stopping")
            copy.take_the_old_name()
        finally:
            self._copy = None
            copy.close()
        old.close()
        self._database = connect(self.folder / FILE_NAME, self._space.log_pages)
        self._load()
        sync_folder(self.folder)

    def counted_bytes(self) -> int:
        """Return the bytes that count against the buffer's limit."""
        with contextlib.suppress(sqlite3.Error):  # The next write meets the same error, and reports it.
            self._used_pages = self._one(_USED_PAGES)
        return self._space.counted(max(self.totals.bytes, 0), self._used_pages)

    def disk_is_full(self, more_bytes: int = 0) -> bool:
        try:
            total, _, free = shutil.disk_usage(self.folder)
        except OSError:  # `check_file` deals with a folder that is gone.
            return False
        return free - more_bytes < min(_MOST_RESERVE_BYTES, total * _RESERVE_SHARE)

    def keep_ballast(self) -> None:
        """Keep a file to give up when others fill the disk, which makes room to delete rows and so free far more."""
        ballast, size = self.folder / "ballast", self._space.ballast_bytes
        if self.totals.bytes > 2 * size and not self.disk_is_full() and not ballast.exists():
            ballast.write_bytes(os.urandom(size))  # No file system can compress random bytes.
        elif self.totals.bytes < size:
            self.drop_ballast()

    def drop_ballast(self) -> None:
        (self.folder / "ballast").unlink(missing_ok=True)

    def shrink(self, *, is_urgent: bool) -> bool:
        """Give some unused space back, and return whether there may be more."""
        free, pages = self._one("PRAGMA freelist_count"), self._one("PRAGMA page_count")
        # A vacuum moves rows from the end of the file, which is wasted work while the backlog is large or flowing.
        is_mostly_free, is_too_large = free > _SPARE_PAGES and free > 0.75 * pages, self._space.is_exceeded_by(pages)
        if not free or not (is_urgent or is_mostly_free or is_too_large):
            return False
        at_once = self._space.log_pages
        self._database.executescript(f"PRAGMA incremental_vacuum({at_once})")  # `execute` would free only one page.
        if free <= at_once or is_too_large:  # Only a checkpoint cuts the file.
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return True

    def wipe(self) -> bool:
        """Deleted rows stay in free pages and in the log, so an empty buffer makes both anew. Return whether it did."""
        if not self._holds_remains or self.totals.messages:
            return False
        self._database.execute("VACUUM")
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._holds_remains = False
        return True

    def close(self) -> None:
        self.drop_ballast()
        with contextlib.suppress(sqlite3.Error):  # Nothing is lost if it fails, and the next start does it again.
            self.wipe()
        self._database.close()

    def _check_owner(self) -> None:
        earlier, self._first_id, *totals = self._database.execute("SELECT * FROM totals").fetchone()
        self.totals = Totals(*totals)
        if earlier != self._owner:
            if self.totals.messages:
                advice = "drain it there, or name another folder"
                raise FatalError(f"{self.folder} holds messages of the {earlier}; {advice}")
            self._database.execute("UPDATE totals SET owner = ?", [self._owner])

    def _load(self) -> None:
        upgrade(self._database)
        self._file = (self.folder / FILE_NAME).stat()
        self.totals = Totals(*self._database.execute("SELECT last_id, messages, bytes FROM totals").fetchone())
        self._first_id, self.oldest_ns = self._first_row()

    def _rebuild(self, problem: str) -> None:
        messages_before = self.totals.messages
        ids = self._first_id, self.totals.last_id
        self._database = rebuilt(self._database, self.folder, self._owner, *ids, self._space.log_pages)
        self._load()
        self.repairs += 1
        text = f"The file of the {self._owner} {problem}, so what can be read of it goes on in a new one"
        log.error(text, extra={"fields": {"unreadable_messages": messages_before - self.totals.messages}})

    def _put(self, row_id: int, group: StoredMessages) -> int:
        body = encode_group(group)
        values = row_id, group.read_ns[0], len(group.sizes), zlib.crc32(body), body
        self._database.execute("INSERT OR REPLACE INTO groups VALUES (?, ?, ?, ?, ?)", values)
        if group.erased:
            self._database.execute(f"PRAGMA user_version={FORMAT_VERSION}")
        return len(body)

    def _bytes_of(self, row_ids: list[int]) -> int:
        """An erasure may have made a row smaller since it was read."""
        query = "SELECT total(length(body)) FROM groups WHERE id IN (SELECT value FROM json_each(?))"
        return int(self._database.execute(query, [msgspec.json.encode(row_ids).decode()]).fetchone()[0])

    def _checked(
        self, sets_aside: bool, row_id: int, messages: object, crc: object, body: bytes | None, note: bytes | None
    ) -> tuple[Row, StoredMessages | None]:
        body = body or b""
        if group := checked_group(crc, body):
            return Row(row_id, len(group.sizes), len(body), (note or b"").decode(errors="replace")), group
        if sets_aside:
            (folder := self.folder / DAMAGED_FOLDER).mkdir(exist_ok=True)
            (folder / f"{time.time_ns()}-row-{row_id}.msgpack").write_bytes(body)
        return Row(row_id, messages if isinstance(messages, int) else 0, len(body)), None

    def _first_row(self) -> tuple[int, int | None]:
        """Return the first row's id, and when its first message was read."""
        first = self._database.execute("SELECT id, read_ns FROM groups ORDER BY id LIMIT 1").fetchone()
        if not first:
            return self.totals.last_id, None
        return first[0], first[1] if isinstance(first[1], int) and first[1] else time.time_ns()

    def _save(self, totals: Totals) -> None:
        self._database.execute("UPDATE totals SET last_id = ?, messages = ?, bytes = ?", totals)

    def _one(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0])

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN")
        with self._database:
            yield
