"""Finds where a table stores the paths that `erase` is given, by laying out their schemas as the writer does.

A stored name alone does not show which schema or key it was made from: `userId` and `user_id` both give `user_id`.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import msgspec

from snowbridge_py.plugin import BadEventError, FatalError, Fate, Field, People
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.path_checks import Covered, schemas_of, search_past_gaps
from snowbridge_py.snowplow.iglu.paths import Fit, Shape
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.warehouse.names import column_name
from snowbridge_py.snowplow.warehouse.stored_fields import texts_in_leaf
from snowbridge_py.snowplow.warehouse.types import OTHER_KEYS, SCHEMA_VERSION, ListType, Scalar, StructType, Type
from snowbridge_py.support.errors import RetryLaterError

from .settings import TableSettings

# A failed event keeps what `enrich` has removed from it in these two fields of the entities of this table.
FAILURES, FAILURE_FIELDS = "com_snowplowanalytics_snowplow_failure_1", ("schema", "data")
FAILURES_COLUMN = f"contexts_{FAILURES}"

_KIND_OF_COLUMN = re.compile("^(contexts|unstruct_event)_")
_VERSION_IN_NAME = re.compile(r"_\d+(_recovered_\w+)?$")
# A store ends a name with this if it is taken, too long, or in another script.
_HASH_IN_NAME = re.compile(r"_[0-9a-f]{8}\b")
# From here on, several whole numbers are stored as the same float.
_FIRST_ROUNDED = 2**53

# These names lead from an entity to a stored value.
Names = tuple[str, ...]


class Leaf(NamedTuple):
    names: Names
    # This is what is left of the path in the stored value.
    rest: str
    # The values of these other paths are stored in the same place.
    rivals: tuple[str, ...] = ()
    is_float: bool = False
    # The schema has an object with fields here, but may have given JSON before it was edited or lost a version.
    is_former: bool = False


class EntityFields:
    """Here a table is the entities of one schema and model, whether a store keeps them in a table or in a column."""

    def __init__(
        self,
        people: People,
        settings: TableSettings,
        as_stored: Callable[[Type], Type] | None = None,
        *,
        names_schemas: bool = True,
    ) -> None:
        """`names_schemas` says whether the store notes each table's schema. Raises FatalError."""
        self._people, self._as_stored = people, as_stored
        self._columns = settings.entity_columns()
        self._leaves: dict[Field, dict[str, set[Leaf]]] = {}
        self._rounded: dict[Field, set[float]] = {}
        # These are the places of all values that the repositories' versions give a table.
        self._known = defaultdict[str, set[Names]](set)
        self._versions = defaultdict[str, set[str]](set)
        self._paths = defaultdict[tuple[Field, str], set[str]](set)
        self.was_asked = False
        self._problems: dict[str, None] = {}
        # No schema names these paths, so only a stored value can show that they are spelt correctly.
        self._undeclared: set[Field] = set()
        catalog = Catalog(settings.repositories, asks_registries=True)
        covered = {field: _versions_of(field, catalog) for field in people.fields if not field.column}
        if catalog.outage:
            raise FatalError(f"the columns of the paths are not known, since {catalog.outage}")
        covered = {field: self._across_gaps(versions) for field, versions in covered.items()}
        # These versions may have written to a table of another schema, whose name gives the same.
        self._writers = defaultdict[str, list[str]](list)
        stems = {_stem(one.uri) for versions in covered.values() for one in versions}
        for name in () if names_schemas else catalog.listed:
            if _stem(name) in stems:
                for uri in catalog.versions(name):
                    with contextlib.suppress(BadEventError):
                        self._writers[self._table_of(uri)[0]].append(uri)
        for field in covered:
            self._add(field, covered)

    def tables_of(self, field: Field) -> dict[str, set[Leaf]]:
        return self._leaves.get(field, {})

    def has_field(self, table: str, name: str) -> bool:
        return any(names[:1] == (name,) for names in self._known[table])

    def versions_in(self, table: str) -> list[str]:
        """Those that the repositories have, as in `1-0-2`."""
        return sorted(self._versions[table])

    def in_column(self, column: str, field: Field) -> set[Leaf]:
        """It notes a column of a version that no repository has."""
        self.was_asked = True
        table, tables = _KIND_OF_COLUMN.sub("", column), self.tables_of(field)
        if table == column:
            return set()
        if table not in tables and _VERSION_IN_NAME.sub("", table) in {_VERSION_IN_NAME.sub("", one) for one in tables}:
            self.note_unknown(column, field)
        return tables.get(table, set())

    def check_stored(
        self, column: str, field: Field, stored: Iterable[str], spelt: Callable[[Names], str] = ".".join
    ) -> None:
        """Notes each stored value that may be the field's, by its name, but comes from a schema that is gone."""
        if (table := _KIND_OF_COLUMN.sub("", column)) not in (tables := self.tables_of(field)):
            return
        known = set(map(spelt, self._known[table] | {leaf.names for leaf in tables[table]}))
        for name in sorted(set(stored) - known - {SCHEMA_VERSION}):
            if any(_may_hold(name, path) for path in self._paths[field, table]):
                self.note_unknown(f"{column}.{name}".removesuffix("."), field)

    def note_unknown(self, name: str, field: Field) -> None:
        self._problems[f"{name} cannot be searched for {field.name}, since no repository has its schema version."] = (
            None
        )

    def holds_one(self, field: Field, value: object, leaf: Leaf) -> bool:
        """Whether a stored value names a listed person."""
        if texts := list(texts_in_leaf(value, leaf.rest)):
            self._people.fields_seen.add(field)
        if leaf.is_float and (rounded := self._rounded[field]):
            with contextlib.suppress(ValueError):  # An older file may have a text here.
                if doubtful := {text for text in texts if float(text) in rounded}:
                    problem = "a float, which cannot tell a listed id from its neighbours. Name another field"
                    self._problems[f"Some rows stay, since they hold {field.name} as {problem}."] = None
                    texts = [text for text in texts if text not in doubtful]
        return any(self._people.has(field, text) for text in texts)

    def problems(self) -> Iterator[str]:
        """Ask when the whole store has been searched."""
        yield from self._problems
        for name in sorted(field.name for field in self._undeclared - self._people.fields_seen):
            yield f"No version of its schema names {name}, and no row holds it. Check its spelling."

    def _across_gaps(self, versions: list[Covered]) -> list[Covered]:
        """The catalog stops at a version that a registry lacks, but the writer goes on to those after it."""
        found = {one.uri: one for one in versions}
        for one in versions:
            with _needing_registries(), contextlib.suppress(BadEventError):
                for uri, schema in self._columns.versions_beside(one.uri).items():
                    found.setdefault(uri, Covered(uri, schema, one.path))
        return list(found.values())

    def _add(self, field: Field, covered: dict[Field, list[Covered]]) -> None:
        tables, rivals = dict[str, set[Leaf]](), set[str]()
        numbers = self._numbers(field)
        self._rounded[field] = {one for one in map(float, numbers) if abs(one) >= _FIRST_ROUNDED}
        named = {(one.uri, one.path) for other in covered if self._numbers(other) == numbers for one in covered[other]}
        for version in covered[field]:
            with contextlib.suppress(BadEventError):  # The writer cannot use this version either.
                table, kind = self._table_of(version.uri)
                leaves = list(_leaves(kind, version.path, Leaf((), ""), "")) if kind else []
                tables.setdefault(table, set()).update(leaves)
                self._known[table].update(leaf.names for leaf in (_leaves(kind, "", Leaf((), ""), "") if kind else ()))
                self._versions[table].add(version.uri.rpartition("/")[2])
                # Folding would turn `ß` into `ss`, which a stored name does not.
                keys = field.name.split(".")[-len(version.path.split(".")) :] if version.path else []
                self._paths[field, table].add(".".join(keys))
                sharers = [(version.uri, rival) for leaf in leaves for rival in leaf.rivals]
                sharers += [(uri, version.path) for uri in self._writers[table] if leaves]
                rivals.update(
                    f"{parse_schema(uri).dotted_name}.{path}".removesuffix(".")
                    for uri, path in sharers
                    if (uri, path.casefold()) not in named
                )
        if not tables:
            problem = "no repository has its schema. Check its spelling, or put the schema back"
        elif rivals:
            problem = f"it shares a column with {', '.join(sorted(rivals))}. Name both if they hold the same person"
        else:
            self._leaves[field] = tables
            if not any(Shape(one.schema, str.casefold).fit(one.path) is Fit.DECLARED for one in covered[field]):
                self._undeclared.add(field)
            return
        self._problems[f"No entity is searched for {field.name}, since {problem}."] = None

    def _numbers(self, field: Field) -> set[str]:
        """A pseudonym of digits in one field may be somebody else's id in another."""
        return {value for value in self._people.values(field) if value.removeprefix("-").isdecimal()}

    def _table_of(self, uri: str) -> tuple[str, Type | None]:
        with _needing_registries():
            column = self._columns.column_for(uri, False)
        if column:
            return _KIND_OF_COLUMN.sub("", column.name), self._as_stored(
                column.type
            ) if self._as_stored else column.type
        return f"{_stem(uri)}_{uri.rpartition('/')[2].partition('-')[0]}", None


@contextlib.contextmanager
def _needing_registries() -> Iterator[None]:
    try:
        yield
    except RetryLaterError as error:
        raise FatalError(f"the columns of the paths are not known, since {error}") from None


def _versions_of(field: Field, catalog: Catalog) -> list[Covered]:
    if not any(schemas_of(field, catalog)):  # A registry may lack the first version.
        search_past_gaps(field, catalog)
    return list(schemas_of(field, catalog))


def _stem(schema: str) -> str:
    """What the names of all tables of a schema share. It takes a URI, or `vendor/name`."""
    vendor, name, *_ = schema.removeprefix("iglu:").split("/")
    return column_name(vendor, name, 1, is_context=True).removeprefix("contexts_").removesuffix("_1")


def _may_hold(stored: str, path: str) -> bool:
    """Whether one of these dotted names leads to the other, however the words in their keys are joined."""

    def starts(name: str) -> list[str]:
        return ["", *accumulate(re.sub("[^a-z0-9]", "", key) for key in name.lower().split("."))]

    whole = _HASH_IN_NAME.sub("", stored)
    own, wanted = starts(whole.removesuffix(OTHER_KEYS)), starts(path)
    return own[-1] in wanted or wanted[-1] in own or (whole != stored and wanted[-1].startswith(own[-1]))


def fate_by_failures(people: People, failures: Iterable[Iterable[str | None]]) -> Fate:
    """Takes the `FAILURE_FIELDS` of an event's `failure` entities, and judges them as in an event of JSON."""
    if not (entities := [{"schema": schema, "data": msgspec.Raw(data)} for schema, data in failures if data]):
        return Fate.KEPT
    fate = people.fate_of(msgspec.json.encode({FAILURES_COLUMN: entities}))
    return fate if isinstance(fate, Fate) else Fate.UNREADABLE


def _leaves(kind: Type, path: str, so_far: Leaf, start: str) -> Iterator[Leaf]:
    """`start` has the keys that have led here, each with a dot after it. The path is case-folded."""
    if isinstance(kind, ListType):
        yield from _leaves(kind.item, path, so_far, start)
    elif isinstance(kind, StructType):
        # Rows stay as they were written, though the schema may have been more open then. A store skips what it lacks.
        yield so_far._replace(rest=path, is_former=True)
        if all(field.name != OTHER_KEYS for field in kind.fields):
            yield so_far._replace(names=(*so_far.names, OTHER_KEYS), rest=path)
        for field in kind.fields:
            inner = so_far._replace(names=(*so_far.names, field.name))
            if not (path and field.keys):  # The field without keys has the object's other keys as JSON.
                yield from _leaves(field.type, path, inner, start)
            for key in field.keys:
                if path and f"{path}.".startswith(f"{(folded := key.casefold())}."):  # A key may itself hold dots.
                    after = path[len(folded) :]
                    rivals = tuple(f"{start}{other}{after}" for other in field.keys if other.casefold() != folded)
                    yield from _leaves(
                        field.type, after[1:], inner._replace(rivals=inner.rivals + rivals), f"{start}{key}."
                    )
    elif kind is Scalar.JSON or not path:
        yield so_far._replace(rest=path, is_float=kind is Scalar.DOUBLE)
