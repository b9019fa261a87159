"""Name look-ups for reporters. A slow look-up holds its thread, so they stay out of the pool that the flow uses."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_threads = ThreadPoolExecutor(4)


async def look_up(host: str, port: int, kind: socket.SocketKind) -> list[Any]:
    """Returns what `socket.getaddrinfo` does."""
    return await asyncio.get_running_loop().run_in_executor(_threads, socket.getaddrinfo, host, port, 0, kind)
