from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.packing_settings import StreamTargetSettings
from snowbridge_py.connectors.pubsub import (
    CALL_OPTIONS,
    PubSubSettings,
    explained,
    open_channels,
    report_permission,
    require_permission,
)
from snowbridge_py.connectors.service_requests import RequestEntry, send_in_requests
from snowbridge_py.plugin import (
    ACCEPTED,
    MIB,
    AccessReport,
    ConfigError,
    Failure,
    Limits,
    Message,
    Oversized,
    Refused,
    Target,
    WriteOutcome,
    option,
)

# isort: split
# These imports must follow `connectors.pubsub`, which quietens gRPC.
from google.pubsub_v1 import PublisherAsyncClient, PublishRequest, PubsubMessage
from google.pubsub_v1.services.publisher.transports import PublisherGrpcAsyncIOTransport

# Of the 10,000,000 bytes of an encoded request, the topic's path may take 600.
_REQUEST_BYTES = 9_999_400
_PERMISSION = "pubsub.topics.publish"
_FRAMING_BYTES = 5  # a field's tag and length
# The bare protobuf classes, which are several times faster than their wrappers.
_Message, _Request = PubsubMessage.pb(), PublishRequest.pb()


class PubSubTargetSettings(StreamTargetSettings, PubSubSettings):
    default_limits = Limits(max_batch_messages=100, max_batch_bytes=10 * MIB, max_message_bytes=10 * MIB)
    service_limits = Limits(
        max_batch_messages=1000, max_batch_bytes=_REQUEST_BYTES, max_message_bytes=_REQUEST_BYTES - 2 * _FRAMING_BYTES
    )

    topic_name: str = option("The topic's short name.")
    credentials_path: str = option("A service-account key file, in place of the application defaults.", default="")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        yield from self.check_names("topic_name")


class PubSubTarget(Target[PubSubTargetSettings]):
    """Publishes each message with its attributes. The data must not be empty."""

    settings_class = PubSubTargetSettings
    is_stream = True

    async def check_access(self, report: AccessReport) -> None:
        await report_permission(self._connect(), _PERMISSION, report)
        await self.close()

    async def open(self) -> None:
        await self._connect()

    async def _connect(self) -> bool:
        self._path = f"projects/{self.settings.project_id}/topics/{self.settings.topic_name}"
        self._name = f"the Pub/Sub topic {self._path}"
        (self._channel,) = await open_channels(self._name, credentials_path=self.settings.credentials_path)
        self._client = PublisherAsyncClient(transport=PublisherGrpcAsyncIOTransport(channel=self._channel))
        get = partial(self._client.get_topic, topic=self._path)
        return await require_permission(self._client, get, self._path, self._name, _PERMISSION)

    async def close(self) -> None:
        await self._channel.close()

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        return await send_in_requests(list(map(_prepare, messages)), _REQUEST_BYTES, self._publish)

    async def _publish(self, messages: list[Any]) -> list[WriteOutcome]:
        request = PublishRequest.wrap(_Request(topic=self._path, messages=messages))
        try:
            with explained(self._name):
                answer = await self._client.publish(request, **CALL_OPTIONS)
        except ServiceError as error:
            if error.code == "INVALID_ARGUMENT":  # an attribute, or the topic's schema
                return [Refused(error.as_failure())] * len(messages)
            raise
        if len(answer.message_ids) != len(messages):
            raise ServiceError(f"{self._name} did not answer for every message", "")
        return [ACCEPTED] * len(messages)


def _prepare(message: Message) -> RequestEntry[Any] | Failure | Oversized:
    if not message.data:
        return Failure.at_target("Pub/Sub takes no empty message", code="INVALID_ARGUMENT")
    encoded = _Message(data=message.data, attributes=message.attributes)
    if (size := encoded.ByteSize() + _FRAMING_BYTES) > _REQUEST_BYTES:
        return Oversized(_REQUEST_BYTES, size, "Pub/Sub counts attributes too")
    return RequestEntry(encoded, size)
