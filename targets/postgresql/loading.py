"""Writes a batch in one transaction, so that an event is stored with all its entities, or not at all."""

from collections.abc import Iterator

from snowbridge_py.connectors.tables.effects import misfit
from snowbridge_py.connectors.tables.event_keys import first_of_each
from snowbridge_py.plugin import ACCEPTED, BadEventError, WriteOutcome

from .catalog import TableCatalog
from .connections import SqlCursor, Transactions
from .copy_text import CHILD_NULL
from .errors import DUPLICATE_KEY, HOLDS_UP_ONE_TABLE, LOST_A_RACE, NO_RIGHT, STALE_CATALOG, PostgreSqlError
from .layout import EVENTS, TableLayout, quoted
from .rows import DOES_NOT_FIT, ChildRows, CopyBatch, EventRow

_MOST_RUNS = 5


class BatchLoader:
    def __init__(self, url: str, schema: str) -> None:
        self.transactions, self._schema = Transactions(url), schema
        self.catalog = TableCatalog(self.transactions, schema)

    async def load(self, batch: CopyBatch) -> list[WriteOutcome]:
        stopped, runs = dict[int, WriteOutcome](), 0
        try:
            while True:
                try:
                    stopped = await self._provide_tables(batch)
                    await self._store_once(batch, [at for at in range(len(batch.events)) if at not in stopped])
                    break
                except PostgreSqlError as error:
                    # The server does not say which table lacks a right, so one new look at the catalog must find it.
                    if is_stale := error.code in STALE_CATALOG or (error.code == NO_RIGHT and not runs):
                        self.catalog.forget()
                    if not (is_stale or error.code in LOST_A_RACE) or (runs := runs + 1) == _MOST_RUNS:
                        raise
            outcome: WriteOutcome = ACCEPTED
        except PostgreSqlError as error:
            outcome = error.as_outcome()
        return [stopped.get(at, outcome) for at in range(len(batch.events))]

    async def _provide_tables(self, batch: CopyBatch) -> dict[int, WriteOutcome]:
        """Returns the outcomes of the events that cannot be written, by position."""
        await self.catalog.provide(EVENTS)
        stopped: dict[int, WriteOutcome] = {}
        for child in batch.children:
            try:
                stored = await self.catalog.provide(layout := child.layout)
            except PostgreSqlError as error:
                if not error.code:  # Each further table would wait as long for a server that is gone.
                    raise
                is_alone = error.code in HOLDS_UP_ONE_TABLE
                outcome = error.as_failure() if error.is_of_the_data else error.as_outcome(lets_others_pass=is_alone)
                stopped |= dict.fromkeys(child.roots, outcome)
                continue
            if owner := stored.other_owner(layout):
                clash = f"the schemas {owner} and {layout.comment} both give the table {layout.name}"
                stopped |= dict.fromkeys(child.roots, misfit(DOES_NOT_FIT, BadEventError(clash)))
                continue
            for name in stored.of_another_type(layout):
                text = f"{layout.name}.{name} is {stored.columns[name]}, but its schema asks for {layout.columns[name]}"
                stopped |= dict.fromkeys(_with_a_value(child, name), misfit(DOES_NOT_FIT, BadEventError(text)))
        return stopped

    async def _store_once(self, batch: CopyBatch, positions: list[int]) -> None:
        first = first_of_each(batch.events[at].key for at in positions)
        # Two writers that insert the same keys in different orders can deadlock.
        events = {(at := positions[first[key]]): batch.events[at] for key in sorted(first)}
        tried = None
        while events:
            try:
                async with self.transactions.new() as cursor:
                    events = await self._not_stored(cursor, events)
                    await self._copy(cursor, EVENTS, b"".join([event.text for event in events.values()]), "")
                    for child in batch.children:
                        await self._copy(cursor, child.layout, _lines_of(child, events), CHILD_NULL)
                return
            except PostgreSqlError as error:
                # If another writer has won, the next look finds its rows. If it finds none, the index is a user's own.
                if error.code != DUPLICATE_KEY or len(events) == tried:
                    raise
                tried = len(events)

    async def _not_stored(self, cursor: SqlCursor, events: dict[int, EventRow]) -> dict[int, EventRow]:
        # LIMIT makes the server probe the index, however stale its statistics are.
        query = f"""
            SELECT batch.at FROM unnest($1::integer[], $2::timestamp[], $3::uuid[]) AS batch (at, time, key), LATERAL (
                SELECT FROM {quoted(self._schema, EVENTS.name)}
                WHERE collector_tstamp = batch.time AND event_key = batch.key LIMIT 1
            ) AS stored
        """
        arrays = map(str, events), (one.time for one in events.values()), (one.key for one in events.values())
        await cursor.execute(query, ["{" + ",".join(items) + "}" for items in arrays])
        stored = {at for (at,) in await cursor.fetchall()}
        return {at: event for at, event in events.items() if at not in stored}

    async def _copy(self, cursor: SqlCursor, layout: TableLayout, text: bytes, null: str) -> None:
        if text:
            table, columns = quoted(self._schema, layout.name), '", "'.join(layout.columns)
            async with cursor.copy(f"""COPY {table} ("{columns}") FROM STDIN (NULL '{null}')""") as copy:
                await copy.write(text)


def _lines_of(child: ChildRows, events: dict[int, EventRow]) -> bytes:
    if all(map(events.__contains__, child.roots)):
        return child.text
    return b"".join([line for at, line in zip(child.roots, child.text.splitlines(True), strict=True) if at in events])


def _with_a_value(child: ChildRows, column: str) -> Iterator[int]:
    place, rows = list(child.layout.columns).index(column), zip(child.roots, child.text.splitlines(), strict=True)
    return (at for at, line in rows if line.split(b"\t")[place] != CHILD_NULL.encode())
