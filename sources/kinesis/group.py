"""Which shards are this replica's, and the leader's upkeep of the list that all replicas divide."""

import asyncio
import contextlib
import time
import uuid

from snowbridge_py.support.share import share

from .settings import KinesisSourceSettings
from .stream import Stream
from .tables import Condition, ConditionFailedError, Tables, Value, stamp

_FORGET_CLIENTS_SECONDS = 48 * 3600


def ago(seconds: float) -> int:
    return time.time_ns() - int(seconds * 10**9)


class Replicas:
    def __init__(self, settings: KinesisSourceSettings, tables: Tables, stream: Stream) -> None:
        self.client_id = (settings.client_name or str(uuid.uuid4())) + (f"-{share.index}" if share.index else "")
        self.is_first = False
        self._settings, self._tables, self._stream = settings, tables, stream

    async def my_shards(self) -> list[str]:
        """Also shows the others that this replica is alive."""
        await self._tables.clients.put(self.client_id, {"Name": self.client_id, **stamp()})
        gone_before = ago(6 * self._settings.shard_check_freq_seconds)
        alive = {row["ID"] for row in await self._tables.clients.scan() if row.get("LastUpdate", 0) > gone_before}
        members = sorted(alive | {self.client_id})  # by code point, which is the order of UTF-8 bytes
        rank = members.index(self.client_id)
        self.is_first = rank == 0
        shards: list[str] = (await self._tables.metadata.get("ShardCache")).get("ShardIDs", [])
        if not shards:
            await self._publish(shards := sorted(await self._stream.parents_by_shard()))
        return shards[rank :: len(members)]

    async def lead(self) -> None:
        """Runs while this replica sorts first. No other steps in for it."""
        period = self._settings.leader_action_freq_seconds
        while True:
            vacant = Condition(
                "ID = :id OR attribute_not_exists(ID) OR attribute_type(ID, :null) OR LastUpdate <= :expired",
                {"id": self.client_id, "null": "NULL", "expired": ago(5 * period)},
            )
            with contextlib.suppress(ConditionFailedError):
                row: dict[str, Value] = {"ID": self.client_id, "Name": self.client_id, **stamp()}
                await self._tables.metadata.put("Leader", row, vacant)
                await self._keep_house(period)
            await asyncio.sleep(period)

    async def resign(self) -> None:
        with contextlib.suppress(ConditionFailedError):
            ours = Condition("ID = :id", {"id": self.client_id})
            await self._tables.metadata.update("Leader", {"ID": None, **stamp()}, ours)

    async def leave(self) -> None:
        await self._tables.clients.delete(self.client_id)
        await self.resign()

    async def _keep_house(self, period: int) -> None:
        cache = await self._tables.metadata.get("ShardCache")
        if cache.get("LastUpdate", 0) > ago(period):
            return
        finished = {row["Shard"] for row in await self._tables.checkpoints.scan() if "Finished" in row}
        shards = sorted((await self._stream.parents_by_shard()).keys() - finished)
        if shards and shards != cache.get("ShardIDs"):
            await self._publish(shards)
        long_ago = ago(_FORGET_CLIENTS_SECONDS)
        for row in await self._tables.clients.scan():
            if row.get("LastUpdate", long_ago) < long_ago:
                with contextlib.suppress(ConditionFailedError):
                    await self._tables.clients.delete(row["ID"], Condition("LastUpdate < :old", {"old": long_ago}))

    async def _publish(self, shards: list[str]) -> None:
        await self._tables.metadata.put("ShardCache", {"ShardIDs": shards, **stamp()})
