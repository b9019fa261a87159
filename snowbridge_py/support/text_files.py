"""Decodes a user's file of text or JSON, and says where and why that fails."""

import codecs
import json
from typing import Any

import msgspec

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


def decode_json(data: bytes) -> Any:
    """Raises ValueError with a clause that names the cause and the place."""
    text = decode_utf8(data)
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"it is not JSON: {_syntax_error(text) or error}") from None


def _syntax_error(text: str) -> str | None:
    """The standard library's parser knows the line, which msgspec does not."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except (ValueError, RecursionError):
        pass
    return None
