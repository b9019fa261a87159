"""The names and types of the tables, and the statements that make them. Stored tables have them, so they must last."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from snowbridge_py.connectors.tables.event_keys import EVENT_KEY
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP, NEVER_NULL, PLAIN_COLUMNS
from snowbridge_py.snowplow.warehouse.types import DecimalType, Scalar

LONGEST_NAME = 63
LAYOUT_VERSION = 1
LAYOUT_MARK = "snowbridge-py layout "
KEY_COLUMNS = ("collector_tstamp", EVENT_KEY)

ROOT_COLUMNS = {
    **dict.fromkeys(("schema_vendor", "schema_name", "schema_format", "schema_version", "root_id"), "text"),
    "root_tstamp": "timestamp",
    "root_key": "uuid",
    "root_index": "integer",
}
# Snowplow's dbt package hides the first three, and the server keeps the others for itself.
_RESERVED = {*ROOT_COLUMNS, "ref_root", "ref_tree", "ref_parent", "xmin", "xmax", "cmin", "cmax", "ctid", "tableoid"}
_TYPES = {
    Scalar.STRING: "text",
    Scalar.JSON: "text",
    Scalar.BOOLEAN: "boolean",
    Scalar.INT32: "integer",
    Scalar.INT64: "bigint",
    Scalar.DOUBLE: "double precision",
    Scalar.DATE: "date",
    Scalar.TIMESTAMP: "timestamp",
}


class TableLayout(NamedTuple):
    name: str
    # That of a child table is its schema's `vendor/name`.
    comment: str
    # The type of each column that a row fills, in the row's order.
    columns: dict[str, str]


def sql_type(kind: Scalar | DecimalType) -> str:
    return f"numeric({kind.precision},{kind.scale})" if isinstance(kind, DecimalType) else _TYPES[kind]


EVENTS = TableLayout(
    "events",
    f"{LAYOUT_MARK}{LAYOUT_VERSION}",
    {column.name: sql_type(column.type) for column in PLAIN_COLUMNS} | {EVENT_KEY: "uuid"},
)


def shortened(name: str) -> str:
    """The server would cut a long name, and so make two names one. The name is ASCII."""
    return name if len(name) <= LONGEST_NAME else f"{name[:54]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def column_for_field(path: str) -> str:
    """`xmin_` gets another `_` too, since `xmin` takes its name."""
    return shortened(f"{path}_" if path.rstrip("_") in _RESERVED else path)


def quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def creation(schema: str, layout: TableLayout) -> list[str]:
    table, is_events = quoted(schema, layout.name), layout.name == EVENTS.name
    required = (*NEVER_NULL, EVENT_KEY) if is_events else ROOT_COLUMNS
    parts = [f"{quoted(name)} {kind}{' NOT NULL' * (name in required)}" for name, kind in layout.columns.items()]
    if is_events:
        parts.append(f"{LOAD_TSTAMP} timestamp NOT NULL DEFAULT (now() AT TIME ZONE 'UTC')")
        parts.append(f"PRIMARY KEY ({', '.join(KEY_COLUMNS)})")
    # A schema's URI can hold no quote.
    statements = [f"CREATE TABLE {table} ({', '.join(parts)})", f"COMMENT ON TABLE {table} IS '{layout.comment}'"]
    return statements if is_events else [*statements, f"CREATE INDEX ON {table} (root_tstamp)"]


def repeatable_creation(schema: str, layout: TableLayout) -> list[str]:
    """By the time that someone runs these, the table may exist, with the columns of another version."""
    body = f"BEGIN {'; '.join(creation(schema, layout))}; EXCEPTION WHEN duplicate_table THEN NULL; END"
    quote = "$$"
    while quote in body:  # A name may hold dollar signs.
        quote = f"$_{quote[1:]}"
    fields = [] if layout.name == EVENTS.name else [name for name in layout.columns if name not in ROOT_COLUMNS]
    return [f"DO {quote} {body} {quote}", *([extension(schema, layout, fields)] if fields else [])]


def extension(schema: str, layout: TableLayout, missing: Iterable[str]) -> str:
    additions = (f"ADD COLUMN IF NOT EXISTS {quoted(name)} {layout.columns[name]}" for name in missing)
    return f"ALTER TABLE {quoted(schema, layout.name)} {', '.join(additions)}"


def grants(schema: str, layout: TableLayout, user: str) -> list[str]:
    rights = f"INSERT, SELECT ({', '.join(KEY_COLUMNS)})" if layout.name == EVENTS.name else "INSERT"
    return [
        f"GRANT USAGE ON SCHEMA {quoted(schema)} TO {quoted(user)}",
        f"GRANT {rights} ON {quoted(schema, layout.name)} TO {quoted(user)}",
    ]
