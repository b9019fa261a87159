"""The names that GA4 takes. Google drops an event or a parameter with any other, and says nothing."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from snowbridge_py.connectors.vendors import Facts, UnsendableError

_FORM = "letters, digits and _, start with a letter, and not be reserved"
_WELL_FORMED = re.compile("[A-Za-z][A-Za-z0-9_]*")
_OTHER_CHARACTERS = re.compile("[^A-Za-z0-9_]")
_RESERVED_PREFIXES = ("firebase_", "ga_", "google_")
_RESERVED_EVENTS = re.compile(
    "ad_(activeview|click|exposure|impression|query|reward)|adunit_exposure"
    "|app_(clear_data|exception|install|remove|store_refund|update|upgrade)"
    "|dynamic_link_(app_open|app_update|first_open)|error|firebase_.*|first_(open|visit)|in_app_purchase"
    "|notification_(dismiss|foreground|open|receive|send)|os_update|screen_view|session_start|user_engagement"
)
_LONGEST = 40


def event_name(text: str) -> str:
    name = _OTHER_CHARACTERS.sub("_", text)
    return name if _is_event_name(name) else f"sp_{name}"


def parameter_name(text: str) -> str:
    name = _OTHER_CHARACTERS.sub("_", text)
    return name if len(name) > _LONGEST or _is_parameter_name(name) else f"sp_{name}"


def check_event_name(value: Any, path: str, _event: Facts) -> Any:
    if type(value) is not str or len(value) > _LONGEST or not _is_event_name(value):
        raise UnsendableError(f"{path} must have at most {_LONGEST} {_FORM}")
    return value


def check_names(names: Iterable[str], path: str, longest: int) -> None:
    for name in names:
        if len(name) > longest or not _is_parameter_name(name):
            raise UnsendableError(f"each name in {path} must have at most {longest} {_FORM}")


def _is_event_name(name: str) -> bool:
    return bool(_WELL_FORMED.fullmatch(name)) and not _RESERVED_EVENTS.fullmatch(name)


@lru_cache(maxsize=4096)
def _is_parameter_name(name: str) -> bool:
    return bool(_WELL_FORMED.fullmatch(name)) and not name.startswith(_RESERVED_PREFIXES)
