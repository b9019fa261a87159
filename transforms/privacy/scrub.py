import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from snowbridge_py.compat.patterns import compile_pattern
from snowbridge_py.plugin import ANY_EVENT, Effects, MaskedForm, Message, StepOutcome, Transform
from snowbridge_py.privacy.detectors import DIGITS
from snowbridge_py.privacy.encodings import Edit, edited, layers_of
from snowbridge_py.privacy.forms import LABELS, detector, is_version, names_a_version
from snowbridge_py.privacy.rewriting import LONGEST_PATH, Rewriter
from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.event import NATIVE_LAYOUT, Event, has_all_columns
from snowbridge_py.snowplow.masking import REDACTED, USUAL_OCTETS, USUAL_SEGMENTS, anonymize_ip
from snowbridge_py.snowplow.requests import UUID
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.support.accelerator import native
from snowbridge_py.support.memo import memoized_if_short

from .scrub_settings import ScrubSettings
from .url_parameters import UrlParameters

_SIGN_OF_A_FORM = re.compile(r"[0-9@\\]")


class Scrub(Transform[ScrubSettings]):
    """Masks personal data that it knows by its form, wherever it is in an enriched event or in JSON."""

    settings_class = ScrubSettings
    _bad_event_description = "failed to scrub the message"

    def __init__(self, settings: ScrubSettings) -> None:
        super().__init__(settings)
        self._scrubber = _Scrubber(settings)
        self._native = None
        if NATIVE_LAYOUT and not settings.patterns:  # The accelerator cannot rule out a match of a pattern.
            texts = [one for one in COLUMNS if one.type == "string" or one.holds_json]
            columns = [one.index for one in texts if one.name not in self._scrubber.spared]
            self._native = native.Scrubber(
                NATIVE_LAYOUT, columns, parse_schema, bool(settings.url_parameters), DIGITS, LONGEST_PATH
            )

    @classmethod
    def describe(cls, settings: ScrubSettings) -> Effects:
        names = [f"each {kind}" for kind in settings.detect]
        names += [f"the URL parameter {name.casefold()}" for name in settings.url_parameters]
        # A pattern may hold personal data, and these names may be logged.
        names += [f"the pattern with the digest {_digest(one.pattern)}" for one in settings.patterns]
        if settings.detect.get("ip") in ("hash", "redact"):
            names.append("the start of each ip")
        if "phone" in settings.detect:
            names += [f"each phone number of the region {region}" for region in settings.phone_regions]
        forms = tuple(MaskedForm(name, settings.spared_paths()) for name in names)
        return Effects(takes=(*ANY_EVENT, "JSON"), masks_forms=forms)

    def apply(self, message: Message) -> StepOutcome:
        scrubber, self._scrubber.counters = self._scrubber, self.counters
        line = message.carried.known_line if isinstance(message.carried, Event) else message.data
        if self._native and (scrubbed := self._native.one(line, scrubber.new_column, scrubber.new_property)):
            if scrubbed != line:
                message = message.with_event(Event([], scrubbed), message.format)
        elif isinstance(message.carried, Event) or has_all_columns(message.data):
            if (event := scrubber.event(given := message.event())) is not given:
                message = message.with_event(event, message.format)
        elif (data := scrubber.json(message.data)) != message.data:
            message = replace(message, data=data, carried=None)
        return scrubber.extras(message)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


class _Scrubber(Rewriter):
    def __init__(self, settings: ScrubSettings) -> None:
        self.spared, self.counters = settings.spared_paths(), Counter[str]()
        salt = settings.salt or ""
        strategies: dict[str, Callable[[str], str]] = {
            "hash": lambda text: hashlib.sha256((text + salt).encode()).hexdigest(),
            "redact": lambda _: REDACTED,
            "anonymize_ip": partial(anonymize_ip, octets=USUAL_OCTETS, segments=USUAL_SEGMENTS),
        }
        self._detectors = [
            (kind, detector(kind, settings.phone_regions), strategies[settings.detect[kind]])
            for kind in LABELS
            if kind in settings.detect
        ]
        self._patterns = [(compile_pattern(one.pattern), strategies[name]) for one, name in settings.patterns.items()]
        parameters = {name: strategies.get(strategy) for name, strategy in settings.url_parameters.items()}
        self._parameters = UrlParameters(parameters) if parameters else None
        self._remembered = memoized_if_short(4096, partial(self._scrubbed, holds_versions=False))
        self._remembered_as_version = memoized_if_short(256, partial(self._scrubbed, holds_versions=True))

    def rewrite(self, text: str, path: str) -> str:
        if path == "event_id" and UUID.fullmatch(text):
            return text
        new, labels = self._remembered(text)
        if "ip" in labels and names_a_version(path):
            new, labels = self._remembered_as_version(text)
        if labels:
            self.counters.update(labels)
        return new

    def _scrubbed(self, text: str, holds_versions: bool) -> tuple[str, tuple[str, ...]]:
        found = list(self._edits(text, holds_versions))
        return edited(text, [edit for _, edit in found]) if found else text, tuple(label for label, _ in found)

    def _edits(self, text: str, holds_versions: bool) -> Iterator[tuple[str, Edit]]:
        starts: set[int] = set()
        # Decoding adds the `&` that a value holds, so each layer has parameters of its own.
        for layer in layers_of(text):
            if self._parameters:
                for edit in map(layer.original_edit, self._parameters.edits(layer.text)):
                    if edit.start not in starts:
                        starts.add(edit.start)
                        yield "URL parameter", edit
        for pattern, hide in self._patterns:
            for found in (one for one in pattern.finditer(layer.text) if one[0]):
                yield "pattern", layer.original_edit(Edit(found.start(), found.end(), hide(found[0])))
        if not _SIGN_OF_A_FORM.search(layer.text):
            return
        for kind, detect, hide in self._detectors:
            for match in detect(layer.text):
                if not (holds_versions and is_version(kind, match)):
                    yield kind, layer.original_edit(Edit(match.start, match.end, hide(match.value)))
