"""Makes the table and its view fit the columns of an insert. Nothing is cached, since others may alter both."""

import asyncio
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from snowbridge_py.lake.wide_rows import clash
from snowbridge_py.plugin import FatalError, Retry
from snowbridge_py.support.logs import log

from .server import LACKS_A_RIGHT, ClickHouseError, ClickHouseServer
from .sql import OtherTypeError, identifier, literal, type_for_both
from .statements import (
    COLUMNS_OF_EVERY_INSERT,
    FORMAT_COMMENT,
    FORMAT_VERSION,
    SCHEMA_COMMENT,
    SORTING_KEY,
    Statements,
    TableColumn,
    definition,
)

_READ = "describe the table"
_CHANGE = "make or extend the table"
# The first code is the answer to an ALTER whose layout is gone, and the others to a column that exists by now.
_ANOTHER_CAME_FIRST = ("36", "15", "44")
_MOST_ROUNDS = 50
# A statement may have 256 KiB.
_MOST_BYTES_OF_CHANGES = 64 * 1024


class _Difference(NamedTuple):
    # For each column that must be added or widened, the clause of an ALTER.
    changes: dict[str, str]
    # For each column that cannot be written, the reason.
    misfits: dict[str, str]
    is_view_stale: bool


class ClickHouseTable:
    def __init__(self, server: ClickHouseServer, statements: Statements) -> None:
        self._server, self._statements = server, statements
        self._changing, self._asked_for = asyncio.Lock(), list[str]()

    async def fit(self, columns: Mapping[str, TableColumn]) -> tuple[dict[str, str], dict[str, Retry]]:
        """Returns the reason for each column that cannot be written, and the outcome for each that awaits its owner.

        Raises ClickHouseError and FatalError.
        """
        changes, misfits, is_view_stale = await self._difference(columns)
        try:
            return await self.make(columns) if changes or is_view_stale else misfits, {}
        except ClickHouseError as error:
            if error.code not in LACKS_A_RIGHT or not changes or changes.keys() & COLUMNS_OF_EVERY_INSERT:
                raise
            return misfits, dict.fromkeys(changes, Retry(error.as_failure(), "setup", lets_others_pass=True))

    async def make(self, columns: Mapping[str, TableColumn]) -> dict[str, str]:
        """Makes the changes and returns the misfits. Unlike `fit`, it always checks that the table is ours."""
        async with self._changing:
            refused = None
            for _ in range(_MOST_ROUNDS):
                needed, misfits = await self._needed(columns)
                if not needed:
                    return misfits
                try:
                    await self._server.execute(_CHANGE, needed[0])
                except ClickHouseError as error:
                    if error.code in LACKS_A_RIGHT:
                        self._ask_for(needed)
                        if needed == [self._statements.replace_view()]:  # The rows can be stored meanwhile.
                            return misfits
                    if error.code not in _ANOTHER_CAME_FIRST or refused == needed[0]:
                        raise
                    refused = needed[0]
        raise ClickHouseError(_CHANGE, "", "it keeps changing")

    def _ask_for(self, needed: list[str]) -> None:
        if needed != self._asked_for:
            self._asked_for = needed
            text = "The ClickHouse user may not make or change tables. Have an administrator run these statements"
            log.warning(text, extra={"fields": {"statements": "; ".join(needed)}})

    async def _needed(self, columns: Mapping[str, TableColumn]) -> tuple[list[str], dict[str, str]]:
        """Returns the statements that are still to be run, in order, and the misfits."""
        statements = self._statements
        # The layout is read before the columns, so that a change in between makes our ALTER fail.
        if (layout := await self.layout()) is None:
            query = f"SELECT engine FROM system.databases WHERE name = {literal(statements.database)}"
            engines = await self._server.select(_READ, query)
            needed = [] if engines else [statements.create_database()]
            needed.append(statements.create_table(COLUMNS_OF_EVERY_INSERT, is_replicated=engines == [["Replicated"]]))
            added = [_added(*one) for one in columns.items() if one[0] not in COLUMNS_OF_EVERY_INSERT]
            return [*needed, *self._alters(0, added), statements.replace_view()], {}
        changes, misfits, is_view_stale = await self._difference(columns)
        view = [statements.replace_view()] if changes or is_view_stale else []
        return self._alters(layout, list(changes.values())) + view, misfits

    def _alters(self, layout: int, changes: list[str]) -> list[str]:
        groups: dict[int, list[str]] = {}
        for change, end in zip(changes, accumulate(map(len, changes)), strict=True):
            groups.setdefault(end // _MOST_BYTES_OF_CHANGES, []).append(change)
        return [self._statements.alter(number, group) for number, group in enumerate(groups.values(), layout)]

    async def layout(self) -> int | None:
        """Returns None if there is no table. Raises FatalError if one of the two names belongs to something else."""
        statements, layout = self._statements, None
        query = (
            "SELECT name, engine, sorting_key, comment, as_select, "
            "extract(create_table_query, 'CONSTRAINT layout_([0-9]+) CHECK') "
            f"FROM system.tables WHERE {self._is_one_of_both('name')}"
        )
        for name, engine, sorting_key, comment, select, number in await self._server.select(_READ, query):
            if name == statements.view_name:
                is_ours = engine == "View" and select.replace("`", "") == statements.select_all.replace("`", "")
            else:
                is_ours = engine.endswith("ReplacingMergeTree") and sorting_key == SORTING_KEY and bool(number)
                layout = int(number or 0)
            if not is_ours:
                raise FatalError(f"{statements.database}.{name} was not made by this daemon, so choose another table")
            if (version := comment.partition(FORMAT_COMMENT)[2]).isdecimal() and int(version) > FORMAT_VERSION:
                raise FatalError(f"{statements.database}.{name} has the format {version}, which needs a newer release")
        return layout

    async def _difference(self, columns: Mapping[str, TableColumn]) -> _Difference:
        in_raw = f"table = {literal(self._statements.raw_name)}"
        # The answer leaves out the columns that do not matter now, since all of them can be megabytes.
        query = (
            f"SELECT name, anyIf(type, {in_raw}) AS stored, anyIf(comment, {in_raw}), "
            f"stored != anyIf(type, NOT ({in_raw})) AS is_stale FROM system.columns "
            f"WHERE {self._is_one_of_both('table')} AND default_kind IN ('', 'DEFAULT') "
            f"GROUP BY name HAVING is_stale OR name IN ({','.join(map(literal, columns))})"
        )
        rows = await self._server.select(_READ, query)
        stored = {name: TableColumn(kind, comment) for name, kind, comment, _ in rows if kind}
        changes, misfits = {}, {}
        for name, ours in columns.items():
            if not (theirs := stored.get(name)):
                changes[name] = _added(name, ours)
            elif ours.comment and theirs.comment.startswith(SCHEMA_COMMENT) and theirs.comment != ours.comment:
                misfits[name] = clash(name, theirs.comment, ours.comment)
            else:
                try:
                    if (united := type_for_both(theirs.type, ours.type)) != theirs.type:
                        changes[name] = f"MODIFY COLUMN {identifier(name)} {united}"
                except OtherTypeError:
                    misfits[name] = f"the column {name} has another type there"
        return _Difference(changes, misfits, any(is_stale for *_, is_stale in rows))

    def _is_one_of_both(self, column: str) -> str:
        names = f"{literal(self._statements.raw_name)}, {literal(self._statements.view_name)}"
        return f"database = {literal(self._statements.database)} AND {column} IN ({names})"


def _added(name: str, column: TableColumn) -> str:
    return f"ADD COLUMN {definition(name, column)}"
