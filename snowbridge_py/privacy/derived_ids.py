"""The `event_id` of an event that came without one, and how it is kept from giving masked values away.

The id is a digest of the collector's payload, so that a payload which is enriched twice gives the same events. Like a
bare fingerprint it confirms a guess at a masked value, so every step that masks replaces it.
"""

import hashlib
import re
from collections.abc import Mapping
from operator import itemgetter

import msgspec

from snowbridge_py.privacy.keyed import KeyedDigest
from snowbridge_py.privacy.pseudonyms import is_long_enough
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, SET_ANEW_BY_ENRICH

EVENT_ID = BY_NAME["event_id"]

# An id that no secret protects ends in these digits, and in four more for the event's position in its payload.
# One random id in four billion looks the same, and a step that masks then gives that event another id.
_MARK = "de21bed1"
_MARK_BYTES = f"-{_MARK}".encode()
_BARE = re.compile(rf"[0-9a-f]{{8}}-[0-9a-f]{{4}}-4[0-9a-f]{{3}}-[89ab][0-9a-f]{{3}}-{_MARK}[0-9a-f]{{4}}")
_LEFT_OUT = {*SET_ANEW_BY_ENRICH, EVENT_ID.name, "event_fingerprint"}
_steady_columns = itemgetter(*(column.index for column in COLUMNS if column.name not in _LEFT_OUT))


def derived_id(payload_digest: bytes, position: int) -> str:
    digest = hashlib.sha256(payload_digest + position.to_bytes(4)).digest()
    return _as_uuid(digest, f"{_MARK}{position % 0x10000:04x}")


def may_hold_a_bare_id(data: bytes) -> bool:
    return _MARK_BYTES in data


class DerivedIds:
    """With a secret, an id is keyed. Without one, it is made anew from what masking has left of the event."""

    def __init__(self, secret: str | None = None) -> None:
        self._key = KeyedDigest(secret, "event id") if secret and is_long_enough(secret) else None

    def in_line(self, line: bytes) -> bytes:
        """Takes a masked line that has all its columns."""
        if not may_hold_a_bare_id(line):
            return line
        columns = line.split(b"\t")
        old = columns[EVENT_ID.index].decode(errors="replace")
        if (new := self._replacement(old, b"\t".join(_steady_columns(columns)))) == old:
            return line
        columns[EVENT_ID.index] = new.encode()
        return b"\t".join(columns)

    def for_json(self, old: str, members: Mapping[str, msgspec.Raw]) -> str:
        steady = {name: members[name] for name in sorted(members.keys() - _LEFT_OUT)}
        return self._replacement(old, msgspec.json.encode(steady))

    def _replacement(self, old: str, what_is_left: bytes) -> str:
        if not _BARE.fullmatch(old):
            return old
        if self._key:
            digest = self._key.of(old.encode())
            return _as_uuid(digest, digest[-6:].hex())
        # The mark stays, since a later step may mask more. The position tells equal events of one payload apart.
        return _as_uuid(hashlib.sha256(what_is_left + old[-12:].encode()).digest(), old[-12:])


def _as_uuid(digest: bytes, last_group: str) -> str:
    """It has the bits of version 4."""
    text = digest.hex()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-{'89ab'[digest[8] >> 6]}{text[17:20]}-{last_group}"
