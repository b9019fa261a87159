"""The note that a source stores beside its position: which messages past that position each route has finished.

Its text is a prefix with the format's version, and then gzipped JSON in base64. A note only spares repeats, so any text
that is not a whole note of this version, for this very position, counts as no note.
"""

import base64
import heapq
import json
import zlib
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Annotated, NamedTuple

import msgspec

# A span holds the positions from its first number up to but not including its second.
Span = tuple[int, int]
# The keys are the engine's names for routes, and each route's spans are in rising order.
Spans = Mapping[str, Sequence[Span]]

_PREFIX = "snowbridge-py:1:"
_GZIP = 31  # Unlike zlib's own framing, gzip's has a CRC.
_MOST_JSON_BYTES = 4 * 1024 * 1024
# A body holds the anchor, the epoch, and for each route the distances from each edge of a span to the next.
_Body = tuple[str, int, dict[str, list[Annotated[int, msgspec.Meta(ge=0)]]]]


class Note(NamedTuple):
    finished: Spans
    epoch: int = 0  # Only a log that can be rewritten has epochs.


def write_note(anchor: str, note: Note, most_bytes: int) -> str:
    """`anchor` names the stored position. The shortest spans are left out until the text fits or is empty."""
    spans = [(route, span) for route, own in note.finished.items() for span in own]
    count = min(len(spans), most_bytes)
    longest = heapq.nlargest(count, spans, key=lambda one: one[1][1] - one[1][0])
    while count:
        if len(text := _text(anchor, note.epoch, sorted(longest[:count]))) <= most_bytes:
            return text
        count = int(0.95 * count * most_bytes / len(text))
    return ""


def read_note(anchor: str, text: object) -> Note:
    """Returns an empty note, unless `write_note` made the text with the same anchor."""
    if not (isinstance(text, str) and text.startswith(_PREFIX)):
        return Note({})
    try:
        unpacker = zlib.decompressobj(_GZIP)
        body = unpacker.decompress(base64.b64decode(text.removeprefix(_PREFIX), validate=True), _MOST_JSON_BYTES)
        written_at, epoch, distances = msgspec.convert(json.loads(body), _Body)
        edges = {route: list(accumulate(own)) for route, own in distances.items()}
        finished = {route: list(zip(own[::2], own[1::2], strict=True)) for route, own in edges.items()}
    except (ValueError, RecursionError, zlib.error):
        return Note({})
    return Note(finished, epoch) if unpacker.eof and written_at == anchor else Note({})


def _text(anchor: str, epoch: int, spans: list[tuple[str, Span]]) -> str:
    by_route: dict[str, list[Span]] = {}
    for route, span in spans:
        by_route.setdefault(route, []).append(span)
    distances = {route: [edge - last for last, edge in pairwise(chain([0], *own))] for route, own in by_route.items()}
    # Kinesis has numbers of 56 digits, which the standard library's JSON keeps whole.
    body = json.dumps([anchor, epoch, distances], separators=(",", ":")).encode()
    return _PREFIX + base64.b64encode(zlib.compress(body, wbits=_GZIP)).decode()
