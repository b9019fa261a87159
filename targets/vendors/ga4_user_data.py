"""The contact data by which Google finds a person. Only the keys that Google knows leave."""

import re
from collections.abc import Callable
from typing import Any

from snowbridge_py.connectors.vendors import Facts, rules

from .phone_digits import phone_digits


def _email(text: str) -> str:
    name, _, domain = "".join(text.split()).rpartition("@")
    if domain in ("gmail.com", "googlemail.com"):
        name = name.replace(".", "")
    return f"{name}@{domain}" if name and "." in domain else ""


def _phone(text: str) -> str:
    return f"+{digits}" if (digits := phone_digits(text)) else ""


def _street(text: str) -> str:
    return re.sub(r"[^\w\s]|_", "", text).strip()


def _name(text: str) -> str:
    return _street(re.sub(r"\d", "", text))


# Each gets a trimmed text in lower case, and returns nothing for one that does not fit.
_HASHED: dict[str, Callable[[str], str]] = {
    "user_data.sha256_email_address": _email,
    "user_data.sha256_phone_number": _phone,
    "user_data.address.sha256_first_name": _name,
    "user_data.address.sha256_last_name": _name,
    "user_data.address.sha256_street": _street,
}
HASHED_PATHS = tuple(_HASHED)
PLAIN_PATHS = tuple(f"user_data.address.{key}" for key in ("city", "region", "postal_code", "country"))
_ADDRESS = "user_data.address"


def user_data(value: Any, path: str, event: Facts) -> Any:
    """A `ValueRule` for `user_data`, and for each address in it."""
    kept: dict[str, Any] = {}
    for key, given in rules.an_object(value, path, event).items():
        if "." in key or (inner := f"{path}.{key}") not in (_ADDRESS, *HASHED_PATHS, *PLAIN_PATHS):
            event.note(event.safe_name(path, key), "left_out")
            continue
        rule = user_data if inner == _ADDRESS else _contact
        if type(given) is list:
            kept[key] = [own for one in given if one is not None and (own := rule(one, inner, event))]
        else:
            kept[key] = rule(given, inner, event)
    return {key: own for key, own in kept.items() if own} or None


def _contact(value: Any, path: str, event: Facts) -> str | None:
    if normalized := _HASHED.get(path):
        return rules.contact_digest(value, path, event, normalized, is_phone=normalized is _phone, may_be_hashed=True)
    if (text := (event.real_text(value) or "").strip()) and not event.is_pseudonym(text, path):
        return text
    event.note(path, "left_out")
    return None
