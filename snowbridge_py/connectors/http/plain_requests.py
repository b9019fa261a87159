"""A short cut past aiohttp, whose tasks and objects are half the cost of a tracker's request.

The short cut takes only a whole request that has one possible reading. aiohttp gets all others, and is the reference.

httptools 0.9 cannot replace the two. In every mode it refuses a space or raw UTF-8 in a URL, and it puts no limit on a
header, so `request_heads` would still have to run first. Together they take 6.0 µs of CPU for a tracker's POST, and
`plain_request` takes 2.6 µs. The whole daemon spends 40 to 60 µs on that POST, and twice that through aiohttp.
"""

import re
import time
from collections.abc import Callable, Iterable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus

from aiohttp import web
from msgspec import Struct

_HEAD = re.compile(
    rb"(GET|POST) (/(?!/)[\w./-]*+)(?:\?([!\"$-~]*+))? HTTP/1\.1\r\n"
    rb"((?:[A-Za-z0-9-]++: [!-~][ -~]*+(?<! )\r\n){1,100})\r\n"
)
_CHANGE_THE_READING = frozenset([b"transfer-encoding", b"content-encoding", b"expect", b"upgrade", b"proxy-connection"])


class PlainRequest(Struct, gc=False):
    method: str
    path: str
    query: str
    lines: list[bytes]  # The header lines keep the order in which they were sent.
    values: dict[bytes, bytes]  # The keys are the headers' names in lower case.
    body: bytes
    remote: str | None


# A short cut returns whether it takes the request. If it does, it later calls the function with the answer's bytes.
ShortCut = Callable[[PlainRequest, Callable[[bytes], None]], bool]


def plain_request(data: bytes, most_head_bytes: int, remote: str | None) -> PlainRequest | None:
    if not (head := _HEAD.match(data, 0, most_head_bytes)):
        return None
    method, path, query, text = head.groups(b"")
    lines, body = text[:-2].split(b"\r\n"), data[head.end() :]
    values = {name.lower(): value for name, _, value in [line.partition(b": ") for line in lines]}
    if (
        len(values) != len(lines)
        or values.get(b"content-length", b"0") != b"%d" % len(body)
        or values.get(b"connection", b"keep-alive").lower() != b"keep-alive"
        or b"host" not in values
        or not _CHANGE_THE_READING.isdisjoint(values)
    ):
        return None
    return PlainRequest(method.decode(), path.decode(), query.decode(), lines, values, body, remote)


def without_body(http: web.BaseRequest, path: str) -> PlainRequest:
    """Converts the head of a request that aiohttp has parsed. The values of a repeated header are joined."""
    lists: dict[bytes, list[bytes]] = {}
    for name, value in http.raw_headers:
        lists.setdefault(name.lower(), []).append(value)
    values = {name: (b";" if name == b"cookie" else b",").join(listed) for name, listed in lists.items()}
    lines = list(map(b": ".join, http.raw_headers))
    return PlainRequest(http.method, path, http.raw_path.partition("?")[2], lines, values, b"", http.remote)


def header_lines(headers: Iterable[tuple[str, str]]) -> str:
    """Nothing is escaped, so the caller must give only values that HTTP can carry."""
    return "".join([f"{name}: {value}\r\n" for name, value in headers])


def encode_answer(status: int, lines: str, body: bytes) -> bytes:
    return f"{_start(status, int(time.time()))}{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


@lru_cache(4)
def _start(status: int, second: int) -> str:
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nDate: {formatdate(second, usegmt=True)}\r\n"
