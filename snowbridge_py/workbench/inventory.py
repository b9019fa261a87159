"""Which fields a sample of events has, and which of them look personal."""

import contextlib
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import msgspec

from snowbridge_py.privacy.catalogue import FieldVerdict, catalogued
from snowbridge_py.privacy.key_names import verdict_on
from snowbridge_py.privacy.survey import mark_of_whole, marks_of
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, JSON_COLUMNS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.entities import decode_exactly, read_data
from snowbridge_py.snowplow.event import Event, has_all_columns
from snowbridge_py.snowplow.json_values import checked_object
from snowbridge_py.snowplow.schemas import FLAT_KEY, flat_name_in, parse_schema, snake_case
from snowbridge_py.support.memo import memoized
from snowbridge_py.workbench.audit.names import is_data
from snowbridge_py.workbench.views import Path, dotted, leaves

# An entity may use data as keys.
MAX_FIELDS = 10_000

# The keys that a program has added to JSON are listed under this text, in place of a schema's name.
OTHER_KEYS = "Other keys of the JSON"

_MARK_IN_NAME = re.compile(r"(?<=[.</])(e-mail|IP|card|phone|IBAN|secret)(?=[/>])")

# An entity is its schema's name, the option with which a filter selects it, and its data.
_Entity = tuple[str, dict[str, str], Any]


class _SchemaVersion(msgspec.Struct):
    version: str
    data: list[Any]


@dataclass
class SampleField:
    name: str
    schema: str = ""  # A schema is given by its dotted name, and a column has no schema.
    # A regex filter finds the field with any one of these sets of options.
    filters: list[dict[str, str]] = field(default_factory=list)
    events: int = 0
    looks_like: set[str] = field(default_factory=set)
    holds_more: bool = False  # In some event, the field held something other than a single personal value.
    verdicts: Counter[FieldVerdict | None] = field(default_factory=Counter)

    @property
    def verdict(self) -> FieldVerdict | None:
        """A name counts for the whole field if it fits most of the values."""
        known = catalogued(self.name)
        return known if known and known.is_personal else self.verdicts.most_common(1)[0][0]


class Inventory:
    def __init__(self) -> None:
        self.events = 0
        self._found: dict[str, SampleField] = {}

    @property
    def is_full(self) -> bool:
        return len(self._found) >= MAX_FIELDS

    def fields(self) -> list[SampleField]:
        """Returns the columns in their order, and then the schema paths by name."""
        columns = [self._found[column.name] for column in COLUMNS if column.name in self._found]
        return columns + sorted((one for one in self._found.values() if one.schema), key=lambda o: (o.schema, o.name))

    def add(self, line: bytes) -> None:
        """Takes an event in any of the output formats. Raises BadEventError."""
        seen: set[str] = set()
        columns, entities = _from_json(line) if _is_json(line) else _from_tsv(line)
        for name, text in columns.items():
            self._note(name, "", {"atomic_field": name}, text, seen)
        for schema, which, data in entities:
            for path, text in leaves(data):
                path = tuple(shown_key(key) if isinstance(key, str) else key for key in path)
                options = which and which | {"custom_field_path": _filter_path(path)}
                self._note(dotted(path if schema == OTHER_KEYS else (schema, *path)), schema, options, text, seen)
        self.events += 1

    def _note(self, name: str, schema: str, options: dict[str, str], text: str, seen: set[str]) -> None:
        if not (found := self._found.get(name)):
            if schema and self.is_full:
                return
            found = self._found[name] = SampleField(name, schema)
        found.events += name not in seen
        seen.add(name)
        if options and options not in found.filters:
            found.filters.append(options)
        marks = marks_of(text, name)
        found.looks_like.update(marks, _MARK_IN_NAME.findall(name))
        found.holds_more = found.holds_more or not (marks and mark_of_whole(text))
        verdict = verdict_on(name, text)
        found.verdicts[verdict and verdict._replace(redact_value=verdict.redact_value_for(text))] += 1


@memoized(4096)
def shown_key(key: str) -> str:
    """An object may use addresses or ids as its keys."""
    mark = "/".join(sorted(marks_of(key))) or ("key" if is_data(key) else "")
    return f"<{mark}>" if mark else key


def _is_json(line: bytes) -> bool:
    return line.lstrip().startswith(b"{") and not has_all_columns(line)


def _from_tsv(line: bytes) -> tuple[dict[str, str], list[_Entity]]:
    event, entities = Event.parse(line), []
    for column in JSON_COLUMNS:
        for entity in event.entities(column):
            schema = parse_schema(entity.schema)
            which = {"context_full_name": schema.contexts_key}
            if column is UNSTRUCT_EVENT:
                which = {"unstruct_event_name": entity.schema.split("/")[1]}
            entities.append((schema.dotted_name, which, read_data(column, entity)))
    return {one.name: text for one in COLUMNS if not one.holds_json and (text := event.text(one))}, entities


def _from_json(line: bytes) -> tuple[dict[str, str], list[_Entity]]:
    members = decode_exactly(checked_object(line))
    columns, entities = dict[str, str](), list[_Entity]()
    own_event = {"unstruct_event_name": name} if isinstance(name := members.get("event_name"), str) else {}
    for key, value in members.items():
        if (column := BY_NAME.get(key)) and not column.holds_json:
            columns.update((column.name, text) for _, text in leaves(value))
        elif column and (groups := _nested_groups(value)):
            for name, group in groups.items():
                flat = {"context_full_name": f"contexts_{snake_case(name)}_{group.version.partition('-')[0]}"}
                entities += [(name, own_event if column is UNSTRUCT_EVENT else flat, data) for data in group.data]
        elif FLAT_KEY.fullmatch(key) and key.startswith("unstruct"):
            entities.append((flat_name_in(key), own_event, value))
        elif FLAT_KEY.fullmatch(key) and isinstance(value, list):
            entities += [(flat_name_in(key), {"context_full_name": key}, data) for data in value]
        else:
            entities.append((OTHER_KEYS, {}, {key: value}))
    return columns, entities


def _nested_groups(value: Any) -> dict[str, _SchemaVersion]:
    """Returns the entities of a JSON column in `enriched_json`, or nothing if the value has another shape."""
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(value, dict[str, _SchemaVersion])
    return {}


def _filter_path(path: Path) -> str:
    """A filter needs a position in an array, so it is given the first."""
    return "".join("[0]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
