"""Finds a field's values in a typed table, whose names no longer show how the keys were written."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from snowbridge_py.snowplow.fields import Field, path_inside, texts_at
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.warehouse.names import field_name
from snowbridge_py.snowplow.warehouse.plain_columns import PLAIN_COLUMNS
from snowbridge_py.snowplow.warehouse.types import OTHER_KEYS, SCHEMA_VERSION


def plain_column_of(field: Field) -> str | None:
    return next((one.name for one in PLAIN_COLUMNS if field.column and one.position == field.column.index), None)


def path_in_schema(field: Field, schema: str) -> str | None:
    """`schema` is `vendor/name`. The path has the user's letter case, and is empty for the whole entity."""
    if field.column:
        return None
    try:
        path = path_inside(parse_schema(f"iglu:{schema}/jsonschema/1-0-0"), field.folded_name)
    except ValueError:
        return None
    return path and ".".join(field.name.split(".")[-1 - path.count(".") :])


def path_in_leaf(path: str, names: Sequence[str]) -> str | None:
    """`names` lead from an entity to a stored value. Returns what is left of the path there, or None for a miss."""
    if not names:
        return path
    if names[0] == OTHER_KEYS:
        return path
    if not path:
        return None if names[0] == SCHEMA_VERSION else ""
    keys = path.split(".")
    for end in range(1, len(keys) + 1):  # A key may itself hold dots.
        is_named = _is_name_of(".".join(keys[:end]), names[0])
        if is_named and (rest := path_in_leaf(".".join(keys[end:]), names[1:])) is not None:
            return rest
    return None


def texts_in_leaf(value: Any, path: str) -> Iterator[str]:
    """`path` is what `path_in_leaf` has left. A table does not show whether a text is JSON, so it is read both ways."""
    if isinstance(value, list):
        for item in value:
            yield from texts_in_leaf(item, path)
    elif isinstance(value, str):
        if value and not path:
            yield value
        if value.startswith(("{", "[", '"')):
            with contextlib.suppress(msgspec.DecodeError):
                yield from texts_at(msgspec.json.decode(value), path.casefold())
    elif isinstance(value, float | Decimal):
        if not path:
            yield _as_sent(value)
    else:
        yield from texts_at(value, path)


def _as_sent(number: float | Decimal) -> str:
    """A column's type can give a number an exponent, or zeros after the point, which no list of ids has."""
    text = format(Decimal(str(number)), "f")
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _is_name_of(key: str, name: str) -> bool:
    """A field is named in any letter case, and each capital that the user has left out may have given a `_`."""
    plain = field_name(key)
    if name in (plain, field_name(key, [plain])):
        return True
    return key.isascii() and bool(re.fullmatch("(?:(?<=[a-z0-9])_(?=[a-z]))?".join(field_name(key.lower())), name))
