"""Decides what becomes of each text that `scrub` sees."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from snowbridge_py.compat.patterns import compile_pattern
from snowbridge_py.plugin import ConfigError, MaskedField
from snowbridge_py.privacy.encodings import Edit, decoded, layers_of, texts_in_base64
from snowbridge_py.privacy.finding import Finder, Finding
from snowbridge_py.privacy.identities import is_id, with_parts_masked
from snowbridge_py.privacy.key_names import KeyName, name_beside, name_of
from snowbridge_py.privacy.named_values import as_typed
from snowbridge_py.privacy.pseudonyms import SHORTEST_SECRET, Pseudonyms, is_long_enough, is_pseudonymous_address
from snowbridge_py.privacy.rewriting import Rewriter
from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.masking import REDACTED, USUAL_OCTETS, USUAL_SEGMENTS, anonymize_ip, rounded
from snowbridge_py.snowplow.requests import UUID
from snowbridge_py.support.memo import memoized, memoized_if_short

from .scrub_settings import ScrubSettings, paths_named
from .url_parameters import UrlParameters

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_RESULTS = {
    "anonymize_ip": "[0-9a-f.:x]+[.:]x",
    "hash": "[0-9a-f]{32,}",
    "pseudonymize": f"[0-9a-f]{{32}}|{UUID.pattern}|-?[0-9]+",
    "round": r"-?[0-9]{1,3}\.[0-9]+(?:, ?-?[0-9]{1,3}\.[0-9]+)?",
}
_QUERIES = ("page_urlquery", "page_urlfragment", "refr_urlquery", "refr_urlfragment")
_ENDINGS_OF_A_URLS_NAME = ("url", "uri", "href", "referrer", "referer")

# The new text comes with a label for each thing that was found.
_Scrubbed = tuple[str, tuple[str, ...]]


class _TextPlace(NamedTuple):
    name: KeyName | None = None
    is_url: bool = False
    is_query: bool = False
    # This is what earlier rules on the field write, which must keep its pseudonym.
    results: re.Pattern[str] | None = None
    is_id: bool = False


class Scrubber(Rewriter):
    def __init__(self, settings: ScrubSettings, earlier_masks: Sequence[MaskedField]) -> None:
        self.counters = Counter[str]()
        # These are the replacements that earlier steps have put into the current message, as copies.
        self.earlier_results: Collection[str] = ()
        # Each pair is a path and the text that a rule wrote there, before a script had the current message.
        self.masked_fields: Collection[tuple[str, str]] = ()
        self._except, self._only = paths_named(settings.except_), paths_named(settings.only or ())
        self._earlier_masks = [(paths_named([mask.field.name]), mask) for mask in earlier_masks]
        self._finder = Finder(settings.detect, settings.phone_regions, settings.harmless_parameters)

        def strategy(name: str) -> Callable[[str], str]:
            return self._unless_masked(strategy_named(settings.salt or "", name), redacts=name == "redact")

        self._hide = {kind: strategy(name) for kind, name in settings.detect.items()}
        self._rounds = settings.detect.get("by_name") == "pseudonymize"
        self._patterns = [(compile_pattern(one.pattern), strategy(name)) for one, name in settings.patterns.items()]
        self._parameters = _url_parameters(settings, strategy)
        self._place_of, self._is_searched = memoized(4096)(self._find_place), memoized(4096)(self._find_if_searched)
        self._remembered = cache(lambda place: memoized_if_short(4096, partial(self._scrubbed, place)))
        self.columns = [
            one
            for one in COLUMNS
            if self._place_of(one.name) and (one.type == "string" or (one.type == "float" and self.is_named(one.name)))
        ]

    def is_named(self, path: str) -> bool:
        """Whether a value of any form can be found there."""
        return bool((place := self._place_of(path)) and self._finder.kind_named(place.name))

    def spares(self, path: str) -> bool:
        return path in self._except

    def rewrite(self, text: str, path: str, beside: str = "") -> str:
        if not (place := self._place_of(path)) or (path == "event_id" and UUID.fullmatch(text)):
            return text
        if (place.results and place.results.fullmatch(text)) or (path, text) in self.masked_fields:
            return text
        if beside:
            place = _TextPlace(name_of(path, beside))
        new, labels = self._remembered(place)(text) if not self.earlier_results else self._scrubbed(place, text)
        if labels:
            self.counters.update(labels)
        return new

    def rewrite_key(self, key: str, path: str) -> str:
        return self.rewrite(key, "") if self._is_searched(path) else key

    def rewrite_number(self, digits: str, path: str, beside: str = "") -> str:
        """No form is a fraction, so only its name can make one personal."""
        is_candidate = digits.lstrip("-").isdigit() or beside or self.is_named(path)
        return self.rewrite(digits, path, beside) if is_candidate else digits

    def _find_if_searched(self, path: str) -> bool:
        """A message's key, headers and attributes have no path, and are always searched."""
        is_listed = not (self._only and path) or is_below(path, self._only)
        return is_listed and not is_below(path, self._except)

    def _find_place(self, path: str) -> _TextPlace | None:
        """Two schemas can share a path here, and a rule can pass a value by. So its result must also show."""
        masks = [mask for paths, mask in self._earlier_masks if is_below(path, paths)]
        if not self._is_searched(path) or any(mask.field.column and not mask.limits for mask in masks):
            return None
        looks = list(map(look_of_results, masks))
        is_url = path.lower().endswith(_ENDINGS_OF_A_URLS_NAME)
        results = re.compile("|".join(looks)) if looks else None
        return _TextPlace(name_of(path), is_url, path in _QUERIES, results, is_id(path))

    def _unless_masked(self, hide: Callable[[str], str], *, redacts: bool) -> Callable[[str], str]:
        def hidden(text: str) -> str:
            is_masked = text in self.earlier_results or (not redacts and is_pseudonymous_address(text))
            return text if is_masked else hide(text)

        return hidden

    def _scrubbed(self, place: _TextPlace, text: str) -> _Scrubbed:
        if not (found := list(self._edits(place, text))):
            return text, ()
        new = with_parts_masked(text, [edit for _, edit in found], is_an_id=place.is_id)
        return new, tuple(label for label, _ in found)

    def _edits(self, place: _TextPlace, text: str) -> Iterator[tuple[str, Edit]]:
        layers = list(layers_of(text))
        last = layers[-1]
        listed = set[int]()
        if self._parameters:
            for edit in self._parameters.edits(text, is_url=place.is_url, is_query=place.is_query):
                listed.update(range(edit.start, edit.end))
                yield "URL parameter", edit
        for pattern, hide in self._patterns:
            for found in (one for one in pattern.finditer(last.text) if one[0]):
                yield "pattern", last.original_edit(Edit(found.start(), found.end(), hide(found[0])))
        for one in self._finder.find(layers, place.name):
            # The user has said what becomes of a listed parameter, so its name says nothing more.
            is_decided = listed and one.name and one.replaced_by("").start in listed
            if not (is_decided or one.match.value in self.earlier_results):
                yield one.kind, one.replaced_by(self._replacement(one))
        for inner in texts_in_base64(last.text):
            new, labels = self._scrubbed(_TextPlace(is_id=place.is_id), inner.text)
            edit = last.original_edit(inner.replaced_by(new))
            if place.is_id and new == REDACTED:  # In base64, the redaction would pass for an id.
                edit = Edit(0, len(text), REDACTED)
            yield from ((label, edit) for label in labels)

    def _replacement(self, found: Finding) -> str:
        """A date or a coordinate has no pseudonym of its own type, and a loader would refuse any other."""
        value = found.match.value
        if found.name and found.name.holds == "date" and _ISO_DATE.match(value):
            return found.name.verdict.redact_value_for(value)
        is_rounded = self._rounds and found.name and found.name.verdict.strategy == "round"
        return (is_rounded and rounded(value, 1)) or self._hide[found.kind](value)


def look_of_results(mask: MaskedField) -> str:
    return _RESULTS.get(mask.strategy) or re.escape(mask.replacement or REDACTED)


def is_below(path: str, paths: frozenset[str]) -> bool:
    return bool(paths) and not paths.isdisjoint(accumulate(path.casefold().split("."), "{}.{}".format))


def strategy_named(salt: str, name: str) -> Callable[[str], str]:
    if name == "pseudonymize":
        if not is_long_enough(salt):
            raise ConfigError(f"pseudonymize needs a salt of at least {SHORTEST_SECRET} bytes; add salt = env.PII_SALT")
        return Pseudonyms(salt).of
    if name == "hash":
        return lambda text: hashlib.sha256((text + salt).encode()).hexdigest()
    if name == "anonymize_ip":
        return partial(anonymize_ip, octets=USUAL_OCTETS, segments=USUAL_SEGMENTS)
    return lambda _: REDACTED


def _url_parameters(settings: ScrubSettings, strategy: Callable[[str], Callable[[str], str]]) -> UrlParameters | None:
    changed, kept = settings.changed_parameters, settings.keep_url_parameters
    if not changed and kept is None:
        return None

    def of_undecoded(name: str, how: str) -> Callable[[str], str]:
        hide, known = strategy(how), name_beside(name)

        def hidden(undecoded: str) -> str:
            # Users have stored the digests of values with their `+`.
            value = decoded(undecoded) if how == "hash" else as_typed(undecoded, known)
            return hide(value.lower() if "@" in value else value)

        return hidden

    hide = {name: None if how == "remove" else of_undecoded(name, how) for name, how in changed.items()}
    return UrlParameters(hide, None if kept is None else [*kept, *settings.url_parameters])
