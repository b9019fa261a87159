"""Tells lines of text from other formats, by their first bytes."""

import re

from snowbridge_py.support.errors import FatalError

# Formats that we cannot unpack are listed too, since their bytes would otherwise pass for lines.
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    **{bytes([first]) + b"\x2a\x4d\x18": "zstd" for first in range(0x50, 0x60)},  # pzstd starts with a skippable frame.
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
    **{b"BZh%d\x17rE8P\x90" % level: "bzip2" for level in range(1, 10)},  # An empty file has no block.
    b"\xfd7zXZ\0": "xz",
    b"PK\3\4": "zip",
    b"\4\x22\x4d\x18": "LZ4",
    b"\xff\6\0\0sNaPpY": "Snappy",
    b"\x82SNAPPY\0": "Snappy",
    b"\x89LZO\0": "LZO",
    b"PAR1\x15": "Parquet",
    b"Obj\1": "Avro",
    b"ARROW1\0\0": "Arrow",
    b"SEQ\6": "SequenceFile",
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"\xff\xfe": "UTF-16",
    b"\xfe\xff": "UTF-16",
}
# Two bytes are too few to go by after the input's start, so gzip's are followed by its compression method.
_LONG_SIGNATURES = (b"\x1f\x8b\x08", *(signature for signature in _SIGNATURES if len(signature) > 2))
_SIGNATURE_AT_A_LINES_START = re.compile(b"^(?:%b)" % b"|".join(map(re.escape, _LONG_SIGNATURES)), re.MULTILINE)
CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_JUDGED_BYTES = 4096
# Text may hold a few stray bytes. In compressed or encrypted data, more than a third of the bytes are not UTF-8.
_STRAY_BYTES, _STRAY_SHARE = 3, 1 / 32


def format_of(start: bytes) -> str | None:
    """Returns the name of the format, or None for plain lines."""
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), None)


def may_be_no_text(start: bytes) -> bool:
    return format_of(start) is not None or is_part_of_a_signature(start) or is_binary(start)


def is_binary(start: bytes) -> bool:
    """Finds the formats that have no signature here. Text in an old encoding has no control characters, and passes."""
    start = start[: min(_JUDGED_BYTES, length_of_text(start))]
    stray = start.count(0) + len(start) - len(start.decode(errors="ignore").encode())
    return stray > max(_STRAY_BYTES, len(start) * _STRAY_SHARE) and bool(CONTROL_CHARACTER.search(start))


def length_of_text(piece: bytes) -> int:
    """Returns where a file of another format begins, as when `cat` has joined it to lines, or else the whole length."""
    # Binary formats have NULs, and the search for one costs almost nothing.
    found = _SIGNATURE_AT_A_LINES_START.search(piece) if 0 in piece else None
    return found.start() if found else len(piece)


def refusal_of_the_rest(name: str) -> FatalError:
    return FatalError(f"{name} goes on with binary data after its lines; read the files that it was joined from")


def is_part_of_a_signature(start: bytes) -> bool:
    return any(0 < len(start) < len(signature) and signature.startswith(start) for signature in _SIGNATURES)
