"""Deletes people's events, and then rewrites the files, since a deleted row stays in its table's file.

The transaction that deletes also notes each file in a journal. So a later run knows what is left, even after a kill.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
from psycopg.types.json import set_json_loads

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist
from snowbridge_py.connectors.tables.erasure import RowKey, fields_left_out, in_groups
from snowbridge_py.plugin import MIB, Findings, People

from .catalog import read_table
from .connections import SqlCursor, Transactions
from .errors import LOCK_IS_TAKEN, NO_RIGHT, PostgreSqlError
from .layout import EVENTS, quoted
from .search import READ_TABLES, EventSearch, key_columns
from .settings import PostgreSqlSettings

_JOURNAL = "_erased_from"
_EVENTS_AT_ONCE = 1000
# A rewrite blocks loading and queries, so it is tried only where it is likely to end in time.
_LARGEST_REWRITTEN, _REWRITE_SECONDS = 256 * MIB, 10
_WAIT_SECONDS = 10
_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_CANCELLED, _NOT_PREPARED = "57014", "55000"
_TAKES_TOO_LONG = (_CANCELLED, LOCK_IS_TAKEN)
_ERASURE_LOCK = "SELECT pg_advisory_xact_lock(hashtext('snowbridge-py erase'))"
# A policy must fail a query, and not hide rows. With stale statistics, the server would scan the table for each page.
_EVERY_ROW_BY_INDEX = "SET LOCAL row_security = off; SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
# A rewrite copies the deleted rows that a transaction or a standby may still read. A vacuum reads none.
_READ_OLDEST_READER = """
    SELECT coalesce(max(age(oldest)), 0) FROM (
        SELECT backend_xmin FROM pg_stat_activity WHERE coalesce(datname = current_database(), true)
            AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
        UNION ALL SELECT xmin FROM pg_replication_slots
    ) AS readers (oldest)
"""
_READ_INDEX = """
    SELECT quote_ident(relname), indisclustered FROM pg_index JOIN pg_class i ON i.oid = indexrelid
    WHERE indrelid = $1::regclass AND indisvalid AND indpred IS NULL
        AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree')
    ORDER BY indisclustered DESC, i.oid LIMIT 1
"""
# A table's statistics quote its common values. A partitioned table has its own, beside those of its partitions.
_READ_ANALYZED = """
    SELECT t.oid::regclass::text FROM pg_class t JOIN pg_namespace s ON s.oid = relnamespace
    WHERE (t.oid = $1::regclass OR t.oid IN (SELECT pg_partition_ancestors($1::regclass)))
        AND EXISTS (SELECT FROM pg_stats WHERE schemaname = nspname AND tablename = relname)
"""


@contextlib.contextmanager
def connected(settings: PostgreSqlSettings) -> Iterator["PostgreSqlErasure"]:
    with asyncio.Runner() as runner:
        transactions = Transactions(settings.url)
        try:
            yield PostgreSqlErasure(settings, runner, transactions)
        except PostgreSqlError as error:
            if error.code == NO_RIGHT:
                raise PostgreSqlError("the user lacks a right; give erase the URL of the tables' owner") from None
            if error.code == _NOT_PREPARED:
                advice = "if the child tables are in a publication, give each one REPLICA IDENTITY FULL"
                raise PostgreSqlError(f"{error}; {advice}") from None
            raise
        finally:
            runner.run(transactions.close())


class PostgreSqlErasure:
    def __init__(self, settings: PostgreSqlSettings, runner: asyncio.Runner, transactions: Transactions) -> None:
        self._settings, self._run, self._transactions = settings, runner.run, transactions
        self._schema, self._journal = settings.schema, quoted(settings.schema, _JOURNAL)

    def search(self, people: People, findings: Findings) -> None:
        if not self._has(quoted(self._schema, EVENTS.name)):
            findings.note_missing(f"the table {self._schema}.{EVENTS.name}")
        for _ in self._keys(people, findings):
            findings.matches += 1
        if findings.matches:
            findings.remarks.append(
                f"Each table of up to {_LARGEST_REWRITTEN // MIB} MiB that loses rows is rewritten, which blocks it "
                f"for at most {_REWRITE_SECONDS} s. PostgreSQL's WAL and backups keep the rows."
            )
        if self._has(self._journal):
            findings.remarks.append(f"The tables in {self._schema}.{_JOURNAL} may still have bytes of erased rows.")

    def erase(self, people: People, findings: Findings) -> None:
        for keys in in_groups(self._keys(people, findings), _EVENTS_AT_ONCE):
            self._run(persist(partial(self._delete, keys), ATTEMPTS_AT_START))
            findings.matches += len(keys)
        if self._has(self._journal):
            findings.undone.extend(self._clean_up())

    def _has(self, table: str) -> bool:
        return bool(self._select("SELECT WHERE to_regclass($1) IS NOT NULL", table))

    def _keys(self, people: People, findings: Findings) -> Iterator[RowKey]:
        findings.undone.extend(fields_left_out(people, self._settings))
        self._run(self._check_events())
        return EventSearch(self._select, self._settings, people, findings).keys()

    async def _check_events(self) -> None:
        """Raises PostgreSqlError if another loader or a later release made the table."""
        async with self._transactions.new() as cursor:
            await read_table(cursor, self._schema, EVENTS)

    def _select(self, query: str, *parameters: object) -> list[Any]:
        async def select() -> list[Any]:
            async with self._transactions.new() as cursor:
                await cursor.execute(f"{_EVERY_ROW_BY_INDEX}; SET LOCAL enable_bitmapscan = off")
                set_json_loads(_exact_json, cursor)
                return await _fetch(cursor, query, *parameters)

        return self._run(persist(select, ATTEMPTS_AT_START))

    async def _delete(self, keys: list[RowKey]) -> None:
        arrays = [list(column) for column in zip(*keys, strict=True)]
        async with self._transactions.new() as cursor:
            await cursor.execute(_EVERY_ROW_BY_INDEX)
            await cursor.execute(
                f"{_ERASURE_LOCK}; CREATE TABLE IF NOT EXISTS {self._journal} (name regclass PRIMARY KEY, file oid)"
            )
            # The list is read anew, since an event that was loaded during the search may have brought a table.
            for table, _ in await _fetch(cursor, READ_TABLES, self._schema):
                time_column, key_column = key_columns(table)
                statement = f"""
                    WITH deleted AS (
                        DELETE FROM {quoted(self._schema, table)} WHERE {time_column} = ANY($1::timestamp[])
                            AND ({time_column}, {key_column}) IN (SELECT * FROM unnest($1::timestamp[], $2::uuid[]))
                        RETURNING tableoid
                    )
                    INSERT INTO {self._journal} SELECT DISTINCT tableoid, pg_relation_filenode(tableoid) FROM deleted
                    ON CONFLICT (name) DO UPDATE SET file = excluded.file
                """
                await cursor.execute(statement, arrays)

    def _clean_up(self) -> Iterator[str]:
        """Yields a sentence for each table that still holds something of the deleted rows."""
        deadline = time.monotonic() + _WAIT_SECONDS
        for (table,) in self._select(f"SELECT name::text FROM {self._journal} JOIN pg_class ON oid = name ORDER BY 1"):
            try:
                self._run(self._renew_statistics(table))
                while not self._run(self._rewrite(table)):
                    if time.monotonic() > deadline:
                        raise PostgreSqlError("an older transaction or a standby may still read them. Let it end")
                    time.sleep(0.2)
            except PostgreSqlError as error:
                by_hand = (
                    f"it cannot be rewritten without blocking it for long. Run VACUUM FULL {table} when that suits you"
                )
                cause = by_hand if error.code in _TAKES_TOO_LONG else error
                yield f"The rows are deleted from {table}, but their bytes are left, because {cause}. Then erase again."
        self._run(self._drop_an_empty_journal())

    async def _renew_statistics(self, table: str) -> None:
        async with self._transactions.new() as cursor:
            for (analyzed,) in await _fetch(cursor, _READ_ANALYZED, table):
                # Without the right, ANALYZE would only warn.
                owned = "SELECT FROM pg_class WHERE oid = $1::regclass AND pg_has_role(relowner, 'USAGE')"
                if not await _fetch(cursor, owned, analyzed):
                    raise PostgreSqlError("the user does not own the table. Use its owner's URL")
                if not await _fetch(cursor, f"SELECT FROM {analyzed} LIMIT 1"):
                    raise PostgreSqlError("an empty table keeps its old statistics. Drop it, or wait for a new row")
                await cursor.execute(f"ANALYZE {analyzed}")

    async def _rewrite(self, table: str) -> bool:
        """Returns False if it is too early."""
        async with self._transactions.new() as cursor:
            await cursor.execute(_ERASURE_LOCK)
            # A user's rewrite has dropped only the rows that were deleted before the `relfrozenxid` which it has set.
            query = f"""
                SELECT pg_total_relation_size(name), age(noted.xmin) BETWEEN 0 AND ({_READ_OLDEST_READER})
                FROM {self._journal} AS noted JOIN pg_class ON oid = name WHERE name = $1::regclass
                    AND (file = pg_relation_filenode(name) OR age(noted.xmin) BETWEEN 0 AND age(relfrozenxid))
            """
            for size, may_be_read in await _fetch(cursor, query, table):
                if may_be_read:
                    return False
                if size > _LARGEST_REWRITTEN or not (indexes := await _fetch(cursor, _READ_INDEX, table)):
                    raise PostgreSqlError("the table is too large or has no index", _CANCELLED)
                # CLUSTER does what VACUUM FULL does, but in a transaction, where it can have time limits.
                ((index, is_chosen),) = indexes
                await cursor.execute(
                    f"SET LOCAL lock_timeout = '2s'; SET LOCAL statement_timeout = '{_REWRITE_SECONDS}s'"
                )
                await cursor.execute(f"CLUSTER {table} USING {index}")
                if not is_chosen:
                    await cursor.execute(f"ALTER TABLE {table} SET WITHOUT CLUSTER")
            await cursor.execute(f"DELETE FROM {self._journal} WHERE name = $1::regclass", [table])
        return True

    async def _drop_an_empty_journal(self) -> None:
        async with self._transactions.new() as cursor:
            await cursor.execute(_ERASURE_LOCK)
            if not await _fetch(cursor, f"SELECT FROM {self._journal} JOIN pg_class ON oid = name"):
                await cursor.execute(f"DROP TABLE {self._journal}")


def _exact_json(text: str | bytes) -> Any:
    """psycopg wants a plain function, and would make a float of a long decimal."""
    return _DECODER.decode(text)


async def _fetch(cursor: SqlCursor, query: str, *parameters: object) -> list[Any]:
    await cursor.execute(query, parameters)
    return await cursor.fetchall()
