"""This module alone acknowledges messages to their source.

Whatever has messages in its care holds their token, and the next holder takes its hold before the last lets go. A
source message is acknowledged when its last hold is released. What is given up is never released, so it is read again.

If the source keeps each route's progress, a route holds its messages through a lane of the token. The lanes show which
routes have finished a message that others still hold.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

from snowbridge_py.monitoring.counters import Reads
from snowbridge_py.plugin import Source
from snowbridge_py.support.errors import describe_safely

# A message's origin is the position, in the source's batch, of the message that it was made from.
Origins = Sequence[int]


class _Holds:
    """Counts the holds on each message of one source batch."""

    def __init__(self, whole: range) -> None:
        self._whole = whole
        # While all messages share their fate, one count serves them all.
        self._common = 0
        self._of_each: dict[int, int] = {}
        self._compacted_at = len(whole)

    def __bool__(self) -> bool:
        return bool(self._common or self._of_each)

    def counts(self) -> Mapping[int, int]:
        """Return the count of each message that is held."""
        return dict.fromkeys(self._whole, self._common) if self._common else self._of_each

    def add(self, origins: Origins) -> None:
        if not self._of_each and origins == self._whole:
            self._common += 1
            return
        counts = self._separate()
        for origin in origins:
            counts[origin] = counts.get(origin, 0) + 1

    def remove(self, origins: Origins) -> Origins:
        """Return the messages that have lost their last hold."""
        if self._common and origins == self._whole:
            self._common -= 1
            return () if self._common else self._whole
        counts, freed = self._separate(), []
        for origin in origins:
            if (count := counts.pop(origin)) > 1:
                counts[origin] = count - 1
            else:
                freed.append(origin)
        # A dict never shrinks, and one slow message may keep this dict for long.
        if len(counts) < self._compacted_at // 8:
            self._of_each, self._compacted_at = dict(counts), len(counts)
        return freed

    def _separate(self) -> dict[int, int]:
        if self._common:
            self._of_each, self._common = dict.fromkeys(self._whole, self._common), 0
        return self._of_each


class Token:
    """A token counts the holds on one source batch, and starts with one hold on each message."""

    def __init__(self, receipts: list[Any], acknowledger: "Acknowledger") -> None:
        self.acknowledger = acknowledger
        self.whole = range(len(receipts))
        self.holds = _Holds(self.whole)
        self.holds.add(self.whole)
        self.lanes: dict[str, Lane] = {}
        # `finished_before` maps a lane's name in the source's note to the messages that the lane must not get again.
        self.finished_before: Mapping[str, Set[int]] = {}
        self._receipts: list[Any] | dict[int, Any] = receipts

    @property
    def root(self) -> "Token":
        return self

    def receipts_of(self, origins: Iterable[int]) -> list[Any]:
        """Return the receipts of messages that are still held."""
        return list(map(self.root._receipts.__getitem__, origins))

    def deadline(self, origin: int) -> float:
        """Return when the sender of a message that is still held is about to give up."""
        return self.acknowledger.source.deadline(self.root._receipts[origin])

    def hold(self, origins: Origins) -> None:
        self.holds.add(origins)

    def release(self, origins: Origins) -> list[Any]:
        """Return the receipts of the messages that nothing holds any more."""
        if not (freed := self.holds.remove(origins)):
            return []
        if freed is self.whole and isinstance(self._receipts, list):
            return self._receipts
        receipts = self.receipts_of(freed)
        if len(held := self.holds.counts()) < len(self._receipts) // 8:
            self._receipts = {origin: self._receipts[origin] for origin in held}
        return receipts


class Lane(Token):
    """A lane has the holds of a route, the filter target or a kind of failure record. Each also holds `parent`."""

    def __init__(self, parent: Token, name: str, *, name_if_given: str = "", is_for_failures: bool = False) -> None:
        """The source's note lists finished messages under `name`, and those that the lane was given under both names.

        An empty name is left out of the note.
        """
        self.acknowledger, self.whole = parent.acknowledger, parent.whole
        self.parent, self.name, self._name_if_given = parent, name, name_if_given
        self.holds = _Holds(self.whole)
        # A route also finishes the messages that it never gets, but a lane of failure records only those in `failed`.
        self.is_for_failures = is_for_failures
        self.failed: set[int] = set()
        # Sets would take far more memory than these flags, which an archive keeps for minutes.
        self._was_given, self._is_reported = bytearray(len(self.whole)), bytearray(len(self.whole))

    @property
    def root(self) -> Token:
        return self.parent.root

    def hold(self, origins: Origins) -> None:
        self.holds.add(origins)
        self.parent.hold(origins)
        if origins == self.whole:
            self._was_given[:] = b"\1" * len(origins)
        else:
            for origin in origins:
                self._was_given[origin] = True

    def release(self, origins: Origins) -> list[Any]:
        self.holds.remove(origins)
        return self.parent.release(origins)

    def newly_finished(self, routed: Set[int]) -> dict[str, list[int]]:
        """Return the routed messages that the lane no longer holds and has not yet reported."""
        finished = (routed & self.failed if self.is_for_failures else routed) - self.holds.counts().keys()
        news = [origin for origin in finished if not self._is_reported[origin]]
        for origin in news:
            self._is_reported[origin] = True
        by_name = {self.name: news, self._name_if_given: [origin for origin in news if self._was_given[origin]]}
        return {name: origins for name, origins in by_name.items() if name and origins}

    def names_for(self, origin: int) -> list[str]:
        """Return the names under which a note would list the message, once the lane has finished it."""
        if self.is_for_failures:
            return [self.name] if origin in self.failed else []
        was_given = self._was_given[origin] or origin in self.root.finished_before.get(self._name_if_given, ())
        return [self.name, self._name_if_given] if was_given else [self.name]


class Acknowledger:
    """An acknowledger serves one source, which may be a buffer."""

    def __init__(self, source: Source[Any], reads: Reads, stop: Callable[[str], None]) -> None:
        self.source, self._reads, self._stop = source, reads, stop
        self.source_is_closed = False  # A closed source gets no acknowledgements, and delivers the rest again.
        # `changed` has the tokens whose lanes have lost a hold since the source last asked.
        self.changed: set[Token] = set()
        source.newly_finished = self._newly_finished

    def token_for(self, receipts: list[Any], created_ns: int, read_ns: int) -> Token:
        token = Token(receipts, self)
        token.finished_before = self.source.finished_before(receipts)
        self._reads.add(token, len(receipts), created_ns, read_ns)
        return token

    def acknowledge(self, receipts: list[Any], finished: Iterable[Token]) -> None:
        for token in finished:
            del self._reads.open[token]
            self.changed.discard(token)
            token.lanes.clear()  # A token and its lanes form a cycle, which would keep the receipts for long.
        if self.source_is_closed:
            return
        count = len(receipts)
        try:
            self.source.ack(receipts)
            self._reads.acknowledged += count
        except Exception as error:
            self._stop(f"The source failed to acknowledge: {describe_safely(error)}")

    def _newly_finished(self) -> dict[str, list[Any]]:
        """The routes' progress is worked out only on demand, since most tokens are finished before the source asks."""
        news: dict[str, list[Any]] = {}
        changed, self.changed = self.changed, set()
        for token in changed:
            routed = _held_only_by_routes(token)
            for lane in token.lanes.values():
                for name, origins in lane.newly_finished(routed).items():
                    news.setdefault(name, []).extend(token.receipts_of(origins))
        return news


def _held_only_by_routes(token: Token) -> set[int]:
    """Return the messages that only routes hold. Any other hold keeps every route from finishing a message.

    The chain may still make more of the message. And if a shared step has failed it, the step may pass it in the next
    run, so the routes must take it then unless its failure record is stored.
    """
    others = dict(token.holds.counts())
    for lane in token.lanes.values():
        if not lane.is_for_failures:
            for origin, count in lane.holds.counts().items():
                others[origin] -= count
    return {origin for origin, count in others.items() if not count}


def release(holds: Iterable[tuple[Token, Origins]]) -> None:
    """Release the holds, and acknowledge by source, since a write of failure records may mix several sources."""
    released: dict[Acknowledger, tuple[list[Any], list[Token]]] = {}
    for token, origins in holds:
        root, receipts = token.root, token.release(origins)
        if root.lanes:
            root.acknowledger.changed.add(root)
        if receipts:
            all_receipts, finished = released.setdefault(root.acknowledger, ([], []))
            all_receipts += receipts
            if not root.holds:
                finished.append(root)
    for acknowledger, (receipts, finished) in released.items():
        acknowledger.acknowledge(receipts, finished)
