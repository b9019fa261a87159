"""Defines a copy of a masked value, for masking and for `try`, and gives each copy the value's own replacement."""

import contextlib
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from snowbridge_py.plugin import BadEventError, Field, Message
from snowbridge_py.privacy.catalogue import catalogued
from snowbridge_py.privacy.detectors import Match, emails
from snowbridge_py.privacy.encodings import Edit, decoded, from_base64, in_base64_for_urls, layers_of
from snowbridge_py.privacy.identities import (
    SHORTEST_COPY,
    SHORTEST_IN_TEXT,
    identifies,
    is_id,
    standing_of,
    with_parts_masked,
)
from snowbridge_py.privacy.key_names import name_of
from snowbridge_py.privacy.rewriting import Rewriter
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.formats import Format
from snowbridge_py.snowplow.go_text import column_value, go_text
from snowbridge_py.snowplow.masking import REDACTED
from snowbridge_py.snowplow.requests import UUID

MAX_VALUES = 1000
# A tracker puts the user's id into this parameter in base64, as the fourth of its parts.
LINK_PARAMETER = "_sp="
# `_folded` turns these characters, and no others, into different ASCII ones, apart from changing A-Z to a-z.
FOLDED_INTO_ASCII = {"+": " ", "\u0130": "i", "\u212a": "k"}

_STRUCTURE = frozenset(("event_id", "event", "platform", "event_vendor", "event_name", "event_format", "event_version"))
_USER_IN_LINK = re.compile(rf"{LINK_PARAMETER}(?:[^.&#]{{0,200}}+\.){{3}}([A-Za-z0-9_-]++=*)")
_BEFORE_A_SEGMENT, _AFTER_A_SEGMENT = '/="', re.compile(r'[/?&#;" ]|\.[a-z]|\Z')
# Prices, counts and products' ids are such numbers too.
_BY_CHANCE = re.compile(r".{,5}|[0-9]{,7}")
_ROUND_OR_SHORT = re.compile(r"[0-9]{,5}|[0-9]*000")
_DIGITS_AND_DOTS = re.compile(r"[\d.]+")
_PLAIN = re.compile(r"[\w.:@=-]*", re.ASCII)
_FOLDED_LETTERS = [(old.encode(), new.encode()) for old, new in FOLDED_INTO_ASCII.items() if old.isalpha()]
_PERCENT, _BACKSLASH = b"%\\"  # `in` finds a number in bytes many times faster than it finds bytes.


class CopySigns(NamedTuple):
    """The accelerator leaves to Python each event that might hold a copy by these signs."""

    shortest: int = SHORTEST_COPY
    folds: Sequence[tuple[str, str]] = tuple(FOLDED_INTO_ASCII.items())
    link_parameter: str = LINK_PARAMETER


COPY_SIGNS = CopySigns()


@dataclass(frozen=True, repr=False)
class CopyMasking:
    """What one step changed by masking copies. It holds personal data, so only `privacy/` reads it."""

    before: Event
    after: Event
    masked: Sequence[Masked]
    replaced: Mapping[str, str]
    # These are the replacements of the e-mail addresses that were masked because a part of each was a copy.
    for_addresses: Collection[str]


class Copies(Rewriter):
    """Replaces the copies of some masked values. `replaced` maps each copy, and each text with one, to its result."""

    def __init__(self, masked: Sequence[Masked]) -> None:
        self._sources: dict[str, Masked] = {}
        masked = [one for one in masked if one.old != one.new]
        self._changes = {one.old: one.new for one in reversed(masked)}
        for one in filter(is_followed, masked):
            self._sources.setdefault(_searched_form(one.old), one)
        found = {value: one.new for value, one in self._sources.items()}
        # A value that two rules cover is masked twice, and so are its copies. Digits can be another id by chance.
        self.replacements = {value: new if new.isdigit() else found.get(new, new) for value, new in found.items()}
        self._results = {one.new for one in masked} - self._changes.keys()
        self._results_by_key = {(_last_key(one.field_name), one.new) for one in masked}
        # The `+` of a phone number is searched as the space that it can also be.
        self._after_a_plus = {_searched_form(one.old) for one in masked if one.old.startswith("+")}
        self.replaced: dict[str, str] = {}
        self.for_addresses = set[str]()

    def may_change(self, json: str) -> bool:
        folded = _folded(decoded(json))
        return any(map(folded.__contains__, self.replacements)) or LINK_PARAMETER in folded

    def rewrite(self, text: str, path: str = "", beside: str = "") -> str:
        if len(text) < SHORTEST_COPY or path in _STRUCTURE or text in self._results or not self.may_change(text):
            return text
        if (_last_key(path), text) in self._results_by_key:
            return text
        *_, layer = layers_of(text)
        edits = [*self._edits(layer.text, path), *self._edits_in_links(layer.text)]
        if (new := with_parts_masked(text, list(map(layer.original_edit, edits)), is_an_id=is_id(path))) != text:
            self.replaced[text] = new
        return new

    def rewrite_number(self, digits: str, path: str, beside: str = "") -> str:
        """Many numbers are short or round, so such a one is a copy only if its name says that it is an id."""
        is_candidate = not _ROUND_OR_SHORT.fullmatch(digits) or (
            (name := name_of(path, beside)) and name.verdict.category == "identifier"
        )
        return self.rewrite(digits, path) if is_candidate and digits.lstrip("-").isdigit() else digits

    def _edits(self, text: str, path: str) -> Iterator[Edit]:
        folded, addresses, seen = _folded(text), list(emails(text)), set[int]()
        for value, new in self.replacements.items():
            start = folded.find(value)
            while start >= 0:
                end = start + len(value)
                if _is_whole_token(folded, start, end) and not _is_by_chance(folded, start, end, path):
                    if value in self._after_a_plus and text.endswith("+", 0, start):
                        start -= 1
                    self.replaced[value] = self.replaced[text[start:end]] = new
                    yield Edit(start, end, new)
                    at = bisect_right(addresses, start, key=lambda one: one.start)
                    if at and at not in seen and end <= addresses[at - 1].end:
                        seen.add(at)
                        yield from self._whole_address(text, addresses[at - 1], self._sources[value])
                start = folded.find(value, end)

    def _whole_address(self, text: str, address: Match, part: Masked) -> Iterator[Edit]:
        """The rest would still name its person, but no longer look like an address. So the part's rule masks it all."""
        if _folded(old := text[address.start : address.end]) not in self.replacements:
            if old not in self.replaced:
                new, second = address.value, None if part.new.isdigit() else self._sources.get(part.new)
                for rule in filter(None, (part, second)):
                    new = rule.hide(new) if rule.hide else REDACTED
                self.replaced[old] = new
                self.for_addresses.add(new)
            yield Edit(address.start, address.end, self.replaced[old])

    def _edits_in_links(self, text: str) -> Iterator[Edit]:
        for found in _USER_IN_LINK.finditer(text):
            if (old := from_base64(found[1]) or "") in self._changes:
                self.replaced[old] = new = self.replacements.get(_folded(old), self._changes[old])
                yield Edit(*found.span(1), in_base64_for_urls(new))


def is_followed(masked: Masked) -> bool:
    """Raises BadEventError."""
    return identifies(
        _searched_form(masked.old), "identity" if masked.is_vouched_for else standing_of(masked.field_name)
    )


def results_in(message: Message) -> Collection[str]:
    """Returns the replacements that may stand in the message in place of copies."""
    if not message.copy_maskings:
        return ()
    last: CopyMasking = message.copy_maskings[-1]
    return {*(one.new for one in last.masked), *last.for_addresses}


def with_copies_masked(message: Message, event: Event, masked: Sequence[Masked], output_format: Format) -> Message:
    """Writes an event in which rules have just masked these values, and masks their copies. Raises BadEventError.

    The copies that earlier steps masked are masked again, because `original_event` has undone them.
    """
    message, earlier = message.with_event(event, output_format), message.copy_maskings
    if earlier:
        shown = [one._replace(old=_as_shown(one.old, message)) for one in masked]
        masked = list(dict.fromkeys([*earlier[-1].masked, *masked, *shown]))
    if not masked:
        return message
    must_search = bool(earlier) or _may_hold_copies(message, masked)
    if not (must_search or message.key or message.headers or message.attributes):
        return message
    copies = Copies(masked)
    if len(copies.replacements) > MAX_VALUES:
        raise BadEventError(f"the copies of more than {MAX_VALUES} masked values cannot be followed")
    message = copies.extras(message)
    after = copies.event(event) if must_search else event
    if not (earlier or copies.replaced):
        return message
    masking = CopyMasking(event, after, masked, copies.replaced, copies.for_addresses)
    message = replace(message, copy_maskings=(*earlier, masking))
    return message if after is event else message.with_event(after, output_format)


def with_key_masked(message: Message, event: Event, field: Field, hide: Callable[[str], str]) -> Message:
    """Hides a partition key that was made from the field. Such a key is the value itself, however short it is."""
    texts = field.texts(event)
    if field.column and field.column.type != "string":
        with contextlib.suppress(BadEventError):  # No step can have made a key of a malformed column.
            texts.append(go_text(column_value(event, field.column)))
    found = [text for text in texts if message.key in (text, _as_shown(text, message))]
    return message.with_key(hide(found[0])) if found else message


def _as_shown(text: str, message: Message) -> str:
    """The steps since the last masking saw the text with its copies masked, and may have put that form elsewhere."""
    if not message.copy_maskings:
        return text
    masked = message.copy_maskings[-1].masked
    shown = Copies(masked).rewrite(text)
    # A bare replacement also stands in the field that was masked first, which must keep its pseudonym.
    return text if any(shown == one.new for one in masked) else shown


def _searched_form(value: str) -> str:
    return _folded(decoded(value)).strip()


def _last_key(path: str) -> str:
    return path.rpartition(".")[2].lower()


def _folded(text: str) -> str:
    """Ignores case, and reads `+` as the space that it is in a URL. Each character keeps its position."""
    for character, folded in FOLDED_INTO_ASCII.items():
        text = text.replace(character, folded)
    return text.lower().replace("\u03c2", "\u03c3")  # Greek has a second sigma for the end of a word.


def _may_hold_copies(message: Message, masked: Sequence[Masked]) -> bool:
    """Most events hold no copy, and one search of the whole message proves that faster than one of each field."""
    data = message.data
    values = {LINK_PARAMETER, *(one.old for one in masked if len(one.old) >= SHORTEST_COPY)}
    if len(values) > MAX_VALUES:
        return True
    if _PERCENT in data or _BACKSLASH in data:
        data += decoded(
            b"\t".join(_encoded_fields(data, b"\t" if message.format == "tsv" else b',"')).decode()
        ).encode()
    if _PLAIN.fullmatch("".join(values)):
        for letter, folded in _FOLDED_LETTERS:
            if letter[0] in data:
                data = data.replace(letter, folded)
        whole = data.lower().decode("latin-1")
        return any([value.lower() in whole for value in values])  # noqa: C419
    whole = _folded(data.decode())
    return any(_searched_form(value) in whole for value in values)


def _encoded_fields(data: bytes, separator: bytes) -> Iterator[bytes]:
    for sign in (_PERCENT, _BACKSLASH):
        end = 0
        while (at := data.find(sign, end)) >= 0:
            start, end = data.rfind(separator, end, at), data.find(separator, at) % (len(data) + 1)
            yield data[max(start, 0) : end]


def _is_whole_token(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - 2, 0) : start], text[end : end + 2]
    if _joins(before[-1:], text[start]) or _joins(after[:1], text[end - 1]):
        return False
    if _DIGITS_AND_DOTS.fullmatch(text, start, end) and (
        (before[-1:] == "." and before[:1].isdigit()) or (after[:1] == "." and after[1:].isdigit())
    ):
        return False
    around = UUID.finditer(text, max(start - 35, 0), end + 35) if end - start < 36 else ()
    return not any(uuid.start() <= start and end <= uuid.end() for uuid in around)


def _is_by_chance(text: str, start: int, end: int, path: str) -> bool:
    """A field that the catalogue calls safe, such as a product's id, equals a short id only by chance."""
    if _BY_CHANCE.fullmatch(text, start, end) and (known := catalogued(path)) and known.category == "safe":
        return True
    is_whole_segment = text[start - 1 : start] in _BEFORE_A_SEGMENT and _AFTER_A_SEGMENT.match(text, end)
    return end - start < SHORTEST_IN_TEXT and not is_whole_segment


def _joins(neighbour: str, edge: str) -> bool:
    """A change of script ends a word, because Chinese and Japanese put no space around a Latin one."""
    return neighbour.isalnum() and edge.isalnum() and (neighbour < "\u0e00") == (edge < "\u0e00")
