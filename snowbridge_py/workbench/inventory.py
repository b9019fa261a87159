"""Which fields a sample of events has, and which of them look personal."""

import re
from dataclasses import dataclass, field

from snowbridge_py.snowplow.columns import COLUMNS, JSON_COLUMNS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.entities import read_data
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.requests import bare_address
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.workbench.views import Path, dotted, leaves

# An entity may use data as keys.
MAX_FIELDS = 10_000

_EMAIL = re.compile(r"\w(?:@|%40)(?:[\w-]{1,63}\.){1,8}[a-z]{2}", re.IGNORECASE)
_VERSION = re.compile(r"(?<![^ (;])\w{1,40}/[0-9.]+")  # as in a user agent
# One that ends in `.0.0` is a version too.
_ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?<!\.0\.0)(?!\w|\.\d)|(?<![\w:])[0-9a-fA-F:]{6,39}(?![\w:])")


@dataclass
class Found:
    name: str
    schema: str = ""  # its dotted name; empty for a column
    # The options with which a regex filter finds it.
    filters: list[dict[str, str]] = field(default_factory=list)
    events: int = 0
    looks_like: set[str] = field(default_factory=set)


class Inventory:
    def __init__(self) -> None:
        self.events = 0
        self._found: dict[str, Found] = {}

    @property
    def is_full(self) -> bool:
        return len(self._found) >= MAX_FIELDS

    def fields(self) -> list[Found]:
        """Columns in their order, then schema paths by name."""
        columns = [self._found[column.name] for column in COLUMNS if column.name in self._found]
        return columns + sorted((one for one in self._found.values() if one.schema), key=lambda o: (o.schema, o.name))

    def add(self, event: Event) -> None:
        """Raises BadEventError."""
        seen: set[str] = set()
        entities = [(column, one, read_data(column, one)) for column in JSON_COLUMNS for one in event.entities(column)]
        for column in COLUMNS:
            if not column.holds_json and (text := event.text(column)):
                self._note(column.name, "", {"atomic_field": column.name}, text, seen)
        for column, entity, data in entities:
            schema = parse_schema(entity.schema)
            which = {"context_full_name": schema.contexts_key}
            if column is UNSTRUCT_EVENT:
                which = {"unstruct_event_name": entity.schema.split("/")[1]}
            for path, text in leaves(data):
                path = tuple(f"<{mark}>" if (mark := "/".join(_marks(str(key)))) else key for key in path)
                options = which | {"custom_field_path": _filter_path(path)}
                self._note(dotted((schema.dotted_name, *path)), schema.dotted_name, options, text, seen)
        self.events += 1

    def _note(self, name: str, schema: str, options: dict[str, str], text: str, seen: set[str]) -> None:
        if not (found := self._found.get(name)):
            if schema and self.is_full:
                return
            found = self._found[name] = Found(name, schema)
        found.events += name not in seen
        seen.add(name)
        if options not in found.filters:
            found.filters.append(options)
        found.looks_like.update(_marks(text), (mark for mark in ("e-mail", "IP") if f"<{mark}>" in name))


def _marks(text: str) -> list[str]:
    return ["e-mail"] * bool(_EMAIL.search(text)) + ["IP"] * any(
        map(bare_address, _ADDRESS.findall(_VERSION.sub("", text)))
    )


def _filter_path(path: Path) -> str:
    """A filter needs a position in an array, so it is given the first."""
    return "".join("[0]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
