"""One shard's row in the checkpoints table: its owner's lease, and how far it is written."""

import math
import time
from datetime import UTC, datetime

from .group import ago
from .stream import Start
from .tables import Condition, ConditionFailedError, Table, Value, stamp

_LATEST = "LATEST"  # an operator may write it in place of a sequence number
# Our one addition to the row. Without it, a restart before the first commit would skip to a newer "latest".
_LATEST_SINCE = "LatestSince"


class Checkpoint:
    """After `claim`, a write raises ConditionFailedError if another replica has taken the shard."""

    def __init__(self, table: Table, shard_id: str, client_id: str, lease_seconds: int) -> None:
        self.owned = self.finished = False
        self.start: Start = None
        self._table, self._shard_id, self._client_id, self._lease_seconds = table, shard_id, client_id, lease_seconds
        self._position: str | None = None
        self._written_at = 0.0

    @property
    def lapsed(self) -> bool:
        """Another replica may have the shard by now."""
        return time.monotonic() - self._written_at > self._lease_seconds

    async def claim(self) -> bool:
        """A live lease is never taken, even one under our own id."""
        # DynamoDB bills a write even when its condition fails, so a read comes first.
        row, expired = await self._table.get(self._shard_id), ago(self._lease_seconds)
        if "OwnerID" in row and row.get("LastUpdate", math.inf) > expired:
            return False
        free = Condition(
            "attribute_not_exists(OwnerID) OR attribute_type(OwnerID, :null) OR OwnerID = :none "
            "OR LastUpdate <= :expired",
            {"null": "NULL", "none": "", "expired": expired},
        )
        owner: dict[str, Value] = {"OwnerID": self._client_id, "OwnerName": self._client_id}
        try:
            row = await self._table.update(self._shard_id, owner | stamp(), free)
        except ConditionFailedError:
            return False
        self.owned, self.finished, self.start = True, "Finished" in row, row.get("SequenceNumber")
        self._written_at = time.monotonic()
        if self.start == _LATEST:
            since = row.get(_LATEST_SINCE) or row["LastUpdate"]
            await self._write(None, {_LATEST_SINCE: since})
            self.start = datetime.fromtimestamp(since / 10**9, UTC)
        return True

    async def commit(self, position: str | None) -> None:
        """Writes only if the position has moved or the lease needs renewing."""
        if position != self._position or time.monotonic() - self._written_at > self._lease_seconds / 3:
            await self._write(position, {})

    async def release(self, position: str | None, *, finished: bool = False) -> None:
        await self._write(position, {"OwnerID": None, "OwnerName": None, **(stamp("Finished") if finished else {})})
        self.owned = False
        self.finished |= finished

    async def _write(self, position: str | None, changes: dict[str, Value | None]) -> None:
        if position:
            changes = changes | {"SequenceNumber": position, _LATEST_SINCE: None}
        started = time.monotonic()
        try:
            ours = Condition("OwnerID = :id", {"id": self._client_id})
            await self._table.update(self._shard_id, changes | stamp(), ours)
        except ConditionFailedError:
            self.owned = False
            raise
        self._position, self._written_at = position, started
