"""Names, texts and types as ClickHouse writes them."""

import re
from functools import lru_cache

from snowbridge_py.snowplow.warehouse.types import DecimalType, ListType, Scalar, StructType, Type

_SCALARS = {
    Scalar.STRING: "String",
    Scalar.JSON: "String",
    Scalar.BOOLEAN: "Bool",
    Scalar.INT32: "Int32",
    Scalar.INT64: "Int64",
    Scalar.DOUBLE: "Float64",
    Scalar.DATE: "Date32",
    Scalar.TIMESTAMP: "DateTime64(6, 'UTC')",
}
# The server refuses a tuple's field that is called `null`. No other field's name has a capital.
_RESERVED_FIELDS = {"null": "Null"}
_QUOTED = r"`(?:[^`\\]|\\.)*`|'(?:[^'\\]|\\.)*'"
_PUNCTUATION = re.compile(rf"{_QUOTED}|[(),]")
_FIELD = re.compile(rf"\s*({_QUOTED}|\w+)\s+(.+)", re.DOTALL)
# These wrappers change how a value is stored, and cast none.
_WRAPPED = re.compile(r"(?:LowCardinality|Nullable)\((.*)\)", re.DOTALL)


class OtherTypeError(Exception):
    """The server would cast our values to the table's type, and could change them without a word."""


def identifier(name: str) -> str:
    return _quoted(name, "`")


def literal(text: str) -> str:
    return _quoted(text, "'")


def stored_field_name(name: str) -> str:
    return _RESERVED_FIELDS.get(name, name)


def type_text(kind: Type, *, is_nullable: bool = True) -> str:
    if isinstance(kind, StructType):
        return _tuple({identifier(stored_field_name(one.name)): type_text(one.type) for one in kind.fields})
    if isinstance(kind, ListType):
        return f"Array({type_text(kind.item)})"
    text = f"Decimal({kind.precision}, {kind.scale})" if isinstance(kind, DecimalType) else _SCALARS[kind]
    return f"Nullable({text})" if is_nullable else text


@lru_cache(4096)
def type_for_both(stored: str, ours: str) -> str:
    """Returns `stored` itself if it lacks none of our fields, and else adds them. Raises OtherTypeError."""
    if stored.startswith("Array(") and ours.startswith("Array("):
        return f"Array({type_for_both(stored[6:-1], ours[6:-1])})"
    if stored.startswith("Tuple(") and ours.startswith("Tuple("):
        united = dict(before := _fields(stored))
        for name, kind in _fields(ours).items():
            united[name] = type_for_both(before[name], kind) if name in before else kind
        return stored if united == before else _tuple(united)
    if _unwrapped(stored) != _unwrapped(ours):
        raise OtherTypeError
    return stored


def leaves(kind: str) -> list[tuple[str, ...]]:
    """For each value in a type that is no tuple or array, the names of the fields that lead to it."""
    if kind.startswith("Array("):
        return leaves(kind[6:-1])
    if kind.startswith("Tuple("):
        return [(name[1:-1], *rest) for name, inner in _fields(kind).items() for rest in leaves(inner)]
    return [()]


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote


def _tuple(fields: dict[str, str]) -> str:
    return f"Tuple({', '.join(f'{name} {kind}' for name, kind in fields.items())})"


def _fields(tuple_text: str) -> dict[str, str]:
    """Each name is in quotes, whether or not the server wrote it so."""
    fields, depth, start = {}, 0, len("Tuple(")
    for sign in _PUNCTUATION.finditer(tuple_text):
        depth += {"(": 1, ")": -1}.get(sign[0], 0)
        if (sign[0], depth) in ((",", 1), (")", 0)):
            if not (field := _FIELD.fullmatch(tuple_text, start, sign.start())):
                raise OtherTypeError
            fields[field[1] if field[1].startswith("`") else identifier(field[1])] = field[2]
            start = sign.end()
    return fields


def _unwrapped(text: str) -> str:
    while wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1]
    return text
