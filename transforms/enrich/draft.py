"""An event on its way through `enrich`, and the request that it came in."""

import re
from functools import cached_property
from itertools import compress, repeat
from operator import contains
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from snowbridge_py.plugin import Message
from snowbridge_py.privacy.fingerprints import Fingerprints
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, CONTEXTS, DERIVED_CONTEXTS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.entities import Entity, Identity, make_entity, wrap_entities
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import ANONYMOUS_HEADER, first_address, parse_query
from snowbridge_py.snowplow.schemas import uri_problem

from .tracker_json import objects_in
from .urls import Url

Problem = dict[str, Any]

_INDEXES = {name: column.index for name, column in BY_NAME.items()}
_JSON_INDEXES = {column.name: column.index for column in (UNSTRUCT_EVENT, CONTEXTS, DERIVED_CONTEXTS)}
_FORWARDED_FOR = re.compile(r"(?<![\w-])for=([^;,]*)", re.IGNORECASE)


class Fault(NamedTuple):
    """An item of a bad row's `messages`, with what a failure entity says besides."""

    problem: Problem
    source: str = ""
    data: Any = None


class TrackerRequest:
    def __init__(self, payload: Payload, vendor: str, version: str, etl_ms: int) -> None:
        self.payload, self.vendor, self.version, self.etl_ms = payload, vendor, version, etl_ms
        self._lower_lines = list(map(str.lower, payload.headers or ()))
        self._lower_text = "\n".join(self._lower_lines)
        self.is_anonymous = bool(self.header(ANONYMOUS_HEADER))

    @cached_property
    def headers(self) -> list[tuple[str, str]]:
        return self.payload.named_headers()

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """In lower case."""
        values: dict[str, list[str]] = {}
        for name, value in self.headers:
            values.setdefault(name.lower(), []).append(value)
        return values

    def header(self, lower_name: str) -> list[str]:
        """Searching costs less than splitting every line."""
        if lower_name not in self._lower_text:
            return []
        lines = compress(self.payload.headers or (), map(contains, self._lower_lines, repeat(lower_name)))
        found = map(str.partition, lines, repeat(":"))
        return [value.strip() for name, colon, value in found if colon and name.strip().lower() == lower_name]

    def forwarded_address(self) -> str | None:
        if self.is_anonymous:
            return None
        return first_address(",".join(self.header("x-forwarded-for"))) or first_address(
            ",".join(_FORWARDED_FOR.findall(",".join(self.header("forwarded"))))
        )


class Draft(msgspec.Struct, eq=False):
    """Columns are read and set by name. An empty text is null. The JSON columns live in `entities`."""

    request: TrackerRequest
    parameters: dict[str, str]
    texts: list[str]
    entities: dict[str, list[Entity]] = field(default_factory=lambda: {name: [] for name in _JSON_INDEXES})
    page: Url | None = None
    referrer: Url | None = None
    # For a bad row, the JSON columns as they were sent, invalid entities included.
    as_sent: dict[str, str] = field(default_factory=dict)
    # All entities of the columns from which invalid ones were removed.
    unsorted: list[Entity] = field(default_factory=list)
    # For each column that a script or a lookup changed, its entities before that. Only the others need validating.
    trusted: dict[str, set[Identity]] = field(default_factory=dict)
    notes: list[Entity] = field(default_factory=list)
    renamed: set[tuple[str, str]] = field(default_factory=set)
    # Of the three phases: the tracker's data, the enrichments, and the finished event.
    early_violations: list[Fault] = field(default_factory=list)
    failures: list[Fault] = field(default_factory=list)
    late_violations: list[Fault] = field(default_factory=list)
    masked: list[Masked] = field(default_factory=list)
    # Masking that a schema might refuse: for the data of an entity, what takes its place.
    data_after_validation: dict[bytes, msgspec.Raw] = field(default_factory=dict)
    # An enrichment that masks sets this. The fingerprint is replaced last, when the copies have been masked too.
    fingerprints: Fingerprints | None = None
    # An enrichment that may mask has failed.
    may_lack_masking: bool = False
    has_unreadable_json: bool = False
    # A vendor's event is valid only because it was changed.
    was_fitted: bool = False
    dropped: bool = False
    _page_query: dict[str, str] | None = None

    def __getitem__(self, name: str) -> str:
        return self.texts[_INDEXES[name]]

    def __setitem__(self, name: str, text: str) -> None:
        self.texts[_INDEXES[name]] = text

    @property
    def page_query(self) -> dict[str, str]:
        if self._page_query is None:  # cached_property takes a lock
            self._page_query = parse_query(self.page.query if self.page else None)
        return self._page_query

    @property
    def faults(self) -> list[Fault]:
        """The errors of the first phase that had any."""
        return self.early_violations or self.failures[::-1] or self.late_violations

    def fail(self, message: Problem, enrichment: dict[str, str] | None = None) -> None:
        """In the second phase."""
        self.failures.append(Fault({"enrichment": enrichment, "message": message}))

    def derive(self, entities: list[Entity]) -> None:
        """The column reads newest first."""
        self.entities["derived_contexts"][:0] = entities

    def replace_entities(self, column: str, entities: list[Entity]) -> None:
        """What differs from before is validated in the third phase."""
        self.trusted.setdefault(column, set(map(Entity.identity, self.entities[column])))
        self.entities[column] = entities

    def finish_masking(self) -> None:
        if final := self.data_after_validation:
            for entities in self.entities.values():
                entities[:] = [Entity(one.schema, final.get(bytes(one.data), one.data)) for one in entities]

    def with_fingerprint_protected(self, finished: Message) -> Message:
        return self.fingerprints.protect(finished) if self.fingerprints else finished

    def all_texts(self) -> list[str]:
        texts = self.texts.copy()
        for name, index in _JSON_INDEXES.items():
            texts[index] = wrap_entities(COLUMNS[index], self.entities[name])
        return texts

    def people(self) -> list[Event]:
        """Returns the event with its invalid entities too, since any of them may name its person."""
        texts = self.all_texts()
        sent = [one for text in self.as_sent.values() for one in objects_in(text)]
        named = [(one["schema"], one["data"]) for one in sent if isinstance(one.get("schema"), str) and "data" in one]
        readable = [make_entity(uri, data) for uri, data in named if not uri_problem(uri)]
        texts[CONTEXTS.index] = wrap_entities(CONTEXTS, [*self.entities[CONTEXTS.name], *readable])
        return [Event(texts)]

    def to_tsv(self) -> bytes:
        return "\t".join(self.all_texts()).encode()
