"""The column in which an entity goes, from the versions of its schema."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from snowbridge_py.snowplow.entities import Entity, without_half_pairs
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.schemas import uri_problem
from snowbridge_py.snowplow.warehouse.casts import (
    Cast,
    CastError,
    InexactNumberError,
    cast_for,
    needs_exact_numbers,
    widening,
)
from snowbridge_py.snowplow.warehouse.names import column_name
from snowbridge_py.snowplow.warehouse.types import (
    SCHEMA_VERSION,
    BreakingChangeError,
    ListType,
    Scalar,
    StructField,
    StructType,
    Type,
    with_version,
)

Version = tuple[int, int, int]

_VERSION_FIELD = StructField(SCHEMA_VERSION, Scalar.STRING, (SCHEMA_VERSION,))
_MISS_SECONDS = 60  # so that a schema which is published late is found
_MOST_REMEMBERED = 4096
_decode, _decode_exactly = msgspec.json.Decoder().decode, msgspec.json.Decoder(float_hook=Decimal).decode


class EntityColumn:
    """Its type has the fields of every version up to `version`, so the highest in a batch serves the whole batch."""

    def __init__(self, name: str, schema: str, version: Version, kind: Type, *, is_context: bool) -> None:
        self.name, self.schema, self.version, self.is_context = name, schema, version, is_context
        self._version_value: tuple[str, ...] = ()
        self._data_type = kind
        if is_context and isinstance(kind, StructType):
            self._version_value = (_dashed(version),)
            self._data_type = StructType(tuple(field for field in kind.fields if field.name != SCHEMA_VERSION))
            kind = StructType((_VERSION_FIELD, *self._data_type.fields))
        self.type: Type = ListType(kind) if is_context else kind
        self._item_type = kind
        self._cast = cast_for(self._data_type, name)
        self._decode = _decode_exactly if needs_exact_numbers(kind) else _decode
        self._widenings: dict[EntityColumn, Cast] = {}

    def value_of(self, entity: Entity, own: "EntityColumn") -> Any:
        """For a context, one item of the column's list. `own` is that of its version. Raises BadEventError."""
        try:
            # The entity's own version does the casting, so that the rest of the batch has no say in it.
            value = own._read(entity)
            if own is self or value is None:
                return value
            if own not in self._widenings:
                self._widenings[own] = widening(own._item_type, self._item_type)
            return self._widenings[own](value)
        except (msgspec.DecodeError, ArithmeticError):
            raise BadEventError(f"{self.name} holds a number or text that cannot be read") from None
        except CastError as error:
            raise BadEventError(str(error)) from None

    def _read(self, entity: Entity) -> Any:
        try:
            return self._value(self._decode(entity.data))
        except (msgspec.DecodeError, InexactNumberError):
            return self._value(_decode_exactly(without_half_pairs(bytes(entity.data).decode())))

    def _value(self, data: Any) -> Any:
        if data is None:
            return None
        if self._version_value:
            return self._version_value + self._cast(data)
        if self.is_context and type(data) is dict:
            data[SCHEMA_VERSION] = _dashed(self.version)
        return self._cast(data)


@dataclass(frozen=True)
class _MissingSchema:
    reason: str
    expires: float


class EntityColumns:
    def __init__(self, find_schema: Callable[[str], Any | None]) -> None:
        """`find_schema` takes a URI without `iglu:`, and may raise RetryLaterError."""
        self._find_schema = find_schema
        self._schemas: dict[str, Any] = {}
        self._found: dict[tuple[str, bool], EntityColumn | _MissingSchema | None] = {}

    def column_for(self, uri: str, is_context: bool) -> EntityColumn | None:
        """None for a schema that gives no column. Raises BadEventError and RetryLaterError."""
        found = self._found.get(key := (uri, is_context), _UNKNOWN)
        if isinstance(found, _MissingSchema) and time.monotonic() >= found.expires:
            if len(self._found) >= _MOST_REMEMBERED:
                self._found.clear()
                self._schemas.clear()
            try:
                found = self._look_up(uri, is_context)
            except BadEventError as error:
                found = _MissingSchema(str(error), time.monotonic() + _MISS_SECONDS)
            self._found[key] = found
        if isinstance(found, _MissingSchema):
            raise BadEventError(found.reason)
        return found

    def _look_up(self, uri: str, is_context: bool) -> EntityColumn | None:
        if uri_problem(uri):
            raise BadEventError("an entity has a malformed schema URI")
        family, _, numbers = uri.removeprefix("iglu:").rpartition("/")
        (vendor, name, _), (model, revision, addition) = family.split("/"), map(int, numbers.split("-"))
        version, schema = (model, revision, addition), self._required(family, (model, revision, addition))
        column, kind, is_breaking = column_name(vendor, name, model, is_context=is_context), None, False
        for one in [*self._earlier(family, version), schema]:
            try:
                kind, is_breaking = with_version(kind, one), False
            except BreakingChangeError:
                is_breaking = True
        if is_breaking:
            text = json.dumps(schema, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
            column += f"_recovered_{model}_{revision}_{addition}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
            kind = with_version(None, schema)
        return EntityColumn(column, f"{vendor}/{name}", version, kind, is_context=is_context) if kind else None

    def _earlier(self, family: str, version: Version) -> Iterator[Any]:
        model, last_revision, last_addition = version
        for revision in range(last_revision):
            yield self._required(family, (model, revision, 0))
            addition = 0
            while (schema := self._schema(family, (model, revision, addition := addition + 1))) is not None:
                yield schema
        for addition in range(last_addition):
            yield self._required(family, (model, last_revision, addition))

    def _required(self, family: str, version: Version) -> Any:
        if (schema := self._schema(family, version)) is None:
            raise BadEventError(f"the schema iglu:{_key(family, version)} cannot be found")
        return schema

    def _schema(self, family: str, version: Version) -> Any | None:
        if self._schemas.get(key := _key(family, version)) is None:
            self._schemas[key] = self._find_schema(key)
        return self._schemas[key]


_UNKNOWN = _MissingSchema("", float("-inf"))


def _key(family: str, version: Version) -> str:
    return f"{family}/{_dashed(version)}"


def _dashed(version: Version) -> str:
    return "-".join(map(str, version))
