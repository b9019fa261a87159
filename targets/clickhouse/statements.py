"""The statements that make and extend the table and its view."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from snowbridge_py.connectors.tables.event_keys import EVENT_KEY
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP, NEVER_NULL, PLAIN_COLUMNS

from .settings import ClickHouseSettings
from .sql import identifier, literal, type_text

FORMAT_VERSION = 1
FORMAT_COMMENT = "snowbridge-py events, format "
# The comment of an entity's column has this before the `vendor/name` of its schema.
SCHEMA_COMMENT = "iglu:"
SORTING_KEY = f"collector_tstamp, {EVENT_KEY}"
# A query may have 256 KiB, and this many keys take 142 kB.
KEYS_AT_ONCE = 2000


class TableColumn(NamedTuple):
    type: str
    comment: str = ""


COLUMNS_OF_EVERY_INSERT = {
    **{one.name: TableColumn(type_text(one.type, is_nullable=one.name not in NEVER_NULL)) for one in PLAIN_COLUMNS},
    EVENT_KEY: TableColumn("UUID"),
}


def definition(name: str, column: TableColumn) -> str:
    comment = f" COMMENT {literal(column.comment)}" if column.comment else ""
    return f"{identifier(name)} {column.type}{comment} CODEC(ZSTD(1))"


def has_one_of(keys: Iterable[tuple[str, str]]) -> str:
    """The condition for the rows with these times and keys."""
    return f"({SORTING_KEY}) IN ({','.join(f'({literal(time)},{literal(key)})' for time, key in keys)})"


class Statements:
    def __init__(self, settings: ClickHouseSettings) -> None:
        self.database, self.view_name, self.raw_name = settings.database, settings.table, f"{settings.table}_raw"
        self.view, self.raw = (f"{identifier(self.database)}.{identifier(x)}" for x in (self.view_name, self.raw_name))
        self.select_all = f"SELECT * FROM {self.raw} FINAL"

    def create_database(self) -> str:
        return f"CREATE DATABASE IF NOT EXISTS {identifier(self.database)}"

    def create_table(self, columns: Mapping[str, TableColumn], *, is_replicated: bool) -> str:
        # Without the two settings, the server answers an insert before it has synced the rows.
        return (
            f"CREATE TABLE IF NOT EXISTS {self.raw} ({', '.join(definition(*one) for one in columns.items())}, "
            f"{LOAD_TSTAMP} DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(ZSTD(1)), CONSTRAINT layout_0 CHECK 1) "
            f"ENGINE = {'Replicated' if is_replicated else ''}ReplacingMergeTree "
            f"PARTITION BY toYYYYMM(collector_tstamp) ORDER BY ({SORTING_KEY}) "
            "SETTINGS fsync_after_insert = 1, fsync_part_directory = 1 "
            f"COMMENT {literal(f'{FORMAT_COMMENT}{FORMAT_VERSION}')}"
        )

    def alter(self, layout: int, changes: Iterable[str]) -> str:
        """It fails if another writer has changed the table since `layout` was read.

        That matters because a tuple which lacks the other writer's new field would destroy that field's data.
        """
        guard = f"DROP CONSTRAINT layout_{layout}, ADD CONSTRAINT layout_{layout + 1} CHECK 1"
        return f"ALTER TABLE {self.raw} {guard}, {', '.join(changes)}"

    def replace_view(self) -> str:
        """A view keeps the columns and types that it was made with, so each change needs a new one."""
        return f"CREATE OR REPLACE VIEW {self.view} AS {self.select_all}"

    def insert(self, columns: Iterable[str]) -> str:
        """Without the list, the server would drop an unknown column in silence."""
        return f"INSERT INTO {self.raw} ({','.join(map(identifier, columns))}) FORMAT ArrowStream"
