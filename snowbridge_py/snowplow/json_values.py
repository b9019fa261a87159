"""JSON handling that `jq` and `js` share."""

import codecs
from collections.abc import Iterable
from json.encoder import encode_basestring_ascii
from typing import Any

import msgspec
from msgspec import Raw

from snowbridge_py.snowplow.entities import check_depth
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.support.accelerator import IS_ACCELERATED, native

_ESCAPING = "escape_for_json"
_decode_object = msgspec.json.Decoder(dict[str, Raw] | None).decode


def checked_object(data: bytes, only: Iterable[str] | None = None) -> bytes:
    """The data, if it is a JSON object, or only those members of it. `null` counts as `{}`. Raises BadEventError."""
    try:
        data.decode()
        members = _decode_object(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise BadEventError("not a JSON object") from None
    except RecursionError:
        members = {}
    try:
        check_depth(data)
    except ValueError as error:
        raise BadEventError(f"the JSON {error}") from None
    if members is None:
        return b"{}"
    return data if only is None else msgspec.json.encode({key: members[key] for key in only if key in members})


def ascii_json(json: bytes) -> str:
    """With every other character escaped. V8 takes in such text three times as fast."""
    return (IS_ACCELERATED and native.ascii_json(json)) or json.decode().encode("ascii", _ESCAPING).decode()


def _escaped(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return encode_basestring_ascii(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(_ESCAPING, _escaped)


def may_hold_nulls(json: bytes) -> bool:
    """False means that `without_nulls` would change nothing in this compact JSON."""
    return b"null" in json or b"{}" in json or b"[]" in json


def without_nulls(value: Any) -> Any:
    """Without the members and items that are null, `{}` or `[]`, or become so. The top value stays."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := without_nulls(item)) or not _is_empty(kept)}
    if isinstance(value, list):
        return [kept for item in value if (kept := without_nulls(item)) or not _is_empty(kept)]
    return value


def _is_empty(false_value: Any) -> bool:
    return false_value is None or isinstance(false_value, dict | list)
