"""Knows which tables and columns the database has, and adds those that are missing."""

import asyncio
import hashlib
import re
import time
from typing import NamedTuple

from snowbridge_py.support.logs import log

from .connections import SqlCursor, Transactions
from .errors import HOLDS_UP_ONE_TABLE, LOCK_IS_TAKEN, NO_RIGHT, PostgreSqlError
from .layout import (
    EVENTS,
    KEY_COLUMNS,
    LAYOUT_MARK,
    LAYOUT_VERSION,
    TableLayout,
    creation,
    extension,
    grants,
    quoted,
    repeatable_creation,
)

# A user may have changed a column to one of these. They take a value whole, or refuse it.
_TAKE_ANY_TYPE = ("text", "jsonb")
_SCHEMA_NAME = re.compile(r"[\w.-]+/[\w-]+", re.ASCII)
_READ_TABLE = """
    SELECT coalesce(obj_description(t.oid, 'pg_class'), ''),
        (SELECT json_object_agg(attname, replace(format_type(atttypid, atttypmod), ' without time zone', ''))
            FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped),
        ARRAY(SELECT (SELECT string_agg(attname, ' ' ORDER BY attname)
                FROM pg_attribute WHERE attrelid = t.oid AND attnum = ANY(indkey))
            FROM pg_index WHERE indrelid = t.oid AND indisunique AND indisvalid
                AND indpred IS NULL AND indexprs IS NULL),
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
            AND NOT (has_schema_privilege(s.oid, 'USAGE') AND has_column_privilege(t.oid, attnum, 'INSERT'))),
        current_user
    FROM pg_class t JOIN pg_namespace s ON s.oid = relnamespace WHERE nspname = $1 AND relname = $2
"""
# Unlike the start of another user's transaction, this is visible without any right.
_READ_LOCK_HOLDERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE granted AND relation = to_regclass($1) AND pid IS DISTINCT FROM pg_backend_pid()
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# After a change was held up, batches that need it get the same answer for this long, without asking the server.
_PAUSE_SECONDS = {NO_RIGHT: 1, LOCK_IS_TAKEN: 5}


class _HeldUp(NamedTuple):
    until: float
    text: str
    code: str


class StoredTable(NamedTuple):
    comment: str
    columns: dict[str, str]
    # Each has the sorted names of a unique index's columns.
    unique_keys: list[str]
    # The user has no right to insert into these columns.
    barred: list[str]
    user: str

    def other_owner(self, layout: TableLayout) -> str | None:
        """The schema that has taken the table's name, if it is another. A user's own comment names none."""
        return self.comment if self.comment != layout.comment and _SCHEMA_NAME.fullmatch(self.comment) else None

    def missing(self, layout: TableLayout) -> list[str]:
        return [] if self.other_owner(layout) else [name for name in layout.columns if name not in self.columns]

    def of_another_type(self, layout: TableLayout) -> list[str]:
        """The server would cast to them, and could round a number or cut a time."""
        return [
            name for name, kind in layout.columns.items() if self.columns.get(name, kind) not in (kind, *_TAKE_ANY_TYPE)
        ]

    def needs_a_grant(self, layout: TableLayout) -> bool:
        return not self.other_owner(layout) and any(name in layout.columns for name in self.barred)

    def fits(self, layout: TableLayout) -> bool:
        differs = self.other_owner(layout) or self.missing(layout) or self.of_another_type(layout)
        return not (differs or self.needs_a_grant(layout))


class TableCatalog:
    def __init__(self, transactions: Transactions, schema: str) -> None:
        self._transactions, self._schema = transactions, schema
        self._lock_number = int.from_bytes(hashlib.sha256(schema.encode()).digest()[:8], signed=True)
        self._known: dict[str, StoredTable] = {}
        self._one_at_a_time = asyncio.Lock()
        self._logged: set[str] = set()
        self._held_up: dict[tuple[str, ...], _HeldUp] = {}
        # For each table, these transactions had a lock on it when a try to extend it began that timed out.
        self._lock_holders: dict[str, set[str]] = {}

    def forget(self) -> None:
        self._known.clear()

    async def provide(self, layout: TableLayout) -> StoredTable:
        """Returns the table once it has the columns, or belongs to another schema. Raises PostgreSqlError."""
        if (known := self._known.get(layout.name)) and known.fits(layout):
            return known
        change = (layout.name, layout.comment, *layout.columns)
        self._raise_if_held_up(change)
        async with self._one_at_a_time:
            self._raise_if_held_up(change)
            try:
                return await self._read_and_change(layout)
            except PostgreSqlError as error:
                if error.code in HOLDS_UP_ONE_TABLE:
                    until = time.monotonic() + _PAUSE_SECONDS[error.code]
                    self._held_up[change] = _HeldUp(until, str(error), error.code)
                raise

    def _raise_if_held_up(self, change: tuple[str, ...]) -> None:
        if (held_up := self._held_up.get(change)) and time.monotonic() < held_up.until:
            raise PostgreSqlError(held_up.text, held_up.code, may_pass=held_up.code == LOCK_IS_TAKEN)

    async def _read_and_change(self, layout: TableLayout) -> StoredTable:
        statements, for_the_owner, holders = list[str](), list[str](), set[str]()
        try:
            async with self._transactions.new() as cursor:
                # A change that waits behind a long query would block everyone else.
                await cursor.execute("SET LOCAL lock_timeout = '2s'")
                # Two replicas would collide even with IF NOT EXISTS.
                await cursor.execute("SELECT pg_advisory_xact_lock($1)", [self._lock_number])
                stored = await read_table(cursor, self._schema, layout)
                statements, for_the_owner = await self._changes(cursor, layout, stored)
                if stored and statements:
                    holders = await self._new_lock_holders(cursor, layout)
                if statements:
                    await cursor.execute(";".join(statements))
                    stored = await read_table(cursor, self._schema, layout)
        except PostgreSqlError as error:
            if error.code == LOCK_IS_TAKEN:
                if holders:
                    self._lock_holders[layout.name] = holders
                text = f"another transaction holds up a change to the table {self._schema}.{layout.name}"
                raise PostgreSqlError(text, LOCK_IS_TAKEN, may_pass=True) from None
            if error.code != NO_RIGHT or not statements:
                raise
            raise self._ask_for("make or extend", layout, for_the_owner) from None
        assert stored
        if statements:
            log.info("Made or extended a table", extra={"fields": {"table": f"{self._schema}.{layout.name}"}})
        if stored.needs_a_grant(layout):
            raise self._ask_for("insert into", layout, grants(self._schema, layout, stored.user))
        self._known[layout.name] = stored
        return stored

    async def _new_lock_holders(self, cursor: SqlCursor, layout: TableLayout) -> set[str]:
        """Raises PostgreSqlError if one has outlasted a try, since another try would only block the table again."""
        await cursor.execute(_READ_LOCK_HOLDERS, [quoted(self._schema, layout.name)])
        holders = {holder for (holder,) in await cursor.fetchall()}
        if not holders.isdisjoint(self._lock_holders.get(layout.name, ())):
            raise PostgreSqlError("the table is still locked", LOCK_IS_TAKEN)
        return holders

    async def _changes(
        self, cursor: SqlCursor, layout: TableLayout, stored: StoredTable | None
    ) -> tuple[list[str], list[str]]:
        """The statements for this user, and those for an owner, who may run them late or more than once."""
        schema = self._schema
        if stored:
            statements = [extension(schema, layout, missing)] if (missing := stored.missing(layout)) else []
            return statements, statements + (
                grants(schema, layout, stored.user) if stored.needs_a_grant(layout) else []
            )
        # IF NOT EXISTS needs its right even when the thing exists.
        await cursor.execute("SELECT current_user, EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", [schema])
        ((user, has_schema),) = await cursor.fetchall()
        statements = [] if has_schema else [f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}"]
        for_the_owner = statements + repeatable_creation(schema, layout) + grants(schema, layout, user)
        return statements + creation(schema, layout), for_the_owner

    def _ask_for(self, action: str, layout: TableLayout, statements: list[str]) -> PostgreSqlError:
        text = f"the user has no right to {action} the table {self._schema}.{layout.name}"
        if (script := "; ".join(statements) + ";") not in self._logged:
            self._logged.add(script)
            log.warning(f"In PostgreSQL, {text}. Have its owner run this", extra={"fields": {"sql": script}})
        return PostgreSqlError(text, NO_RIGHT)


async def read_table(cursor: SqlCursor, schema: str, layout: TableLayout) -> StoredTable | None:
    await cursor.execute(_READ_TABLE, [schema, layout.name])
    if not (row := await cursor.fetchone()):
        return None
    stored = StoredTable(row[0], row[1] or {}, *row[2:])
    if layout is EVENTS and (problem := _problem_of_events(stored)):
        raise PostgreSqlError(f"the table {schema}.events {problem}")
    return stored


def _problem_of_events(stored: StoredTable) -> str | None:
    version = re.fullmatch(f"{LAYOUT_MARK}([0-9]+)", stored.comment)
    if version and int(version[1]) > LAYOUT_VERSION:
        return f"has the layout {version[1]}, which a later release wrote; upgrade snowbridge-py"
    if " ".join(sorted(KEY_COLUMNS)) not in stored.unique_keys:
        return f'has no unique index on {" and ".join(KEY_COLUMNS)}, so another loader made it; set another "schema"'
    others = stored.of_another_type(EVENTS) or [key for key in KEY_COLUMNS if stored.columns[key] in _TAKE_ANY_TYPE]
    for name in others:
        return f"has {name} as {stored.columns[name]}, which must be {EVENTS.columns[name]}"
    return None
