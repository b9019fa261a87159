"""Reads what it can of a line that is no valid event, since the line may still name its person."""

import contextlib
import re
from collections.abc import Iterator

import msgspec

from snowbridge_py.snowplow.columns import COLUMNS, JSON_COLUMNS, Column
from snowbridge_py.snowplow.entities import parse_entities, without_unreadable_values
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.fields import Field

# `surrogateescape` marks each byte that is not UTF-8, and this table reads the marked bytes as Latin-1.
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_SCALAR = re.compile(r'"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.]*+')


def readable_part(data: bytes) -> Event:
    event = _in_columns(data)
    for column in JSON_COLUMNS:
        if not _is_readable(column, event.text(column)):
            event = event.with_texts({column.index: _with_readable_entities(column, event.text(column))})
    return event


def values_in_broken_json(data: bytes, field: Field) -> Iterator[str]:
    """Nothing says which entity a key of broken JSON is in, so each key with the field's last name counts."""
    if field.column:
        return
    event, key = _in_columns(data), re.escape(field.folded_name.rpartition(".")[2])
    member = re.compile(rf'(?i)"{key}"\s*+:\s*+(\[[^\]]*+|{_SCALAR.pattern})')
    broken = [event.text(column) for column in JSON_COLUMNS if not _is_readable(column, event.text(column))]
    for scalar in (one for text in broken for value in member.findall(text) for one in _SCALAR.findall(value)):
        with contextlib.suppress(msgspec.DecodeError):
            yield msgspec.json.decode(scalar, type=str) if scalar.startswith('"') else scalar


def _in_columns(data: bytes) -> Event:
    """Columns are counted from the left, so those before a stray tab or a cut are still in their places."""
    texts = data.decode(errors="surrogateescape").translate(_AS_LATIN_1).split("\t", len(COLUMNS))
    event = Event([*texts, *[""] * len(COLUMNS)][: len(COLUMNS)])
    return event.with_texts({column.index: without_unreadable_values(event.text(column)) for column in JSON_COLUMNS})


def _is_readable(column: Column, text: str) -> bool:
    with contextlib.suppress(BadEventError):
        parse_entities(column, text)
        return True
    return False


def _with_readable_entities(column: Column, text: str) -> str:
    """The entities beside a damaged one, and those of the other columns, may still name the person."""

    def wrapped(entities: list[msgspec.Raw]) -> str:
        return msgspec.json.encode({"schema": "", "data": entities}).decode()

    with contextlib.suppress(msgspec.DecodeError, KeyError, RecursionError):
        data = msgspec.json.decode(text, type=dict[str, msgspec.Raw])["data"]
        entities = msgspec.json.decode(data, type=list[msgspec.Raw])
        if readable := [one for one in entities if _is_readable(column, wrapped([one]))]:
            return wrapped(readable)
    return ""
