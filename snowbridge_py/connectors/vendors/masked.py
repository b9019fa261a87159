"""What the steps before a vendor's target may have put in place of real values."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote
from uuid import UUID

from msgspec import Struct

from snowbridge_py.plugin import ConfigError, Effects, Field, Rewriting
from snowbridge_py.privacy.catalogue import known_replacements
from snowbridge_py.privacy.identities import can_have_copies
from snowbridge_py.snowplow.masking import NOT_AN_ADDRESS, REDACTED
from snowbridge_py.snowplow.schemas import FLAT_KEY

# These ids say that nobody is known, in any letter case.
NO_IDS = frozenset({"anonymous", "nil", "none", "null", "n/a", "na", "undefined", "unknown", "{}", str(UUID(int=0))})
# The pseudonym of such a number is a real id in a field that is not masked, so these count only in `user_id`.
NO_USER_NUMBERS = frozenset({"0", "-1"})

_USER_ID = Field.from_text("user_id")
_SHA256_DIGITS = 64
_DIGEST = re.compile("[0-9a-fA-F]{32,}")


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


def holds_digest(text: str) -> bool:
    return _DIGEST.search(text) is not None


def is_sha256(text: str) -> bool:
    return len(text) == _SHA256_DIGITS and is_digest(text)


class Disguises(Struct, frozen=True):
    # These include what the steps make of a redaction by hashing or pseudonymizing it.
    redactions: frozenset[str]
    # These redactions, in lower case, may stand for a part of a text.
    redacted_parts: frozenset[str]
    # The entries of `fields` at these paths may read a number that a step has turned into another number.
    permuted: frozenset[str]
    # A rule pseudonymizes the copies of its values, so digits in any field may have become other digits.
    permutes_copies: bool
    # The steps turn the placeholders into these texts, and `NO_USER_NUMBERS` in `user_id` into those.
    placeholders: frozenset[str]
    no_user_numbers: frozenset[str]


def disguises_after(earlier: Sequence[Effects], entries: Mapping[str, Any], placeholders: Collection[str]) -> Disguises:
    permuted = (path for path, program in entries.items() if any(_may_permute(one, str(program)) for one in earlier))
    rewritings = [one for effects in earlier for one in effects.rewritings]
    followed = [mask for one in earlier for mask in one.masks if mask.with_copies and can_have_copies(mask.field)]
    # A word such as `masked` can be part of a real id, so it counts only if a rule writes it into copies.
    parts = {REDACTED, *(mask.replacement for mask in followed if mask.replacement)}
    return Disguises(
        _redactions() | _masked_placeholders({*_redactions(), ""}, rewritings),
        frozenset(spelt.lower() for part in parts for spelt in (part, quote(part, safe=""))),
        frozenset(permuted),
        any(mask.strategy == "pseudonymize" for mask in followed),
        _masked_placeholders({*NO_IDS, *placeholders} - NO_USER_NUMBERS, rewritings),
        _masked_numbers(rewritings),
    )


def mistakes_in_redactions(earlier: Sequence[Effects]) -> Iterator[ConfigError]:
    """An event in a buffer or a failure record outlives its config, so every config must know its redactions.

    The rule's field does not matter, since its text also replaces the field's copies, and one of those can be an id.
    """
    for mask in (mask for effects in earlier for mask in effects.masks):
        if mask.replacement and mask.replacement not in _redactions():
            yield ConfigError(
                f"the rule for {mask.field.name} has a redact_value of its own, which a vendor could get as a real id "
                "from a buffer or a replay once the rule has changed. Leave redact_value out, write "
                'redact_value = "" to remove the value, or move the rule to the routes that need this text'
            )


def _redactions() -> frozenset[str]:
    """`anonymize_ip` turns every text that is no address into the same one."""
    return known_replacements() | {REDACTED, NOT_AN_ADDRESS}


def _masked_placeholders(words: Collection[str], rewritings: Sequence[Rewriting]) -> frozenset[str]:
    """The result of a word is too long to be anybody's id by chance, so it counts in every field."""
    spellings = {spelt for word in words for spelt in (word, word.upper(), word.title())}
    found: set[str] = set()
    for field in {one.field for one in rewritings}:
        texts = set(spellings)
        for one in rewritings:
            if one.field is None or (field and _flat(field).startswith(_flat(one.field))):
                texts |= _results(one, texts)
        found |= texts
    return frozenset(found - spellings)


def _masked_numbers(rewritings: Sequence[Rewriting]) -> frozenset[str]:
    numbers = NO_USER_NUMBERS
    for one in rewritings:
        if one.field == _USER_ID:
            numbers = _results(one, numbers) | (frozenset() if one.is_certain else numbers)
    return numbers


def _results(rewriting: Rewriting, texts: Collection[str]) -> frozenset[str]:
    with contextlib.suppress(ValueError, ConfigError):  # The step reports a secret that is too short.
        return frozenset(map(rewriting.apply, texts))
    return frozenset()


def _flat(field: Field) -> str:
    return f"{field.folded_name.replace('.', '_')}_"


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
