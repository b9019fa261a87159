"""The `raw` part of a bad row: one event's request, written so that `replay` can rebuild it.

The rows' schemas limit each text. What they cut follows the event's own parameters once more, whole, as JSON that is
spread over numbered parameters.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from snowbridge_py import PRODUCT
from snowbridge_py.snowplow.payload import SCHEMA, Payload, encode_payload

LONGEST_PARAMETER = 512

_LIMITS = {"vendor": 64, "version": 16, "contentType": 256, "encoding": 32, "ipAddress": 128, "useragent": 4096}
_LIMITS |= dict.fromkeys(["collector", "loaderName"], 32) | dict.fromkeys(["hostname", "refererUri"], 8192)
_LONGEST_HEADER = 8192
_UNCUT = f"{PRODUCT}.uncut"
_LAST_PIECE = re.compile(rf"{re.escape(_UNCUT)}\.([1-9][0-9]{{0,8}})/\1")
_ESCAPES = {ord(sign): f"%{ord(sign):X}" for sign in "%&;+="}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class IncompleteError(Exception):
    """The text names what the row lacks."""


class _Pair(msgspec.Struct):
    name: str
    value: str | None = None


class _Raw(msgspec.Struct, rename="camel"):
    parameters: list[_Pair] | None = None
    content_type: str | None = None
    loader_name: str | None = None
    encoding: str | None = None
    hostname: str | None = None
    timestamp: datetime | None = None
    ip_address: str | None = None
    useragent: str | None = None
    referer_uri: str | None = None
    headers: list[str] | None = None
    user_id: str | None = None


class _Uncut(msgspec.Struct):
    fields: dict[str, Any]
    parameters: dict[str, str]


def listed(pairs: Iterable[tuple[str, str | None]]) -> list[dict[str, str | None]]:
    return [{"name": name[:LONGEST_PARAMETER], "value": value and value[:LONGEST_PARAMETER]} for name, value in pairs]


def cut_to_limits(fields: Mapping[str, Any]) -> dict[str, Any]:
    cut = {key: value[: _LIMITS[key]] if value and key in _LIMITS else value for key, value in fields.items()}
    return cut | {"headers": [header[:_LONGEST_HEADER] for header in fields["headers"]]}


def recoverable(fields: Mapping[str, Any], parameters: Mapping[str, str]) -> dict[str, Any]:
    uncut = _Uncut(
        {key: fields[key] for key in _at_their_limits(fields)},
        # A sender may use our names too, and must not have the last word.
        {name: value for name, value in parameters.items() if _is_at_limit(name, value) or name.startswith(_UNCUT)},
    )
    text = msgspec.json.encode(uncut).decode() if uncut.fields or uncut.parameters else ""
    pieces = [text[at : at + LONGEST_PARAMETER] for at in range(0, len(text), LONGEST_PARAMETER)]
    numbered = [(f"{_UNCUT}.{number}/{len(pieces)}", piece) for number, piece in enumerate(pieces, 1)]
    return cut_to_limits(fields) | {"parameters": listed([*parameters.items(), *numbered])}


def may_be_cut(fields: Mapping[str, Any], pairs: Iterable[tuple[str, str]]) -> bool:
    return bool(_at_their_limits(fields)) or any(_is_at_limit(name, value) for name, value in pairs)


def with_whole_texts(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `recoverable`. Raises IncompleteError, and ValueError for a row of the wrong shape."""
    pairs, uncut = _take_uncut(msgspec.convert(fields.get("parameters") or [], list[_Pair]))
    pairs += [_Pair(name, value) for name, value in uncut.parameters.items()]
    return {**fields, **uncut.fields, "parameters": msgspec.to_builtins(pairs)}


def rebuild_payload(fields: dict[str, Any], event_id: str | None, *, is_ours: bool) -> bytes:
    """A request that gives this one event. Raises IncompleteError, and ValueError for a row of the wrong shape."""
    pairs = msgspec.convert(fields, _Raw).parameters or []
    uncut = _Uncut({}, {})
    if is_ours:  # Enrich cuts nothing from its own rows.
        pairs, uncut = _take_uncut(pairs)
        cut = [key for key in _at_their_limits(fields) if key not in uncut.fields]
        if cut := cut + [pair.name for pair in pairs if _is_at_limit(pair.name, pair.value or "")]:
            raise IncompleteError(f"the whole of {cut[0][:20]}")
    raw = msgspec.convert(fields | uncut.fields, _Raw)
    parameters = {pair.name: pair.value for pair in pairs if pair.value is not None} | uncut.parameters
    if not (parameters and raw.timestamp and raw.timestamp.tzinfo):
        raise IncompleteError("its time" if parameters else "its parameters")
    payload = Payload(
        schema=SCHEMA,
        path="/i",  # The adapter that made the parameters has already done its work.
        querystring=_query(({"eid": event_id} if event_id else {}) | parameters),
        timestamp=(raw.timestamp - _EPOCH) // timedelta(milliseconds=1),
        ip_address=raw.ip_address,
        encoding=raw.encoding or "UTF-8",
        collector=raw.loader_name,
        user_agent=raw.useragent,
        referer_uri=raw.referer_uri,
        headers=raw.headers,
        content_type=raw.content_type,
        hostname=raw.hostname,
        network_user_id=raw.user_id,
    )
    return encode_payload(payload)


def _query(parameters: Mapping[str, str]) -> str:
    """Not `urlencode`, which would make a large text in another script three times as long, and so too long."""
    return "&".join(f"{name.translate(_ESCAPES)}={value.translate(_ESCAPES)}" for name, value in parameters.items())


def _take_uncut(pairs: list[_Pair]) -> tuple[list[_Pair], _Uncut]:
    """The pairs that it returns lack the numbered parameters, and those that these repeat."""
    if not (pairs and pairs[-1].name.startswith(_UNCUT)):
        return pairs, _Uncut({}, {})
    count = int(last[1]) if (last := _LAST_PIECE.fullmatch(pairs[-1].name)) else 0
    pieces = pairs[-count:]
    if not count or any(pair.name != f"{_UNCUT}.{number}/{count}" for number, pair in enumerate(pieces, 1)):
        raise IncompleteError("one of its numbered parameters")
    uncut = msgspec.json.decode("".join(pair.value or "" for pair in pieces), type=_Uncut)
    whole = {name[:LONGEST_PARAMETER] for name in uncut.parameters}
    return [pair for pair in pairs[:-count] if pair.name not in whole], uncut


def _is_at_limit(name: str, value: str) -> bool:
    """A reader cannot tell such a text from one that was cut."""
    return max(len(name), len(value)) >= LONGEST_PARAMETER


def _at_their_limits(fields: Mapping[str, Any]) -> list[str]:
    keys = [key for key, limit in _LIMITS.items() if isinstance(text := fields.get(key), str) and len(text) >= limit]
    if any(len(header) >= _LONGEST_HEADER for header in fields.get("headers") or ()):
        keys.append("headers")
    return keys
