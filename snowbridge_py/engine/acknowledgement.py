"""The one place that acknowledges.

Whatever has messages in its care holds their token, and the next holder takes its hold before the last lets go. A
source message is acknowledged when its last hold is released. What is given up is never released, so it is read again.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from snowbridge_py.monitoring.counters import Reads
from snowbridge_py.plugin import Source
from snowbridge_py.support.errors import describe_safely

# For each of some messages, the position in the source's batch of the message that it was made from.
Origins = Sequence[int]


class Token:
    """Counts the holds on one source batch. It starts with one on each message."""

    def __init__(self, receipts: list[Any], acknowledger: "Acknowledger") -> None:
        self.acknowledger = acknowledger
        self.whole = range(len(receipts))
        # While all messages share their fate, one count serves them all.
        self._common_holds = 1
        self._all_receipts = receipts
        self._holds: dict[int, int] = {}
        self._receipts: dict[int, Any] = {}
        self._compacted_at = len(receipts)

    @property
    def is_finished(self) -> bool:
        return not (self._common_holds or self._holds)

    def deadline(self, origin: int) -> float:
        """When the sender of a message that is still held is about to give up."""
        receipt = self._all_receipts[origin] if self._common_holds else self._receipts[origin]
        return self.acknowledger.source.deadline(receipt)

    def hold(self, origins: Origins) -> None:
        if self._common_holds and origins == self.whole:
            self._common_holds += 1
            return
        holds = self._holds_of_each()
        for origin in origins:
            holds[origin] += 1

    def release(self, origins: Origins) -> list[Any]:
        """Returns the receipts of the messages that nothing holds any more."""
        if self._common_holds and origins == self.whole:
            self._common_holds -= 1
            return [] if self._common_holds else self._all_receipts
        holds, finished = self._holds_of_each(), []
        for origin in origins:
            if holds[origin] > 1:
                holds[origin] -= 1
            else:
                del holds[origin]
                finished.append(self._receipts.pop(origin))
        if len(holds) < self._compacted_at // 8:  # a dict never shrinks, and one slow message may keep this for long
            self._holds, self._receipts, self._compacted_at = dict(holds), dict(self._receipts), len(holds)
        return finished

    def _holds_of_each(self) -> dict[int, int]:
        if self._common_holds:
            self._holds = dict.fromkeys(self.whole, self._common_holds)
            self._receipts = dict(enumerate(self._all_receipts))
            self._common_holds, self._all_receipts = 0, []
        return self._holds


class Acknowledger:
    """For one source, which may be a buffer."""

    def __init__(self, source: Source[Any], reads: Reads, stop: Callable[[str], None]) -> None:
        self.source, self._reads, self._stop = source, reads, stop
        self.source_is_closed = False  # and so delivers the rest again

    def token_for(self, receipts: list[Any], created_ns: int, read_ns: int) -> Token:
        token = Token(receipts, self)
        self._reads.add(token, len(receipts), created_ns, read_ns)
        return token

    def acknowledge(self, receipts: list[Any], finished: Iterable[Token]) -> None:
        for token in finished:
            del self._reads.open[token]
        if self.source_is_closed:
            return
        count = len(receipts)
        try:
            self.source.ack(receipts)
            self._reads.acknowledged += count
        except Exception as error:
            self._stop(f"The source failed to acknowledge: {describe_safely(error)}")


def release(holds: Iterable[tuple[Token, Origins]]) -> None:
    """The failure target's writes may mix the messages of several sources."""
    released: dict[Acknowledger, tuple[list[Any], list[Token]]] = {}
    for token, origins in holds:
        if receipts := token.release(origins):
            all_receipts, finished = released.setdefault(token.acknowledger, ([], []))
            all_receipts += receipts
            finished += [token] * token.is_finished
    for acknowledger, (receipts, finished) in released.items():
        acknowledger.acknowledge(receipts, finished)
