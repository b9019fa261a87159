"""Decodes a user's text file, and says where and why that fails."""

import codecs

_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",  # It starts like the mark of UTF-16, and so comes first.
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


def decode_utf8(data: bytes) -> str:
    """Raises ValueError with a clause for the user, which quotes at most one byte."""
    if wide := next((name for mark, name in _WIDE_MARKS.items() if data.startswith(mark)), None):
        raise ValueError(f"it is in {wide}; save it as UTF-8")
    if b"\0" in data[:2] and len(data) > 1:
        raise ValueError("it starts with a zero byte, as UTF-16 does; save it as UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        lines, byte = data[: error.start].decode().split("\n"), data[error.start : error.start + 1]
        letter = byte.decode("cp1252", errors="ignore")
        guess = f' ("{letter}" in Windows-1252)' if letter else ""
        place = f"line {len(lines)}, column {len(lines[-1]) + 1}"
        raise ValueError(f"the byte 0x{byte[0]:02X}{guess} at {place} is not UTF-8; save it as UTF-8") from None
