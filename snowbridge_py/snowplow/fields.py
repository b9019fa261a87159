"""Names for a column, or for a property of every entity of a schema."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from snowbridge_py.snowplow.columns import BY_NAME, JSON_COLUMNS, Column
from snowbridge_py.snowplow.entities import Entity, read_data
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import FLAT_KEY, Schema, flat_name_in, parse_schema
from snowbridge_py.support.memo import memoized

Rewrite = Callable[[str], str]
# It takes the JSON of a number or a boolean and what `Rewrite` made of that, and returns the JSON to write.
AsJson = Callable[[str, str], str]

_PATH = re.compile(r"([A-Za-z0-9-]+\.[\w-]+|[\w-]*_[\w-]+)(\.[^.]+)+", re.ASCII)
# Spellings from other tools. As a path they would match nothing, and a masking rule would leak in silence.
_FOREIGN = re.compile(
    r"""^(contexts|derived_contexts|unstruct_event)_ | ^[^.]*_\d+\.  # a flattened key
    | \.\d+-\d+-\d+(\.|$) | /  # a schema URI
    | \[\d*\] | \* | \s$""",
    re.VERBOSE | re.IGNORECASE,
)


def as_string(_: str, new: str) -> str:
    return msgspec.json.encode(new).decode()


@dataclass(frozen=True)
class Field:
    """`user_id`, `com.acme.user.address.city` or `com_acme_user.address.city`, in any letter case."""

    name: str = field(compare=False)
    column: Column | None
    folded_name: str

    @classmethod
    def from_text(cls, name: str) -> "Field":
        if "." not in name:
            column = Column.from_text(name.lower())
            return cls(column.name, column, column.name)
        if not _PATH.fullmatch(name) or _FOREIGN.search(name) or name.lower().partition(".")[0] in BY_NAME:
            raise ValueError(
                f'"{name}" is not a schema path; write <vendor>.<name>.<property>, as in "com.acme.user.email", '
                "with no version, column name, wildcard or array index"
            )
        return cls(name, None, name.casefold())

    def texts(self, event: Event) -> list[str]:
        """The field's values, in order, without the null and empty ones."""
        if self.column:
            text = event.text(self.column)
            return [text] if text else []
        return [text for texts in self.texts_by_entity(event) for text in texts]

    def texts_by_entity(self, event: Event) -> list[list[str]]:
        """Returns a list for each entity of the field's schema, or one for a column."""
        if self.column:
            return [self.texts(event)]
        return [texts_at(read_data(column, entity), path) for column, _, entity, path in self._matches(event)]

    def texts_in_json(self, members: Mapping[str, Any]) -> list[str]:
        """Reads an event in either shape of JSON. Neither shows where the parts of a schema's name end."""
        if self.column:
            return texts_at(members.get(self.column.name), "")
        entities = [(flat_name_in(key), data) for key, data in members.items() if FLAT_KEY.fullmatch(key)]
        for column in (members.get(one.name) for one in JSON_COLUMNS):
            groups = column.items() if isinstance(column, dict) else ()
            entities += [(name, group.get("data")) for name, group in groups if isinstance(group, dict)]
        keys = self.folded_name.split(".")
        paths = {re.sub("[._]", "", "".join(keys[:at])): ".".join(keys[at:]) for at in range(1, len(keys) + 1)}
        found = [(data, paths.get(name.replace("_", "").lower())) for name, data in entities]
        return [text for data, path in found if path is not None for text in texts_at(data, path)]

    def rewrite(self, event: Event, rewrite: Rewrite, as_json: AsJson = as_string) -> Event:
        """The event with each of the field's values passed through `rewrite`; the same object if it has none."""
        if self.column:
            text = event.text(self.column)
            return event.with_texts({self.column.index: rewrite(text)}) if text else event
        touched = False

        def note_and_rewrite(text: str) -> str:
            nonlocal touched
            touched = True
            return rewrite(text)

        edits: dict[int, dict[int, Raw]] = {}
        for column, position, entity, path in self._matches(event):
            touched = False
            data = _rewrite(read_data(column, entity), path, note_and_rewrite, as_json)
            json = msgspec.json.encode(data)
            # Of a key written twice only the last value was seen, so the first must not stay.
            if touched or quotes_in(json) < quotes_in(bytes(entity.data)):
                edits.setdefault(column.index, {})[position] = Raw(json)
        return event.with_entity_data(edits) if edits else event

    def overlaps(self, other: "Field") -> bool:
        """Whether one is the other or a part of it, however their schemas are spelt."""
        if self.column or other.column:
            return self.column is other.column
        first, second = (f"{one.folded_name}." for one in (self, other))
        shorter, longer = sorted((first, second), key=lambda name: len(re.sub("[._]", "", name)))
        return bool(re.match("[._]?".join(map(re.escape, re.sub("[._]", "", shorter))) + r"\.", longer))

    def _matches(self, event: Event) -> list[tuple[Column, int, Entity, str]]:
        """Each entity of our schema: its column, its position there, itself, and the path inside it."""
        property_in = _property_finder(self.folded_name)
        return [
            (column, position, entity, path)
            for column in JSON_COLUMNS
            for position, entity in enumerate(event.entities(column))
            if (path := property_in(entity.schema)) is not None
        ]


def path_inside(schema: Schema, folded_name: str) -> str | None:
    """What follows that schema's name in a field's, or None for another schema. Empty means the whole entity."""
    for prefix in (schema.dotted_name.lower(), schema.joined_name.lower(), schema.flat_name):
        if f"{folded_name}.".startswith(f"{prefix}."):
            return folded_name[len(prefix) + 1 :]
    return None


@cache
def _property_finder(folded_name: str) -> Callable[[str], str | None]:
    @memoized(4096)
    def property_in(uri: str) -> str | None:
        return path_inside(parse_schema(uri), folded_name)

    return property_in


def quotes_in(json: bytes) -> int:
    return json.count(b'"') + json.count(b"\\u0022")


def texts_at(value: Any, path: str) -> list[str]:
    found: list[str] = []

    def collect(text: str) -> str:
        found.append(text)
        return text

    _rewrite(value, path, collect, as_string)
    return found


def _rewrite(value: Any, path: str, rewrite: Rewrite, as_json: AsJson) -> Any:
    """Rewrite each scalar at or below `path`. Objects are changed in place."""
    if isinstance(value, dict):
        for key in value:
            if not path or path == (folded := key.casefold()):
                value[key] = _rewrite(value[key], "", rewrite, as_json)
            elif path.startswith(f"{folded}."):  # a key may itself hold dots
                value[key] = _rewrite(value[key], path[len(folded) + 1 :], rewrite, as_json)
        return value
    if isinstance(value, list):
        return [_rewrite(item, path, rewrite, as_json) for item in value]
    if path or value is None or value == "":
        return value
    if isinstance(value, str):
        return rewrite(value)
    json = msgspec.json.encode(value).decode()
    return Raw(as_json(json, rewrite(json)))
