"""The functions that the prelude hands over to Python."""

import binascii
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec

from snowbridge_py.compat.go_time import parse_go_time
from snowbridge_py.compat.script_hash import DIGESTS, script_hash

from . import go_json
from .arguments import need_strings

_FLATTENED_TIME = "2006-01-02T15:04:05.999Z"
# Each is imported only for a program that may call it, to keep a worker's start quick.
_OPTIONAL_MODULES = {".regexes": ["test", "match"], ".times": ["gmtime", "mktime", "strftime", "strptime"]}
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})|\\.")


def make_host(source: str, snowplow_mode: bool, version: int | None = None) -> Callable[[bytes], bytes]:
    """It takes `[name, input, arguments...]` and gives `[true, result]` or `[false, error]`."""

    def epoch(text: Any, layout: Any, unit_ns: int) -> int | None:
        if text is None:
            return None
        need_strings(text, layout)
        try:
            return parse_go_time(text, layout) // unit_ns
        except ValueError:
            if not snowplow_mode:
                raise
        return parse_go_time(text, _FLATTENED_TIME) // unit_ns  # a timestamp column fits any layout

    functions: dict[str, Callable[..., Any]] = {
        "epoch": epoch,
        "exactly": _exactly,
        "tojson": lambda value: go_json.encode(value).decode().replace("\x7f", "\\u007f"),
        "fromjson": _fromjson,
        "@base64d": _base64d,
        "@urid": _urid,
    }
    if version:
        functions["hash"] = partial(_hash, version)
    for module, calls in _OPTIONAL_MODULES.items():
        if any(f'_host("{name}"' in source for name in calls):
            functions |= import_module(module, __package__).FUNCTIONS

    def host(request: bytes) -> bytes:
        name = "jq"
        try:
            name, *arguments = go_json.decode(request)
            return msgspec.json.encode([True, functions[name](*arguments)])
        except Exception as error:  # raised into C, it would be printed with the message's content
            return msgspec.json.encode([False, f"{name}: {error}"])

    return host


def _exactly(_: None, operator: str, left: Any, right: Any) -> int | None:
    """None unless the operands and the result are all integers."""
    if not (isinstance(left, int) and isinstance(right, int)):
        return None
    if operator == "/":
        return None if left % right else left // right
    if operator == "%":  # it has the sign of the left operand, as in Go
        return left % abs(right) if left >= 0 else -(-left % abs(right))
    return {"+": left + right, "-": left - right, "*": left * right}[operator]


def _hash(version: int, text: Any, digest: Any, salt: Any) -> str | None:
    if text is None:
        return None
    need_strings(text, digest, salt)
    if digest not in DIGESTS:
        raise ValueError("the digest must be sha1, sha256 or md5")
    return script_hash(version, text, digest, salt)


def _fromjson(text: Any) -> Any:
    need_strings(text)
    # Go reads half of a surrogate pair as U+FFFD.
    return go_json.decode(
        _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text) if "\\u" in text else text
    )


def _base64d(text: str) -> str:
    digits = text.partition("=")[0].replace("\r", "").replace("\n", "")
    return _as_text(binascii.a2b_base64(digits + "=" * (-len(digits) % 4), strict_mode=True))


def _urid(text: str) -> str:
    if re.search("%(?![0-9A-Fa-f]{2})", text):
        raise ValueError("a % must have two hex digits after it")
    return _as_text(unquote_to_bytes(text))


def _as_text(data: bytes) -> str:
    """Each byte that is not UTF-8 becomes U+FFFD, as when Go writes it."""
    return re.sub("[\udc80-\udcff]", "\ufffd", data.decode(errors="surrogateescape"))
