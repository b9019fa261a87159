"""Finds personal data in one text, by its form and by the names that stand near it."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from snowbridge_py.privacy.detectors import (
    DIGITS,
    Match,
    cards,
    emails,
    has_card_checksum,
    ibans,
    ip_addresses,
    secrets,
    url_passwords,
)
from snowbridge_py.privacy.encodings import Edit, Layer, in_base64_for_urls
from snowbridge_py.privacy.json_members import END_OF_KEY, json_members
from snowbridge_py.privacy.key_names import KeyName, name_beside
from snowbridge_py.privacy.named_values import named_values
from snowbridge_py.privacy.phrases import phrases
from snowbridge_py.privacy.pseudonyms import ADDRESS_DOMAIN, is_pseudonymous_address

Kind = Literal["email", "ip", "card", "phone", "iban", "secret", "by_name"]
Detector = Callable[[str], Iterator[Match]]

KINDS: tuple[Kind, ...] = ("email", "ip", "iban", "card", "phone", "secret", "by_name")
USUAL_REGIONS = ("US",)

# These kinds have a form. A text with fewer digits cannot hold one.
_FEWEST_DIGITS: dict[Kind, int] = {
    "email": 0, "ip": 1, "iban": 6, "card": DIGITS.in_card.start, "phone": DIGITS.fewest_in_phone, "secret": 0
}  # fmt: skip
_NOT_A_DIGIT = re.compile("[^0-9]+")
_WORDS_BEFORE = re.compile(r"""[\s"':=#./_-]{0,4}((?:[A-Za-z][ _-]?){1,40})""")  # This one reads reversed text.
_PREFIXES = {
    "code": re.compile(r"(?<![a-z])[A-Z]{2}[-_/]\Z"),
    "outline": re.compile(r"(?:\b[A-Z][a-z]+[A-Z][a-z]+ |[a-z]#)\Z"),
}


class Finding(NamedTuple):
    kind: Kind
    layer: Layer
    match: Match
    # The name is set if the value was found by it.
    name: KeyName | None = None

    def replaced_by(self, text: str) -> Edit:
        new = in_base64_for_urls(text) if self.match.is_in_base64 else text
        return self.layer.original_edit(Edit(self.match.start, self.match.end, new))


class Finder:
    def __init__(
        self, kinds: Collection[str], phone_regions: Sequence[str] = USUAL_REGIONS, harmless: Collection[str] = ()
    ) -> None:
        """The URL parameters that are named in `harmless`, in lower case, are not judged by their names."""
        self._kinds, self._harmless = kinds, harmless
        self._detectors = [
            (kind, _detector(kind, phone_regions), digits) for kind, digits in _FEWEST_DIGITS.items() if kind in kinds
        ]

    def find(self, layers: Sequence[Layer], name: KeyName | None) -> list[Finding]:
        """Takes a text's layers and the name of its field. Findings may overlap. Raises BadEventError."""
        last, found = layers[-1], list[Finding]()
        if is_pseudonymous_address(last.text):
            return found
        text, digits = last.text, len(_NOT_A_DIGIT.sub("", last.text))
        for kind, detect, fewest_digits in self._detectors:
            for match in detect(text) if digits >= fewest_digits else ():
                if not (match.could_be and _is_excused(text, match, name)):
                    found.append(Finding(kind, last, match))
                    if match.end - match.start == len(text):
                        return [] if _is_pseudonym(found[-1]) else found[-1:]
        if "secret" in self._kinds and "://" in text:
            found = _with_url_passwords(layers, found)
        if named := list(self._named(layers, name)):
            # A detector's value is normalised, so it wins. A parameter is the same one in each layer.
            spans, starts = {one.replaced_by("")[:2] for one in found}, set[int]()
            for one in named:
                if (span := one.replaced_by("")[:2]) not in spans and span[0] not in starts:
                    starts.add(span[0])
                    found.append(one)
        return [one for one in found if not _is_pseudonym(one)]

    def kind_named(self, name: KeyName | None) -> Kind | None:
        """Returns the kind as which a value with that name would be found, if any."""
        if not (name and name.verdict.is_personal):
            return None
        own = "secret" if name.verdict.category == "secret" else name.holds
        return next((kind for kind in KINDS if kind in (own, "by_name") and kind in self._kinds), None)

    def _named(self, layers: Sequence[Layer], name: KeyName | None) -> Iterator[Finding]:
        text = layers[-1].text
        candidates = [(layers[-1], name, Match(0, len(text), text))] if name and name.fits(text) else []
        candidates += json_members(layers[0]) if END_OF_KEY.search(text) else ()
        # Decoding adds the `&` that a value holds, so each layer has parameters of its own.
        candidates += [(layer, *named) for layer in layers for named in named_values(layer.text, self._harmless)]
        if "by_name" in self._kinds and not (name and not name.verdict.is_personal):
            # A path on Windows has backslashes that are no escapes.
            candidates += [(layer, *found) for layer in layers for found in phrases(layer.text)]
        for layer, known, match in candidates:
            kind, value = self.kind_named(known), match.value
            if kind in ("card", "phone"):
                value = "+" * value.startswith("+") + _NOT_A_DIGIT.sub("", value)
            # Such a value may be a gift card's number, or a list of addresses.
            if kind == "email" or (kind == "card" and not has_card_checksum(value)):
                kind = "by_name" if "by_name" in self._kinds and not any(emails(value)) else None
            if kind:
                yield Finding(kind, layer, match._replace(value=value), known)


def _with_url_passwords(layers: Sequence[Layer], found: list[Finding]) -> list[Finding]:
    """A password may hold an encoded `/` or `@`, so the least decoded wins. With its host it looks like an address."""
    passwords, taken = [], set[int]()
    for one in (Finding("secret", layer, match) for layer in layers for match in url_passwords(layer.text)):
        if taken.isdisjoint(span := range(*one.replaced_by("")[:2])):
            passwords.append(one)
            taken.update(span)
    return passwords + [one for one in found if not taken or one.replaced_by("").start not in taken]


def _is_pseudonym(found: Finding) -> bool:
    """The detector takes the keys around a pseudonym in a dotted path for parts of the address."""
    value = found.match.value
    return f"@{ADDRESS_DOMAIN}" in value if found.kind == "email" else is_pseudonymous_address(value)


def _detector(kind: Kind, phone_regions: Sequence[str]) -> Detector:
    if kind != "phone":
        return {"email": emails, "ip": ip_addresses, "card": cards, "iban": ibans, "secret": secrets}[kind]
    from snowbridge_py.privacy.phones import phones  # The library is slow to import.

    return partial(phones, regions=tuple(phone_regions))


def _is_excused(text: str, match: Match, of_field: KeyName | None) -> bool:
    """The nearest name decides, so `firmware` has a version and `ORD-219-508-3867` is an order's code."""
    before = text[max(match.start - 60, 0) : match.start]
    words = _WORDS_BEFORE.match(before[::-1])
    if name := (words and name_beside(words[1][::-1])) or of_field:
        if name.holds in match.could_be:
            return True
        if name.verdict.is_personal:
            return False
    return any(prefix.search(before) for other, prefix in _PREFIXES.items() if other in match.could_be)
