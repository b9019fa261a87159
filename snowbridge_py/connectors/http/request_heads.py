"""Finds each request's head in a connection's bytes, and mends what aiohttp's parser would answer with 400.

Trackers drop their events at a 400. aiohttp still decides where each request ends, and a request is mended only if
this module finds the same end for the one before.
"""

import re
from urllib.parse import quote_from_bytes

_END = b"\r\n\r\n"
_PRINTABLE = bytes(range(0x21, 0x7F))
_PLAIN = _PRINTABLE + b" "
_CONTROLS = bytes({*range(0x20), 0x7F} - set(b"\r\n\t"))
_BODY = re.compile(rb"\r\n(?:content-length:[ \t]*([0-9]{1,18})|transfer-encoding:)")
_FOLD = re.compile(rb"\r\n[ \t]+")
# aiohttp refuses a repeat of these headers. A repeated Content-Length or Host is ambiguous, so it stays refused.
_ONLY_ONCE = re.compile(rb"^(?:user-agent|content-(?:type|location|range)|etag|max-forwards|server):", re.MULTILINE)
_UNKNOWN_LENGTH = 2**62


class HeadTooLargeError(Exception):
    """The exception's argument is as much of the head as has arrived."""


class RequestHeads:
    def __init__(self, most_line_bytes: int, most_header_bytes: int) -> None:
        self._most_line_bytes, self._most_header_bytes = most_line_bytes, most_header_bytes
        self.safe_bytes = min(most_line_bytes, most_header_bytes)  # A head of this size is within both limits.
        self._partial = bytearray()
        self._body_left = 0
        # The size of each head that was passed on stays here until the caller has answered its request.
        self.sizes: list[int] = []

    @property
    def partial_bytes(self) -> int:
        return len(self._partial)

    @property
    def is_in_request(self) -> bool:
        return bool(self._partial or self._body_left)

    def end_chunked_body(self) -> None:
        if self._body_left > _UNKNOWN_LENGTH // 2:
            self._body_left = 0

    def feed(self, data: bytes) -> bytes:
        """Returns the bytes that aiohttp's parser may have now. Raises HeadTooLargeError."""
        if self._partial:
            searched = max(len(self._partial) - len(_END) + 1, 0)
            self._partial += data
            if self._partial.find(_END, searched) < 0:
                self._check_partial()
                return b""
            data, self._partial = bytes(self._partial), bytearray()
        passed, start = list[bytes](), 0  # `passed` holds `data` up to `start`.
        at = self._skip_body(0, len(data))
        while at < len(data):
            if (end := data.find(_END, at)) < 0:
                self._partial += data[at:].lstrip(b"\r\n")
                self._check_partial()
                return b"".join([*passed, data[start:at]])
            head = data[at:end]
            if (mended := self._mended(head)) is not head:
                passed += [data[start:at], mended]
                start = end
            if body := _BODY.search(head.lower()):
                self._body_left = int(body[1] or _UNKNOWN_LENGTH)
            at = self._skip_body(end + len(_END), len(data))
        return b"".join([*passed, data[start:]]) if passed else data

    def _skip_body(self, at: int, length: int) -> int:
        skipped = min(self._body_left, length - at)
        self._body_left -= skipped
        return at + skipped

    def _check_partial(self) -> None:
        if len(self._partial) > self._most_line_bytes + self._most_header_bytes + len(_END):
            raise HeadTooLargeError(bytes(self._partial))

    def _mended(self, head: bytes) -> bytes:
        """Returns the very same object if nothing is wrong with the head, so that `feed` need not copy."""
        line, separator, headers = head.lstrip(b"\r\n").partition(b"\r\n")
        if len(line) > self._most_line_bytes or len(headers) > self._most_header_bytes:
            raise HeadTooLargeError(head)
        if line:
            self.sizes.append(len(head))
        usable = _without_repeats(_FOLD.sub(b" ", headers.translate(None, _CONTROLS)))
        if usable == headers and line.count(b" ") <= 2 and not line.translate(None, _PLAIN):
            return head
        method, _, rest = line.partition(b" ")
        target, _, version = rest.rpartition(b" ")
        line = b" ".join([method, quote_from_bytes(target, _PRINTABLE).encode(), version])
        return line + separator + usable


def _without_repeats(headers: bytes) -> bytes:
    """Keeps the first of each header that may come only once."""
    if len(names := _ONLY_ONCE.findall(headers.lower())) == len(set(names)):
        return headers
    lines: dict[bytes | int, bytes] = {}
    for at, line in enumerate(headers.split(b"\r\n")):
        name = _ONLY_ONCE.match(line.lower())
        lines.setdefault(name[0] if name else at, line)
    return b"\r\n".join(lines.values())
