"""The base of the sources that are queues, where a message is ours only while we keep renewing its lease."""

import asyncio
import contextlib
import time
from abc import abstractmethod
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from snowbridge_py.connectors.background import Background
from snowbridge_py.connectors.errors import ServiceError, back_off
from snowbridge_py.plugin import Batch, FatalError, Message, SettingsT, Source, Surroundings
from snowbridge_py.support.logs import RareWarnings

_CALLS_AT_ONCE = 16
_LAST_DELETES_SECONDS = 2.5
_HAND_BACK_SECONDS = 1
_LAST_RENEWALS_SECONDS = 1
_LAST_RECEIVES_SECONDS = 3


@dataclass(eq=False, slots=True)
class Lease:
    handle: str
    size: int
    renew_at: float
    acknowledged: bool = False


class LeasedSource(Source[SettingsT]):
    """A lease is renewed from the moment of receipt until the service has confirmed its deletion."""

    handles_per_call: ClassVar[int]
    # A source sets these caps on what it holds before it calls `start_leasing`.
    most_messages: int
    most_bytes: int
    # A service that pushes messages needs a renewal on receipt, because their leases run down in buffers on the way.
    renews_on_receipt: ClassVar[bool] = False

    def __init__(self, settings: SettingsT, acknowledges_late: bool) -> None:
        super().__init__(settings)
        self.acknowledges_late = acknowledges_late

    @classmethod
    def arguments(cls, settings: SettingsT, surroundings: Surroundings) -> tuple[Any, ...]:
        return (surroundings.acknowledges_late,)

    @abstractmethod
    async def set_lease(self, handles: list[str], seconds: int) -> list[str]:
        """Makes one call, and returns the refused handles. 0 seconds hands the messages back. Raises ServiceError."""

    @abstractmethod
    async def delete(self, handles: list[str]) -> list[str]:
        """Makes one call, and returns the handles that are worth another attempt. Raises ServiceError."""

    def start_leasing(self, lease_seconds: int, receivers: Iterable[Coroutine[Any, Any, None]]) -> None:
        """Each receiver calls `hold` until `stopping` is set."""
        self.background = Background()
        self.warnings = RareWarnings()
        self.stopping = False
        self.held: set[Lease] = set()
        self.held_bytes = 0
        self._lease_seconds = lease_seconds
        self._unread: list[Message] = []
        self._acknowledged: list[Lease] = []
        self._undeleted = 0
        self._lease_calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._renewals: set[asyncio.Task[None]] = set()
        self.receivers = [self.background.start(receiver) for receiver in receivers]
        self.background.start(self._renew())
        for _ in range(_CALLS_AT_ONCE):
            self.background.start(self._delete_acknowledged())

    @property
    def awaits_acknowledgements(self) -> bool:
        """Unwritten messages that nearly fill a cap count as filling it, since a service may stop a little short."""
        waiting = len(self.held) - self._undeleted
        return waiting >= 0.9 * self.most_messages or (not self._undeleted and self.held_bytes >= 0.9 * self.most_bytes)

    def hold(self, received: Iterable[tuple[str, bytes, int]]) -> None:
        """Takes messages, each as its handle, its data, and its time of creation or 0."""
        now, renew_at = time.time_ns(), self._next_renewal()
        leases = []
        for handle, data, created_ns in received:
            lease = Lease(handle, len(data), renew_at)
            leases.append(lease)
            self.held_bytes += len(data)
            self._unread.append(Message(data, now, created_ns or now, lease))
        self.held.update(leases)
        if leases and self.renews_on_receipt:
            self._start_renewal(leases)
        self.background.notify()

    async def read(self) -> Batch:
        await self.background.until_or_raise(lambda: self._unread)
        batch, self._unread = Batch(self._unread), []
        return batch

    async def stop(self) -> None:
        self.stopping = True
        self.background.notify()
        # What a cancelled receive was about to get stays hidden until its lease lapses.
        await asyncio.wait(self.receivers, timeout=_LAST_RECEIVES_SECONDS)
        for receiver in self.receivers:
            receiver.cancel()
        unread, self._unread = [message.receipt for message in self._unread], []
        self._let_go(unread)
        if unread and self._renewals:  # A renewal that arrived after the hand-back would hide the messages again.
            await asyncio.wait(self._renewals, timeout=_LAST_RENEWALS_SECONDS)
        await self._hand_back(unread)

    def ack(self, receipts: list[Lease]) -> None:
        for lease in receipts:
            lease.acknowledged = True
        self._acknowledged += receipts
        self._undeleted += len(receipts)
        self.background.notify()

    async def close(self) -> None:
        self.stopping = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_DELETES_SECONDS):
                await self.background.until(lambda: not self._undeleted)
        await self.background.cancel()
        await self._hand_back(list(self.held))
        if self._undeleted:
            cause = f": {self.background.error}" if isinstance(self.background.error, FatalError) else ""
            raise FatalError(f"cannot acknowledge {self._undeleted} messages, so they will be read again{cause}")

    def _next_renewal(self) -> float:
        return time.monotonic() + self._lease_seconds / 3

    def _let_go(self, leases: list[Lease]) -> None:
        self.held.difference_update(leases)
        self.held_bytes -= sum([lease.size for lease in leases])
        self.background.notify()

    async def _hand_back(self, leases: list[Lease]) -> None:
        """Handing back only spares the next reader a wait, so it may time out."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HAND_BACK_SECONDS):
                await self._set_leases(leases, 0)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._lease_seconds / 10)
            now, renew_at = time.monotonic(), self._next_renewal()
            if due := [lease for lease in self.held if lease.renew_at <= now]:
                for lease in due:
                    lease.renew_at = renew_at
                self._start_renewal(due)

    def _start_renewal(self, leases: list[Lease]) -> None:
        """Nobody awaits the renewal, because one stalled call must not let the other leases lapse."""
        task = self.background.start(self._set_leases(leases, self._lease_seconds))
        self._renewals.add(task)
        task.add_done_callback(self._renewals.discard)

    async def _set_leases(self, leases: list[Lease], seconds: int) -> None:
        async def call(part: list[Lease]) -> None:
            try:
                async with asyncio.timeout(self._lease_seconds / 3), self._lease_calls:
                    handles = [lease.handle for lease in part if not seconds or lease in self.held]
                    refused = set(await self.set_lease(handles, seconds) if handles else ())
                # A message that was acknowledged during the call may be gone already.
                failed = [lease for lease in part if lease.handle in refused and not lease.acknowledged]
                cause = "it was refused"
            except (ServiceError, TimeoutError) as error:
                cause, failed = str(error) or "the call took too long", part
            for lease in failed:
                lease.renew_at = 0
            if failed:
                self.warnings.warn(f"A lease was not changed, so a message may come twice: {cause}")

        step = self.handles_per_call
        await asyncio.gather(*(call(leases[at : at + step]) for at in range(0, len(leases), step)))

    async def _delete_acknowledged(self) -> None:
        while True:
            await self.background.until(lambda: self._acknowledged)
            leases = self._acknowledged[: self.handles_per_call]
            del self._acknowledged[: self.handles_per_call]
            handles, attempt = [lease.handle for lease in leases], 0
            while handles:
                attempt += 1
                try:
                    if handles := await self.delete(handles):
                        raise ServiceError("some acknowledgements failed", "", may_pass=True)
                except ServiceError as error:
                    await back_off(error, attempt)
            self._undeleted -= len(leases)
            self._let_go(leases)
