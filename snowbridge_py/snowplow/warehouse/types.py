"""From a JSON Schema to a column's type. Every field may be null, since masking removes required values too."""

import enum
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from typing import Any

from snowbridge_py.snowplow.warehouse.alternatives import Json, as_list, folded, is_number, properties_of, types_of
from snowbridge_py.snowplow.warehouse.names import field_name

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
    keys: tuple[str, ...]  # in the JSON; several if they give one name


@dataclass(frozen=True)
class StructType:
    fields: tuple[StructField, ...]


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


def merged(old: Type | None, new: Type | None) -> Type | None:
    """Old fields keep their places. Raises BreakingChangeError."""
    return _merged(old, new) if old and new else old or new


def _merged(old: Type, new: Type) -> Type:
    if isinstance(old, ListType) and isinstance(new, ListType):
        return ListType(_merged(old.item, new.item))
    if isinstance(old, StructType) and isinstance(new, StructType):
        fields = {field.name: field for field in old.fields}
        for field in new.fields:
            earlier = fields.get(field.name, field)
            keys = tuple(sorted({*earlier.keys, *field.keys}))
            fields[field.name] = StructField(field.name, _merged(earlier.type, field.type), keys)
        return StructType(tuple(fields.values()))
    if old != new:
        raise BreakingChangeError
    return old


def _struct_of(schema: Json) -> StructType | None:
    typed = [(field_name(key), key, kind) for key, inner in properties_of(schema).items() if (kind := type_of(inner))]
    groups = [list(group) for _, group in groupby(sorted(typed, key=lambda one: one[:2]), lambda one: one[0])]
    fields = tuple(StructField(group[0][0], group[0][2], tuple(key for _, key, _ in group)) for group in groups)
    return StructType(fields) if fields else None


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
