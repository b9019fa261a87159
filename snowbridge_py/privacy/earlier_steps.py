"""Tells a step that masks what an earlier one did to the same message, so that no value is masked twice."""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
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


@dataclass(frozen=True, repr=False)
class ScrubbedValues:
    """The values that `scrub` has changed in one field, and that no rule has masked since."""

    # The key is what `scrub` made of them. It is empty for those that left no text, as a number that became null.
    by_result: Mapping[str, Sequence[str]]

    def behind(self, text: str) -> Sequence[str]:
        return self.by_result.get(text, ())

    def lost(self, texts: Collection[str]) -> list[str]:
        """Returns those whose result is not among the field's texts, because it is null or a script has changed it."""
        return [value for result, values in self.by_result.items() if result not in texts for value in values]

    def without(self, results: Collection[str]) -> "ScrubbedValues":
        return ScrubbedValues({text: values for text, values in self.by_result.items() if text not in results})

    def original_of_pseudonym(self, text: str) -> str:
        """Any other text stays as it is. Only a rule that hashes or pseudonymizes may get the result."""
        return values[-1] if (values := self.behind(text)) and _PSEUDONYM_OR_HASH.fullmatch(text) else text


NOTHING_SCRUBBED = ScrubbedValues({})


def scrubbed_values(message: Message, field: Field) -> ScrubbedValues:
    found: dict[str, list[str]] = {}
    for one in message.earlier_maskings:
        with contextlib.suppress(BadEventError):  # Other JSON than an event has no such field.
            # A rule's pseudonym equals that of `scrub`, but no later rule may see behind it.
            for mask in (mask for mask in one.masks if mask.field.overlaps(field)):
                for text in mask.field.texts(one.after.event()):
                    found.pop(text, None)
            if one.before:
                changes = _changes(field.texts(one.before.event()), field.texts(one.after.event()))
                for result, values in [(to, [*found.get(of, [of])]) for of, to in dict.fromkeys(changes)]:
                    found.setdefault(result, []).extend(values)
    return ScrubbedValues(found)


def _changes(old: Sequence[str], new: Sequence[str]) -> list[tuple[str, str]]:
    if len(old) == len(new):
        return [(of, to) for of, to in zip(old, new, strict=True) if of != to]
    # A number that became null has left a gap, after which the two lists no longer match.
    kept = set(new)
    return [(of, "") for of in old if of not in kept]
