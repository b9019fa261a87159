"""The `event_id` of an event that came without one, and how it is kept from giving masked values away.

The id is a digest of the collector's payload, so that a payload which is enriched twice gives the same events. Like a
bare fingerprint it confirms a guess at a masked value, so every step that masks replaces it.
"""

import hashlib
import re
import uuid

from snowbridge_py.privacy.keyed import KeyedDigest
from snowbridge_py.privacy.pseudonyms import is_long_enough
from snowbridge_py.snowplow.columns import BY_NAME

EVENT_ID = BY_NAME["event_id"]

# An id that no secret protects has these digits at the start of its last group.
# One random id in four billion looks the same, and a step that masks then gives that event another id.
_MARK = "de21bed1"
_MARK_BYTES = f"-{_MARK}".encode()
_BARE = re.compile(rf"[0-9a-f]{{8}}-[0-9a-f]{{4}}-4[0-9a-f]{{3}}-[89ab][0-9a-f]{{3}}-{_MARK}[0-9a-f]{{4}}")


def derived_id(payload_digest: bytes, position: int) -> str:
    digest = hashlib.sha256(payload_digest + position.to_bytes(4)).digest()
    return _as_uuid(digest, _MARK + digest[-2:].hex())


def may_hold_a_bare_id(data: bytes) -> bool:
    return _MARK_BYTES in data


class DerivedIds:
    """With a secret, an id is keyed. Without one it becomes random, since masked events can be equal and yet be two."""

    # The accelerator reads these two.
    column_index, mark = EVENT_ID.index, _MARK

    def __init__(self, secret: str | None = None) -> None:
        self._key = KeyedDigest(secret, "event id") if secret and is_long_enough(secret) else None

    def replacement(self, old: str) -> str:
        if not _BARE.fullmatch(old):
            return old
        if not self._key:
            return str(uuid.uuid4())
        digest = self._key.of(old.encode())
        return _as_uuid(digest, digest[-6:].hex())


def _as_uuid(digest: bytes, last_group: str) -> str:
    """It has the bits of version 4."""
    text = digest.hex()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-{'89ab'[digest[8] >> 6]}{text[17:20]}-{last_group}"
