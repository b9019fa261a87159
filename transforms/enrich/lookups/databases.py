"""Connections to PostgreSQL and MySQL. Each library is imported when it first connects."""

import asyncio
import contextlib
import logging
import re
import ssl
import struct
from abc import ABC, abstractmethod
from datetime import timedelta
from itertools import count
from typing import Annotated, Any, ClassVar

import msgspec

from snowbridge_py.connectors.sql import why_not_connected

from ..enrichments.base import Parameters
from ..enrichments.options import EnrichmentOptions
from .asking import Key, KeyFailedError, UnansweredError

MOST_ROWS = 1000
_CANCEL_SECONDS = 5
_MYSQL_TINY, _MYSQL_FLOAT, _MYSQL_BIT, _MYSQL_JSON = 1, 4, 16, 245
# Errors for a value that does not fit a column's type or character set. They have the SQLSTATE of a server's failure.
_MYSQL_BAD_VALUES = (1267, 1270, 1271, 1300, 1366, 1525, 3854, 3988)

Rows = tuple[list[str], list[Any]]


class DatabaseServer(Parameters):
    host: str
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    ssl_mode: bool
    username: str
    password: str
    database: str


class Database(ABC):
    extra: ClassVar[str]
    library: ClassVar[str]
    # The pattern finds each `?`, and skips over the quotes and comments in which one is only a character.
    tokens: ClassVar[re.Pattern[str]]

    def __init__(self, server: DatabaseServer, sql: str, options: EnrichmentOptions) -> None:
        self._server, self._sql, self._options = server, sql, options
        self.placeholders = [match[0] for match in self.tokens.finditer(sql)].count("?")
        # None stands for a connection that we have closed, and so for room to open one.
        self._idle: list[Any] = []
        self._busy = 0

    async def query(self, values: Key) -> Rows:
        """The columns' names, and at most one row more than MOST_ROWS."""
        while True:
            connection = self._idle.pop() if self._idle else None
            try:
                return await self._query(connection, values)
            except UnansweredError as error:
                if connection and not error.is_silence:  # The server may have closed an idle connection.
                    continue
                # A server may allow fewer connections than we would open.
                while error.is_throttle and self._busy and not self._idle:  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
                if not (error.is_throttle and self._idle):
                    raise

    async def _query(self, connection: Any, values: Key) -> Rows:
        seconds = self._options.sql_timeout_sec
        self._busy += 1
        try:
            async with asyncio.timeout(seconds):
                connection = connection or await self._connect()
                rows = await self._execute(connection, values)
        except Exception as error:  # A driver's error text may quote the values or the password.
            if connection:
                await self._hang_up(connection)
            if isinstance(error, TimeoutError):
                raise UnansweredError(f"no answer in {seconds} s", is_silence=True) from None
            if not connection:  # A failure to connect says nothing about this key.
                raise UnansweredError(f"cannot connect: {why_not_connected(error)}", is_throttle=True) from None
            state = getattr(error, "sqlstate", None)
            text = f"{type(error).__name__}, SQLSTATE {state}" if state else type(error).__name__
            raise (UnansweredError if self._is_the_servers(error) else KeyFailedError)(text) from None
        else:
            if len(rows[1]) > MOST_ROWS:  # The server may still be sending the other rows.
                await self._hang_up(connection)
            else:
                self._idle.append(connection)
            return rows
        finally:
            self._busy -= 1

    async def _hang_up(self, connection: Any) -> None:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(connection.close(), 1)
        self._idle.append(None)

    @abstractmethod
    async def _connect(self) -> Any: ...

    @abstractmethod
    async def _execute(self, connection: Any, values: Key) -> Rows: ...

    @abstractmethod
    def _is_the_servers(self, error: Exception) -> bool: ...


def _as_bytes(json: str | bytes) -> bytes:
    return json.encode() if isinstance(json, str) else json


class PostgreSql(Database):
    extra, library = "postgresql", "psycopg"
    # As in JDBC, `??` is the operator `?`.
    tokens = re.compile(
        r"""\b[Ee]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(\$[A-Za-z_]*\$).*?\1|\?\??""", re.DOTALL
    )

    def __init__(self, server: DatabaseServer, sql: str, options: EnrichmentOptions) -> None:
        super().__init__(server, sql, options)
        numbers = count(1)
        self._sql = self.tokens.sub(
            lambda it: f"${next(numbers)}" if it[0] == "?" else "?" if it[0] == "??" else it[0], sql
        )

    async def _connect(self) -> Any:
        import psycopg
        from psycopg.types.json import set_json_loads
        from psycopg.types.string import TextLoader

        logging.getLogger("psycopg").disabled = True  # psycopg's warnings would stand bare among our log lines.
        server, tls = self._server, dict[str, Any](sslmode="require" if self._server.ssl_mode else "prefer")
        if server.ssl_mode and not self._options.sql_skip_verify_tls:
            roots = self._options.sql_ca_file or ssl.get_default_verify_paths().cafile or "system"
            tls = {"sslmode": "verify-full", "sslrootcert": roots}
        connection = await psycopg.AsyncConnection.connect(
            host=server.host,
            port=server.port,
            user=server.username,
            password=server.password,
            dbname=server.database,
            autocommit=True,
            client_encoding="UTF8",
            connect_timeout=max(self._options.sql_timeout_sec // 2, 2),  # for each of the host's addresses
            prepare_threshold=None,  # a pooler in front of the server may not keep prepared statements
            cursor_factory=psycopg.AsyncRawCursor,
            **tls,
        )
        set_json_loads(_as_bytes, connection)  # Numbers keep their digits while JSON stays bytes.
        connection.adapters.register_loader("interval", TextLoader)
        return connection

    async def _execute(self, connection: Any, values: Key) -> Rows:
        cursor, rows = connection.cursor(), []
        async with contextlib.aclosing(cursor.stream(self._sql, values)) as stream:  # `execute` would load every row
            async for row in stream:
                rows.append(row)
                if len(rows) > MOST_ROWS:
                    # On an open connection, closing the stream would first read all that the server has sent.
                    with contextlib.suppress(Exception):
                        await connection.cancel_safe(timeout=_CANCEL_SECONDS)
                    await connection.close()
                    break
        return [column.name for column in cursor.description or ()], rows

    def _is_the_servers(self, error: Exception) -> bool:
        import psycopg

        return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError | psycopg.InternalError | OSError)


class MySql(Database):
    extra, library = "mysql", "mysql"
    tokens = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:--\s|\#)[^\n]*|/\*.*?\*/|\?""", re.DOTALL)

    async def _connect(self) -> Any:
        from .mysql_connection import connect

        server, tls = self._server, ssl.create_default_context(cafile=self._options.sql_ca_file or None)
        if not server.ssl_mode or self._options.sql_skip_verify_tls:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        # The server would go on with a query after we have hung up. Of these comments, MySQL reads the first and
        # MariaDB the second.
        seconds = self._options.sql_timeout_sec + 1
        limit = f"/*!50708 , max_execution_time = {seconds * 1000} */ /*M!100101 , max_statement_time = {seconds} */"
        return await connect(
            tls,
            requires_tls=server.ssl_mode,
            host=server.host,
            port=server.port,
            user=server.username,
            password=server.password,
            database=server.database,
            autocommit=True,
            init_command=f"SET time_zone = '+00:00' {limit}",
        )

    async def _execute(self, connection: Any, values: Key) -> Rows:
        from .mysql_connection import skip_further_results

        # A cursor would rewrite a `%s` inside quotes.
        statement = await connection.cmd_stmt_prepare(self._sql.encode())
        _, columns, _ = await connection.cmd_stmt_execute(statement["statement_id"], values, statement["parameters"])
        connection.unread_result = True
        rows, end = list[Any](), None
        while not end and len(rows) <= MOST_ROWS:  # `get_rows` would take an error after a row for that row.
            row, end = await connection.get_row(binary=True, columns=columns)
            if not end:
                rows.append(row)
        if end:
            await skip_further_results(connection)
            await connection.cmd_stmt_close(statement["statement_id"])
        return [column[0] for column in columns], [list(map(_as_jdbc_gives_it, row, columns)) for row in rows]

    def _is_the_servers(self, error: Exception) -> bool:
        # The library's error classes follow the SQLSTATE, and most failures of the server itself share the general one.
        state = getattr(error, "sqlstate", None)
        is_the_values = isinstance(error, ValueError) or getattr(error, "errno", None) in _MYSQL_BAD_VALUES
        return not is_the_values and (not state or state[:2] in ("08", "40", "70", "HY"))


def _as_jdbc_gives_it(value: Any, column: tuple[Any, ...]) -> Any:
    _, kind, length, *_ = column
    if value is None:
        return None
    if kind in (_MYSQL_TINY, _MYSQL_BIT) and length == 1:
        return value not in (0, b"\0", "\0")
    if kind == _MYSQL_FLOAT:  # the shortest number that has the same 32 bits
        shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
        return next((one for one in shorter if struct.pack("f", one) == struct.pack("f", value)), value)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(int(abs(value).total_seconds()), 60)
        sign = "-" if value.days < 0 else ""
        return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return _as_bytes(value) if kind == _MYSQL_JSON else value
