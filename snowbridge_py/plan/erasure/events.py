"""Says whose an enriched event is, in TSV or as JSON."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec

from snowbridge_py.plan.erasure.sought import Sought
from snowbridge_py.plugin import BadEventError, Event, Fate, Field
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, CONTEXTS, DERIVED_CONTEXTS
from snowbridge_py.snowplow.damaged_events import readable_part
from snowbridge_py.snowplow.entities import decode_exactly, make_entity, read_data, without_half_pairs, wrap_entities
from snowbridge_py.snowplow.schemas import FLAT_KEY, uri_problem
from snowbridge_py.snowplow.tracker_parameters import ADDRESSES, FREE_TEXTS, UUIDS

# A failed event keeps each of its invalid entities inside an entity of this schema.
FAILURE_ENTITY = "com.snowplowanalytics.snowplow.failure"
# This has the column that each of a tracker's parameters fills.
COLUMN_OF: dict[str, str] = dict(pair.split("=") for pair in f"{FREE_TEXTS} {ADDRESSES} {UUIDS}".split())

_FAILURE_URI = "iglu:com.snowplowanalytics.snowplow/failure/"
_FAILURE_KEY = FAILURE_ENTITY.replace(".", "_")
_ATOMIC_URI = "iglu:com.snowplowanalytics.snowplow/atomic/"
# A `failure` entity keeps what is no entity under the name of the place where it was found.
_SOURCES_OF_ENTITIES = ("contexts", "unstruct", "derived_contexts")
# A line with more tabs may be a torn event that has somebody else's glued to it.
_MOST_TABS = len(COLUMNS) + 8


def fate_of_line(data: bytes, sought: Sought) -> Fate:
    try:
        return _fate_of_event(Event.parse(data, split=False), data, sought)
    except BadEventError:
        with contextlib.suppress(BadEventError):
            is_one_event = data.count(b"\t") <= _MOST_TABS and b"\n" not in data.rstrip()
            if is_one_event and _fate_of_event(readable_part(data), data, sought) is Fate.REMOVED:
                return Fate.REMOVED
        return sought.fate_by_traces(data)


def _fate_of_event(event: Event, data: bytes, sought: Sought) -> Fate:
    if sought.is_in(partial(Field.texts, event=event)):
        return Fate.REMOVED
    if b"failure" not in data:  # Most events need not be parsed any further.
        return Fate.KEPT
    failures = [one for one in event.entities(DERIVED_CONTEXTS) if one.schema.startswith(_FAILURE_URI)]
    return _fate_by_failures([read_data(DERIVED_CONTEXTS, one) for one in failures], sought)


def _fate_by_failures(failures: list[Any], sought: Sought) -> Fate:
    """Judges a failed event by the columns and entities that `enrich` has moved into its `failure` entities."""
    columns, unread = dict[str, str](), list[str]()
    for failure in objects_in(failures):
        if isinstance(moved := failure.get("data"), dict):
            if str(failure.get("schema")).startswith(_ATOMIC_URI):
                columns |= {COLUMN_OF.get(name) or name: as_text(value) for name, value in moved.items()}
            unread += [as_text(moved[source]) for source in _SOURCES_OF_ENTITIES if source in moved]
    if sought.is_in(partial(Field.texts, event=with_entities_in([*failures, *map(parsed, unread)], columns))):
        return Fate.REMOVED
    return sought.fate_by_traces("\n".join(unread).encode()) if unread and sought.has_paths else Fate.KEPT


def fate_of_object(members: dict[str, Any], data: bytes, sought: Sought) -> Fate:
    """JSON that is no event may name its person in any other way."""
    failures = [value for key, value in members.items() if _FAILURE_KEY in key]
    if isinstance(derived := members.get(DERIVED_CONTEXTS.name), dict):
        failures.append(derived.get(_FAILURE_KEY))
    read = partial(Field.texts_in_json, members=members)
    if sought.is_in(read):
        return Fate.REMOVED
    if any(failures) and (fate := _fate_by_failures(failures, sought)) is not Fate.KEPT:
        return fate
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
    entities = [make_entity(one["schema"], one["data"]) for one in objects_in(values) if is_entity(one)]
    texts = ["" if column.holds_json else columns.get(column.name, "") for column in COLUMNS]
    texts[CONTEXTS.index] = wrap_entities(CONTEXTS, entities)
    return Event(texts)


def is_entity(value: Any) -> bool:
    has_uri = isinstance(value, dict) and isinstance(uri := value.get("schema"), str) and not uri_problem(uri)
    return has_uri and isinstance(value.get("data"), dict)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def objects_in(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for value in (found := list(values)):  # The list grows while it is read.
        if isinstance(value, dict):
            yield value
        if isinstance(value, dict | list):
            found += value.values() if isinstance(value, dict) else value
