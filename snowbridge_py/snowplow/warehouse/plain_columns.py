"""The table's columns that come straight from the TSV line."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

from snowbridge_py.snowplow import values
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, Column
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.warehouse.casts import as_decimal, microseconds
from snowbridge_py.snowplow.warehouse.types import DecimalType, Scalar
from snowbridge_py.support.memo import memoized

LOAD_TSTAMP = "load_tstamp"
NEVER_NULL = ("collector_tstamp", "event_id", "v_collector", "v_etl")

_AMOUNT = DecimalType(18, 2)
_AMOUNTS = [name + ending for name in ("tr_total", "tr_tax", "tr_shipping", "ti_price") for ending in ("", "_base")]
_TYPES = {"integer": Scalar.INT32, "boolean": Scalar.BOOLEAN, "float": Scalar.DOUBLE, "timestamp": Scalar.TIMESTAMP}
_as_amount = as_decimal(_AMOUNT)


class PlainColumn(NamedTuple):
    position: int  # in the line
    name: str
    type: Scalar | DecimalType


def _described(column: Column) -> PlainColumn:
    own_types: dict[str, Scalar | DecimalType] = {"se_value": Scalar.DOUBLE} | dict.fromkeys(_AMOUNTS, _AMOUNT)
    name = "refr_dvce_tstamp" if column is BY_NAME["refr_dvce_tstamp"] else column.name
    return PlainColumn(column.index, name, own_types.get(name) or _TYPES.get(column.type, Scalar.STRING))


@memoized(16384)
def _int32(text: str) -> int:
    if not -(2**31) <= (number := values.integer(text)) < 2**31:
        raise ValueError("does not fit in 32 bits")
    return number


def _amount(text: str) -> Any:
    values.number(text)
    try:
        return _as_amount(Decimal(text))
    except (ValueError, ArithmeticError):
        raise ValueError(f"is not {_AMOUNT.value}") from None


@memoized(1024)
def _whole_second(text: str) -> int:
    return microseconds(datetime.fromisoformat(values.timestamp(text)))


@memoized(2048)
def _fraction(text: str) -> int:
    values.timestamp(f"1970-01-01 00:00:00{text}")
    return int(text[1:7].ljust(6, "0"))


_CONVERTERS: dict[Scalar | DecimalType, Callable[[str], Any]] = {
    Scalar.INT32: _int32,
    Scalar.BOOLEAN: values.boolean,
    Scalar.DOUBLE: lambda text: float(values.number(text)),
    Scalar.TIMESTAMP: lambda text: _whole_second(text[:19]) + _fraction(text[19:]),
    _AMOUNT: _amount,
}
PLAIN_COLUMNS = [_described(column) for column in COLUMNS if not column.holds_json]
_TYPED = [(column.position, _CONVERTERS[column.type]) for column in PLAIN_COLUMNS if column.type is not Scalar.STRING]
_typed_texts = itemgetter(*(position for position, _ in _TYPED))
_never_null_texts = itemgetter(*(BY_NAME[name].index for name in NEVER_NULL))


def plain_values(event: Event) -> list[Any]:
    """By their positions in the line, with "" for null. Raises BadEventError."""
    row: list[Any] = event.plain_texts()
    if "" in (required := _never_null_texts(row)):
        raise BadEventError(f"{NEVER_NULL[required.index('')]} is empty")
    try:
        for position, convert in compress(_TYPED, _typed_texts(row)):
            row[position] = convert(row[position])
    except ValueError as error:
        raise BadEventError(f"{COLUMNS[position].name} {error}") from None
    return row
