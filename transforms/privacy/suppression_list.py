"""A list of people, read from a file into 8 bytes for each."""

import hashlib

from snowbridge_py.privacy.id_list import DIGEST, ids_in
from snowbridge_py.snowplow.person_ids import normalised_id, usual_spellings
from snowbridge_py.support.digest_set import DigestSet


class SuppressionList:
    def __init__(self, path: str, column: str, *, may_be_cut_off: bool = False) -> None:
        """Raises UnreadableListError."""
        # It is false if a last line without an end was left out.
        self.is_whole = True
        entries = ids_in(path, column, takes_line=self._has_an_end if may_be_cut_off else None)
        self._digests = DigestSet(_of_digest(one) or _of_value(normalised_id(one)) for one in entries)

    def _has_an_end(self, line: str) -> bool:
        """The start of one person's id may be the whole id of another."""
        self.is_whole = line.endswith(("\n", "\r"))
        return self.is_whole

    def __contains__(self, value: str) -> bool:
        # An entry that is a digest may have been made of any of these spellings.
        digests = (*map(_of_value, usual_spellings(value)), _of_digest(value.strip()))
        return any(digest in self._digests for digest in digests if digest)


def _of_value(value: str) -> int:
    return int.from_bytes(hashlib.sha256(value.encode()).digest()[:8])


def _of_digest(text: str) -> int | None:
    return int(text[:16], 16) if len(text) == 64 and DIGEST.fullmatch(text) else None
