"""From a JSON Schema to a column's type. Every field may be null, since masking removes required values too."""

import enum
from collections.abc import Container
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from snowbridge_py.snowplow.warehouse.alternatives import Json, as_list, folded, is_number, properties_of, types_of
from snowbridge_py.snowplow.warehouse.names import field_name, spelling

SCHEMA_VERSION = "_schema_version"

OTHER_KEYS = "_other_keys"
_PRECISIONS = (9, 18, 38)


class Scalar(enum.Enum):
    STRING = "a string"
    JSON = "JSON text"
    BOOLEAN = "a boolean"
    INT32 = "a 32-bit integer"
    INT64 = "a 64-bit integer"
    DOUBLE = "a number"
    DATE = "a date"
    TIMESTAMP = "a timestamp"


@dataclass(frozen=True)
class DecimalType:
    precision: int
    scale: int

    @property
    def value(self) -> str:
        return f"a decimal({self.precision}, {self.scale})"


@dataclass(frozen=True)
class ListType:
    item: "Type"


@dataclass(frozen=True)
class StructField:
    name: str
    type: "Type"
    # The keys in the JSON, which all have one spelling. The field without any holds the object's other keys.
    keys: tuple[str, ...]
    # Whether a value of another type fails the event. If not, the value joins the other keys.
    must_fit: bool = True

    @property
    def identity(self) -> str | None:
        """Fields of two versions are the same field if this is equal."""
        return spelling(self.keys[0]) if self.keys else None


@dataclass(frozen=True)
class StructType:
    fields: tuple[StructField, ...]

    @property
    def keeps_other_keys(self) -> bool:
        return any(not field.keys for field in self.fields)


Type = Scalar | DecimalType | ListType | StructType


class BreakingChangeError(Exception):
    pass


def type_of(schema: Any) -> Type | None:
    """None if it gives no field."""
    schema = folded(schema)
    types = types_of(schema) - {"null"}
    if types == {"object"}:
        return _struct_of(schema) or (None if schema.get("additionalProperties") is False else Scalar.JSON)
    if types == {"array"}:
        item = type_of({"anyOf": items}) if (items := as_list(schema.get("items"))) else Scalar.JSON
        return item and ListType(item)
    if types == {"string"}:
        return {"date": Scalar.DATE, "date-time": Scalar.TIMESTAMP}.get(str(schema.get("format")), Scalar.STRING)
    if types == {"boolean"}:
        return Scalar.BOOLEAN
    if types and types <= {"integer", "number"}:
        return _number_of(schema, is_integer=types == {"integer"})
    return _enum_of([value for value in as_list(schema.get("enum")) if value is not None])


def with_version(earlier: Type | None, schema: Any) -> Type | None:
    """An entity's type after one more version. Old fields keep their names and places. Raises BreakingChangeError."""
    new = type_of(schema)
    if not new and earlier is not Scalar.JSON:
        new = _type_without_fields(schema)
    return _merged(earlier, new) if earlier and new else earlier or new


def _with_other_keys(kind: StructType) -> StructType:
    if kind.keeps_other_keys:
        return kind
    name = field_name(OTHER_KEYS, {field.name for field in kind.fields})
    return StructType((*kind.fields, StructField(name, Scalar.JSON, (), must_fit=False)))


def _merged(old: Type, new: Type) -> Type:
    if isinstance(old, ListType) and isinstance(new, ListType):
        return ListType(_merged(old.item, new.item))
    if isinstance(old, StructType) and isinstance(new, StructType):
        return _merged_struct(old, new)
    if old != new:
        raise BreakingChangeError
    return old


def _merged_struct(old: StructType, new: StructType) -> StructType:
    added = {field.identity: field for field in new.fields}
    fields = []
    for field in old.fields:
        if later := added.pop(field.identity, None):
            fields.append(_field(field.name, _merged(field.type, later.type), {*field.keys, *later.keys}))
        else:
            # A version that allows a key without listing it says nothing about the key's type.
            fields.append(_lenient(field) if new.keeps_other_keys else field)
    taken = {field.name for field in fields}
    for field in added.values():
        fields.append(replace(field, name=field_name(field.identity or OTHER_KEYS, taken)))
        taken.add(fields[-1].name)
    kind = StructType(tuple(fields))
    return kind if all(field.must_fit for field in fields) else _with_other_keys(kind)


def _struct_of(schema: Json) -> StructType | None:
    properties = properties_of(schema)
    kinds = {key: kind for key in sorted(properties) if (kind := type_of(properties[key]))}
    if not kinds:
        return None
    groups: dict[str, list[str]] = {}
    for key in kinds:
        groups.setdefault(spelling(key), []).append(key)
    fields: dict[str, StructField] = {}
    for keys in groups.values():
        name = field_name(keys[0], fields)
        fields[name] = _field(name, kinds[keys[0]], set(keys))
    struct = StructType(tuple(fields[name] for name in sorted(fields)))
    # A key can lose its field to another key, or to the version of a context.
    has_rivals = len(groups) < len(kinds) or SCHEMA_VERSION in fields
    return _with_other_keys(struct) if has_rivals or _allows_other_keys(schema, kinds) else struct


def _field(name: str, kind: Type, keys: set[str]) -> StructField:
    field = StructField(name, kind, tuple(sorted(keys)))
    return field if len(keys) == 1 else _lenient(field)


def _lenient(field: StructField) -> StructField:
    """The field may get values that its type was not made for, so none of its objects may drop a key."""
    return replace(field, type=_opened(field.type), must_fit=False)


def _opened(kind: Type) -> Type:
    if isinstance(kind, StructType):
        return _with_other_keys(StructType(tuple(replace(field, type=_opened(field.type)) for field in kind.fields)))
    return ListType(_opened(kind.item)) if isinstance(kind, ListType) else kind


def _allows_other_keys(schema: Json, keys_with_fields: Container[str]) -> bool:
    if schema.get("additionalProperties") is not False or schema.get("patternProperties"):
        return True
    without_fields = [inner for key, inner in properties_of(schema).items() if key not in keys_with_fields]
    return any(map(_type_without_fields, without_fields))


def _type_without_fields(schema: Any) -> Type | None:
    """For a schema that gives no field. It can still allow values, through `patternProperties`."""
    schema = folded(schema)
    if "array" in types_of(schema):
        item = _type_without_fields({"anyOf": as_list(schema.get("items"))})
        return item and ListType(item)
    return _with_other_keys(StructType(())) if _allows_other_keys(schema, ()) else None


def _number_of(schema: Json, *, is_integer: bool) -> Type:
    low, high, step = (_exact(schema.get(keyword)) for keyword in ("minimum", "maximum", "multipleOf"))
    if is_integer or (step and not _decimals(step)):
        if low is None or high is None:
            return Scalar.INT64
        if low >= -(2**63) and high < 2**63:
            return Scalar.INT32 if low >= -(2**31) and high < 2**31 else Scalar.INT64
        return DecimalType(38, 0) if max(_whole_digits(low), _whole_digits(high)) <= 38 else Scalar.DOUBLE
    if step and low is not None and high is not None:
        return _decimal(max(_whole_digits(low), _whole_digits(high)), _decimals(step))
    return Scalar.DOUBLE


def _enum_of(values: list[Any]) -> Type:
    if values and all(map(is_number, values)):
        numbers = [Decimal(str(value)) for value in values]
        scale, largest = max(map(_decimals, numbers)), max(map(abs, numbers))
        if not scale and largest < 2**63:
            return Scalar.INT32 if largest < 2**31 else Scalar.INT64
        return _decimal(_whole_digits(largest), scale)
    return Scalar.STRING if values and all(isinstance(value, str) for value in values) else Scalar.JSON


def _decimal(whole_digits: int, scale: int) -> Type:
    precision = next((precision for precision in _PRECISIONS if whole_digits + scale <= precision), None)
    return DecimalType(precision, scale) if precision else Scalar.DOUBLE


def _exact(value: Any) -> Decimal | None:
    return Decimal(str(value)) if is_number(value) else None


def _decimals(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2].rstrip("0"))


def _whole_digits(number: Decimal) -> int:
    return len(f"{number.copy_abs():f}".partition(".")[0].lstrip("0"))
