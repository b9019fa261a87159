"""The names under which a report shows fields, and by which a user allows them."""

import re
from collections.abc import Container, Iterable

from snowbridge_py.privacy.survey import without_values
from snowbridge_py.snowplow.schemas import FLAT_KEY
from snowbridge_py.workbench.audit.origin import plain

_LIKE_AN_ID = re.compile(r"(?:[^0-9]*[0-9]){4}")


def shown_name(name: str, personal: Container[str] = (), schemas: Iterable[str] = ()) -> str:
    """An object may use data as its keys. `personal` has the event's personal values, as `plain` spells them."""
    schema = max((f"{one}." for one in schemas if name.startswith(f"{one}.")), key=len, default="")
    keys = without_values(name.removeprefix(schema)).split(".")
    return schema + ".".join("<key>" if is_data(key, personal) else key for key in keys)


def is_data(key: str, personal: Container[str] = ()) -> bool:
    return not FLAT_KEY.fullmatch(key) and bool(_LIKE_AN_ID.match(key) or plain(key) in personal)


def has_data_as_key(shown: str) -> bool:
    """A key with a space may be a person's name. The names in brackets are those of a message's key and headers."""
    return "<key>" in shown or (" " in shown and not shown.startswith("("))


def is_allowed(name: str, allowed: Iterable[str]) -> bool:
    """A name allows its field and the fields below it."""
    return f"{name.casefold()}.".startswith(tuple(f"{one.casefold()}." for one in allowed))
