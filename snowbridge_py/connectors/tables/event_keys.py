"""What makes two deliveries the same event. Stored rows hold these keys, so no release may change them."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from operator import itemgetter

from snowbridge_py.snowplow.columns import COLUMNS, SET_ANEW_BY_ENRICH

EVENT_KEY = "event_key"

_keyed_texts = itemgetter(*(column.index for column in COLUMNS if column.name not in SET_ANEW_BY_ENRICH))


def event_key(texts: Sequence[str]) -> str:
    """Takes the texts of all columns as they reach the target. Returns the 32 hex digits of a UUID."""
    return sha256("\t".join(_keyed_texts(texts)).encode()).hexdigest()[:32]


def first_of_each(keys: Iterable[str]) -> dict[str, int]:
    """The position at which each key first stands, in order. An event at any other position is a repeat."""
    first: dict[str, int] = {}
    for at, key in enumerate(keys):
        first.setdefault(key, at)
    return first
