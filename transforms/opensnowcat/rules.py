"""Drop and masking rules, ready to run."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from snowbridge_py.privacy.copies import can_have_copies
from snowbridge_py.snowplow.event import NATIVE_LAYOUT, Event, Masked
from snowbridge_py.snowplow.fields import Field, path_inside
from snowbridge_py.snowplow.masking import anonymize_ip
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.support.accelerator import native

from .settings import DropRule, MaskingSettings, MaskRule


class Drop:
    masks = False

    def __init__(self, field: Field, rule: DropRule) -> None:
        self.label = f"drop {field.name}"
        self.field, self.is_optional = field, rule.optional
        self._needles = [text.lower() for text in rule.contains]
        typed = field.column and field.column.type in ("integer", "float", "boolean")
        self._typed_column = field.column if typed else None

    def matches(self, event: Event) -> bool:
        texts = self.field.texts(event)
        if texts and self._typed_column:  # a boolean is `1` in the column and `true` in JSON; either may match
            texts.append(msgspec.json.encode(event.value(self._typed_column)).decode())
        return any(map(self.matches_text, texts))

    def matches_text(self, text: str) -> bool:
        return any(map(text.lower().__contains__, self._needles))


class Mask:
    masks = True

    def __init__(self, field: Field, rule: MaskRule, shared: MaskingSettings, *, follows_copies: bool) -> None:
        self.label = f"{rule.strategy} {field.name}"
        self.field, self.is_optional = field, rule.optional
        self.hide = _strategy(field, rule, shared)
        self.follows_copies = follows_copies and can_have_copies(field)

    def masked(self, event: Event, replaced: list[Masked]) -> Event:
        """The same object if the event has no such value. It adds what it does to `replaced`."""

        def hide(text: str) -> str:
            new = self.hide(text)
            if self.follows_copies:
                replaced.append((text, new, self.field.name))
            return new

        return self.field.rewrite(event, hide)


def native_masker(rules: Sequence[Drop | Mask], *, follows_copies: bool) -> "native.Masker | None":
    """None if a rule needs more than the text of a plain column or of a property."""
    described: list[tuple[int | None, bool, Callable[[str], object]]] = []
    for rule in rules:
        column = rule.field.column
        if column and (column.holds_json or (column.type != "string" and not rule.masks)):
            return None
        described.append(
            (column.index if column else None, rule.masks, rule.hide if isinstance(rule, Mask) else rule.matches_text)
        )

    def paths_in(uri: str) -> list[str | None]:
        schema = parse_schema(uri)
        return [None if rule.field.column else path_inside(schema, rule.field.folded_name) for rule in rules]

    return native.Masker(NATIVE_LAYOUT, described, paths_in, follows_copies) if NATIVE_LAYOUT else None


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
