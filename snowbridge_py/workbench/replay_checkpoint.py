"""Remembers which records a replay has delivered, so that another run can leave them out.

A record counts only with the same text on the same line of the same file. Any change therefore leads to a repeat, and
never to a gap.
"""

import contextlib
import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from snowbridge_py import PRODUCT
from snowbridge_py.plan.digests import digest_of
from snowbridge_py.plan.model import Plan
from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.samples import LineOfFile

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"SbRp")
_TABLES = f"""
    BEGIN;
    CREATE TABLE delivered (record BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE config (digest TEXT);
    INSERT INTO config VALUES ('');
    PRAGMA application_id={_APPLICATION_ID};
    PRAGMA user_version={FORMAT_VERSION};
    COMMIT;
"""


def record_key(place: LineOfFile, line: bytes) -> bytes:
    """The keys of one file rise with its lines, which keeps a large checkpoint quick."""
    return _file_key(place.path) + place.line.to_bytes(6) + hashlib.sha256(line).digest()[:16]


@lru_cache(1)
def _file_key(name: str) -> bytes:
    return hashlib.sha256(os.fsencode(name if "://" in name else os.path.abspath(name))).digest()[:12]


class ReplayCheckpoint:
    """One run at a time holds the file. Any thread may call its methods, which raise FatalError."""

    def __init__(self, path: Path, plan: Plan, from_step: int | None, *, accepts_another_config: bool) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._explained():
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            self._database = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
            self._database.execute("PRAGMA locking_mode=EXCLUSIVE")
            is_new = self._check_format()
            # A power cut can undo the last commits, which only leads to repeats.
            self._database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;" + _TABLES * is_new)
            self._adopt(plan, from_step, accepts_another_config)

    def has(self, key: bytes) -> bool:
        with self._explained():
            return bool(self._one("SELECT count(*) FROM delivered WHERE record = ?", key))

    def add(self, keys: Sequence[bytes]) -> None:
        with self._explained(), self._database:
            self._database.execute("BEGIN")
            self._database.executemany("INSERT OR IGNORE INTO delivered VALUES (?)", zip(keys))

    def close(self) -> None:
        with self._explained():
            self._database.close()

    def _check_format(self) -> bool:
        """Returns whether the file is still empty."""
        if not self._one("SELECT count(*) FROM sqlite_master"):
            return True
        if self._one("PRAGMA application_id") != _APPLICATION_ID:
            raise FatalError(f"{self._path} is not a checkpoint of replay; name a new file")
        if (version := self._one("PRAGMA user_version")) > FORMAT_VERSION:
            raise FatalError(f"{self._path} has format {version}, which needs a newer {PRODUCT}")
        return False

    def _adopt(self, plan: Plan, from_step: int | None, accepts_another_config: bool) -> None:
        """What another target has got, or another step has filtered, was not delivered as this run would."""
        plugins = [*(step.transform for step in plan.all_steps), *(route.target for route in plan.routes)]
        digest = digest_of(from_step, *((one.place, one.digest) for one in [*plugins, plan.filter_target]))
        is_another = self._one("SELECT digest != ? AND EXISTS (SELECT * FROM delivered) FROM config", digest)
        if is_another and not accepts_another_config:
            advice = "if what was delivered then need not be sent again, add --config-changed, or else name a new file"
            change = "other steps or targets, or another choice of --from-step or --no-transforms"
            raise FatalError(f"{self._path} was written with {change}; {advice}")
        self._database.execute("UPDATE config SET digest = ?", [digest])

    def _one(self, query: str, *values: object) -> int:
        return int(self._database.execute(query, values).fetchone()[0])

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise FatalError(f"cannot use the checkpoint {self._path}: {error.strerror}") from None
        except sqlite3.Error as error:
            problems = {sqlite3.SQLITE_BUSY: "another replay is using it", sqlite3.SQLITE_NOTADB: "it is another file"}
            problem = problems.get(getattr(error, "sqlite_errorcode", 0), error)
            raise FatalError(f"cannot use the checkpoint {self._path}: {problem}") from None
