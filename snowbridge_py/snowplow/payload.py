"""The collector payload: one HTTP request, as a Thrift struct in the binary protocol."""

import struct
from typing import Any

import msgspec

from snowbridge_py.support.accelerator import IS_ACCELERATED, native

SCHEMA = "iglu:com.snowplowanalytics.snowplow/CollectorPayload/thrift/1-0-0"

_STOP, _I64, _STRING, _STRUCT, _MAP, _SET, _LIST = 0, 10, 11, 12, 13, 14, 15
_FIXED_SIZES = {2: 1, 3: 1, 4: 8, 6: 2, 8: 4, _I64: 8}
_MAX_DEPTH = 16
_FIELD, _COUNT, _NUMBER, _ITEMS = struct.Struct("!BH"), struct.Struct("!I"), struct.Struct("!q"), struct.Struct("!BI")
_FIELDS = {
    "ip_address": (_STRING, 100),
    "timestamp": (_I64, 200),
    "encoding": (_STRING, 210),
    "collector": (_STRING, 220),
    "user_agent": (_STRING, 300),
    "referer_uri": (_STRING, 310),
    "path": (_STRING, 320),
    "querystring": (_STRING, 330),
    "body": (_STRING, 340),
    "headers": (_LIST, 350),
    "content_type": (_STRING, 360),
    "hostname": (_STRING, 400),
    "network_user_id": (_STRING, 410),
    "schema": (_STRING, 31337),
}
_NAMES = {field: name for name, field in _FIELDS.items()}
_NATIVE = native.PayloadReader(list(_FIELDS.items())) if IS_ACCELERATED else None


class Payload(msgspec.Struct, kw_only=True):
    """Any field may be absent."""

    ip_address: str | None = None
    timestamp: int | None = None  # milliseconds since 1970
    encoding: str | None = None
    collector: str | None = None
    user_agent: str | None = None
    referer_uri: str | None = None
    path: str | None = None
    querystring: str | None = None
    body: str | None = None
    headers: list[str] | None = None  # `Name: value`
    content_type: str | None = None
    hostname: str | None = None
    network_user_id: str | None = None
    schema: str | None = None

    def named_headers(self) -> list[tuple[str, str]]:
        split = [header.partition(":") for header in self.headers or ()]
        return [(name.strip(), value.strip()) for name, colon, value in split if colon]


def encode_payload(payload: Payload) -> bytes:
    """Texts may hold bytes that are not UTF-8, as surrogate escapes."""
    parts = []
    for name, (kind, number) in _FIELDS.items():
        if (value := getattr(payload, name)) is not None:
            parts.append(_FIELD.pack(kind, number))
            if kind == _LIST:
                parts += [_ITEMS.pack(_STRING, len(value)), *map(_string, value)]
            else:
                parts.append(_NUMBER.pack(value) if kind == _I64 else _string(value))
    return b"".join([*parts, b"\0"])


def _string(text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return _COUNT.pack(len(data)) + data


class Envelope:
    """All of a payload but its body, encoded. It takes bytes, and so spares the collector a round trip through text."""

    __slots__ = ("_after", "_before")

    def __init__(self, timestamp: int, headers: list[bytes], texts: tuple[bytes | None, ...]) -> None:
        """`texts` has the fields of ENVELOPE_TEXTS. An empty one is absent."""
        count = _COUNT.pack
        fields = [
            head + count(len(text)) + text if text else b"" for head, text in zip(_TEXT_HEADS, texts, strict=True)
        ]
        fields[0] += _HEADS["timestamp"] + _NUMBER.pack(timestamp) + _IN_UTF8
        self._before = b"".join(fields[:_TEXTS_BEFORE_BODY])
        listed = [_HEADS["headers"], _ITEMS.pack(_STRING, len(headers)), *[count(len(line)) + line for line in headers]]
        self._after = b"".join([*listed, *fields[_TEXTS_BEFORE_BODY:], _END])

    def __len__(self) -> int:
        return len(self._before) + len(self._after) + _FIELD.size + _COUNT.size

    def around(self, body: bytes) -> bytes:
        if not body:
            return self._before + self._after
        return b"".join((self._before, _HEADS["body"], _COUNT.pack(len(body)), body, self._after))


ENVELOPE_TEXTS = (
    *("ip_address", "collector", "user_agent", "referer_uri", "path", "querystring"),
    *("content_type", "hostname", "network_user_id"),
)
_TEXTS_BEFORE_BODY = 6
_HEADS = {name: _FIELD.pack(*field) for name, field in _FIELDS.items()}
_TEXT_HEADS = [_HEADS[name] for name in ENVELOPE_TEXTS]
_IN_UTF8 = _HEADS["encoding"] + _string("UTF-8")
_END = _HEADS["schema"] + _string(SCHEMA) + b"\0"


def decode_payload(data: bytes) -> Payload:
    """Raises ValueError. Bytes that are not UTF-8 become U+FFFD."""
    return Payload(**(_NATIVE and _NATIVE.fields(data)) or _read_fields(data))


def _read_fields(data: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    at = 0
    try:
        while data[at] != _STOP:
            kind, _ = field = _FIELD.unpack_from(data, at)
            at += _FIELD.size
            if not (name := _NAMES.get(field)):
                at = _skip(data, at, kind, 0)
            elif kind == _STRING:
                fields[name], at = _read_string(data, at)
            elif kind == _I64:
                fields[name], at = _NUMBER.unpack_from(data, at)[0], at + _NUMBER.size
            else:
                fields[name], at = _read_strings(data, at)
    except (IndexError, struct.error):
        raise ValueError("it ends too early") from None
    if at + 1 < len(data):  # they may be a second payload, which must not vanish
        raise ValueError("bytes follow its end")
    return fields


def _read_string(data: bytes, at: int) -> tuple[str, int]:
    end = at + _COUNT.size + _COUNT.unpack_from(data, at)[0]
    if end > len(data):
        raise ValueError("a length points past its end")
    return data[at + _COUNT.size : end].decode(errors="replace"), end


def _read_strings(data: bytes, at: int) -> tuple[list[str], int]:
    kind, count = _ITEMS.unpack_from(data, at)
    if count and kind != _STRING:
        raise ValueError("its headers are not strings")
    at += _ITEMS.size
    texts = []
    for _ in range(count):  # a count that lies meets the end of the data
        text, at = _read_string(data, at)
        texts.append(text)
    return texts, at


def _skip(data: bytes, at: int, kind: int, depth: int) -> int:
    """Where a value of an unknown field ends."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"it is nested deeper than {_MAX_DEPTH} levels")
    if kind in _FIXED_SIZES:
        return at + _FIXED_SIZES[kind]
    if kind == _STRING:
        return _read_string(data, at)[1]
    if kind == _STRUCT:
        while data[at] != _STOP:
            at = _skip(data, at + _FIELD.size, data[at], depth + 1)
        return at + 1
    if kind not in (_MAP, _SET, _LIST):
        raise ValueError("it has a field of no known type, so it may be text, or an event that is enriched already")
    kinds = data[at : (at := at + 1 + (kind == _MAP))]
    (count,) = _COUNT.unpack_from(data, at)
    at += _COUNT.size
    if count > len(data) - at:
        raise ValueError("a count points past its end")
    for _ in range(count):
        for item_kind in kinds:
            at = _skip(data, at, item_kind, depth + 1)
    return at
