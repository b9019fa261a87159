"""Which adapter reads the requests of a path."""

from snowbridge_py.snowplow.payload import Payload

from ..tracker_json import InputError
from .base import TRACKER_VENDOR, Adapter, Events
from .cloudfront import read_access_log
from .firehose import read_records
from .google_analytics import read_hits
from .iglu import read_iglu
from .tracker import read_pixel, read_post, read_redirect
from .vendors import VENDORS

_ADAPTERS = {
    (TRACKER_VENDOR, "tp1"): Adapter(read_pixel),
    (TRACKER_VENDOR, "tp2"): Adapter(read_post, "tracker_protocol_violations"),
    ("r", "tp2"): Adapter(read_redirect, "tracker_protocol_violations"),
    ("com.snowplowanalytics.iglu", "v1"): Adapter(read_iglu),
    ("com.google.analytics", "v1"): Adapter(read_hits),
    ("com.amazon.aws.cloudfront", "wd_access_log"): Adapter(read_access_log),
    ("com.amazon.aws.cloudfront", "firehose"): Adapter(read_records, is_relayed=True),
    **{(vendor.name, vendor.version): Adapter(vendor.read) for vendor in VENDORS},
}


def find_adapter(vendor: str, version: str) -> Adapter:
    return _ADAPTERS.get((vendor, version)) or Adapter(_unknown)


def _unknown(payload: Payload) -> Events:
    raise InputError.of("vendor/version", payload.path, "vendor/version combination is not supported")
