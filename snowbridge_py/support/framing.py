"""Carries frames between processes, over pipes and sockets. A frame is a length of 8 bytes and then a body.

The length and the body are written separately, because joining them would copy the body.
"""

import struct
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:  # A worker has no event loop, and starts sooner without this import.
    import asyncio

_LENGTH = struct.Struct("!Q")


def send(pipe: IO[bytes], body: bytes) -> None:
    """The pipe must be buffered, because an unbuffered file may take only a part of a write."""
    pipe.write(_LENGTH.pack(len(body)))
    pipe.write(body)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Wait for the next frame and return its body. Raises EOFError if the other side is gone."""
    (length,) = _LENGTH.unpack(_read_exactly(pipe, _LENGTH.size))
    return _read_exactly(pipe, length)


def _read_exactly(pipe: IO[bytes], size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := pipe.read(size)):
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)  # A buffered file gives a single piece, which `join` returns without a copy.


def send_to_stream(stream: "asyncio.StreamWriter", body: bytes) -> None:
    """Queue a frame without waiting for the reader. A stream that is closing drops the frame."""
    if not stream.is_closing():
        stream.write(_LENGTH.pack(len(body)))
        stream.write(body)


async def receive_from_stream(stream: "asyncio.StreamReader") -> bytes:
    """Raises EOFError or ConnectionError if the other side is gone."""
    (length,) = _LENGTH.unpack(await stream.readexactly(_LENGTH.size))
    return await stream.readexactly(length)
