"""A step that keeps a share of visitors, and a target and a source that use SQLite as a queue."""

import asyncio
import sqlite3
import zlib
from collections.abc import Sequence

from snowbridge_py.plugin import (
    ACCEPTED,
    FILTERED,
    Batch,
    Column,
    Failure,
    FatalError,
    Limits,
    Message,
    Retry,
    Settings,
    Source,
    StepOutcome,
    Target,
    TargetSettings,
    Transform,
    WriteOutcome,
    option,
)


class SampleSettings(Settings):
    percent: int = option("The share to keep.", minimum=0, maximum=100)
    by: Column = option("Events with one value in this column stay or go together.")


class Sample(Transform[SampleSettings]):
    settings_class = SampleSettings

    def apply(self, message: Message) -> StepOutcome:
        value = message.event().text(self.settings.by)  # data that is no event raises, and so fails
        return message if zlib.crc32(value.encode()) % 100 < self.settings.percent else FILTERED


def _connect(path: str) -> sqlite3.Connection:
    try:
        database = sqlite3.connect(path, check_same_thread=False)
        database.execute("CREATE TABLE IF NOT EXISTS messages (data BLOB)")
    except sqlite3.Error as error:
        raise FatalError(f"cannot use {path}: {error}") from None
    return database


class SqliteSettings(TargetSettings):
    default_limits = Limits(max_batch_messages=1000, max_concurrent_batches=1)
    path: str = option("The database file.")


class SqliteTarget(Target[SqliteSettings]):
    settings_class = SqliteSettings

    async def open(self) -> None:
        self._one_at_a_time = asyncio.Lock()
        self._database = _connect(self.settings.path)

    async def write(self, messages: Sequence[Message]) -> list[WriteOutcome]:
        try:
            async with self._one_at_a_time:
                await asyncio.to_thread(self._insert, messages)  # the event loop must not block
        except sqlite3.OperationalError as error:
            return [Retry(Failure.at_target("SQLite did not take the rows", str(error)))] * len(messages)
        return [ACCEPTED] * len(messages)

    async def close(self) -> None:
        self._database.close()

    def _insert(self, messages: Sequence[Message]) -> None:
        with self._database:  # committed before the messages are called accepted
            self._database.executemany("INSERT INTO messages VALUES (?)", [(message.data,) for message in messages])


class SqliteSourceSettings(Settings):
    path: str = option("The database file.")


class SqliteSource(Source[SqliteSourceSettings]):
    """Reads the table to its end. Only rows that were acknowledged are deleted, so the others come again."""

    settings_class = SqliteSourceSettings

    async def open(self) -> None:
        self._database = _connect(self.settings.path)
        self._last_row = 0
        self._written: list[int] = []

    async def read(self) -> Batch | None:
        query = "SELECT rowid, data FROM messages WHERE rowid > ? ORDER BY rowid LIMIT 1000"
        rows = await asyncio.to_thread(lambda: self._database.execute(query, [self._last_row]).fetchall())
        if not rows:
            return None
        self._last_row = rows[-1][0]
        return Batch([Message(data, receipt=row) for row, data in rows])

    def ack(self, receipts: list[int]) -> None:
        self._written += receipts

    async def close(self) -> None:
        with self._database:
            self._database.executemany("DELETE FROM messages WHERE rowid = ?", [(row,) for row in self._written])
        self._database.close()
