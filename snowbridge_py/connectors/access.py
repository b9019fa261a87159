"""The checks of files, ports and hosts that several plugins need for `check`. Each raises FatalError."""

import asyncio
import errno
import os
import socket
import ssl
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from snowbridge_py.plugin import AccessReport, FatalError
from snowbridge_py.support.network import proxy_for
from snowbridge_py.support.settings import Address

_CONNECT_SECONDS = 10


def check_writing_in(folder: Path, report: AccessReport, *, may_be_missing: bool = True) -> None:
    """If the daemon would make the folder, the nearest one that exists is tried."""
    report.advice = "name another place, or let the daemon's user write there"
    nearest = next(filter(os.path.lexists, [folder, *folder.absolute().parents])) if may_be_missing else folder
    try:
        with tempfile.TemporaryFile(dir=nearest):
            pass
    except OSError as error:
        raise FatalError(f"cannot make a file in {nearest}: {error.strerror}") from None
    report.passed.append(f"files can be made in {folder}" if nearest == folder else f"the folder {folder} can be made")


async def check_port(address: Address, report: AccessReport) -> None:
    """The port is bound, but takes no connection."""
    report.advice = "name an address of this machine, and a port that the daemon's user may take"
    name, loop = f"{address.host or ''}:{address.port}", asyncio.get_running_loop()
    try:
        found = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        report.addresses += {(str(one[4][0]), address.port) for one in found if address.port}
        (await loop.create_server(asyncio.Protocol, address.host, address.port, start_serving=False)).close()
    except (OSError, UnicodeError) as error:
        if (number := getattr(error, "errno", None) or 0) != errno.EADDRINUSE:
            reason = os.strerror(number) if number > 0 else "no such host"
            raise FatalError(f"cannot listen on {name}: {reason}") from None
        report.unchecked.append(f"the address {name}, which is in use; that is right only if this daemon is running")
    else:
        report.passed.append(f"the address {name} is free")


async def check_host(url: str, tls: ssl.SSLContext, report: AccessReport) -> None:
    """Connects and sends no request, since some receivers count any request as an event."""
    proxy = proxy_for(url)
    parts = urlsplit(proxy or url)
    is_secure = parts.scheme == "https"
    port = parts.port or (443 if is_secure else 80)
    name = f"{'the proxy ' if proxy else ''}{parts.hostname}:{port}"
    report.advice = "mend the URL, or the network's way to that host"
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            _, writer = await asyncio.open_connection(parts.hostname, port, ssl=tls if is_secure else None)
    except ssl.SSLCertVerificationError as error:
        report.advice = "mend the URL or the certificate, or trust the authority that signed it"
        raise FatalError(f"the certificate of {name} is refused: {error.verify_message}") from None
    except (OSError, UnicodeError) as error:
        raise FatalError(f"cannot connect to {name}: {_reason(error)}") from None
    writer.transport.abort()
    report.passed.append(f"{name} takes a connection" + (" with TLS" if is_secure else ""))
    if proxy:
        report.unchecked.append("the way from the proxy to the host")


def _reason(error: OSError | UnicodeError) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {_CONNECT_SECONDS} s"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason})"
    if (number := getattr(error, "errno", -1)) is None:  # asyncio gives no number if several addresses fail.
        return "the connection was refused or closed"
    return os.strerror(number) if number > 0 else "no such host"
