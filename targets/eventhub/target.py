import asyncio
import contextlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from functools import partial

from azure.eventhub import EventData
from azure.eventhub.aio import EventHubProducerClient
from azure.eventhub.exceptions import AuthenticationError, EventHubError

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ServiceError, persist
from snowbridge_py.connectors.packing_settings import StreamTargetSettings
from snowbridge_py.connectors.service_requests import RequestEntry, send_in_requests, text_key
from snowbridge_py.plugin import (
    ACCEPTED,
    AccessReport,
    ConfigError,
    Failure,
    FatalError,
    Limits,
    Message,
    Oversized,
    Refused,
    Target,
    WriteOutcome,
    option,
)

from .credentials import client_maker

_KEY_CHARACTERS = 128
# Upper bounds, without the key, which both the batch and each event in it hold.
_BATCH_FRAMING_BYTES = _EVENT_FRAMING_BYTES = 80
_CLOSE_SECONDS = 1
_REFUSED = ("argument-error", "argument-out-of-range", "decode-error")
_PROBLEMS = {"not-found": "does not exist", "unauthorized-access": "denies access"}


class EventHubSettings(StreamTargetSettings):
    default_limits = Limits(max_batch_messages=500, max_batch_bytes=1_000_000, max_message_bytes=1_000_000)

    namespace: str = option("The namespace's short name. A connection string's `Endpoint` wins over it.")
    name: str = option("The event hub.")
    max_auto_retries: int = option("Retries inside the client, before `retry` applies; below 0 is no limit.", default=1)
    context_timeout_in_seconds: int = option(
        "Time in which a batch must make progress, those retries included.", default=20, minimum=1
    )
    set_eh_partition_key: bool = option("Send the partition key, if a step or the source set one.", default=True)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not re.fullmatch("[A-Za-z0-9-]+", self.namespace):
            yield ConfigError("namespace is a short name, without .servicebus.windows.net", "namespace")
        if not re.fullmatch(r"[\w./-]+", self.name, re.ASCII):
            yield ConfigError("name is the event hub's name, of letters, digits and _.-", "name")


class EventHubTarget(Target[EventHubSettings]):
    """Sends events over AMQP. Credentials come from the environment."""

    settings_class = EventHubSettings
    is_stream = True

    async def check_access(self, report: AccessReport) -> None:
        report.advice = "mend the namespace, the name, or the credentials in the environment"
        await self.open()
        await self.close()
        report.passed.append(f"{self._name} exists, and opens a link for sending")

    async def open(self) -> None:
        settings = self.settings
        self._name = f'the event hub "{settings.name}"'
        self._new_client = partial(
            client_maker(settings.namespace, settings.name, os.environ),
            retry_total=settings.max_auto_retries if settings.max_auto_retries >= 0 else sys.maxsize,
            retry_mode="fixed",
            retry_backoff_factor=0.1,
        )
        # A client sends one batch at a time, so each write takes its own.
        self._idle: list[EventHubProducerClient] = []
        self._link_bytes = await persist(self._ask_for_limit, ATTEMPTS_AT_START)  # it depends on the tier
        longest_key = 4 * _KEY_CHARACTERS if self.role == "failure target" else 0  # records are cut to fit
        fitting = self._link_bytes - _BATCH_FRAMING_BYTES - _EVENT_FRAMING_BYTES - 2 * longest_key
        self.limits = replace(self.limits, max_message_bytes=min(self.limits.max_message_bytes, fitting))

    async def close(self) -> None:
        await asyncio.gather(*map(_close, self._idle))

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        outcomes: dict[int, WriteOutcome] = {}
        by_key: defaultdict[str | None, list[int]] = defaultdict(list)
        for at, message in enumerate(messages):
            key = text_key(message, _KEY_CHARACTERS, self.role) if self.settings.set_eh_partition_key else None
            if isinstance(key, Failure):
                outcomes[at] = key
            else:
                by_key[key].append(at)
        deadline = self._deadline()
        for key, places in by_key.items():
            key_bytes = len((key or "").encode())
            room = self._link_bytes - _BATCH_FRAMING_BYTES - key_bytes
            prepared = [_prepare(messages[at].data, key_bytes, room) for at in places]
            sent = await send_in_requests(prepared, room, partial(self._send, key, deadline))
            outcomes.update(zip(places, sent, strict=True))
            if ACCEPTED in sent:  # hundreds of keys take their time on a healthy hub
                deadline = self._deadline()
        return [outcomes[at] for at in range(len(messages))]

    def _deadline(self) -> float:
        return asyncio.get_running_loop().time() + self.settings.context_timeout_in_seconds

    async def _ask_for_limit(self) -> int:
        async with self._client(self._deadline()) as client:
            await client.get_eventhub_properties()  # a link to a missing hub can seem to open
            return (await client.create_batch()).max_size_in_bytes

    async def _send(self, key: str | None, deadline: float, bodies: list[bytes]) -> list[WriteOutcome]:
        try:
            async with self._client(deadline) as client:
                batch = await client.create_batch(partition_key=key)
                for body in bodies:
                    batch.add(EventData(body))
                await client.send_batch(batch)
        except ServiceError as error:
            if error.code == "message-size-exceeded":
                note = "the event hub's own limit is lower"
                return [Refused(Oversized(self.limits.max_message_bytes, len(body), note)) for body in bodies]
            if error.code in _REFUSED:
                return [Refused(error.as_failure())] * len(bodies)
            if error.code == "transfer-limit-exceeded":
                raise FatalError(str(error)) from None
            raise
        return [ACCEPTED] * len(bodies)

    @contextlib.asynccontextmanager
    async def _client(self, deadline: float) -> AsyncIterator[EventHubProducerClient]:
        """Raises ServiceError. A client that failed is not used again: it may be in the middle of a frame."""
        if asyncio.get_running_loop().time() >= deadline:
            raise self._explain(TimeoutError())
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            async with asyncio.timeout_at(deadline):
                yield client
        except (EventHubError, OSError) as error:
            await _close(client)
            raise self._explain(error) from None
        self._idle.append(client)

    def _explain(self, error: Exception) -> ServiceError:
        code = (getattr(error, "error", None) or type(error).__name__).removeprefix("link:")
        problem = _PROBLEMS.get(code)
        if isinstance(error, AuthenticationError) or "Authentication failed" in str(error):
            problem = problem or "refuses the credentials, or does not exist"
        text = f"{self._name} {problem or 'cannot be written to'} ({code})"
        return ServiceError(text, code, str(error), may_pass=not problem)


def _prepare(data: bytes, key_bytes: int, room: int) -> RequestEntry[bytes] | Oversized:
    size = len(data) + key_bytes + _EVENT_FRAMING_BYTES
    return (
        RequestEntry(data, size) if size <= room else Oversized(room, size, "Event Hubs counts the partition key too")
    )


async def _close(client: EventHubProducerClient) -> None:
    with contextlib.suppress(Exception):  # nothing is owed on it
        await asyncio.wait_for(client.close(), _CLOSE_SECONDS)
