"""Says whose an enriched event is, in TSV or as JSON."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from snowbridge_py.plan.erasure.sought import Sought
from snowbridge_py.plugin import BadEventError, Entity, Event, Fate, Field
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, CONTEXTS, DERIVED_CONTEXTS
from snowbridge_py.snowplow.damaged_events import readable_part
from snowbridge_py.snowplow.entities import decode_exactly, make_entity, read_data, without_half_pairs, wrap_entities
from snowbridge_py.snowplow.schemas import FLAT_KEY, uri_problem

# A failed event keeps each of its invalid entities inside an entity of this schema.
FAILURE_ENTITY = "com.snowplowanalytics.snowplow.failure"

_FAILURE_URI = "iglu:com.snowplowanalytics.snowplow/failure/"
_FAILURE_KEY = FAILURE_ENTITY.replace(".", "_")
# A line with more tabs may be a torn event that has somebody else's glued to it.
_MOST_TABS = len(COLUMNS) + 8


def fate_of_line(data: bytes, sought: Sought) -> Fate:
    try:
        return Fate.REMOVED if sought.is_in(partial(_texts, Event.parse(data, split=False))) else Fate.KEPT
    except BadEventError:
        with contextlib.suppress(BadEventError):
            is_one_event = data.count(b"\t") <= _MOST_TABS and b"\n" not in data.rstrip()
            if is_one_event and sought.is_in(partial(_texts, readable_part(data))):
                return Fate.REMOVED
        return sought.fate_by_traces(data)


def _texts(event: Event, field: Field) -> Iterator[str]:
    yield from field.texts(event)
    if not field.column:
        failures = [one for one in event.entities(DERIVED_CONTEXTS) if one.schema.startswith(_FAILURE_URI)]
        if failures:
            yield from field.texts(with_entities_in([read_data(DERIVED_CONTEXTS, one) for one in failures]))


def fate_of_object(members: dict[str, Any], data: bytes, sought: Sought) -> Fate:
    """JSON that is no event may name its person in any other way."""
    failures = [value for key, value in members.items() if _FAILURE_KEY in key]
    if isinstance(derived := members.get(DERIVED_CONTEXTS.name), dict):
        failures.append(derived.get(_FAILURE_KEY))
    invalid = with_entities_in(failures) if any(failures) else None

    def read(field: Field) -> list[str]:
        return field.texts_in_json(members) + (field.texts(invalid) if invalid else [])

    if sought.is_in(read):
        return Fate.REMOVED
    is_event = all(key in BY_NAME or FLAT_KEY.fullmatch(key) for key in members)
    # A column of JSON that stands there as a text has not been read.
    is_event = is_event and not any(isinstance(members.get(one.name), str) for one in COLUMNS if one.holds_json)
    return Fate.KEPT if is_event or all(map(read, sought.fields)) else sought.fate_by_traces(data)


def parsed(json: str | bytes) -> Any:
    """Returns None for what is no JSON."""
    with contextlib.suppress(ValueError, RecursionError):
        return decode_exactly(without_half_pairs(json if isinstance(json, str) else json.decode()))
    return None


def with_entities_in(values: Iterable[Any], columns: Mapping[str, str] = {}) -> Event:
    """Makes an event of these columns and of each self-describing object in the values, however it is wrapped."""
    entities: list[Entity] = []
    for value in (found := list(values)):  # The list grows while it is read.
        if isinstance(value, dict) and isinstance(uri := value.get("schema"), str) and not uri_problem(uri):
            entities.append(make_entity(uri, value.get("data")))
        if isinstance(value, dict | list):
            found += value.values() if isinstance(value, dict) else value
    texts = ["" if column.holds_json else columns.get(column.name, "") for column in COLUMNS]
    texts[CONTEXTS.index] = wrap_entities(CONTEXTS, [one for one in entities if bytes(one.data)[:1] == b"{"])
    return Event(texts)
