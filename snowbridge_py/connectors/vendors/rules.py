"""Rules for the values of a vendor's fields. Each is a `ValueRule`, or makes one."""

import hashlib
import socket
from collections.abc import Callable, Mapping
from typing import Any

from snowbridge_py.connectors.vendors.contract import ValueRule
from snowbridge_py.connectors.vendors.errors import UnsendableError
from snowbridge_py.connectors.vendors.facts import Facts
from snowbridge_py.connectors.vendors.masked import NO_IDS, NO_USER_NUMBERS, is_digest, is_sha256

# Amplitude and Mixpanel both refuse these ids.
USUAL_PLACEHOLDERS = NO_IDS | NO_USER_NUMBERS

# Two orders or products whose ids were cut could become one.
_IDS_AMONG_PROPERTIES = {"event_id", "transaction_id", "products.id", "items.item_id"}


def contact_digest(
    value: Any,
    path: str,
    event: Facts,
    normalized: Callable[[str], str],
    *,
    is_phone: bool,
    may_be_hashed: bool,
    warning: str = "",
) -> str | None:
    """Returns the SHA-256 by which a vendor matches a person. `warning` is logged if the value is masked.

    `normalized` gets a trimmed text in lower case, and returns nothing for one that does not fit.
    """
    text = (event.real_text(value) or "").strip().lower()
    if may_be_hashed and is_sha256(text) and event.real_id(text):
        return text
    is_masked = event.is_pseudonym(text, path, is_phone=is_phone)
    if not is_masked and (plain := normalized(text)):
        return hashlib.sha256(plain.encode()).hexdigest()
    event.note(path, "left_out", warning if is_masked else "")
    return None


def whole_ip(value: Any, _path: str, event: Facts) -> str | None:
    if type(value) is not str or value in event.redactions:
        return None
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in value else socket.AF_INET, value)
    except (OSError, ValueError):
        return None
    return value


def unredacted(value: Any, _path: str, event: Facts) -> Any:
    return None if type(value) is str and value in event.redactions else value


def unmasked(value: Any, path: str, event: Facts) -> Any:
    """For a text that the vendor reads, such as a user agent or a URL, and for which a digest is no use."""
    return None if type(value) is str and is_digest(value) else unredacted(value, path, event)


def real_id(longest: int | None = None) -> ValueRule:
    def rule(value: Any, path: str, event: Facts) -> str | None:
        if (text := event.real_id(value)) and longest and len(text) > longest:
            raise UnsendableError(f"{path} is longer than {longest:,} characters")
        return text

    return rule


def text(longest: int | None = None) -> ValueRule:
    """For a name, which is never cut."""

    def rule(value: Any, path: str, _event: Facts) -> Any:
        if type(value) is not str or not value:
            raise UnsendableError(f"{path} must be a text that is not empty")
        if longest and len(value) > longest:
            raise UnsendableError(f"{path} is longer than {longest:,} characters")
        return value

    return rule


def one_of(*choices: str) -> ValueRule:
    def rule(value: Any, path: str, _event: Facts) -> Any:
        if value not in choices:
            raise UnsendableError(f"{path} must be one of {', '.join(choices)}")
        return value

    return rule


def a_number(value: Any, path: str, _event: Facts) -> Any:
    if type(value) not in (int, float):
        raise UnsendableError(f"{path} must be a number")
    return value


def a_whole_number(value: Any, path: str, _event: Facts) -> Any:
    if type(value) is not int:
        raise UnsendableError(f"{path} must be a whole number")
    return value


def an_object(value: Any, path: str, _event: Facts) -> Any:
    if type(value) is not dict:
        raise UnsendableError(f"{path} must be an object")
    return value


class PropertyLimits:
    """A rule for an object of properties. It cuts texts, and fails an event that breaks another limit."""

    def __init__(
        self,
        longest_text: int,
        *,
        other_lengths: Mapping[str, int] = {},
        most_keys: float = float("inf"),
        most_elements: float = float("inf"),
        deepest: float = float("inf"),
    ) -> None:
        self._longest, self._other_lengths = longest_text, other_lengths
        self._most_keys, self._most_elements, self._deepest = most_keys, most_elements, deepest

    def __call__(self, properties: Any, path: str, event: Facts) -> Any:
        if len(an_object(properties, path, event)) > self._most_keys:
            raise UnsendableError(f"{path} has more than {self._most_keys:,} keys")
        for key, value in properties.items():
            kind = type(value)
            if (kind is str and len(value) > self._longest) or kind is dict or kind is list:
                longest = self._other_lengths.get(key, self._longest)
                properties[key] = self._fitted(value, key, longest, event.safe_name(path, key), event, 1)
        return properties

    def _fitted(self, value: Any, name: str, longest: int, path: str, event: Facts, depth: int) -> Any:
        kind = type(value)
        if kind is str and len(value) > longest:
            if name in _IDS_AMONG_PROPERTIES:
                raise UnsendableError(f"an id in {path} is longer than {longest:,} characters")
            event.note(path, "cut")
            return value[:longest]
        if kind is not dict and kind is not list:
            return value
        if depth > self._deepest:
            raise UnsendableError(f"{path} is nested deeper than {self._deepest} levels")
        if len(value) > (most := self._most_keys if kind is dict else self._most_elements):
            raise UnsendableError(f"{path} has an object or array with more than {most:,} members")
        if kind is list:
            return [self._fitted(item, name, longest, path, event, depth + 1) for item in value]
        return {
            key: self._fitted(item, f"{name}.{key}", longest, path, event, depth + 1) for key, item in value.items()
        }
