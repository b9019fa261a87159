"""A message as named fields, spelt as `opensnowcat` spells them, whatever its format."""

import contextlib
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, JSON_COLUMNS
from snowbridge_py.snowplow.entities import decode_exactly, read_data
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.values import CONVERTERS

Path = tuple[str | int, ...]
# Each field's values, without the null and empty ones. A field has several inside arrays or repeated entities.
View = dict[str, list[str]]
# From the keys under which JSON holds an entity's data to its schema's dotted name.
Aliases = Mapping[tuple[str, ...], str]

WHOLE = "(data)"


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    elif value is not None and value != "":
        yield path, value if isinstance(value, str) else msgspec.json.encode(value).decode()


def dotted(path: Path) -> str:
    return ".".join(step for step in path if isinstance(step, str))


def as_event(data: bytes) -> Event | None:
    """If it is a TSV event whose entities can be read."""
    with contextlib.suppress(BadEventError):
        event = Event.parse(data)
        for column in JSON_COLUMNS:
            event.entities(column)
        return event
    return None


def aliases_of(event: Event) -> Aliases:
    aliases: dict[tuple[str, ...], str] = {}
    for column in JSON_COLUMNS:
        for schema in (parse_schema(entity.schema) for entity in event.entities(column)):
            aliases[(schema.contexts_key,)] = aliases[(schema.unstruct_key,)] = schema.dotted_name
            aliases[column.name, schema.joined_name, "data"] = schema.dotted_name
            aliases[column.name, schema.joined_name, "version"] = ""  # it is no field of the event
    return aliases


def view_of_event(event: Event) -> View:
    view = {column.name: [text] for column in COLUMNS if not column.holds_json and (text := event.text(column))}
    for column in JSON_COLUMNS:
        for entity in event.entities(column):
            for path, text in leaves(read_data(column, entity), (parse_schema(entity.schema).dotted_name,)):
                view.setdefault(dotted(path), []).append(text)
    return view


def view_of(data: bytes, aliases: Aliases) -> View:
    """What is neither an event nor a JSON object or array is one field."""
    if event := as_event(data):
        return view_of_event(event)
    view: View = {}
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := decode_exactly(data), dict | list):
            for path, text in leaves(value):
                keys = tuple(step for step in path if isinstance(step, str))
                length = next((length for length in (1, 3) if keys[:length] in aliases), 0)
                if not length or aliases[keys[:length]]:
                    name = dotted((aliases[keys[:length]], *keys[length:]) if length else keys)
                    view.setdefault(name or WHOLE, []).append(text)
            return view
    return {WHOLE: [data.decode(errors="backslashreplace")]}


def same(name: str, first: list[str], second: list[str]) -> bool:
    """A column's value is spelt one way in TSV and another in JSON."""
    return first == second or [_typed(name, text) for text in first] == [_typed(name, text) for text in second]


def _typed(name: str, text: str) -> object:
    if (column := BY_NAME.get(name)) and not column.holds_json:
        with contextlib.suppress(ValueError):
            return CONVERTERS[column.type](text)
    elif "." in text or text.isdigit():  # a script writes 1.50 as 1.5, and 2.0 as 2
        with contextlib.suppress(InvalidOperation):
            return Decimal(text) if not text.startswith("0") or text.startswith("0.") else text
    return text
