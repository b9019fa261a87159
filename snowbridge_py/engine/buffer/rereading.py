"""Reads again, while the daemon runs, the messages that a destination has taken from a buffer and then abandoned.

The destination's holds stay until the new delivery is stored. So the buffer neither deletes the messages nor notes
them as finished, and a crash meanwhile loses nothing.
"""

from collections import Counter, deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from snowbridge_py.engine.buffer.rows import OpenRow, Row
from snowbridge_py.engine.buffer.stored_messages import StoredMessages
from snowbridge_py.engine.flow.acknowledgement import Lane, Origins, Token, release
from snowbridge_py.engine.flow.budgets import Budget
from snowbridge_py.engine.flow.reader import Outlet
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.plugin import Batch, NoSettings, Source
from snowbridge_py.support.changes import Changes


class Abandoned(NamedTuple):
    """An abandoned message is its own receipt when it is read again. The first two fields are the buffer's receipt."""

    opened: OpenRow
    position: int
    token: Token
    origin: int
    holds: int


class Rereading(Source[NoSettings]):
    # This source stores no note, but only a source with lanes can have routes left out.
    keeps_route_progress = True

    def __init__(self, fetch: Callable[[Row], Awaitable[StoredMessages | None]], budget: Budget) -> None:
        """`fetch` returns None for a lost row.

        Waiting messages count as staged in `budget`, so that the run goes on.
        """
        super().__init__(NoSettings())
        self._fetch, self._budget = fetch, budget
        # The messages of each list share one row and one token.
        self._queue: deque[list[Abandoned]] = deque()
        self._arrivals = Changes()
        self.unfinished = 0

    def add(self, token: Token, origins: Origins) -> None:
        holds, by_row = Counter(sorted(origins)), dict[OpenRow, list[Abandoned]]()
        for (origin, count), (opened, position, *_) in zip(holds.items(), token.receipts_of(holds), strict=True):
            by_row.setdefault(opened, []).append(Abandoned(opened, position, token, origin, count))
        self._queue += by_row.values()
        self._budget.staged += len(holds)
        self.unfinished += len(holds)
        self._arrivals.notify()

    def leading_to(self, outlet: Outlet) -> Outlet:
        def submit(batch: TrackedBatch) -> None:
            _narrow(batch.token)
            outlet.submit(batch)

        return replace(outlet, submit=submit)

    async def read(self) -> Batch:
        await self._arrivals.until(lambda: self._queue)
        group = await self._fetch(self._queue[0][0].opened.row)
        abandoned = self._queue.popleft()
        self._budget.add_staged(-len(abandoned))
        self.ack([one for one in abandoned if not group or one.position in group.erased])
        if not (group and (abandoned := [one for one in abandoned if one.position not in group.erased])):
            return Batch([])
        if group.too_large:
            return Batch([], [(structs.replace(group.messages()[0], receipt=abandoned[0]), group.too_large)])
        return Batch(group.messages().only([one.position for one in abandoned]), receipts=list(abandoned))

    def ack(self, receipts: list[Abandoned]) -> None:
        self.unfinished -= len(receipts)
        by_token: dict[Token, list[int]] = {}
        for one in receipts:
            by_token.setdefault(one.token, []).extend([one.origin] * one.holds)
        release(by_token.items())


def _narrow(token: Token) -> None:
    """Keep the other routes from getting the messages again, as a note would after a restart."""
    abandoned: list[Abandoned] = token.receipts_of(token.whole)
    holder = abandoned[0].token
    own = holder.parent if isinstance(holder, Lane) and holder.is_for_failures else holder
    finished: dict[str, set[int]] = {}
    for lane in holder.root.lanes.values():
        # A message that a shared step has failed may pass that step now, and then every route must take the message.
        if lane in (holder, own) or not (lane.is_for_failures or isinstance(own, Lane)):
            continue
        for at, one in enumerate(abandoned):
            for name in lane.names_for(one.origin):
                finished.setdefault(name, set()).add(at)
    token.finished_before = finished
