"""The kinds of personal data that can be known by their form."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

from snowbridge_py.privacy.detectors import Match, cards, emails, ip_addresses

Kind = Literal["email", "ip", "card", "phone"]
Detector = Callable[[str], Iterator[Match]]

LABELS: dict[Kind, str] = {"email": "e-mail", "ip": "IP", "card": "card", "phone": "phone"}
USUAL_REGIONS = ("US",)

_VERSION_KEY = re.compile(r"(?<!con)version[_-]?(?:major|minor|name|number|code|string)?\Z")


def detector(kind: Kind, phone_regions: Sequence[str] = USUAL_REGIONS) -> Detector:
    if kind != "phone":
        return {"email": emails, "ip": ip_addresses, "card": cards}[kind]
    from snowbridge_py.privacy.phones import phones  # slow to import

    return partial(phones, regions=tuple(phone_regions))


def names_a_version(path: str) -> bool:
    """Then four numbers with dots between them are no IP address."""
    return bool(_VERSION_KEY.search(path.rpartition(".")[2].lower())) or path in ("v_tracker", "v_collector", "v_etl")


def is_version(kind: Kind, match: Match) -> bool:
    return kind == "ip" and ":" not in match.value
