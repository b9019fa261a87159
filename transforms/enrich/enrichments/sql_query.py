import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, make_entity
from snowbridge_py.support.extras import missing_extra

from ..draft import Draft
from ..lookups.asking import Key, KeyFailedError
from ..lookups.databases import MOST_ROWS, Database, DatabaseServer, MySql, PostgreSql
from ..lookups.enrichment import InputParameters, LookupEnrichment, LookupInput, LookupParameters, SchemaUri
from ..tracker_json import InputError, parse_json
from .base import Context, Parameters

_COUNTS = {
    "EXACTLY_ONE": range(1, 2),
    "AT_MOST_ONE": range(2),
    "AT_LEAST_ONE": range(1, MOST_ROWS + 1),
    "AT_LEAST_ZERO": range(MOST_ROWS + 1),
}


def _camel(name: str) -> str:
    return re.sub(r"_([a-z0-9])", lambda match: match[1].upper(), name)


_NAMINGS: dict[str, Callable[[str], str]] = {
    "AS_IS": str,
    "LOWER_CASE": str.lower,
    "UPPER_CASE": str.upper,
    "CAMEL_CASE": _camel,
    "PASCAL_CASE": lambda name: _camel(name)[:1].upper() + _camel(name)[1:],
    "SNAKE_CASE": lambda name: re.sub("[A-Z0-9]", lambda match: f"_{match[0].lower()}", name),
}


class _QueryInput(InputParameters):
    placeholder: Annotated[int, msgspec.Meta(ge=1, le=64)]


class _Servers(Parameters):
    postgresql: DatabaseServer | None = None
    mysql: DatabaseServer | None = None


class _SqlText(Parameters):
    sql: str


class _Json(Parameters):
    schema: SchemaUri
    describes: Literal["ALL_ROWS", "EVERY_ROW"]
    property_names: Literal["AS_IS", "LOWER_CASE", "UPPER_CASE", "CAMEL_CASE", "PASCAL_CASE", "SNAKE_CASE"]


class _QueryOutput(Parameters):
    expected_rows: Literal["EXACTLY_ONE", "AT_MOST_ONE", "AT_LEAST_ONE", "AT_LEAST_ZERO"]
    json: _Json


class _SqlQueryParameters(LookupParameters):
    inputs: list[_QueryInput]
    database: _Servers
    query: _SqlText
    output: _QueryOutput


class SqlQuery(LookupEnrichment):
    identifier = "sql-query"

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given, options = self.parameters(_SqlQueryParameters), context.options
        servers, self._output = given.database, given.output
        if not (server := servers.postgresql or servers.mysql) or (servers.postgresql and servers.mysql):
            raise ValueError(f'{file}: database needs one of "postgresql" and "mysql"')
        self._database: Database = (MySql if servers.mysql else PostgreSql)(server, given.query.sql, options)
        if advice := missing_extra(self._database.extra, self._database.library):
            raise ValueError(f"{file} {advice}")
        if options.sql_ca_file and not server.ssl_mode:
            raise ValueError(f'{file}: sql_ca_file needs "sslMode": true, or the connection may not be encrypted')
        if options.sql_ca_file and not Path(options.sql_ca_file).is_file():
            raise ValueError(f"sql_ca_file: {options.sql_ca_file} is not a file")
        self._inputs = [(one.placeholder, LookupInput(one, file)) for one in given.inputs]
        self._numbers = range(1, self._database.placeholders + 1)
        if unfilled := set(self._numbers) - {one.placeholder for one in given.inputs}:
            raise ValueError(f"{file}: no input fills placeholder {min(unfilled)} of the query")
        self.set_up(given, options.max_sql_connections)

    def key_of(self, event: Draft) -> Key | None:
        values = {}
        for number, one in self._inputs:
            if len(found := one.values(event)) == 1 and not isinstance(value := found[0], dict | list | None):
                values[number] = Decimal(bytes(value).decode()) if isinstance(value, msgspec.Raw) else value
        return tuple(values[number] for number in self._numbers) if values.keys() >= set(self._numbers) else None

    async def ask(self, key: Key) -> list[Entity]:
        names, rows = await self._database.query(key)
        expected, json = self._output.expected_rows, self._output.json
        if len(rows) not in _COUNTS[expected]:
            found = len(rows) if len(rows) <= MOST_ROWS else f"more than {MOST_ROWS}"
            raise KeyFailedError(f"the query gave {found} rows, and expectedRows is {expected}")
        keys = list(map(_NAMINGS[json.property_names], names))
        objects = [dict(zip(keys, map(_as_json, row), strict=True)) for row in rows]
        is_array = json.describes == "ALL_ROWS" and expected.startswith("AT_LEAST")
        return [make_entity(json.schema, data) for data in ([objects] if is_array else objects)]


def _as_json(value: Any) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
        case list():
            return list(map(_as_json, value))
        case datetime():  # as Java writes one
            moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            return re.sub(r"(?<!\.)0+$", "", moment.isoformat(" ", "microseconds"))
        case date():
            return f"{value.isoformat()}T00:00:00.000Z"
    text = value.decode(errors="replace") if isinstance(value, bytes | bytearray) else str(value)
    try:
        return parse_json("", f"{value:f}" if isinstance(value, Decimal) else text)
    except InputError:
        return text
