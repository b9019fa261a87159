"""A set of 64-bit digests that takes 8 bytes for each."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable


class DigestSet:
    def __init__(self, digests: Iterable[int] = ()) -> None:
        # Divided by their first byte, so that sorting them takes little memory.
        parts = [array("Q") for _ in range(256)]
        for digest in digests:
            parts[digest >> 56].append(digest)
        self._parts = [array("Q", sorted(part)) for part in parts]

    def __contains__(self, digest: int) -> bool:
        part = self._parts[digest >> 56]
        return (at := bisect_left(part, digest)) < len(part) and part[at] == digest
