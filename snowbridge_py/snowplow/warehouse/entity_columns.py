"""The column in which an entity goes, from the versions of its schema."""

import contextlib
import hashlib
import json
import sys
import time
from collections.abc import Callable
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
from snowbridge_py.snowplow.warehouse.typed_decoding import shortcut_for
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
from snowbridge_py.snowplow.warehouse.versions import Version, dashed, versions_up_to
from snowbridge_py.support.errors import RetryLaterError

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
            self._version_value = (dashed(version),)
            self._data_type = StructType(tuple(field for field in kind.fields if field.name != SCHEMA_VERSION))
            kind = StructType((_VERSION_FIELD, *self._data_type.fields))
        self.type: Type = ListType(kind) if is_context else kind
        self._item_type = kind
        self._cast = cast_for(self._data_type, name)
        self._decode = _decode_exactly if needs_exact_numbers(kind) else _decode
        self._shortcut = shortcut_for(self._data_type)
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
        if self._shortcut and (values := self._shortcut(entity.data)) is not None:
            return self._version_value + values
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
            data[SCHEMA_VERSION] = dashed(self.version)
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
        # The versions that a column was made without. Only an entity of such a version has it looked up again.
        self._gaps: set[str] = set()
        self._found: dict[tuple[str, bool], EntityColumn | _MissingSchema | None] = {}

    def column_for(self, uri: str, is_context: bool) -> EntityColumn | None:
        """None for a schema that gives no column. Raises BadEventError and RetryLaterError."""
        found = self._found.get(key := (uri, is_context), _UNKNOWN)
        if isinstance(found, _MissingSchema) and time.monotonic() >= found.expires:
            if len(self._found) >= _MOST_REMEMBERED:
                self._found.clear()
                self._schemas.clear()
                self._gaps.clear()
            try:
                found = self._look_up(uri, is_context)
            except BadEventError as error:
                found = _MissingSchema(str(error), time.monotonic() + _MISS_SECONDS)
            self._found[key] = found
        if isinstance(found, _MissingSchema):
            raise BadEventError(found.reason)
        return found

    def versions_beside(self, uri: str) -> dict[str, Any]:
        """The schema of each version that can share this one's column, by its URI. Raises RetryLaterError."""
        family, _, numbers = uri.removeprefix("iglu:").rpartition("/")
        last = (int(numbers.partition("-")[0]), sys.maxsize, 0)
        keys = [_key(family, one) for one in versions_up_to(last, lambda one: self._exists(_key(family, one)))]
        return {f"iglu:{key}": self._schemas[key] for key in keys}

    def _look_up(self, uri: str, is_context: bool) -> EntityColumn | None:
        if uri_problem(uri):
            raise BadEventError("an entity has a malformed schema URI")
        family, _, numbers = uri.removeprefix("iglu:").rpartition("/")
        (vendor, name, _), (model, revision, addition) = family.split("/"), map(int, numbers.split("-"))
        version = (model, revision, addition)
        schema = self._required(_key(family, version))
        column = column_name(vendor, name, model, is_context=is_context)
        try:
            kind = with_version(self._type_before(family, version), schema)
        except BreakingChangeError:
            text = json.dumps(schema, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
            column += f"_recovered_{model}_{revision}_{addition}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
            kind = with_version(None, schema)
        return EntityColumn(column, f"{vendor}/{name}", version, kind, is_context=is_context) if kind else None

    def _type_before(self, family: str, version: Version) -> Type | None:
        """Raises BreakingChangeError if the search cannot reach the version, since later ones would not merge it."""
        versions = versions_up_to(version, lambda one: self._exists(_key(family, one)))
        if version not in versions:
            raise BreakingChangeError
        kind = None
        for earlier in versions[:-1]:
            with contextlib.suppress(BreakingChangeError):
                kind = with_version(kind, self._schemas[_key(family, earlier)])
        return kind

    def _required(self, key: str) -> Any:
        if not self._fetch(key):
            raise BadEventError(f"the schema iglu:{key} cannot be found")
        if key in self._gaps:
            # The columns of later versions lack this one's fields, and the batch may already hold such a column.
            self._gaps.clear()
            self._found.clear()
            raise RetryLaterError(f"the schema iglu:{key} is new, so the columns of its later versions are made again")
        return self._schemas[key]

    def _exists(self, key: str) -> bool:
        if key not in self._gaps and not self._fetch(key):
            self._gaps.add(key)
        return key not in self._gaps

    def _fetch(self, key: str) -> bool:
        if key not in self._schemas and (schema := self._find_schema(key)) is not None:
            self._schemas[key] = schema
        return key in self._schemas


_UNKNOWN = _MissingSchema("", float("-inf"))


def _key(family: str, version: Version) -> str:
    return f"{family}/{dashed(version)}"
