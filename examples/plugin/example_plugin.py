"""A step that keeps a share of visitors, and a target that writes to SQLite."""

import asyncio
import sqlite3
import zlib
from collections.abc import Sequence

from snowbridge_py.plugin import (
    ACCEPTED,
    FILTERED,
    Column,
    Failure,
    FatalError,
    Limits,
    Message,
    Retry,
    Settings,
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


class SqliteSettings(TargetSettings):
    default_limits = Limits(max_batch_messages=1000, max_concurrent_batches=1)
    path: str = option("The database file.")


class SqliteTarget(Target[SqliteSettings]):
    settings_class = SqliteSettings

    async def open(self) -> None:
        self._one_at_a_time = asyncio.Lock()
        try:
            self._database = sqlite3.connect(self.settings.path, check_same_thread=False)
            self._database.execute("CREATE TABLE IF NOT EXISTS messages (data BLOB)")
        except sqlite3.Error as error:
            raise FatalError(f"cannot use {self.settings.path}: {error}") from None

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
