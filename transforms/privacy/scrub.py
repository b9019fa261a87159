import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterable, Set
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import re2
from msgspec.structs import replace

from snowbridge_py.compat.patterns import compile_pattern
from snowbridge_py.plugin import (
    ANY_EVENT,
    ConfigError,
    ConfigWarning,
    Effects,
    Field,
    FilteredField,
    MaskedField,
    MaskedForm,
    Message,
    Rewriting,
    StepOutcome,
    Surroundings,
    Transform,
)
from snowbridge_py.privacy.copies import results_in
from snowbridge_py.privacy.fingerprints import Fingerprints
from snowbridge_py.privacy.key_names import VALUE_KEYS, name_of
from snowbridge_py.snowplow.event import Event, has_all_columns
from snowbridge_py.snowplow.iglu.path_checks import doubt_about_field
from snowbridge_py.snowplow.masking import REDACTED
from snowbridge_py.snowplow.requests import UUID

from .recall import Recall, RecallAcrossScripts
from .scrub_settings import ScrubSettings, paths_named, spellings_of
from .scrubber import Scrubber, is_below, strategy_named
from .sieve import native_scrubber

# Only a result with a digest or a pseudonym in it is still one person's.
_STILL_PERSONAL = re.compile(rf"[0-9a-f]{{32}}|{UUID.pattern}|\A-?[0-9]+\Z")
# A target asks for the results of hundreds of placeholders, and a pseudonym's keys are slow to derive.
_strategy = lru_cache(maxsize=8)(strategy_named)
# Such a pseudonym may be somebody else's id, so it counts as masked only in the field that a rule wrote it to.
_FEW_DIGITS = re.compile(r"-?[0-9]{1,5}")


class Scrub(Transform[ScrubSettings]):
    """Masks personal data that it knows by its form or its name, wherever it is in an enriched event or in JSON."""

    settings_class = ScrubSettings
    _bad_event_description = "failed to scrub the message"

    def __init__(
        self, settings: ScrubSettings, earlier_masks: tuple[MaskedField, ...] = (), is_replayed: bool = False
    ) -> None:
        super().__init__(settings)
        self._recall = Recall(earlier_masks) if is_replayed else None
        self._across_scripts = RecallAcrossScripts()
        self._earlier_masks, self._scrubber = earlier_masks, Scrubber(settings, earlier_masks)
        self._fingerprints = Fingerprints(settings.salt) if settings.protect_fingerprint else None
        self._native = native_scrubber(settings, self._scrubber, self._fingerprints)

    @classmethod
    def describe(cls, settings: ScrubSettings) -> Effects:
        names = [f"the URL parameter {name.casefold()}" for name in settings.changed_parameters]
        # A pattern may hold personal data, and these names may be logged.
        patterns = [f"the pattern with the digest {_digest(one.pattern)}" for one in settings.patterns]
        if settings.detect.get("ip", "anonymize_ip") != "anonymize_ip":
            names.append("the start of each ip")
        if "phone" in settings.detect:
            names += [f"each phone number of the region {region}" for region in settings.phone_regions]
        # These pass over the parameters that the user has called harmless.
        sparing = [f"each {kind}".replace("by_name", "value with a personal name") for kind in settings.detect]
        if settings.keep_url_parameters is not None:
            sparing.append("each URL parameter that is not listed")
        spared, only = paths_named(settings.except_), paths_named(settings.only or ())
        parameters = {f"?{name}" for name in settings.harmless_parameters}
        forms = [MaskedForm(name, spared, only=only) for name in names]
        forms += [MaskedForm(name, spared, only=only, may_be_any_text=True) for name in patterns]
        forms += [MaskedForm(name, spared | parameters, only=only) for name in sparing]
        return Effects(
            permutes_digits=partial(_permutes_digits, settings),
            takes=(*ANY_EVENT, "JSON"),
            masks=settings.fingerprint_masks,
            masks_forms=tuple(forms),
            rewritings=tuple(
                Rewriting(None, partial(_hidden, settings, name), is_certain=False)
                for name in ("hash", "pseudonymize")
                if name in (settings.detect.get("by_name"), *settings.patterns.values())
            ),
            filters_on=tuple(FilteredField(field.name, field.texts) for field in settings.only_schema_paths),
            salt_sizes=settings.salt_sizes,
        )

    @classmethod
    def check_in(cls, settings: ScrubSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        """A doubt is only a warning, since the path may lead into other JSON than an event."""
        if (fields := settings.only_schema_paths) and (catalog := surroundings.catalog(*surroundings.earlier)):
            for doubt in filter(None, (doubt_about_field(field, catalog) for field in fields)):
                yield ConfigWarning(doubt.text, "only")

    @classmethod
    def arguments(cls, settings: ScrubSettings, surroundings: Surroundings) -> tuple[Any, ...]:
        """Returns the masks whose results must stay as they are. A script may have filled any field again."""
        earlier = takewhile(lambda one: not one.is_opaque and one.gives != "anything", surroundings.earlier[::-1])
        return (tuple(mask for one in earlier for mask in one.masks), surroundings.is_replayed)

    def apply(self, message: Message) -> StepOutcome:
        scrubber = self._scrubber
        scrubber.counters, scrubber.earlier_results = self.counters, results_in(message)
        if self._recall and not message.copy_maskings:
            scrubber.earlier_results = self._recall.results_in(message)
        scrubber.masked_fields = ()
        if message.earlier_maskings:
            scrubber.masked_fields = self._across_scripts.results_by_path(message)
            anywhere = (text for _, text in scrubber.masked_fields if not _FEW_DIGITS.fullmatch(text))
            scrubber.earlier_results = {*scrubber.earlier_results, *anywhere}
        line = message.carried.known_line if isinstance(message.carried, Event) else message.data
        is_bare = not (message.key or message.headers or message.attributes)
        if self._native and (scrubbed := self._native.one(line, scrubber, is_bare)):
            if scrubbed != line:
                message = message.with_event(Event([], scrubbed), message.format)
            if is_bare:
                return message
        elif isinstance(message.carried, Event) or has_all_columns(message.data):
            if (event := scrubber.event(given := message.event())) is not given:
                message = message.with_event(event, message.format)
        elif (data := scrubber.json(message.data)) != message.data:
            message = replace(message, data=data, carried=None)
        message = scrubber.extras(message)
        return self._fingerprints.protect(message) if self._fingerprints else message

    def masking_of(self, field: Field, salt: str | None) -> Callable[[str], Set[str]]:
        try:
            settings = self.settings if salt is None else dataclasses.replace(self.settings, salt=salt)
            scrubber = Scrubber(settings, self._earlier_masks)
        except ConfigError:
            raise ValueError("the salt is too short") from None
        paths = [field.name] if field.column else [one for one in spellings_of(field.name) if "." in one]
        # What becomes of such a value depends on the name that stands beside it in each event.
        if "by_name" in settings.detect and field.name.rpartition(".")[2] in VALUE_KEYS:
            return lambda _: set()

        def results_of(text: str) -> Set[str]:
            results = {scrubber.rewrite(text, path) for path in paths}
            is_lost = any(REDACTED in one or not _STILL_PERSONAL.search(one) for one in results - {text})
            return set() if is_lost else results

        return results_of


def _hidden(settings: ScrubSettings, strategy: str, text: str) -> str:
    return _strategy(settings.salt or "", strategy)(text)


def _permutes_digits(settings: ScrubSettings, field: Field) -> bool:
    spared = paths_named(settings.except_)
    if any(is_below(path, spared) for path in paths_named([field.name])):
        return False
    is_named = (name := name_of(field.name)) is not None and name.verdict.is_personal
    patterns = [one.pattern for one, strategy in settings.patterns.items() if strategy == "pseudonymize"]
    return (is_named and settings.detect.get("by_name") == "pseudonymize") or any(map(_may_match_digits, patterns))


def _may_match_digits(pattern: str) -> bool:
    """RE2 gives bounds for the first byte of any match, and `CUST-[0-9]{6}` has no digit between its bounds."""
    try:
        lowest, highest = compile_pattern(pattern).possiblematchrange(1)
    except re2.error:  # A pattern that matches any bytes has no bounds.
        return True
    return bool(lowest <= b"9" and highest >= b"0")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
