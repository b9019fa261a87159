"""Keeps count of what is in flight, and is the one place that acknowledges."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from snowbridge_py.config.top_level import EngineSettings
from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.plugin import Message, Source
from snowbridge_py.support.errors import describe_safely


class Ledger:
    def __init__(
        self, source: Source[Any], limits: EngineSettings, counters: Counters, stop: Callable[[str], None]
    ) -> None:
        self._stop = stop
        self._source = source
        self._limits = limits
        self._counters = counters
        self._changed = asyncio.Event()

    def enter(self, messages: Sequence[Message]) -> None:
        """Never waits: only the source does, or a step's output could deadlock the flow."""
        self._counters.messages_in_flight += len(messages)
        self._counters.bytes_in_flight += _weight(messages)

    def leave(self, messages: Sequence[Message]) -> None:
        """These were replaced by others, or given up. Nothing is acknowledged."""
        self._counters.messages_in_flight -= len(messages)
        self._counters.bytes_in_flight -= _weight(messages)
        self._changed.set()

    def written(self, messages: Sequence[Message]) -> None:
        receipts = []
        for message in messages:
            if siblings := message.siblings:
                siblings.unwritten -= 1
                if siblings.unwritten:
                    continue
            receipts.append(message.receipt)
        try:
            self._source.ack(receipts)
            self._counters.acknowledged += len(receipts)
        except Exception as error:
            self._stop(f"The source failed to acknowledge: {describe_safely(error)}")
        self.leave(messages)

    def has_room(self) -> bool:
        now, most = self._counters, self._limits
        return now.messages_in_flight < most.max_in_flight_messages and now.bytes_in_flight < most.max_in_flight_bytes

    async def room(self) -> None:
        while not self.has_room():
            await self._change()

    async def empty(self) -> None:
        while self._counters.messages_in_flight:
            await self._change()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()


def _weight(messages: Sequence[Message]) -> int:
    return sum([len(message.data) + len(message.original or b"") for message in messages])
