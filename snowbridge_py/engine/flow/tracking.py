"""Messages, together with what only the engine knows of them."""

import math
from collections.abc import Iterable, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from snowbridge_py.engine.flow.acknowledgement import Origins, Token
from snowbridge_py.plugin import Messages
from snowbridge_py.plugin.outcomes import ErrorLabel


class History(Struct, frozen=True, gc=False):
    """A history says what has become of a message since it was read."""

    is_changed: bool = False
    # `original` is the data as read, or as it left the step `split_by`. It is kept only if the config has a use for it.
    original: bytes | None = None
    split_by: int = 0
    has_lost_original: bool = False
    cause: ErrorLabel | None = None  # Only a failure record has a cause.
    sample: bytes | None = None  # This form of the record is made only if a metadata reporter asks for samples.


UNCHANGED, CHANGED = History(), History(is_changed=True)
# A route's buffer keeps a message only as it left the steps.
BUFFERED = History(is_changed=True, has_lost_original=True)


class TrackedBatch(NamedTuple):
    """Messages that were all made from one batch of the source."""

    messages: Messages
    token: Token
    origins: Origins
    histories: list[History]
    has_originals: bool = False

    @property
    def length(self) -> int:
        return len(self.origins)

    @property
    def memory_bytes(self) -> int:
        originals = sum([len(history.original or b"") for history in self.histories]) if self.has_originals else 0
        return self.messages.data_bytes + originals

    def cut(self, ends: Sequence[int]) -> list["TrackedBatch"]:
        """Return consecutive parts. The last of `ends` must be the batch's length."""
        if len(ends) == 1:
            return [self]
        return [
            TrackedBatch(part, self.token, self.origins[start:end], self.histories[start:end], self.has_originals)
            for part, (start, end) in zip(self.messages.cut(ends), pairwise([0, *ends]), strict=True)
        ]

    def without(self, origins: Set[int]) -> "TrackedBatch | None":
        """Return the messages that have none of those origins, or None if no message is left."""
        if not origins:
            return self
        if not (kept := [at for at, origin in enumerate(self.origins) if origin not in origins]):
            return None
        own_origins, histories = [self.origins[at] for at in kept], [self.histories[at] for at in kept]
        return TrackedBatch(self.messages.only(kept), self.token, own_origins, histories, self.has_originals)

    def in_parts(self, count: int) -> list["TrackedBatch"]:
        """Return about `count` parts of equal length."""
        length = math.ceil(self.length / count)
        return self.cut([*range(length, self.length, length), self.length])


def length_of(batches: Iterable[TrackedBatch]) -> int:
    return sum([batch.length for batch in batches])


def one_by_one(batches: Iterable[TrackedBatch]) -> list[TrackedBatch]:
    return [single for batch in batches for single in batch.cut(range(1, batch.length + 1))]
