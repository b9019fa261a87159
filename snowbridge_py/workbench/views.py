"""A message as named fields, spelt as `opensnowcat` spells them, whatever its format."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from snowbridge_py.plugin import Message
from snowbridge_py.privacy.key_names import VALUE_KEYS, name_in
from snowbridge_py.snowplow.columns import COLUMNS, JSON_COLUMNS
from snowbridge_py.snowplow.entities import decode_exactly, read_data
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.values import CONVERTERS

Path = tuple[str | int, ...]
# A value is a field's name, a text, and the name that stands beside the text in a form element, a cookie or a header.
Value = tuple[str, str, str]
# A view lists each field's values, except null and empty ones. Arrays and repeated entities give a field several.
View = dict[str, list[str]]
# Each field that has changed comes with its values before and after the change.
Differences = dict[str, tuple[list[str], list[str]]]
# An alias leads from the keys under which JSON holds an entity's data to the dotted name of the entity's schema.
Aliases = Mapping[tuple[str, ...], str]

WHOLE = "(data)"
TYPED_COLUMNS = {column.name: column.type for column in COLUMNS if column.type != "string" and not column.holds_json}

_PLAIN_COLUMNS = [(column.name, column.index) for column in COLUMNS if not column.holds_json]
_JSON_COLUMN_NAMES = frozenset(column.name for column in JSON_COLUMNS)
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")


class IntegerText(str):
    """The digits of a JSON number, which masking takes for a copy less readily than a text."""


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    elif value is not None and value != "":
        yield path, as_text(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def dotted(path: Path) -> str:
    return ".".join(step for step in path if isinstance(step, str))


def as_event(data: bytes) -> Event | None:
    with contextlib.suppress(BadEventError):
        return Event.parse(data)
    return None


def aliases_of(event: Event) -> Aliases:
    aliases: dict[tuple[str, ...], str] = {}
    for column in JSON_COLUMNS:
        with contextlib.suppress(BadEventError):
            for schema in (parse_schema(entity.schema) for entity in event.entities(column)):
                aliases[(schema.contexts_key,)] = aliases[(schema.unstruct_key,)] = schema.dotted_name
                aliases[column.name, schema.joined_name, "data"] = schema.dotted_name
                aliases[column.name, schema.joined_name, "version"] = ""  # A version is no field of the event.
    return aliases


def values_of_event(event: Event) -> list[Value]:
    return [one for one in _leaves_of_event(event) if one[1]]


def values_of(data: bytes, aliases: Aliases) -> list[Value]:
    return [one for one in leaves_of(data, aliases) if one[1]]


def _leaves_of_event(event: Event) -> list[Value]:
    """A JSON column that cannot be read is one field."""
    texts = event.plain_texts()
    values = [(name, texts[index], "") for name, index in _PLAIN_COLUMNS if texts[index]]
    for column in JSON_COLUMNS:
        try:
            for entity in event.entities(column):
                _collect(read_data(column, entity), parse_schema(entity.schema).dotted_name, "", values)
        except BadEventError:
            values.append((column.name, event.text(column), ""))
    return values


def leaves_of(data: bytes, aliases: Aliases) -> list[Value]:
    """A key without a value has an empty text. Data that is no event and no JSON object or array is one field."""
    if event := as_event(data):
        return _leaves_of_event(event)
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := decode_exactly(data), dict | list):
            return _values_of_json(value, aliases)
    return [(WHOLE, data.decode(errors="backslashreplace"), "")]


def values_of_extras(message: Message) -> list[Value]:
    """Returns the key, headers and attributes as fields, since they leave together with the data."""
    values = [("(partition key)", message.key, "")] if message.key else []
    for kind, extras in (("header", message.headers), ("attribute", message.attributes)):
        values += [(f"({kind} {name})", value, name) for name, value in (extras or {}).items()]
    return values


def _collect(value: Any, name: str, beside: str, values: list[Value]) -> None:
    if value is None or (isinstance(value, str | dict | list) and not value):
        values.append((name, "", ""))
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in VALUE_KEYS:
                _collect(item, f"{name}.{key}", name_in(value), values)
            elif type(item) is str:  # Most members are such, and a call is slow.
                values.append((f"{name}.{key}", item, ""))
            else:
                _collect(item, f"{name}.{key}", "", values)
    elif isinstance(value, list):
        for item in value:
            _collect(item, name, beside, values)
    else:
        values.append((name, IntegerText(value) if type(value) is int else as_text(value), beside))


def _values_of_json(value: dict[str, Any] | list[Any], aliases: Aliases) -> list[Value]:
    values: list[Value] = []
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict | list):
                values += _values_of_json(item, aliases)
            else:
                _collect(item, WHOLE, "", values)
        return values
    for key, item in value.items():
        start = len(values)
        _collect(item, aliases.get((key,), key or WHOLE), name_in(value) if key in VALUE_KEYS else "", values)
        if key in _JSON_COLUMN_NAMES:
            values[start:] = [
                (known, text, beside) for name, text, beside in values[start:] if (known := _aliased(name, aliases))
            ]
    return values


def _aliased(name: str, aliases: Aliases) -> str:
    """Returns nothing for what is no field of the event."""
    keys = tuple(name.split(".", 3))
    alias = aliases.get(keys[:3])
    return name if alias is None else alias and ".".join((alias, *keys[3:]))


def as_view(values: Iterable[Value]) -> View:
    view: View = {}
    for name, text, _ in values:
        view.setdefault(name, []).append(text)
    return view


def view_of_event(event: Event) -> View:
    return as_view(values_of_event(event))


def view_of(data: bytes, aliases: Aliases) -> View:
    return as_view(values_of(data, aliases))


def differences(before: View, after: View) -> Differences:
    pairs = {name: (before.get(name, []), after.get(name, [])) for name in before | after}
    return {name: pair for name, pair in pairs.items() if not same(name, *pair)}


def same(name: str, first: list[str], second: list[str], *, numbers: bool = True) -> bool:
    """A column's value is spelt one way in TSV and another in JSON, and a script writes `numbers` its own way."""

    def typed(text: str) -> object:
        if name in TYPED_COLUMNS:
            with contextlib.suppress(ValueError):
                return CONVERTERS[TYPED_COLUMNS[name]](text)
        return Decimal(text) if numbers and _JSON_NUMBER.fullmatch(text) else text

    return first == second or list(map(typed, first)) == list(map(typed, second))
