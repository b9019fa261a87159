"""Makes a message of each payload in Snowplow's packed records. A record is acknowledged after all its payloads."""

import asyncio
from collections import deque
from collections.abc import Callable
from itertools import accumulate

from msgspec.structs import replace

from snowbridge_py.connectors.files.signatures import format_of
from snowbridge_py.engine.flow.budgets import Budgets
from snowbridge_py.engine.flow.reader import Outlet
from snowbridge_py.engine.flow.tracking import UNCHANGED, TrackedBatch, one_by_one
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import MIB, Failure, Message, Messages, Oversized
from snowbridge_py.support.changes import Changes

_FIRST_BYTES = frozenset(b"\x1f\x28")  # Data in gzip or zstd begins with one of these bytes.
_BYTES_PER_MESSAGE = 256
_DAMAGED = "a packed record is damaged"


def _needs_unpacking(built: Built) -> bool:
    plan = built.plan
    if not built.source.is_stream or (plan.shared_steps and plan.shared_steps[0].effects.enriches):
        return False
    return bool(plan.all_steps) or not all(route.target.plugin_class.is_stream for route in plan.routes)


def _may_be_packed(messages: Messages) -> bool:
    starts = accumulate([size + 1 for size in messages.sizes[:-1]], initial=0)
    return not _FIRST_BYTES.isdisjoint(map(messages.lines.__getitem__, starts))


class Unpacker:
    """One read can unpack to gigabytes, so the unpacker goes on only while there is room."""

    def __init__(
        self,
        built: Built,
        outlet: Outlet,
        refuse: Callable[[TrackedBatch, Failure | Oversized], None],
        budgets: Budgets,
    ) -> None:
        self._outlet, self._refuse, self._budgets = outlet, refuse, budgets
        self._queue: deque[TrackedBatch] = deque()
        self._arrivals = Changes()
        self.adopt(built)

    def adopt(self, built: Built) -> None:
        self.is_needed = _needs_unpacking(built)
        self._most_bytes = built.plan.settings.decompression.max_bytes_single_payload

    def as_outlet(self) -> Outlet:
        return Outlet(self.submit, self._refuse, lambda: not self._queue and self._outlet.wants_more())

    def waiting(self) -> list[TrackedBatch]:
        return list(self._queue)

    async def run(self) -> None:
        while True:
            await self._arrivals.until(lambda: self._queue)
            await self._pass_on(self._queue[0])
            self._budgets.packed.let_go([self._queue.popleft()])

    def submit(self, batch: TrackedBatch) -> None:
        if not (self._queue or (self.is_needed and _may_be_packed(batch.messages))):
            self._outlet.submit(batch)
            return
        self._budgets.packed.take(batch)
        self._queue.append(batch)
        self._arrivals.notify()

    async def _pass_on(self, batch: TrackedBatch) -> None:
        messages: list[Message] = []
        origins: list[int] = []
        size = 0
        for single in (singles := one_by_one([batch])):
            record, payloads = single.messages[0], self._payloads(single)
            messages += [replace(record, data=payload) for payload in payloads]
            origins += [single.origins[0]] * len(payloads)
            size += sum(map(len, payloads)) + _BYTES_PER_MESSAGE * len(payloads)
            if messages and (size >= MIB or single is singles[-1]):
                await self._budgets.changes.until(self._outlet.wants_more)
                histories = [UNCHANGED] * len(origins)
                self._outlet.submit(TrackedBatch(Messages.of(messages), batch.token, origins, histories))
                messages, origins, size = [], [], 0
                await asyncio.sleep(0)

    def _payloads(self, single: TrackedBatch) -> list[bytes]:
        """Return the payloads of one record. If unpacking fails, the failure record holds the whole packed record."""
        if format_of(record := single.messages[0].data) not in ("gzip", "zstd"):
            return [record]
        # Most runs never need this module.
        from snowbridge_py.connectors.packed_records import TooMuchError, unpack

        try:
            unpacked = unpack(record, any_payload_version=True)
        except TooMuchError as error:
            self._refuse(single, Oversized(error.limit, error.size, error.expectation))
            return []
        if not unpacked.is_framed:
            return [record]
        if unpacked.problem:
            self._refuse(single, Failure.in_step(_DAMAGED, unpacked.problem))
        if (longest := max(map(len, unpacked.payloads), default=0)) > self._most_bytes:
            self._refuse(single, Oversized(self._most_bytes, longest, "a payload of this packed record is too large"))
        return [payload for payload in unpacked.payloads if len(payload) <= self._most_bytes]
