"""Reads a field's values from a typed table."""

import contextlib
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from snowbridge_py.snowplow.entities import decode_exactly
from snowbridge_py.snowplow.fields import Field, path_inside, texts_at
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.warehouse.plain_columns import PLAIN_COLUMNS


def plain_column_of(field: Field) -> str | None:
    return next((one.name for one in PLAIN_COLUMNS if field.column and one.position == field.column.index), None)


def path_in_schema(field: Field, schema: str) -> str | None:
    """`schema` is `vendor/name`. The path is empty for the whole entity."""
    if field.column:
        return None
    try:
        return path_inside(parse_schema(f"iglu:{schema}/jsonschema/1-0-0"), field.folded_name)
    except ValueError:
        return None


def texts_in_leaf(value: Any, path: str) -> Iterator[str]:
    """`path` leads on from the stored value. A table does not show whether a text is JSON, so it is read both ways."""
    if isinstance(value, list):
        for item in value:
            yield from texts_in_leaf(item, path)
    elif isinstance(value, str):
        if value and not path:
            yield value
        if value.startswith(("{", "[", '"')):
            with contextlib.suppress(msgspec.DecodeError):
                yield from texts_at(decode_exactly(value), path.casefold())
    elif isinstance(value, float | Decimal):
        if not path:
            yield _as_sent(value)
    else:
        yield from texts_at(value, path)


def _as_sent(number: float | Decimal) -> str:
    """A column's type can give a number an exponent, or zeros after the point, which no list of ids has."""
    text = format(Decimal(str(number)), "f")
    return text.rstrip("0").removesuffix(".") if "." in text else text
