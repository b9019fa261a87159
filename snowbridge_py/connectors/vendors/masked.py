"""What the steps before a vendor's target may have put in place of real values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from snowbridge_py.plugin import Effects, Field
from snowbridge_py.snowplow.masking import NOT_AN_ADDRESS, REDACTED
from snowbridge_py.snowplow.schemas import FLAT_KEY

# `anonymize_ip` turns every text that is no address into the same one.
_ALWAYS_REDACTIONS = frozenset({REDACTED, NOT_AN_ADDRESS})
_DIGEST = re.compile("[0-9a-fA-F]{32,}")


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


class Disguises(Struct, frozen=True):
    redactions: frozenset[str] = _ALWAYS_REDACTIONS
    # The entries of `fields` at these paths may read a number that a step has turned into another number.
    permuted: frozenset[str] = frozenset()


def disguises_after(earlier: Sequence[Effects], entries: Mapping[str, Any]) -> Disguises:
    replacements = {mask.replacement for effects in earlier for mask in effects.masks if mask.replacement}
    permuted = (path for path, program in entries.items() if any(_may_permute(one, str(program)) for one in earlier))
    return Disguises(_ALWAYS_REDACTIONS | replacements, frozenset(permuted))


def _may_permute(step: Effects, program: str) -> bool:
    """The pseudonym of a phone number looks like any phone number, so only the config can tell the two apart.

    A program is taken to read the fields whose last key it names.
    """
    for mask in step.masks:
        word = rf"(?<![^\W_]){re.escape(_last_key(mask.field.folded_name))}(?![^\W_])"
        if mask.strategy == "pseudonymize" and re.search(word, program.casefold()):
            return True
    if not (permutes_digits := step.permutes_digits):
        return False
    spared = {_last_key(name) for form in step.masks_forms for name in form.spared}
    keys = [key for key in re.findall(r'[."](\w+)', program) if not FLAT_KEY.fullmatch(key)]
    return any(key.casefold() not in spared and permutes_digits(Field(key, None, key.casefold())) for key in keys)


def _last_key(path: str) -> str:
    return path.rpartition(".")[2]
