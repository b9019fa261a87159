"""A shortcut for the usual entity: the JSON decoder checks its simple fields itself, without a loop in Python."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple

from snowbridge_py.snowplow.warehouse.casts import CastError, InexactNumberError, cast_for, needs_exact_numbers
from snowbridge_py.snowplow.warehouse.types import Scalar, StructType, Type

# It gives what the cast of the type would give, or None to leave the data to that cast.
Shortcut = Callable[[msgspec.Raw], tuple[Any, ...] | None]

_CHECKED_BY_THE_DECODER: dict[Type, Any] = {
    Scalar.STRING: str | None,
    Scalar.BOOLEAN: bool | None,
    Scalar.DOUBLE: float | None,
    Scalar.INT32: Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)] | None,
    Scalar.INT64: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None,
}


def shortcut_for(kind: Type) -> Shortcut | None:
    if not isinstance(kind, StructType) or any(field.keys and not field.must_fit for field in kind.fields):
        return None
    keyed = {f"f{at}": field for at, field in enumerate(kind.fields) if field.keys}
    try:
        struct = msgspec.defstruct(
            "Fields",
            [(name, _CHECKED_BY_THE_DECODER.get(field.type, Any), None) for name, field in keyed.items()],
            rename={name: field.keys[0] for name, field in keyed.items()},
            forbid_unknown_fields=kind.keeps_other_keys,
            gc=False,
        )
        decode = msgspec.json.Decoder(struct, float_hook=Decimal if needs_exact_numbers(kind) else None).decode
    except ValueError:  # A struct cannot have a key that JSON must escape.
        return None
    others_at = next((at for at, field in enumerate(kind.fields) if not field.keys), None)
    casts = [
        (at, cast_for(field.type, ""))
        for at, field in enumerate(keyed.values())
        if field.type not in _CHECKED_BY_THE_DECODER
    ]

    def shortcut(data: msgspec.Raw) -> tuple[Any, ...] | None:
        try:
            values = astuple(decode(data))
            if casts:
                changed = list(values)
                for at, cast in casts:
                    if values[at] is not None:
                        changed[at] = cast(values[at])
                values = tuple(changed)
        except (msgspec.DecodeError, ArithmeticError, CastError, InexactNumberError):
            return None
        return values if others_at is None else (*values[:others_at], None, *values[others_at:])

    return shortcut
