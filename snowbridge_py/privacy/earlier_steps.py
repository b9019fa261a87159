"""Tells a step that masks what an earlier one did to the same message, so that no value is masked twice."""

import contextlib
import re
from dataclasses import dataclass

from snowbridge_py.plugin import BadEventError, Field, MaskedField, Message
from snowbridge_py.privacy.pseudonyms import ADDRESS_DOMAIN
from snowbridge_py.snowplow.requests import UUID

_PSEUDONYM_OR_HASH = re.compile(rf"[0-9a-f]{{32,}}(?:@{re.escape(ADDRESS_DOMAIN)})?|{UUID.pattern}|-?[0-9]+")


@dataclass(frozen=True, repr=False)
class EarlierMasking:
    """The chain makes one only for a step that a later one will ask about. It holds personal data."""

    # It is set if the step masks by form, as `scrub` does.
    before: Message | None
    after: Message
    masks: tuple[MaskedField, ...]


def values_behind_pseudonyms(message: Message, field: Field) -> dict[str, str]:
    """Maps each pseudonym or hash that `scrub` made of a whole value of the field to that value.

    Only a rule that hashes or pseudonymizes may get these values.
    """
    found: dict[str, str] = {}
    for one in message.earlier_maskings:
        with contextlib.suppress(BadEventError):  # Other JSON than an event has no such field.
            old, new = (field.texts(each.event()) for each in (one.before, one.after)) if one.before else ([], [])
            # A number that became null has left a gap, after which the two lists no longer match.
            pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
            found |= {to: found.get(of, of) for of, to in pairs if of != to and _PSEUDONYM_OR_HASH.fullmatch(to)}
    return found
