"""What the steps before a vendor's target may have put in place of real values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from snowbridge_py.plugin import Effects
from snowbridge_py.snowplow.masking import REDACTED

_DIGEST = re.compile("[0-9a-fA-F]{32,}")


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


class Disguises(Struct, frozen=True):
    redactions: frozenset[str] = frozenset({REDACTED})
    # The entries of `fields` at these paths may read a number that a step has turned into another number.
    permuted: frozenset[str] = frozenset()


def disguises_after(earlier: Sequence[Effects], entries: Mapping[str, Any]) -> Disguises:
    masks = [mask for effects in earlier for mask in effects.masks]
    # The pseudonym of a phone number looks like any phone number, so only the config can tell. A program that does
    # not name the masked field is taken not to read it.
    names = {mask.field.folded_name.rpartition(".")[2] for mask in masks if mask.strategy == "pseudonymize"}
    return Disguises(
        frozenset({REDACTED, *(mask.replacement for mask in masks if mask.replacement)}),
        frozenset(path for path, program in entries.items() if any(name in str(program).casefold() for name in names)),
    )
