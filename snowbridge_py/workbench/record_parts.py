"""Joins the parts of failure records that were too large to be written whole."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from snowbridge_py.snowplow.stored_records import Replayable

PlaceT = TypeVar("PlaceT")


def join_parts(records: Iterable[tuple[PlaceT, Replayable | str]]) -> Iterator[tuple[PlaceT, Replayable | str]]:
    """Each payload comes once, when its last part is found. A payload that lacks a part comes last, as a reason."""
    # Parts are grouped by their failure, and then by their count, which may differ between two attempts.
    waiting: dict[object, dict[int, dict[int, bytes]]] = {}
    first_seen: dict[object, PlaceT] = {}
    for place, record in records:
        if isinstance(record, str) or not (part := record.part):
            yield place, record
            continue
        failure = (part.digest, replace(record, payload=b"", key=None, part=None))
        if failure not in first_seen:
            first_seen[failure], waiting[failure] = place, {}
        if failure not in waiting or not 1 <= part.number <= part.of:
            continue
        pieces = waiting[failure].setdefault(part.of, {})
        pieces[part.number] = record.payload
        if len(pieces) == part.of:
            payload = b"".join(piece for _, piece in sorted(pieces.items()))
            if hashlib.sha256(payload).hexdigest() == part.digest:
                del waiting[failure]
                yield first_seen[failure], replace(record, payload=payload, part=None)
    for unfinished, attempts in waiting.items():
        yield first_seen[unfinished], _what_is_wrong(attempts)


def _what_is_wrong(attempts: dict[int, dict[int, bytes]]) -> str:
    for count, pieces in attempts.items():
        if missing := next((number for number in range(1, count + 1) if number not in pieces), None):
            others = count - len(pieces) - 1
            return f"part {missing} of {count} of its payload is missing" + (f", and {others} more" if others else "")
    return "the parts of its payload are damaged: they do not have its SHA-256"
