"""mysql-connector's asyncio connection, with its faults mended."""

import ssl
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from mysql.connector import ClientFlag, FieldType, aio


async def connect(tls: ssl.SSLContext, *, requires_tls: bool, **options: Any) -> Any:
    connection: Any = aio.MySQLConnection(**options)
    log_in, protocol = connection._do_auth, connection._protocol

    async def log_in_safely() -> None:
        """The library checks no host name, and fails on a server without TLS."""
        if not connection._handshake["capabilities"] & ClientFlag.SSL:
            if requires_tls:
                raise OSError("the server does not support SSL")
            connection._ssl_disabled = True
        socket = connection._socket
        socket.switch_to_ssl = lambda _: socket._writer.start_tls(tls, server_hostname=options["host"])
        await log_in()

    connection._do_auth = log_in_safely
    protocol.parse_column = partial(_column, protocol.parse_column)
    protocol._parse_binary_time = partial(_time, protocol._parse_binary_time)
    await connection.connect()
    return connection


async def skip_further_results(connection: Any) -> None:
    """A procedure has several. The library reads only the first of a prepared statement's."""
    while connection._have_next_result:
        if isinstance(result := await connection._handle_binary_result(await connection._socket.read()), tuple):
            connection.unread_result = True
            while connection.unread_result:
                await connection.get_row(binary=True, columns=result[1])


def _column(parse: Callable[..., Any], packet: bytes, *more: Any) -> Any:
    """The library drops a column's length, which alone tells BOOLEAN from TINYINT, and takes a YEAR for text."""
    name, kind, _, *rest = parse(packet, *more)
    return name, FieldType.SHORT if kind == FieldType.YEAR else kind, int.from_bytes(packet[-10:-6], "little"), *rest


def _time(parse: Callable[[bytes], tuple[bytes, timedelta]], packet: bytes) -> tuple[bytes, timedelta]:
    """The library gives the sign to the days alone."""
    is_negative = packet[0] > 0 and packet[1] == 1
    rest, value = parse(packet[:1] + b"\0" + packet[2:] if is_negative else packet)
    return rest, -value if is_negative else value
