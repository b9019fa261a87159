"""Validates entities against the schemas of some repositories, with a cache. It blocks, so it runs in a worker."""

import math
import time
from collections import OrderedDict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from snowbridge_py.snowplow.entities import Entity, Identity, make_entity
from snowbridge_py.snowplow.iglu.own_schemas import OWN_SCHEMAS
from snowbridge_py.snowplow.iglu.repositories import MissError, Repository, UnreachableError
from snowbridge_py.snowplow.iglu.settings import IgluSettings
from snowbridge_py.snowplow.iglu.validator import Problem, Validator, successor_of
from snowbridge_py.snowplow.schemas import uri_problem
from snowbridge_py.support.clock import utc_text
from snowbridge_py.support.errors import RetryLaterError

_VALIDATION_INFO = "iglu:com.snowplowanalytics.iglu/validation_info/jsonschema/1-0-0"
_DEFAULT_CACHE_SIZE = 500
_MISS_SECONDS = 60  # so that a schema which is published late is found
_MOST_PROBLEMS = 10
_STALE_SECONDS = 10


@dataclass
class _Resolved:
    verdict: Validator | Problem  # the latter holds for any data
    superseded_by: str | None = None
    expires: float = math.inf


class Checked(msgspec.Struct):
    """`valid` entities carry the version that validated them, and `notes` say where that is another."""

    valid: list[Entity] = []
    notes: list[Entity] = []
    renamed: set[tuple[str, str]] = set()  # URIs as sent, and as they now are
    problems: list[dict[str, Any]] = []
    invalid: list[Entity] = []  # one for each problem


def with_notes(derived: Sequence[Entity], notes: Sequence[Entity]) -> list[Entity]:
    """One of each distinct note goes at the end of the derived entities."""
    distinct = {bytes(note.data): note for note in notes}.values()
    return [*derived, *(note for note in distinct if note not in derived)]


class Resolver:
    def __init__(self, settings: IgluSettings) -> None:
        self._repositories = list(map(Repository, settings.repositories))
        config = settings.resolver_path.config if settings.resolver_path else None
        self.missed = 0  # look-ups that found nothing
        self._size = config.cache_size if config else _DEFAULT_CACHE_SIZE
        self._seconds = math.inf if not config or config.cache_ttl is None else config.cache_ttl
        # Apart, so that a flood of unknown names cannot push out the schemas in use.
        self._schemas: OrderedDict[str, _Resolved] = OrderedDict()
        self._misses: OrderedDict[str, _Resolved] = OrderedDict()

    def check(self, entities: Iterable[Entity], trusted: Container[Identity] = ()) -> Checked:
        """Those that are not `trusted`. Raises RetryLaterError if a repository that may have a schema is down."""
        checked = Checked()
        for entity in entities:
            if len(checked.problems) >= _MOST_PROBLEMS:  # each further one could cost a request
                break
            if trusted and entity.identity() in trusted:
                checked.valid.append(entity)
                continue
            if entity.schema not in self._schemas and (code := uri_problem(entity.schema)):
                checked.problems.append({"json": entity.schema, "error": code})
                checked.invalid.append(entity)
                continue
            found = self._find(entity.schema)
            problem = found.verdict.problem(entity.data) if isinstance(found.verdict, Validator) else found.verdict
            if problem:
                superseded = found.superseded_by and problem["error"] == "ValidationError"
                problem = problem | {"supersededBy": found.superseded_by} if superseded else problem
                checked.problems.append({"schemaKey": entity.schema, "error": problem})
                checked.invalid.append(entity)
            elif version := found.superseded_by:
                checked.valid.append(Entity(_with_version(entity.schema, version), entity.data))
                checked.renamed.add((entity.schema, checked.valid[-1].schema))
                note = make_entity(_VALIDATION_INFO, {"originalSchema": entity.schema, "validatedWith": version})
                checked.notes.append(note)
            else:
                checked.valid.append(entity)
        return checked

    def declares(self, uri: str, name: str) -> bool:
        """Whether the schema has a property of that name, at any depth. Raises RetryLaterError."""
        return isinstance(verdict := self._find(uri).verdict, Validator) and name in verdict.property_names

    def schema_of(self, uri: str) -> dict[str, Any] | None:
        """The schema against which the URI's data is validated, if it is usable. Raises RetryLaterError."""
        return verdict.schema if isinstance(verdict := self._find(uri).verdict, Validator) else None

    def _find(self, uri: str) -> _Resolved:
        cache = self._schemas if uri in self._schemas else self._misses
        if (cached := cache.get(uri)) and time.monotonic() < cached.expires:
            cache.move_to_end(uri)
            return cached
        try:
            found = self._look_up(uri)
        except UnreachableError as error:
            if not cached or cache is self._misses:
                raise RetryLaterError(str(error)) from None
            cached.expires = time.monotonic() + _STALE_SECONDS
            return cached
        cache.pop(uri, None)
        usable = isinstance(found.verdict, Validator)
        found.expires = time.monotonic() + (self._seconds if usable else min(self._seconds, _MISS_SECONDS))
        if self._seconds:
            cache = self._schemas if usable else self._misses
            cache[uri] = found
            if len(cache) > self._size:
                cache.popitem(last=False)
        return found

    def _look_up(self, uri: str) -> _Resolved:
        key = uri.removeprefix("iglu:")
        history, outage = [], None
        for repository in sorted(self._repositories, key=lambda one: one.rank(key.partition("/")[0])):
            try:
                return _compile(repository, key)
            except UnreachableError as error:
                outage = outage or error
            except MissError as miss:
                attempt = {"attempts": 1, "lastAttempt": utc_text(time.time())}
                history.append({"repository": repository.name, "errors": [miss.args[0]], **attempt})
        if outage:
            raise outage
        if key in OWN_SCHEMAS:
            return _Resolved(Validator(OWN_SCHEMAS[key]))
        self.missed += 1
        return _Resolved({"error": "ResolutionError", "lookupHistory": history})


def _compile(repository: Repository, key: str) -> _Resolved:
    schema, version = repository.fetch(key), None
    try:
        if version := successor_of(schema, key.rpartition("/")[2]):
            schema = repository.fetch(_with_version(key, version))
        return _Resolved(Validator(schema), version)
    except ValueError as error:
        return _Resolved(error.args[0], version)


def _with_version(uri: str, version: str) -> str:
    return f"{uri.rpartition('/')[0]}/{version}"
