"""Recognises a format by the first bytes of the input."""

# Formats that we cannot unpack are listed too, since their bytes would otherwise pass for lines.
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    **{bytes([first]) + b"\x2a\x4d\x18": "zstd" for first in range(0x50, 0x60)},  # pzstd starts with a skippable frame.
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
    b"\xfd7zXZ\0": "xz",
    b"PK\3\4": "zip",
    b"\4\x22\x4d\x18": "LZ4",
    b"\xff\6\0\0sNaPpY": "Snappy",
    b"\x82SNAPPY\0": "Snappy",
    b"\x89LZO\0": "LZO",
    b"PAR1\x15": "Parquet",
    b"\xff\xfe": "UTF-16",
    b"\xfe\xff": "UTF-16",
}


def format_of(start: bytes) -> str | None:
    """Returns the name of the format, or None for plain lines."""
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), None)


def may_be_packed(start: bytes) -> bool:
    return format_of(start) is not None or is_part_of_a_signature(start)


def is_part_of_a_signature(start: bytes) -> bool:
    return any(0 < len(start) < len(signature) and signature.startswith(start) for signature in _SIGNATURES)
