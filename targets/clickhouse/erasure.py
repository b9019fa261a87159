"""Erases people with mutations. The server keeps a mutation's condition, so that names only the events' keys."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Any

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist
from snowbridge_py.connectors.tables.entity_fields import FAILURE_FIELDS, FAILURES_COLUMN, EntityFields
from snowbridge_py.connectors.tables.erasure import FieldInTable, RowKey, RowMatcher, fields_left_out, in_groups
from snowbridge_py.plugin import MIB, FatalError, Findings, People
from snowbridge_py.snowplow.warehouse.stored_fields import path_in_schema, plain_column_of

from .server import ClickHouseError, ClickHouseServer, UnreadableAnswerError
from .settings import ClickHouseSettings
from .sql import identifier, leaves, literal
from .statements import KEYS_AT_ONCE, SCHEMA_COMMENT, SORTING_KEY, Statements, has_one_of
from .table import ClickHouseTable

_ROWS_AT_ONCE, _LONGEST_ANSWER = 50_000, 16 * MIB
# The server runs waiting mutations together, and so rewrites a part once. It refuses more than 1,000 of them.
_MUTATIONS_AT_ONCE = 100
# The server looks for parts to remove about every 30 s, and less often while it finds none.
_CLEANUP_SECONDS = 360
# A mutation that fails is tried again, which mends a passing lack of memory or space.
_FAILING_SECONDS = 10
_IS_AN_ERASURE = f"command LIKE '%DELETE WHERE%({SORTING_KEY}) IN%'"
# `DELETE FROM` only hides rows.
_WITH_HIDDEN_ROWS = "SETTINGS apply_deleted_mask = 0"
_NO_SUCH_TABLE_OR_DATABASE = ("60", "81")


@contextlib.contextmanager
def connected(settings: ClickHouseSettings) -> Iterator["ClickHouseErasure"]:
    async def connect() -> ClickHouseServer:
        return ClickHouseServer(settings, _LONGEST_ANSWER)

    with asyncio.Runner() as runner:
        server = runner.run(connect())
        try:
            yield ClickHouseErasure(settings, runner, server)
        finally:
            runner.run(server.close())


class ClickHouseErasure:
    def __init__(self, settings: ClickHouseSettings, runner: asyncio.Runner, server: ClickHouseServer) -> None:
        self._settings, self._run, self._server = settings, runner.run, server
        self._statements = statements = Statements(settings)
        self._is_ours = f"database = {literal(statements.database)} AND table = {literal(statements.raw_name)}"

    def search(self, people: People, findings: Findings) -> None:
        if not self._has_the_table():
            findings.note_missing("the table")
            return
        for _ in self._keys(people, findings):
            findings.matches += 1
        if self._hides_rows():
            findings.undone.append("A row policy or a filter hides rows from this user. Erase as one who sees all.")
        if self._select(f"SELECT 1 FROM system.detached_parts WHERE {self._is_ours} LIMIT 1"):
            findings.undone.append("The table has detached parts, which cannot be searched. Attach or drop them.")
        query = f"SELECT arrayJoin(dependencies_table) FROM system.tables WHERE {self._is_ours}"
        for (view,) in self._select(query):
            if view != self._statements.view_name:
                findings.remarks.append(f"Your view {view} may have stored copies, which are not erased.")
        if findings.matches:
            findings.remarks.append(
                f"Erasing waits until ClickHouse has removed the old parts, which takes {self._lifetime()} s or more. "
                "Backups keep the rows."
            )

    def erase(self, people: People, findings: Findings) -> None:
        if not self._has_the_table():
            return
        self._await_mutations()
        for number, keys in enumerate(in_groups(self._keys(people, findings), KEYS_AT_ONCE), 1):
            # A part whose matching rows are all hidden would not be rewritten without the second command.
            statement = f"ALTER TABLE {self._statements.raw} (DELETE WHERE {has_one_of(keys)}), (APPLY DELETED MASK)"
            self._run(self._server.execute("delete the rows", statement))
            findings.matches += len(keys)
            if number % _MUTATIONS_AT_ONCE == 0:
                self._await_mutations()
        self._await_mutations()
        deadline = time.monotonic() + self._lifetime() + _CLEANUP_SECONDS
        while self._has_old_parts():
            if time.monotonic() > deadline:
                raise FatalError("the rows are deleted, but ClickHouse still keeps old parts with them; erase again")
            time.sleep(0.5)

    def _has_the_table(self) -> bool:
        """Raises FatalError if the user may not see it all, something else has its name, or a later release made it."""
        try:  # The system tables leave out, in silence, the tables and columns to which the user has no right.
            self._run(self._server.execute("describe the table", f"DESCRIBE TABLE {self._statements.raw} FORMAT Null"))
        except ClickHouseError as error:
            if error.code not in _NO_SUCH_TABLE_OR_DATABASE:
                raise
        return self._run(ClickHouseTable(self._server, self._statements).layout()) is not None

    def _hides_rows(self) -> bool:
        """A part never changes, so one that is active before and after the count must have shown all its rows."""
        active = f"SELECT name, rows FROM system.parts WHERE {self._is_ours} AND active AND name NOT LIKE 'patch-%'"
        counted = f"SELECT _part, count() FROM {self._statements.raw} GROUP BY _part {_WITH_HIDDEN_ROWS}"
        before, shown, after = (dict(self._select(query)) for query in (active, counted, active))
        return any(int(shown.get(part, 0)) < int(rows) for part, rows in before.items() if part in after)

    def _select(self, query: str) -> list[list[Any]]:
        async def select() -> list[list[Any]]:
            try:
                return await self._server.select("search the table", query)
            except UnreadableAnswerError as error:
                error.may_pass = False  # The same page would be cut off again.
                raise

        return self._run(persist(select, ATTEMPTS_AT_START))

    def _keys(self, people: People, findings: Findings) -> Iterator[RowKey]:
        findings.undone.extend(fields_left_out(people, self._settings))
        columns = self._select(f"SELECT name, type, comment FROM system.columns WHERE {self._is_ours}")
        # A user may have replaced a column's comment, after which any schema of that name can write to it.
        comments = [comment for name, _, comment in columns if name.startswith(("contexts_", "unstruct_event_"))]
        names_schemas = all(comment.startswith(SCHEMA_COMMENT) for comment in comments)
        entities = EntityFields(people, self._settings, names_schemas=names_schemas)
        matcher = RowMatcher(people, entities, findings)
        places, raw = list(self._places(columns, people, entities, findings)), self._statements.raw
        values, size = "".join(f", {place.expression}" for place in places), _ROWS_AT_ONCE
        # A page reads from every part that it does not rule out, so the search takes one partition at a time.
        for (partition,) in self._select(f"SELECT DISTINCT _partition_id FROM {raw} {_WITH_HIDDEN_ROWS}"):
            after = ""
            while True:
                # WITH TIES keeps the rows of an event that was inserted twice on one page.
                query = (
                    f"SELECT {SORTING_KEY}{values} FROM {raw} WHERE _partition_id = {literal(partition)} {after} "
                    f"ORDER BY {SORTING_KEY} LIMIT {size} WITH TIES {_WITH_HIDDEN_ROWS}, "
                    "date_time_output_format = 'simple'"
                )
                try:
                    rows = self._select(query)
                except UnreadableAnswerError:  # Long values can make a page longer than an answer may be.
                    if size := size // 10:
                        continue
                    raise
                findings.total += len(rows)
                yield from matcher.matching_keys(places, rows)
                if len(rows) < size:
                    break
                moment, key = map(literal, rows[-1][:2])
                rows.clear()  # The finished task refers to the page until the next garbage collection.
                after = f"AND collector_tstamp >= {moment} AND (collector_tstamp > {moment} OR event_key > {key})"
        findings.undone.extend(entities.problems())

    def _places(
        self, columns: list[list[str]], people: People, entities: EntityFields, findings: Findings
    ) -> Iterator[FieldInTable]:
        for field in people.fields:
            if plain := plain_column_of(field):
                if any(name == plain for name, _, _ in columns):
                    yield FieldInTable(field, identifier(plain))
                else:
                    findings.undone.append(f"The table has no column {plain}.")
            for column, kind, comment in columns:
                schema = comment.removeprefix(SCHEMA_COMMENT)
                if schema != comment and path_in_schema(field, schema) is None:
                    continue
                stored = {tuple(map(str.lower, names)): names for names in leaves(kind)}
                entities.check_stored(column, field, map(".".join, stored))
                for leaf in entities.in_column(column, field):
                    if leaf.names in stored:
                        yield FieldInTable(field, ".".join(map(identifier, (column, *stored[leaf.names]))), leaf)
        if any(name == FAILURES_COLUMN for name, _, _ in columns):
            arrays = (f"{identifier(FAILURES_COLUMN)}.{identifier(name)}" for name in FAILURE_FIELDS)
            yield FieldInTable(None, f"arrayMap((uri, json) -> [uri, json], {', '.join(arrays)})")

    def _await_mutations(self) -> None:
        query = f"SELECT latest_fail_reason != '' FROM system.mutations WHERE {self._is_ours} AND NOT is_done"
        well_at = time.monotonic()
        while failing := self._select(f"{query} AND {_IS_AN_ERASURE}"):
            if [1] not in failing:
                well_at = time.monotonic()
            elif time.monotonic() - well_at > _FAILING_SECONDS:
                raise FatalError("ClickHouse fails to delete the rows; system.mutations has the reason")
            time.sleep(0.2)

    def _has_old_parts(self) -> bool:
        """Only a replicated table numbers its mutations for each partition."""
        query = (
            "SELECT block.partition_id, max(block.number) FROM system.mutations ARRAY JOIN block_numbers AS block "
            f"WHERE {self._is_ours} AND {_IS_AN_ERASURE} GROUP BY block.partition_id"
        )
        if not (erased_at := {partition: int(number) for partition, number in self._select(query)}):
            return False
        # Naming `_state` also shows the parts that are being removed.
        query = f"SELECT partition_id, min(data_version) FROM system.parts WHERE {self._is_ours} AND _state != 'Active'"
        oldest = self._select(f"{query} GROUP BY partition_id")
        return any(int(version) < erased_at.get(partition, erased_at.get("", 0)) for partition, version in oldest)

    def _lifetime(self) -> int:
        query = (
            "SELECT extract(engine_full, 'old_parts_lifetime = ([0-9]+)'), "
            "(SELECT value FROM system.merge_tree_settings WHERE name = 'old_parts_lifetime') "
            f"FROM system.tables WHERE {self._is_ours}"
        )
        return max((int(own or usual) for own, usual in self._select(query)), default=0)
