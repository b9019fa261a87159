"""Runs drop rules and masking rules. The accelerator reads the attributes that `Rule` in `masker.rs` names."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

import msgspec

from snowbridge_py.privacy.copies import FOLDED_INTO_ASCII, SHORTEST_COPY, can_have_copies
from snowbridge_py.snowplow.event import NATIVE_LAYOUT, Event, Masked
from snowbridge_py.snowplow.fields import Field, path_inside
from snowbridge_py.snowplow.masking import anonymize_ip, spared_groups
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.support.accelerator import native

from .settings import DropRule, MaskingSettings, MaskRule


class _RunnableRule:
    masks = follows_copies = False

    def __init__(self, action: str, field: Field, *, is_optional: bool) -> None:
        self.label, self.field, self.is_optional = f"{action} {field.name}", field, is_optional
        self.column_index = field.column.index if field.column else None


class Drop(_RunnableRule):
    def __init__(self, field: Field, rule: DropRule) -> None:
        super().__init__("drop", field, is_optional=rule.optional)
        self._needles = [text.lower() for text in rule.contains]
        typed = field.column and field.column.type in ("integer", "float", "boolean")
        self._typed_column = field.column if typed else None

    def matches(self, event: Event) -> bool:
        texts = self.field.texts(event)
        if texts and self._typed_column:  # A boolean is `1` in the column and `true` in JSON, and either may match.
            texts.append(msgspec.json.encode(event.value(self._typed_column)).decode())
        return any(map(self.apply, texts))

    def apply(self, text: str) -> bool:
        return any(map(text.lower().__contains__, self._needles))


class Mask(_RunnableRule):
    masks = True

    def __init__(self, field: Field, rule: MaskRule, shared: MaskingSettings, *, follows_copies: bool) -> None:
        super().__init__(rule.strategy, field, is_optional=rule.optional)
        self.apply = _strategy(field, rule, shared)
        self.strategy: Final = "remove" if rule.strategy == "redact" and not self.apply("") else rule.strategy
        self.limits = (
            spared_groups(rule.anon_octets, rule.anon_segments) if self.strategy == "anonymize_ip" else frozenset()
        )
        self.follows_copies = follows_copies and can_have_copies(field)

    def masked(self, event: Event, replaced: list[Masked]) -> Event:
        """Returns the same object if the event has no such value. Values with copies to follow go into `replaced`."""

        def hide(text: str) -> str:
            new = self.apply(text)
            if self.follows_copies:
                replaced.append((text, new, self.field.name))
            return new

        return self.field.rewrite(event, hide)


def native_masker(rules: Sequence[Drop | Mask]) -> "native.Masker | None":
    """Returns None if a rule needs more than the text of a plain column or of a property."""
    columns = [(column, rule.masks) for rule in rules if (column := rule.field.column)]
    if not NATIVE_LAYOUT or any(one.holds_json or (one.type != "string" and not masks) for one, masks in columns):
        return None

    def paths_in(uri: str) -> list[str | None]:
        schema = parse_schema(uri)
        return [None if rule.field.column else path_inside(schema, rule.field.folded_name) for rule in rules]

    return native.Masker(NATIVE_LAYOUT, rules, paths_in, SHORTEST_COPY, list(FOLDED_INTO_ASCII.items()))


def _strategy(field: Field, rule: MaskRule, shared: MaskingSettings) -> Callable[[str], str]:
    if rule.strategy == "anonymize_ip":
        return partial(anonymize_ip, octets=rule.anon_octets, segments=rule.anon_segments)
    if rule.strategy == "redact":
        replacement = "" if field.column and field.column.type != "string" else rule.redact_value
        return lambda _: replacement
    digest = getattr(hashlib, (rule.hash_algo or shared.hash_algo).name.replace("-", "").lower())
    salt = shared.salt or "" if rule.salt is None else rule.salt

    def hashed(text: str) -> str:
        return digest((text + salt).encode()).hexdigest() if text else ""

    normalizes = shared.normalize if rule.normalize is None else rule.normalize
    return (lambda text: hashed(text.strip().lower())) if normalizes else hashed
