"""mysql-connector's asyncio connection, with its faults mended."""

import ssl
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import cycle
from operator import xor
from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.padding import MGF1, OAEP
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from mysql.connector import ClientFlag, FieldType, aio
from mysql.connector.aio.protocol import MySQLProtocol

_WANTS_THE_PASSWORD, _ASKS_FOR_THE_KEY = b"\x01\x04", b"\x02"


async def connect(tls: ssl.SSLContext, *, requires_tls: bool, **options: Any) -> Any:
    connection: Any = aio.MySQLConnection(**options)
    log_in, protocol = connection._do_auth, connection._protocol

    async def log_in_safely() -> None:
        """The library checks no host name, and fails on a server without TLS."""
        if not connection._handshake["capabilities"] & ClientFlag.SSL:
            if requires_tls:
                raise OSError("the server does not support SSL")
            connection._ssl_disabled = True
            _encrypt_passwords(connection._authenticator, connection._handshake["auth_data"])
        socket = connection._socket
        socket.switch_to_ssl = lambda _: socket._writer.start_tls(tls, server_hostname=options["host"])
        await log_in()

    connection._do_auth = log_in_safely
    protocol.parse_column = partial(_column, protocol.parse_column)
    protocol._parse_binary_time = partial(_time, protocol._parse_binary_time)
    await connection.connect()
    return connection


def _encrypt_passwords(authenticator: Any, first_nonce: bytes) -> None:
    """For a first login, the library sends the password in the clear. Without TLS, MySQL wants it under its RSA key."""
    handle_answer = authenticator._handle_server_response

    async def handle_safely(socket: Any, packet: bytes) -> Any:
        nonce = first_nonce
        if packet[4:].startswith(b"\xfecaching_sha2_password\0"):
            name, nonce = MySQLProtocol.parse_auth_switch_request(packet)
            authenticator._switch_auth_strategy(name)
            packet = await authenticator._auth_strategy.auth_switch_response(socket, nonce)
        if packet[4:] == _WANTS_THE_PASSWORD:
            await socket.write(_ASKS_FOR_THE_KEY)
            key: Any = load_pem_public_key(bytes(await socket.read())[5:])
            password = authenticator._passwords[1].encode() + b"\0"
            sha1 = hashes.SHA1()
            await socket.write(key.encrypt(bytes(map(xor, password, cycle(nonce))), OAEP(MGF1(sha1), sha1, None)))
            packet = bytes(await socket.read())
        return await handle_answer(socket, packet)

    authenticator._handle_server_response = handle_safely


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
