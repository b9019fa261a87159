"""A lock in a bucket: an object that its holder keeps rewriting, and that another run may take once it is old.

No two machines compare their clocks. A lease's age is measured by the bucket's clock alone, and the holder measures
only how long ago it renewed.
"""

import contextlib
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import msgspec

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ServiceError, persist_blocking
from snowbridge_py.connectors.object_stores.store import LOCK_LOST, LOCKED
from snowbridge_py.support.versioned import NewerFormatError, Versioned, decode_versioned

FORMAT_VERSION = 1
LEASE_SECONDS = 120.0
_RENEWALS_IN_A_LEASE = 8
# The holder starts no step in the second half of a lease, which leaves time for a request that is under way.
_TRUSTED_PART = 0.5

# S3 and Azure compare the `e_tag` of a revision, and GCS compares its `version`.
Revision = dict[str, str]


class Found(NamedTuple):
    data: bytes
    revision: Revision
    modified: float


class Slot(Protocol):
    """The object that holds a lease. Its methods raise ServiceError."""

    name: str

    def read(self) -> Found | None: ...

    def swap(self, expected: Revision | None, data: bytes) -> Revision | None:
        """Writes only over the expected revision, or with None only a new object. Returns None if it did not write."""

    def now(self) -> float:
        """Returns the time by the clock that gives `Found.modified`."""


class _Record(Versioned):
    holder: str
    token: str
    seconds: float  # A lease that was given back has 0.
    serial: int  # An ETag is a hash of the content, so each write must differ.


@contextlib.contextmanager
def leased(slot: Slot, seconds: float) -> Iterator[Callable[[], None]]:
    lease, is_over = _HeldLock(slot, seconds), threading.Event()
    persist_blocking(lease.take, ATTEMPTS_AT_START)
    renewing = threading.Thread(target=lease.keep_until, args=[is_over], daemon=True)
    renewing.start()
    try:
        yield lease.check
    finally:
        is_over.set()
        renewing.join(seconds)  # After this time the lease has run out anyway.


class _HeldLock:
    def __init__(self, slot: Slot, seconds: float) -> None:
        self._slot, self._seconds = slot, seconds
        self._token, self._serial = uuid.uuid4().hex, 0
        self._revision: Revision | None = None
        self._renewed_at = (-math.inf, -math.inf)
        self._is_lost = False

    def take(self) -> None:
        if found := self._slot.read():
            self._refuse_if_held(found)
        self._revision = found.revision if found else None
        if not self._write(self._seconds):
            raise ServiceError(f"another run has just taken the lock {self._slot.name}", LOCKED)
        if self._slot.swap(None, self._next_record(0)):
            raise ServiceError(f"the lock {self._slot.name} cannot work: its store ignores conditional writes", "")

    def keep_until(self, is_over: threading.Event) -> None:
        while not self._is_lost and not is_over.wait(self._seconds / _RENEWALS_IN_A_LEASE):
            with contextlib.suppress(ServiceError):  # `check` reports an outage that lasts.
                self._is_lost = not self._write(self._seconds)
        if not self._is_lost:
            self._is_lost = True
            with contextlib.suppress(ServiceError):
                self._write(0)  # A deletion has no condition, so it could remove the next holder's lease.

    def check(self) -> None:
        # The monotonic clock stands still while a machine sleeps, and the other clock can be set back.
        age = max(now - then for now, then in zip(_clocks(), self._renewed_at, strict=True))
        if self._is_lost or age > self._seconds * _TRUSTED_PART:
            raise ServiceError(f"the lock {self._slot.name} was not renewed, so another run may hold it", LOCK_LOST)

    def _refuse_if_held(self, found: Found) -> None:
        record = self._decoded(found)
        if record.token == self._token or not record.seconds:
            return
        if (left := found.modified + record.seconds - self._slot.now()) > 0:
            advice = f"if that run has died, the lock is free in {math.ceil(left)} s"
            raise ServiceError(f"another run ({record.holder}) holds the lock {self._slot.name}; {advice}", LOCKED)

    def _write(self, seconds: float) -> bool:
        """Returns False if the lease is another run's."""
        started = _clocks()
        revision = self._slot.swap(self._revision, self._next_record(seconds))
        # A write of ours may have arrived though its answer did not.
        if not revision and (found := self._slot.read()) and self._token.encode() in found.data:
            revision = self._slot.swap(found.revision, self._next_record(seconds))
        if revision:
            self._revision, self._renewed_at = revision, started
        return bool(revision)

    def _next_record(self, seconds: float) -> bytes:
        self._serial += 1
        holder = f"process {os.getpid()} on {socket.gethostname()}"
        return msgspec.json.encode(_Record(FORMAT_VERSION, holder, self._token, seconds, self._serial))

    def _decoded(self, found: Found) -> _Record:
        name = self._slot.name
        try:
            return decode_versioned(found.data, _Record, FORMAT_VERSION)
        except NewerFormatError as newer:
            raise ServiceError(f"the lock {name} {newer}", "") from None
        except ValueError:
            raise ServiceError(f"the lock {name} is damaged; delete it when no other run is at work", "") from None


def _clocks() -> tuple[float, float]:
    return time.monotonic(), time.time()
