"""Cuts a tracker's POST into payloads that each hold a run of its events."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw, structs

from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.payload import Payload, encode_payload

# Each event is given its request's headers again, so a small body can become a great deal.
_MOST_GROWTH_BYTES = 2 * MIB
# Each run copies those headers too.
_MOST_RUNS_FOR_GROWTH = 64
# Every item costs memory, and a body of `0,0,0` has millions.
_MOST_COMMAS = 1_000_000


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    schema: str
    data: list[Raw]


_decode_body = msgspec.json.Decoder(_Body).decode


def encode_in_runs(payload: Payload, body: bytes, limit: int) -> Iterator[bytes]:
    """`body` is the payload's. What cannot be cut to the limit comes whole."""
    whole = encode_payload(payload)
    shared_bytes = len(whole) - len(body)
    is_small = len(whole) <= limit and body.count(b"{") * shared_bytes <= _MOST_GROWTH_BYTES
    if is_small or not (parsed := _events_in(payload, body)):
        yield whole
        return
    del whole
    room = limit - shared_bytes - len(msgspec.json.encode(_Body(parsed.schema, [])))
    if room < limit // 8:  # the copies of the headers would be many times the request
        yield encode_payload(payload)
        return
    most_events = max(_MOST_GROWTH_BYTES // shared_bytes, len(parsed.data) // _MOST_RUNS_FOR_GROWTH)
    for run in _runs(parsed.data, room, most_events):
        text = msgspec.json.encode(_Body(parsed.schema, run)).decode(errors="surrogateescape")
        yield encode_payload(structs.replace(payload, body=text))


def _events_in(payload: Payload, body: bytes) -> _Body | None:
    if payload.path and payload.path.rstrip("/").endswith("/tp2") and body.count(b",") <= _MOST_COMMAS:
        try:
            return parsed if (parsed := _decode_body(body)).data else None
        except (ValueError, RecursionError):
            pass
    return None


def _runs(events: list[Raw], room: int, most_events: int) -> Iterator[list[Raw]]:
    start = size = 0
    for at, event in enumerate(events):
        if at > start and (size + len(event) > room or at - start >= most_events):
            yield events[start:at]
            start, size = at, 0
        size += len(event) + 1
    yield events[start:]
