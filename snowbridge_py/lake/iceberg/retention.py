"""Which snapshots have expired, and which files go with them. These rules do no I/O."""

from collections.abc import Iterator, Mapping, Sequence

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRef, SnapshotRefType
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.utils.properties import property_as_bool

from snowbridge_py import PRODUCT
from snowbridge_py.plugin import FatalError

# These stand in the summaries of our snapshots.
WINDOW = f"{PRODUCT}.window"
COMPACTION = f"{PRODUCT}.compaction"
ERASURE = f"{PRODUCT}.erasure"
DROPPED_MANIFESTS = f"{PRODUCT}.dropped-manifests"

MAX_AGE = "history.expire.max-snapshot-age-ms"
MIN_SNAPSHOTS = "history.expire.min-snapshots-to-keep"
MAX_SNAPSHOTS = f"{PRODUCT}.max-snapshots"
HOUR_MS = 3_600_000

_ICEBERGS_AGE_MS = 5 * 24 * HOUR_MS
_WORTH_EXPIRING = 50
# PyIceberg's removal of snapshots takes quadratic time.
MOST_EXPIRED_AT_ONCE = 2000


def may_delete(metadata: TableMetadata) -> bool:
    return property_as_bool(metadata.properties, "gc.enabled", True)


def mark(snapshot: Snapshot, name: str) -> str | None:
    return snapshot.summary[name] if snapshot.summary else None


def expired_snapshots(metadata: TableMetadata, now_ms: int, *, is_thorough: bool = False) -> list[Snapshot]:
    """The oldest come first. Unless it `is_thorough`, a few wait until there are more."""
    if not may_delete(metadata):
        return []
    in_order = sorted(metadata.snapshots, key=lambda one: one.timestamp_ms)
    cutoff = now_ms - _number(metadata, MAX_AGE, _ICEBERGS_AGE_MS)
    if 0 < (most := _number(metadata, MAX_SNAPSHOTS, 0)) < len(in_order):
        cutoff = max(cutoff, in_order[-most].timestamp_ms)
    cutoff = min(cutoff, now_ms - HOUR_MS)
    by_id, least = {one.snapshot_id: one for one in in_order}, _number(metadata, MIN_SNAPSHOTS, 1)
    kept = {key for ref in metadata.refs.values() for key in _kept_by(ref, by_id, now_ms, cutoff, least)}
    # Where the table states no age, other engines' snapshots are theirs to expire.
    expired = [
        one
        for one in in_order
        if one.timestamp_ms < cutoff
        and one.snapshot_id not in kept
        and (MAX_AGE in metadata.properties or any(mark(one, name) for name in (WINDOW, COMPACTION, ERASURE)))
    ]
    is_worth_it = len(expired) >= _WORTH_EXPIRING or any(one.timestamp_ms < cutoff - HOUR_MS for one in expired)
    return expired[:MOST_EXPIRED_AT_ONCE] if is_thorough or is_worth_it else []


def last_holders(snapshots: Sequence[Snapshot], expired: Sequence[Snapshot]) -> list[Snapshot]:
    """The expired snapshots that may have a manifest which none of their children has."""
    inherited = {one.parent_snapshot_id for one in snapshots if mark(one, WINDOW) and not mark(one, DROPPED_MANIFESTS)}
    return [one for one in expired if one.snapshot_id not in inherited]


def possible_sharers(kept: Sequence[Snapshot], expired: Sequence[Snapshot]) -> list[Snapshot]:
    """If any kept snapshot has a manifest of an expired one, then one of these has it.

    A manifest is handed down from parent to child. So it came from an older snapshot, or went to the first one kept.
    """
    ids, newest = {one.snapshot_id for one in kept}, max(map(_age_order, expired))
    return [one for one in kept if one.parent_snapshot_id not in ids or _age_order(one) <= newest]


def _age_order(snapshot: Snapshot) -> tuple[int, int]:
    return snapshot.sequence_number or 0, snapshot.timestamp_ms


def _kept_by(ref: SnapshotRef, by_id: Mapping[int, Snapshot], now_ms: int, cutoff: int, least: int) -> Iterator[int]:
    yield ref.snapshot_id
    if ref.max_snapshot_age_ms is not None:
        cutoff = now_ms - ref.max_snapshot_age_ms
    child, count = by_id.get(ref.snapshot_id), 1
    while ref.snapshot_ref_type == SnapshotRefType.BRANCH and child:
        if not (parent := by_id.get(child.parent_snapshot_id or -1)):
            return
        # A query that began before the child was made may still be reading the parent.
        may_be_in_use = child.timestamp_ms >= now_ms - HOUR_MS
        if count >= (ref.min_snapshots_to_keep or least) and parent.timestamp_ms < cutoff and not may_be_in_use:
            return
        yield parent.snapshot_id
        child, count = parent, count + 1


def _number(metadata: TableMetadata, name: str, default: int) -> int:
    try:
        return int(metadata.properties.get(name, default))
    except ValueError:
        raise FatalError(f"the Iceberg table's property {name} must be a whole number") from None
