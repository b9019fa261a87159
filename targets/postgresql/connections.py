"""Transactions on connections that are kept. Nothing outlasts a transaction, so a pooler may stand in between."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from .errors import PostgreSqlError, from_a_statement, from_connecting

SqlCursor = psycopg.AsyncCursor[Any]

_TRANSACTION_SECONDS = 60
_UNLESS_IN_THE_URL = {"connect_timeout": "10", "fallback_application_name": "snowbridge-py"}
# The rows of a writer that has vanished block all who retry them, so the server must notice that soon.
# Without `synchronous_commit`, it would confirm a commit that a crash can still undo.
_BEGIN = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '{_TRANSACTION_SECONDS}s';
    SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3;
    SET LOCAL lock_timeout = '{_TRANSACTION_SECONDS // 2}s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""


def is_usable_url(url: str) -> bool:
    """libpq's reason would quote the password."""
    with contextlib.suppress(psycopg.Error, ValueError):
        return bool(conninfo_to_dict(url))
    return False


def database_name(url: str) -> str:
    """It has the server too, and no login. libpq takes the user's name for a database that is not named."""
    parts = conninfo_to_dict(url)
    host = parts.get("host") or parts.get("hostaddr") or parts.get("service") or "localhost"
    return f"{host}:{parts.get('port', 5432)}/{parts.get('dbname') or parts.get('user', '')}"


class Transactions:
    def __init__(self, url: str) -> None:
        self._url, self._idle = url, list[psycopg.AsyncConnection[Any]]()

    @contextlib.asynccontextmanager
    async def new(self) -> AsyncIterator[SqlCursor]:
        """Commits at its end. Raises PostgreSqlError, after which the commit may still have happened."""
        connection = None
        try:
            async with asyncio.timeout(_TRANSACTION_SECONDS):
                connection = await self._begin()
                try:
                    yield connection.cursor()
                    await connection.execute("COMMIT")
                except psycopg.Error as error:
                    # After another error the server may be a standby by now, and a new connection finds the primary.
                    if (failed := from_a_statement(error)).is_of_the_data:
                        await connection.execute("ROLLBACK")
                        self._idle.append(connection)
                        connection = None
                    raise failed from None
            self._idle.append(connection)
            connection = None
        except psycopg.Error as error:
            raise from_a_statement(error) from None
        except TimeoutError:
            await self.close()
            raise PostgreSqlError(f"PostgreSQL did not answer in {_TRANSACTION_SECONDS} s", may_pass=True) from None
        finally:
            if connection:
                await connection.close()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    async def _begin(self) -> psycopg.AsyncConnection[Any]:
        while True:
            is_new = not self._idle
            connection = await self._connect() if is_new else self._idle.pop()
            try:
                await connection.execute(_BEGIN)
                return connection
            except BaseException as error:
                await connection.close()
                # The server may have closed an idle connection long ago.
                if is_new or not isinstance(error, psycopg.Error):
                    raise

    async def _connect(self) -> psycopg.AsyncConnection[Any]:
        parameters: dict[str, Any] = {**_UNLESS_IN_THE_URL, **conninfo_to_dict(self._url), "client_encoding": "UTF8"}
        try:
            connection = await psycopg.AsyncConnection.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.AsyncRawCursor, **parameters
            )
        except psycopg.Error as error:
            raise from_connecting(error) from None
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            await connection.close()
            raise PostgreSqlError(f"the database has the encoding {encoding}, and events need one with UTF8")
        return connection
