"""One shard, for as long as one claim lasts: reading it, and committing what was written."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from snowbridge_py.connectors.aws.services import MISSING
from snowbridge_py.connectors.background import Background
from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.progress.positions import Positions
from snowbridge_py.plugin import Message
from snowbridge_py.support.logs import log

from .checkpoint import ShardCheckpoint
from .settings import KinesisSourceSettings
from .stream import KinesisRecord, Start, Stream
from .tables import ConditionFailedError, Table

_COMMIT_SECONDS = 1
_LOOK_AGAIN_SECONDS = 1


@dataclass(frozen=True)
class Shared:
    """What the shards of one source have in common."""

    settings: KinesisSourceSettings
    client_id: str
    stream: Stream
    checkpoints: Table
    background: Background
    turn_to_fetch: contextlib.AbstractAsyncContextManager[object]
    # `offer` returns once the engine has taken the records. The records of a cancelled offer are never handed out.
    offer: Callable[["Shard", list[KinesisRecord]], Awaitable[None]]
    # `take_progress` tells every shard what its routes have finished.
    take_progress: Callable[[], None]


class Shard:
    """Acknowledgements that come after the claim has ended reach a shard that nobody commits."""

    def __init__(self, shard_id: str, shared: Shared) -> None:
        self.id = shard_id
        self._shared = shared
        self._lease_seconds = 5 * shared.settings.shard_check_freq_seconds
        self._pause_seconds = shared.settings.read_throttle_delay_ms / 1000
        self.checkpoint = ShardCheckpoint(shared.checkpoints, shard_id, shared.client_id, self._lease_seconds)
        self._positions = Positions()
        self._reading: asyncio.Task[None] | None = None
        self._stopped = self._at_end = False
        self._release_by = float("inf")
        self.task = shared.background.start(self._own())

    @property
    def awaits_acknowledgements(self) -> bool:
        return (self._at_end or self._stopped) and not (self._positions.all_finished or self.task.done())

    def hand_out(self, records: list[KinesisRecord]) -> list[Message]:
        now, preserve_key, messages = time.time_ns(), self._shared.settings.preserve_key, []
        for record in records:
            receipt = self._positions, self._positions.hand_out(position := int(record.sequence_number)), position
            created_ns = round(record.approximate_arrival_timestamp * 1000) * 10**6 or now
            key = record.partition_key if preserve_key else None
            messages.append(Message(record.data, now, created_ns, receipt, key=key))
        return messages

    def stop_reading(self) -> None:
        self._stopped = True
        if self._reading:
            self._reading.cancel()

    def hand_over(self) -> None:
        """Release the shard when what is in flight is written, or after half a lease."""
        self.stop_reading()
        self._release_by = min(self._release_by, time.monotonic() + self._lease_seconds / 2)

    async def release(self) -> None:
        if self.checkpoint.owned:
            with contextlib.suppress(ConditionFailedError):
                finished = self._at_end and self._positions.all_finished
                self._shared.take_progress()
                await self.checkpoint.release(self._positions, finished=finished)

    async def _own(self) -> None:
        try:
            while not self._stopped and not await self.checkpoint.claim():  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            self._positions.progress = self.checkpoint.noted_progress()
            if not (self._stopped or self.checkpoint.finished):
                log.info("Kinesis shard claimed", extra={"fields": {"shard": self.id}})
                self._reading = self._shared.background.start(self._read())
                while not self._is_done():
                    await asyncio.sleep(_COMMIT_SECONDS)
                    self._shared.take_progress()
                    await self.checkpoint.commit(self._positions)
                    self._shared.background.notify()
            await self.release()
        except ConditionFailedError:
            log.warning("Another replica has taken a Kinesis shard", extra={"fields": {"shard": self.id}})
        finally:
            self.stop_reading()

    def _is_done(self) -> bool:
        drained = (self._at_end or self._stopped) and self._positions.all_finished
        return drained or time.monotonic() > self._release_by

    async def _read(self) -> None:
        shared = self._shared
        await self._wait_for_parents()
        configured = shared.settings.start_timestamp
        start: Start = self.checkpoint.start or (configured.time if configured else None)
        while not self._at_end:
            try:
                iterator = await shared.stream.iterator(self.id, start)
                while iterator:
                    await shared.background.until(lambda: not self.checkpoint.lapsed)
                    async with shared.turn_to_fetch:
                        next_read = time.monotonic() + self._pause_seconds
                        page = await shared.stream.page(iterator, shared.settings.get_records_limit)
                        if page.records:
                            await shared.offer(self, page.records)
                            start = page.records[-1].sequence_number
                    iterator = page.next_shard_iterator
                    del page  # A page can hold 10 MiB, which must not stay in memory during the pause.
                    await asyncio.sleep(next_read - time.monotonic() if iterator else 0)
                self._at_end = True
            except ServiceError as error:
                if error.code in MISSING and self.id not in await shared.stream.parents_by_shard():
                    log.warning("A Kinesis shard expired before its end was read", extra={"fields": {"shard": self.id}})
                    self._at_end = True
                elif error.code != "ExpiredIteratorException":  # An iterator expires while the target is down.
                    raise

    async def _wait_for_parents(self) -> None:
        """The parents come first, because they hold a key's older records."""
        shared = self._shared
        while True:
            shards = await shared.stream.parents_by_shard()
            parents = [parent for parent in shards.get(self.id, []) if parent in shards]
            # The list is read again only now and then, for a parent that expires unfinished.
            for _ in range(shared.settings.leader_action_freq_seconds):
                parents = [parent for parent in parents if "Finished" not in await shared.checkpoints.get(parent)]
                if not parents:
                    return
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
