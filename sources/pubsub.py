import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterable
from functools import partial
from itertools import cycle, islice

from snowbridge_py.connectors.errors import ServiceError, back_off
from snowbridge_py.connectors.progress.leases import LeasedSource
from snowbridge_py.connectors.pubsub import (
    CALL_OPTIONS,
    PubSubSettings,
    explained,
    open_channels,
    report_permission,
    require_permission,
)
from snowbridge_py.plugin import AccessReport, ConfigError, option

# isort: split
# These imports must follow that of connectors.pubsub, which quietens gRPC.
from google.api_core.exceptions import GoogleAPICallError
from google.pubsub_v1 import StreamingPullRequest, StreamingPullResponse, SubscriberAsyncClient
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcAsyncIOTransport

_PERMISSION = "pubsub.subscriptions.consume"
_DEFAULT_MESSAGES, _MOST_MESSAGES = 1000, 100_000
_DEFAULT_BYTES, _MOST_BYTES = 10**9, 2**62
_DEFAULT_LEASE_SECONDS, _SHORTEST_LEASE_SECONDS = 60, 10
_RESPONSE_BYTES = 10**7
_HEARTBEAT_SECONDS = 30  # The service closes a stream that is silent for a minute.
# A stream that stayed open this long was accepted. In an outage, a stream fails at the latest when it has connected.
_ACCEPTED_AFTER_SECONDS = 1


class PubSubSourceSettings(PubSubSettings):
    subscription_id: str = option("The subscription's short name.")
    max_outstanding_messages: int = option(
        "Most messages held. 0 is 1,000, and 100,000 before an archive; below 0 is 100,000.", default=0
    )
    max_outstanding_bytes: int = option(
        "Most bytes held. 0 is the default; below 0 is no limit.", default=_DEFAULT_BYTES
    )
    min_extension_period_seconds: int = option(
        "The length of a lease, which is at least 10 s. 0 is 60 s.", default=0, minimum=0, maximum=600
    )
    streaming_pull_goroutines: int = option("Streaming pulls open at once; 0 is 1.", default=1, minimum=0, maximum=1000)
    grpc_connection_pool_size: int = option(
        "Connections that the pulls share; 0 is one for every 50.", default=0, minimum=0, maximum=1000
    )

    def check(self) -> Iterable[ConfigError]:
        return self.check_names("subscription_id")


def _limit(written: int, default: int, most: int) -> int:
    return most if written < 0 else written or default


class PubSubSource(LeasedSource[PubSubSourceSettings]):
    """Pulls from a subscription, and acknowledges each message once it is written."""

    settings_class = PubSubSourceSettings
    is_divisible = True
    handles_per_call = 1000  # Google's client sends as many, since a request may have 512 KB.
    renews_on_receipt = True

    async def check_access(self, report: AccessReport) -> None:
        await report_permission(self._connect(1), _PERMISSION, report)
        await self._channels[0].close()

    async def _connect(self, channels: int) -> bool:
        self._path = f"projects/{self.settings.project_id}/subscriptions/{self.settings.subscription_id}"
        self._name = f"the Pub/Sub subscription {self._path}"
        self._channels = await open_channels(self._name, channels)
        self._clients = [
            SubscriberAsyncClient(transport=SubscriberGrpcAsyncIOTransport(channel=c)) for c in self._channels
        ]
        self._client = self._clients[0]
        get = partial(self._client.get_subscription, subscription=self._path)
        return await require_permission(self._client, get, self._path, self._name, _PERMISSION)

    async def open(self) -> None:
        settings = self.settings
        usual = _MOST_MESSAGES if self.acknowledges_late else _DEFAULT_MESSAGES
        self.most_messages = _limit(settings.max_outstanding_messages, usual, _MOST_MESSAGES)
        self.most_bytes = _limit(settings.max_outstanding_bytes, _DEFAULT_BYTES, _MOST_BYTES)
        pulls = min(settings.streaming_pull_goroutines or 1, self.most_messages)
        await self._connect(settings.grpc_connection_pool_size or pulls // 50 + 1)
        lease_seconds = max(settings.min_extension_period_seconds or _DEFAULT_LEASE_SECONDS, _SHORTEST_LEASE_SECONDS)
        # The service applies the limits to each stream.
        self._opening = partial(
            StreamingPullRequest,
            subscription=self._path,
            stream_ack_deadline_seconds=lease_seconds,
            max_outstanding_messages=self.most_messages // pulls,
            max_outstanding_bytes=max(self.most_bytes // pulls, 1),
        )
        self.start_leasing(lease_seconds, map(self._pull, islice(cycle(self._clients), pulls)))

    async def stop(self) -> None:
        for receiver in self.receivers:  # A stream never ends of itself.
            receiver.cancel()
        await super().stop()

    async def close(self) -> None:
        await super().close()
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def set_lease(self, handles: list[str], seconds: int) -> list[str]:
        request = {"subscription": self._path, "ack_ids": handles, "ack_deadline_seconds": seconds}
        return list(await self._refusals(self._client.modify_ack_deadline(request, **CALL_OPTIONS), handles))

    async def delete(self, handles: list[str]) -> list[str]:
        request = {"subscription": self._path, "ack_ids": handles}
        try:
            refusals = await self._refusals(self._client.acknowledge(request, **CALL_OPTIONS), handles)
        except ServiceError as error:
            if error.code != "INVALID_ARGUMENT":  # This code means a lapsed lease that the service did not name.
                raise
            refusals = dict.fromkeys(handles, error.code)
        lapsed = {handle for handle, reason in refusals.items() if not reason.startswith("TRANSIENT_")}
        if lapsed:
            self.warnings.warn("A lease had lapsed, so its Pub/Sub message may come again")
        # A call that failed confirms nothing, even for the handles that it does not name.
        return [handle for handle in handles if handle not in lapsed] if refusals else []

    async def _refusals(self, call: Awaitable[None], handles: list[str]) -> dict[str, str]:
        """An exactly-once subscription fails the whole call, and gives a reason for each handle at fault."""
        with explained(self._name):
            try:
                await call
            except GoogleAPICallError as error:
                reasons = error.metadata or {}
                if refusals := {handle: reasons[handle] for handle in handles if handle in reasons}:
                    return refusals
                raise
        return {}

    def _has_room(self) -> bool:
        return len(self.held) < self.most_messages and self.held_bytes < self.most_bytes

    def _is_flooded(self) -> bool:
        """An emulator may ignore the limits."""
        return len(self.held) > 2 * self.most_messages or self.held_bytes > 2 * (self.most_bytes + _RESPONSE_BYTES)

    async def _pull(self, client: SubscriberAsyncClient) -> None:
        opening = self._opening(client_id=str(uuid.uuid4()))
        failures = 0
        while True:
            await self.background.until(self._has_room)  # A new stream gets a whole new allowance.
            connected_at = float("inf")
            try:
                with explained(self._name):
                    stream = await client.streaming_pull(_requests(opening), retry=None, timeout=None)
                    connected_at = time.monotonic()
                    try:
                        # The stream is never paused, since nobody renews the leases of an unread response.
                        async for response in stream:
                            failures = 0
                            self.hold(
                                (m.ack_id, m.message.data, m.message.publish_time.ToNanoseconds())
                                for m in StreamingPullResponse.pb(response).received_messages
                            )
                            if self._is_flooded():
                                break
                        else:
                            raise ServiceError(f"{self._name} closed the stream", "OK", may_pass=True)
                    finally:
                        stream.cancel()  # type: ignore[attr-defined]
            except ServiceError as error:
                if error.code in ("OK", "UNAVAILABLE") and time.monotonic() - connected_at > _ACCEPTED_AFTER_SECONDS:
                    failures = 0  # The service routinely ends healthy streams in this way.
                else:
                    failures += 1
                    await back_off(error, failures)


async def _requests(opening: StreamingPullRequest) -> AsyncIterator[StreamingPullRequest]:
    yield opening
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        yield StreamingPullRequest()
