"""Snowplow's packed record, which compresses the bytes `01 01` and then each payload after its length."""

import gzip
import io
from dataclasses import dataclass, field

from snowbridge_py.connectors.files.compression import DAMAGE, zstd
from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.sizes import MAX_BATCH_BYTES

MAX_PAYLOADS = 100_000

_GZIP, _ZSTD, _VERSION = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x01\x01"


class TooMuchError(Exception):
    """A record is over a limit, so none of its payloads is taken."""

    def __init__(self, expectation: str, limit: int, size: int) -> None:
        self.expectation, self.limit, self.size = expectation, limit, size


@dataclass
class Unpacked:
    payloads: list[bytes] = field(default_factory=list)
    problem: str | None = None  # The payloads before a problem are still good.
    is_framed: bool = True  # A record without Snowplow's framing is the sender's own compressed data.
    is_compressed: bool = True


def unpack(record: bytes, *, any_payload_version: bool = False) -> Unpacked:
    """A record that is not compressed is one payload. Raises TooMuchError."""
    if not record.startswith((_GZIP, _ZSTD)):
        return Unpacked([record], is_compressed=False)
    data, problem = _decompress(record)
    is_usual = data.startswith(_VERSION)
    if not (is_usual or (any_payload_version and data[:1] == _VERSION[:1] and len(data) > len(_VERSION))):
        is_framed = bool(problem) and _VERSION.startswith(data)
        return Unpacked([], problem or "the batch is of an unknown version", is_framed)
    payloads: list[bytes] = []
    at = len(_VERSION)
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
        if at > len(data):
            is_framed = is_usual or bool(payloads)
            return Unpacked(payloads, problem or "a length in the batch points past its end", is_framed)
        payloads.append(bytes(data[start:at]))
        if len(payloads) > MAX_PAYLOADS:
            raise TooMuchError(f"A batch may hold {MAX_PAYLOADS} payloads", MAX_BATCH_BYTES, len(data))
    return Unpacked(payloads, problem)


def _decompress(record: bytes) -> tuple[bytearray, str | None]:
    """Returns as much as can be read, and the problem if the stream is broken."""
    data, file = bytearray(), io.BytesIO(record)
    try:
        with gzip.GzipFile(fileobj=file) if record.startswith(_GZIP) else zstd.ZstdFile(file) as stream:
            while chunk := stream.read1(MIB):
                data += chunk
                if data[0] != _VERSION[0]:
                    break
                if len(data) > MAX_BATCH_BYTES:
                    raise TooMuchError("The batch is too large once decompressed", MAX_BATCH_BYTES, len(data))
    except (EOFError, *DAMAGE):
        return data, "the compressed stream is broken"
    return data, None


def is_compressed(record: bytes) -> bool:
    return record.startswith((_GZIP, _ZSTD))


def pack(payloads: list[bytes], compression: str, level: int | None) -> bytes:
    framed = b"".join([_VERSION, *(len(payload).to_bytes(4) + payload for payload in payloads)])
    return gzip.compress(framed, level or 6, mtime=0) if compression == "gzip" else zstd.compress(framed, level or 9)
