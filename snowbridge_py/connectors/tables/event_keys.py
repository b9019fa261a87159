"""What makes two deliveries the same event. Stored rows hold these keys, so no release may change them."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from operator import itemgetter

from snowbridge_py.snowplow.columns import COLUMNS

EVENT_KEY = "event_key"

# These can differ when `enrich` runs again after a crash, with another clock, release or database. The keys of stored
# rows depend on this list, so no release may change it.
_SET_ANEW_BY_ENRICH = frozenset({
    "etl_tstamp", "v_etl", "derived_contexts", "refr_medium", "refr_source", "refr_term", "geo_country", "geo_region",
    "geo_city", "geo_zipcode", "geo_latitude", "geo_longitude", "geo_region_name", "geo_timezone", "ip_isp",
    "ip_organization", "ip_domain", "ip_netspeed", "tr_total_base", "tr_tax_base", "tr_shipping_base", "ti_price_base",
    "base_currency",
})  # fmt: skip
_keyed_texts = itemgetter(*(column.index for column in COLUMNS if column.name not in _SET_ANEW_BY_ENRICH))


def event_key(texts: Sequence[str]) -> str:
    """Takes the texts of all columns as they reach the target. Returns the 32 hex digits of a UUID."""
    return sha256("\t".join(_keyed_texts(texts)).encode()).hexdigest()[:32]


def first_of_each(keys: Iterable[str]) -> dict[str, int]:
    """The position at which each key first stands, in order. An event at any other position is a repeat."""
    first: dict[str, int] = {}
    for at, key in enumerate(keys):
        first.setdefault(key, at)
    return first
