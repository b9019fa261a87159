import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ignoring, persist
from snowbridge_py.connectors.tables.checks import check_table
from snowbridge_py.connectors.tables.effects import table_effects
from snowbridge_py.connectors.tables.event_keys import EVENT_KEY, first_of_each
from snowbridge_py.plugin import (
    ACCEPTED,
    AccessReport,
    BadEventError,
    ConfigError,
    Effects,
    EncodingTarget,
    Failure,
    Findings,
    Message,
    People,
    Refused,
    Retry,
    RetryLaterError,
    Role,
    Surroundings,
    WriteOutcome,
)
from snowbridge_py.snowplow.warehouse.plain_columns import NEVER_NULL
from snowbridge_py.support.changes import Changes

from .erasure import connected
from .rows import DOES_NOT_FIT, InsertRows, ToInsertRows, table_columns
from .server import BAD_DATA, LACKS_A_RIGHT, OUT_OF_MEMORY, VIOLATED_CONSTRAINT, ClickHouseError, ClickHouseServer
from .settings import ClickHouseSettings
from .statements import COLUMNS_OF_EVERY_INSERT, KEYS_AT_ONCE, Statements, TableColumn, has_one_of
from .table import ClickHouseTable


class ClickHouseTarget(EncodingTarget[ClickHouseSettings]):
    """Inserts enriched events into one wide table, and leaves out those that it has already."""

    settings_class = ClickHouseSettings

    def __init__(self, settings: ClickHouseSettings, role: Role) -> None:
        super().__init__(settings, role)
        if role == "failure target":
            raise ConfigError("failure records are not events, so ClickHouse cannot take them")
        self._statements = Statements(settings)
        self._keys_under_way, self._a_write_ended = set[str](), Changes()

    @classmethod
    def describe(cls, settings: ClickHouseSettings) -> Effects:
        waits = settings.max_insert_seconds > 0 and settings.batching.linger_millis is None
        return replace(table_effects(settings, ToInsertRows), waits_for_more=waits)

    @classmethod
    def check_in(cls, settings: ClickHouseSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        return check_table(settings, surroundings, "ClickHouse")

    async def check_access(self, report: AccessReport) -> None:
        report.advice = "mend the url, the login or the table's name"
        server, raw = ClickHouseServer(self.settings), self._statements.raw
        try:
            exists = await ClickHouseTable(server, self._statements).layout() is not None
            report.passed.append(f"ClickHouse at {self.settings.url} takes the login")
            right = f"SELECT, INSERT{'' if exists else ', CREATE TABLE'} ON {raw}"
            is_granted = await server.is_granted(right)
        finally:
            await server.close()
        if is_granted is None:
            report.unchecked.append(f"the rights {right}, since the server does not answer CHECK GRANT")
        elif is_granted:
            report.passed.append(f"the user has {right}")
        else:
            report.faults.append(f"the user lacks a right; have an administrator grant {right}")
        report.unchecked.append(
            "the rights to make the database and the view and to add columns, and read-only settings"
        )

    async def open(self) -> None:
        columns = COLUMNS_OF_EVERY_INSERT | await asyncio.to_thread(self._always_columns)
        async with contextlib.AsyncExitStack() as unless_opened:
            self._server = ClickHouseServer(self.settings)
            unless_opened.push_async_callback(self._server.close)
            self._table = ClickHouseTable(self._server, self._statements)
            with ignoring(*LACKS_A_RIGHT):  # The statements have been logged, and the events wait for them.
                await persist(lambda: self._table.make(columns), ATTEMPTS_AT_START)
            unless_opened.pop_all()

    async def close(self) -> None:
        await self._server.close()

    @property
    def store_name(self) -> str:
        return f"ClickHouse {self.settings.url}, table {self.settings.database}.{self._statements.raw_name}"

    def search(self, people: People, findings: Findings) -> None:
        with connected(self.settings) as erasure:
            erasure.search(people, findings)

    def erase(self, people: People, findings: Findings) -> None:
        with connected(self.settings) as erasure:
            erasure.erase(people, findings)

    def preview(self, messages: Sequence[Message]) -> str | None:
        if not (rows := ToInsertRows(self.settings).encode(messages).data):
            return None
        statements = self._statements
        head = f"{statements.raw} gets the plain columns and these, and is read through {statements.view}:"
        columns = [f"  {name} {kind}".replace("`", "") for name, (kind, _) in rows.entity_columns.items()]
        filled = [{name: value for name, value in row.items() if value is not None} for row in rows.table().to_pylist()]
        return "\n".join([head, *columns, "", *(json.dumps(row, ensure_ascii=False, default=str) for row in filled)])

    async def write_encoded(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        outcomes: list[WriteOutcome] = []
        for rows in (InsertRows(*part) for part in encoded):
            try:
                async with self._alone_with(rows.keys):
                    outcomes += await self._write(rows)
            except ClickHouseError as error:
                outcomes += [error.as_retry()] * len(rows.keys)
        return outcomes

    @contextlib.asynccontextmanager
    async def _alone_with(self, keys: list[str]) -> AsyncIterator[None]:
        """Two batches that look for the same event at once would both find it missing."""
        await self._a_write_ended.until(lambda: self._keys_under_way.isdisjoint(keys))
        self._keys_under_way.update(keys)
        try:
            yield
        finally:
            self._keys_under_way.difference_update(keys)
            self._a_write_ended.notify()

    def _always_columns(self) -> dict[str, TableColumn]:
        """If a registry cannot give them now, the first insert brings them."""
        with contextlib.suppress(BadEventError, RetryLaterError):
            return table_columns(ToInsertRows(self.settings).reader.always().values())
        return {}

    async def _write(self, rows: InsertRows) -> list[WriteOutcome]:
        (misfits, awaited), stopped = await self._table.fit(rows.columns), dict[int, WriteOutcome]()
        for name, retry in awaited.items():
            stopped |= dict.fromkeys(await asyncio.to_thread(rows.with_a_value_in, name), retry)
        for name, reason in misfits.items():
            if name in (*NEVER_NULL, EVENT_KEY):  # The table is at fault, since no event at all would fit.
                return [Retry(Failure.at_target(f"ClickHouse can take no event: {reason}"), "setup")] * len(rows.keys)
            positions = await asyncio.to_thread(rows.with_a_value_in, name)
            stopped |= dict.fromkeys(positions, Failure.at_target(DOES_NOT_FIT, reason))
        fitting = [at for at in range(len(rows.keys)) if at not in stopped]
        firsts = [fitting[place] for place in first_of_each(rows.keys[at] for at in fitting).values()]
        columns = [name for name in rows.columns if name not in misfits and name not in awaited]
        by_key = await self._store(rows, firsts, columns)
        return [stopped.get(at) or by_key.get(key, ACCEPTED) for at, key in enumerate(rows.keys)]

    async def _store(self, rows: InsertRows, positions: list[int], columns: list[str]) -> dict[str, WriteOutcome]:
        """Returns the outcomes of the keys that were refused. Raises ClickHouseError, perhaps with some rows stored."""
        if not (new := await self._not_yet_stored(rows, positions)):
            return {}
        try:
            body = await asyncio.to_thread(rows.body_of, new, columns)
            await self._server.insert(self._statements.insert(columns), body)
        except ClickHouseError as error:
            if error.code == OUT_OF_MEMORY and (half := len(new) // 2):
                return await self._store(rows, new[:half], columns) | await self._store(rows, new[half:], columns)
            if error.code != VIOLATED_CONSTRAINT and error.code not in BAD_DATA:
                raise
            # A server that cannot read our format at all would call every row bad.
            refused = Refused(error.as_failure(), is_certain=error.code == VIOLATED_CONSTRAINT)
            return {rows.keys[at]: refused for at in new}
        return {}

    async def _not_yet_stored(self, rows: InsertRows, positions: list[int]) -> list[int]:
        """The view would hide a repeat, but a materialized view would count it."""
        stored: set[str] = set()
        for start in range(0, len(positions), KEYS_AT_ONCE):
            is_sent = has_one_of((rows.times[at], rows.keys[at]) for at in positions[start:][:KEYS_AT_ONCE])
            query = f"SELECT DISTINCT {EVENT_KEY} FROM {self._statements.raw} WHERE {is_sent}"
            stored.update(key.replace("-", "") for (key,) in await self._server.select("look for repeats", query))
        return [at for at in positions if rows.keys[at] not in stored]
