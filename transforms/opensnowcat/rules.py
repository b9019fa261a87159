"""Runs drop rules and masking rules. The accelerator reads the attributes that `Rule` in `masker.rs` names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Final

import msgspec

from snowbridge_py.plugin import MaskedField, Message
from snowbridge_py.privacy.copies import COPY_SIGNS, is_followed, with_key_masked
from snowbridge_py.privacy.earlier_steps import NOTHING_SCRUBBED, ScrubbedValues, scrubbed_values
from snowbridge_py.privacy.fingerprints import Fingerprints
from snowbridge_py.privacy.identities import can_have_copies
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.event import NATIVE_LAYOUT, Event, Masked
from snowbridge_py.snowplow.fields import AsJson, Field, as_string, path_inside
from snowbridge_py.snowplow.masking import REDACTED
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.support.accelerator import native
from snowbridge_py.support.memo import memoized

from .networks import network_test
from .settings import DropRule, MaskingSettings, MaskRule
from .strategies import strategy_of


class _RunnableRule:
    masks = follows_copies = False

    def __init__(self, action: str, field: Field, *, is_optional: bool) -> None:
        self.label, self.field, self.is_optional = f"{action} {field.name}", field, is_optional
        self.column_index = field.column.index if field.column else None
        self.as_json: AsJson = as_string

    def is_followed(self, text: str) -> bool:
        return False


class Drop(_RunnableRule):
    def __init__(self, field: Field, rule: DropRule) -> None:
        super().__init__("drop", field, is_optional=rule.optional)
        self.apply = _test_of(rule)
        typed = field.column and field.column.type in ("integer", "float", "boolean")
        self._typed_column = field.column if typed else None

    def matches(self, event: Event) -> bool:
        texts = self.field.texts(event)
        if texts and self._typed_column:  # A boolean is `1` in the column and `true` in JSON, and either may match.
            texts.append(msgspec.json.encode(event.value(self._typed_column)).decode())
        return any(map(self.apply, texts))


def _test_of(rule: DropRule) -> Callable[[str], bool]:
    """The accelerator calls this function too, so both paths judge a value alike."""
    tests: list[Callable[[str], bool]] = []
    if rule.equals:
        tests.append(frozenset(rule.equals).__contains__)
    if needles := [text.lower() for text in rule.contains]:
        tests.append(lambda text: any(map(text.lower().__contains__, needles)))
    if rule.networks:
        tests.append(network_test(rule.networks))
    tests += [regex.searcher() for regex in rule.regex]
    return tests[0] if len(tests) == 1 else lambda text: any(test(text) for test in tests)


class Mask(_RunnableRule):
    masks = True

    def __init__(self, field: Field, rule: MaskRule, shared: MaskingSettings, *, follows_copies: bool) -> None:
        super().__init__(rule.strategy, field, is_optional=rule.optional)
        self._rule, self._shared = rule, shared
        self.apply, self.as_json, limits, replacement = strategy_of(field, rule, shared)
        # A measurement names nobody, so a text that equals it is no copy.
        with_copies = (follows_copies if rule.copies is None else rule.copies) and rule.strategy != "round"
        self.follows_copies = with_copies and can_have_copies(field)
        self._hide_address = None if rule.strategy == "anonymize_ip" else self.apply
        strategy: Final = "remove" if replacement == "" else rule.strategy
        self.effect = MaskedField(field, strategy, with_copies, limits, replacement, is_vouched_for=bool(rule.copies))

    def with_salt(self, salt: str) -> Callable[[str], str]:
        return strategy_of(self.field, replace(self._rule, salt=salt), self._shared).apply

    def is_followed(self, text: str) -> bool:
        return is_followed(Masked(text, "", self.field.name, self.effect.is_vouched_for))

    def scrubbed_values(self, message: Message, event: Event, masks: Sequence["Mask"]) -> ScrubbedValues:
        """`masks` are the step's rules, and those before this one have made `event`."""
        if not (message.earlier_maskings and (found := scrubbed_values(message, self.field)).by_result):
            return NOTHING_SCRUBBED
        earlier = (one.field for one in takewhile(lambda one: one is not self, masks))
        return found.without({text for field in earlier if field.overlaps(self.field) for text in field.texts(event)})

    def hidden(self, scrubbed: ScrubbedValues, text: str) -> str:
        """Any other strategy could let out more of a value than `scrub` did."""
        is_one_way = scrubbed.by_result and self.effect.strategy in ("hash", "pseudonymize")
        return self.apply(scrubbed.original_of_pseudonym(text) if is_one_way else text)

    def masked(self, event: Event, replaced: list[Masked], scrubbed: ScrubbedValues) -> Event:
        """Returns the same object if the event has no such value. Values with copies to follow go into `replaced`."""

        def follow(values: Sequence[str], new: str) -> None:
            for old in values if self.follows_copies else ():
                replaced.append(Masked(old, new, self.field.name, self.effect.is_vouched_for, self._hide_address))

        def hide(text: str) -> str:
            follow((*scrubbed.behind(text), text), new := self.hidden(scrubbed, text))
            return new

        # `scrub` follows no copies, so those of the values that it has changed are still there.
        follow(self._lost(event, scrubbed), REDACTED)
        return self.field.rewrite(event, hide, self.as_json)

    def with_key_masked(self, message: Message, event: Event, scrubbed: ScrubbedValues) -> Message:
        """A key that was made from the field before `scrub` changed it is masked too."""
        for text in self.field.texts(event) if scrubbed.by_result else ():
            if message.key in scrubbed.behind(text):
                return message.with_key(self.hidden(scrubbed, text))
        if message.key in self._lost(event, scrubbed):
            return message.with_key(REDACTED)
        return with_key_masked(message, event, self.field, partial(self.hidden, scrubbed))

    def _lost(self, event: Event, scrubbed: ScrubbedValues) -> Sequence[str]:
        return scrubbed.lost(set(self.field.texts(event))) if scrubbed.by_result else ()


class MaskIndex:
    """Finds the rules that can match an event, so that a rule for a schema which the event lacks costs nothing."""

    def __init__(self, masks: Sequence[Mask]) -> None:
        self._masks = masks
        self._on_columns = {number for number, mask in enumerate(masks) if mask.field.column}
        self._on_schema = memoized(4096)(self._find)

    def masks_for(self, event: Event) -> Sequence[Mask]:
        """They come in the order of the file. Raises BadEventError."""
        if len(self._on_columns) == len(self._masks):
            return self._masks
        on_entities = [self._on_schema(entity.schema) for column in JSON_COLUMNS for entity in event.entities(column)]
        return [self._masks[number] for number in sorted(self._on_columns.union(*on_entities))]

    def _find(self, uri: str) -> list[int]:
        return [number for number, path in enumerate(_paths_in(self._masks, uri)) if path is not None]


def native_masker(rules: Sequence[Drop | Mask], fingerprints: Fingerprints | None) -> "native.Masker | None":
    """Returns None if a rule needs more than the text of a plain column or of a property."""
    columns = [(column, rule.masks) for rule in rules if (column := rule.field.column)]
    if not NATIVE_LAYOUT or any(one.holds_json or (one.type != "string" and not masks) for one, masks in columns):
        return None
    paths_in = partial(_paths_in, rules)
    return native.Masker(NATIVE_LAYOUT, rules, paths_in, COPY_SIGNS, fingerprints)


def _paths_in(rules: Sequence[Drop | Mask], uri: str) -> list[str | None]:
    schema = parse_schema(uri)
    return [None if rule.field.column else path_inside(schema, rule.field.folded_name) for rule in rules]
