"""Finds each request's head in a connection's bytes, and mends what aiohttp's parser would answer with 400.

Trackers drop their events at a 400. The parser still decides where requests end; this only has to agree with it for a
request to be mended.
"""

import re
from urllib.parse import quote_from_bytes

_END = b"\r\n\r\n"
_PRINTABLE = bytes(range(0x21, 0x7F))
_PLAIN = _PRINTABLE + b" "
_CONTROLS = bytes({*range(0x20), 0x7F} - set(b"\r\n\t"))
_BODY = re.compile(rb"\r\n(?:content-length:[ \t]*([0-9]{1,18})|transfer-encoding:)")
_FOLD = re.compile(rb"\r\n[ \t]+")
# The parser refuses these twice. So it does Content-Length and Host, which are rightly not ours to choose between.
_ONLY_ONCE = re.compile(rb"^(?:user-agent|content-(?:type|location|range)|etag|max-forwards|server):", re.MULTILINE)
_UNKNOWN_LENGTH = 2**62


class HeadTooLargeError(Exception):
    """The argument is the head so far."""


class RequestHeads:
    def __init__(self, most_line_bytes: int, most_header_bytes: int) -> None:
        self._most_line_bytes, self._most_header_bytes = most_line_bytes, most_header_bytes
        self.safe_bytes = min(most_line_bytes, most_header_bytes)  # a head up to this size is within both
        self._partial = bytearray()
        self._body_left = 0
        # Of the heads that were passed on, until the caller takes them off.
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
        """What the parser may have now. Raises HeadTooLargeError."""
        if self._partial:
            searched = max(len(self._partial) - len(_END) + 1, 0)
            self._partial += data
            if self._partial.find(_END, searched) < 0:
                self._check_partial()
                return b""
            data, self._partial = bytes(self._partial), bytearray()
        passed, start = list[bytes](), 0  # `data` up to `start` is in `passed`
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
        """The same object if nothing is wrong with it."""
        line, separator, headers = head.lstrip(b"\r\n").partition(b"\r\n")
        if len(line) > self._most_line_bytes or len(headers) > self._most_header_bytes:
            raise HeadTooLargeError(head)
        self.sizes += [len(head)] if line else []
        usable = _without_repeats(_FOLD.sub(b" ", headers.translate(None, _CONTROLS)))
        if usable == headers and line.count(b" ") <= 2 and not line.translate(None, _PLAIN):
            return head
        method, _, rest = line.partition(b" ")
        target, _, version = rest.rpartition(b" ")
        line = b" ".join([method, quote_from_bytes(target, _PRINTABLE).encode(), version])
        return line + separator + usable


def _without_repeats(headers: bytes) -> bytes:
    """The first stays."""
    if len(names := _ONLY_ONCE.findall(headers.lower())) == len(set(names)):
        return headers
    lines: dict[bytes | int, bytes] = {}
    for at, line in enumerate(headers.split(b"\r\n")):
        lines.setdefault(name[0] if (name := _ONLY_ONCE.match(line.lower())) else at, line)
    return b"\r\n".join(lines.values())
