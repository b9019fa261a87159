"""Cuts the POST of a tracker or of Firehose into payloads that each hold a run of its events."""

import contextlib
from collections.abc import Iterator

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.entities import without_half_pairs
from snowbridge_py.snowplow.payload import Envelope

from .firehose import FIREHOSE_PATHS

_TRACKER_BODY = "iglu:com.snowplowanalytics.snowplow/payload_data/"
# Each event is given its request's headers again, so a small body can become a great deal.
_MOST_GROWTH_BYTES = 2 * MIB
# Each run copies those headers too.
_MOST_RUNS_FOR_GROWTH = 64
# Every item costs memory, and a body of `0,0,0` has millions.
_MOST_ITEMS = 2_000_000


class _Body(msgspec.Struct):
    schema: str
    data: list[Raw]


class _Records(msgspec.Struct, rename={"request_id": "requestId", "data": "records"}, kw_only=True, omit_defaults=True):
    request_id: str | None = None
    timestamp: int | None = None
    data: list[Raw]


class _AnyObject(msgspec.Struct, gc=False):
    pass


class _Objects(msgspec.Struct):
    data: list[_AnyObject]


_decode_objects = msgspec.json.Decoder(_Objects).decode
_decode_body = msgspec.json.Decoder(_Body).decode
_decode_records = msgspec.json.Decoder(_Records).decode


def encode_in_runs(envelope: Envelope, body: bytes, limit: int, path: str = "") -> list[bytes]:
    """What cannot be cut to the limit comes whole."""
    shared_bytes = len(envelope)
    is_small = shared_bytes + len(body) <= limit and body.count(b"{") * shared_bytes <= _MOST_GROWTH_BYTES
    if is_small or not (parsed := _records_in(body) if path in FIREHOSE_PATHS else _events_in(body)):
        return [envelope.around(body)]
    room = limit - shared_bytes - len(msgspec.json.encode(replace(parsed, data=[])))
    if room < limit // 8:  # the copies of the headers would be many times the request
        return [envelope.around(body)]
    most_events = max(_MOST_GROWTH_BYTES // shared_bytes, len(parsed.data) // _MOST_RUNS_FOR_GROWTH)
    runs = _runs(parsed.data, room, most_events)
    return [envelope.around(msgspec.json.encode(replace(parsed, data=run))) for run in runs]


def _events_in(body: bytes) -> _Body | None:
    with contextlib.suppress(ValueError, RecursionError):
        if b"\\u" in body:  # one event with a cut emoji must not cost the others
            body = without_half_pairs(body.decode("latin-1")).encode("latin-1")
        has_few_items = body.count(b",") <= _MOST_ITEMS or (body.count(b"{") <= _MOST_ITEMS and _decode_objects(body))
        if has_few_items and (parsed := _decode_body(body)).schema.startswith(_TRACKER_BODY):
            return parsed
    return None


def _records_in(body: bytes) -> _Records | None:
    with contextlib.suppress(ValueError, RecursionError):
        if body.count(b",") <= _MOST_ITEMS:
            return _decode_records(body)
    return None


def _runs(events: list[Raw], room: int, most_events: int) -> Iterator[list[Raw]]:
    start = size = 0
    for at, event in enumerate(events):
        if at > start and (size + len(event) > room or at - start >= most_events):
            yield events[start:at]
            start, size = at, 0
        size += len(event) + 1
    yield events[start:]
