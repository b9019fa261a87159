"""One shard's row in the checkpoints table: its owner's lease, and how far it is written."""

import math
import time
from datetime import UTC, datetime

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.progress.by_route import RouteProgress
from snowbridge_py.connectors.progress.notes import Note, read_note, write_note
from snowbridge_py.connectors.progress.positions import Positions
from snowbridge_py.support.logs import log

from .group import ago
from .stream import Start
from .tables import Condition, ConditionFailedError, Table, Value, stamp

_LATEST = "LATEST"  # An operator may write this word in place of a sequence number.
# Snowbridge lacks this attribute, without which a restart before the first commit would skip to a newer "latest".
_LATEST_SINCE = "LatestSince"
# Another program may leave our note in the row when it moves the position.
_NOTE = "RouteProgress"
# DynamoDB bills a write by the kilobyte.
_MOST_NOTE_BYTES = 3500


class ShardCheckpoint:
    """After `claim`, a write raises ConditionFailedError if another replica has taken the shard."""

    def __init__(self, table: Table, shard_id: str, client_id: str, lease_seconds: int) -> None:
        self.owned = self.finished = False
        self.start: Start = None
        self._table, self._shard_id, self._client_id, self._lease_seconds = table, shard_id, client_id, lease_seconds
        self._position: str | None = None
        self._written_at = 0.0
        self._note = ""  # The note is remembered as the row has it, so that an unchanged note is not written.
        self._takes_notes = True

    def noted_progress(self) -> RouteProgress:
        """Returns the progress in the row's note, which `claim` must have read."""
        return RouteProgress(read_note(self._anchor(None), self._note).finished)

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
        self._written_at, self._note = time.monotonic(), row.get(_NOTE, "")
        if self.start == _LATEST:
            since = row.get(_LATEST_SINCE) or row["LastUpdate"]
            await self._write(None, {_LATEST_SINCE: since})
            self.start = datetime.fromtimestamp(since / 10**9, UTC)
        return True

    async def commit(self, positions: Positions) -> None:
        """Writes only if there is progress or the lease needs renewing."""
        position, note = self._position_and_note(positions)
        is_due = time.monotonic() - self._written_at > self._lease_seconds / 3
        if position != self._position or note != self._note or is_due:
            await self._write_with_note(position, note, {})

    async def release(self, positions: Positions, *, finished: bool) -> None:
        changes = {"OwnerID": None, "OwnerName": None, **(stamp("Finished") if finished else {})}
        await self._write_with_note(*self._position_and_note(positions), changes)
        self.owned = False
        self.finished |= finished

    def _anchor(self, position: str | None) -> str:
        return f"{self._shard_id} {position or self.start}"

    def _position_and_note(self, positions: Positions) -> tuple[str | None, str]:
        position = self._position if positions.resume_after is None else str(positions.resume_after)
        if not self._takes_notes:
            return position, self._note
        last_written = position or self.start
        first = int(last_written) + 1 if isinstance(last_written, str) and last_written.isdecimal() else 0
        note = Note(positions.progress.spans_from(first))
        return position, write_note(self._anchor(position), note, _MOST_NOTE_BYTES)

    async def _write_with_note(self, position: str | None, note: str, changes: dict[str, Value | None]) -> None:
        if note != self._note:
            try:
                await self._write(position, changes | {_NOTE: note or None})
                self._note = note
                return
            except ServiceError as error:  # An IAM policy may list the attributes that can be written.
                log.warning(f"The checkpoint is stored without {_NOTE}, so a restart may repeat more records: {error}")
                self._takes_notes = False
        await self._write(position, changes)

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
