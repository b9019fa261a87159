"""Drop and masking rules, ready to run."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import partial

import msgspec

from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.snowplow.go_text import column_value, go_text
from snowbridge_py.snowplow.masking import anonymize_ip

from .settings import DropRule, Masking, MaskRule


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
        for text in texts:
            lowered = text.lower()
            for needle in self._needles:
                if needle in lowered:
                    return True
        return False


class Mask:
    masks = True

    def __init__(self, field: Field, rule: MaskRule, shared: Masking) -> None:
        self.label = f"{rule.strategy} {field.name}"
        self.field, self.is_optional = field, rule.optional
        self._hide = _strategy(field, rule, shared)

    def masked(self, event: Event, replaced: list[Masked]) -> Event:
        """The same object if the event has no such value. It adds what it does to `replaced`."""
        column = self.field.column

        def hide(text: str) -> str:
            new = self._hide(text)
            if not column or column.type == "string":
                replaced.append((text, new, column.name if column else ""))
            return new

        return self.field.rewrite(event, hide)

    def masked_key(self, key: str, event: Event) -> str:
        """The partition key, hidden if it is a copy of the field in the unmasked event."""
        copies = self.field.texts(event)
        if (column := self.field.column) and column.type != "string":
            with contextlib.suppress(BadEventError):  # then no step can have made a key of it
                copies.append(go_text(column_value(event, column)))
        return self._hide(key) if key in copies else key


def _strategy(field: Field, rule: MaskRule, shared: Masking) -> Callable[[str], str]:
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
