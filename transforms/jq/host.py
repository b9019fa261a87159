"""The functions that the prelude hands over to Python."""

import hashlib
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from snowbridge_py.compat.go_time import parse_go_time
from snowbridge_py.compat.patterns import compile_pattern

from . import go_json

_FLATTENED_TIME = "2006-01-02T15:04:05.999Z"


def make_host(snowplow_mode: bool) -> Callable[[bytes], bytes]:
    """It takes `[name, input, arguments...]` and gives `[true, result]` or `[false, error]`."""

    def epoch(text: Any, layout: Any, unit_ns: int) -> int | None:
        if text is None:
            return None
        _need_strings(text, layout)
        try:
            return parse_go_time(text, layout) // unit_ns
        except ValueError:
            if not snowplow_mode:
                raise
        return parse_go_time(text, _FLATTENED_TIME) // unit_ns  # a timestamp column fits any layout

    functions: dict[str, Callable[..., Any]] = {
        "epoch": epoch,
        "hash": _hash,
        "exactly": _exactly,
        "tojson": lambda value: go_json.encode(value).decode(),
        "test": lambda text, pattern, flags: _regex(text, pattern, flags).search(text.encode()) is not None,
        "match": _match,
        "strptime": _strptime,
    }

    def host(request: bytes) -> bytes:
        name = "jq"
        try:
            name, *arguments = go_json.decode(request)
            return msgspec.json.encode([True, functions[name](*arguments)])
        except Exception as error:  # raised into C, it would be printed with the message's content
            return msgspec.json.encode([False, f"{name}: {error}"])

    return host


def _need_strings(*values: Any) -> None:
    if not all(isinstance(value, str) for value in values):
        raise ValueError("its input and arguments must be strings")


def _exactly(_: None, operator: str, left: Any, right: Any) -> int | None:
    """None unless the operands and the result are all integers."""
    if not (isinstance(left, int) and isinstance(right, int)):
        return None
    if operator == "/":
        return None if left % right else left // right
    if operator == "%":  # it has the sign of the left operand, as in Go
        return left % abs(right) if left >= 0 else -(-left % abs(right))
    return {"+": left + right, "-": left - right, "*": left * right}[operator]


def _hash(text: Any, digest: Any, salt: Any) -> str | None:
    if text is None:
        return None
    _need_strings(text, digest, salt)
    if digest not in ("sha1", "sha256", "md5"):
        raise ValueError("the digest must be sha1, sha256 or md5")
    return hashlib.pbkdf2_hmac(digest, text.encode(), salt.encode(), 1000, 24).hex()


def _regex(text: Any, pattern: Any, flags: Any) -> Any:
    _need_strings(text, pattern, flags or "")
    return _compiled(pattern, flags or "")


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: str) -> Any:
    if not re.fullmatch("[gimnps]*", flags):
        raise ValueError("unsupported regular expression flag")
    return compile_pattern("(?i)" * ("i" in flags) + "(?s)" * ("m" in flags or "p" in flags) + pattern)


def _match(text: Any, pattern: Any, flags: Any) -> list[dict[str, Any]]:
    regex, flags = _regex(text, pattern, flags), flags or ""
    names = {number: name for name, number in regex.groupindex.items()}
    matches: list[dict[str, Any]] = []
    previous_end = -1
    for match in regex.finditer(text):
        # Go skips an empty match that touches the one before it.
        if not match[0] and (match.start() == previous_end or "n" in flags):
            continue
        previous_end = match.end()
        whole, *groups = (
            {"length": len(match[group] or ""), "offset": match.start(group), "string": match[group]}
            for group in range(regex.groups + 1)
        )
        matches.append({"captures": [group | {"name": names.get(n)} for n, group in enumerate(groups, 1)], **whole})
        if "g" not in flags:
            break
    return matches


def _strptime(text: Any, layout: Any) -> list[float]:
    """For the directives that C's strptime lacks or ignores."""
    _need_strings(text, layout)
    moment = datetime.strptime(text, layout.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S"))
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    second = moment.second + moment.microsecond / 1e6 if moment.microsecond else moment.second
    weekday, day_of_year = moment.isoweekday() % 7, moment.timetuple().tm_yday - 1
    return [moment.year, moment.month - 1, moment.day, moment.hour, moment.minute, second, weekday, day_of_year]
