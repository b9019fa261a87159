import asyncio
import contextlib
import re
import threading
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from snowbridge_py.connectors.kafka.connection import KafkaConnection
from snowbridge_py.connectors.kafka.settings import KafkaSettings
from snowbridge_py.connectors.packing_settings import StreamTargetSettings
from snowbridge_py.connectors.random_ids import random_uuids
from snowbridge_py.plugin import (
    ACCEPTED,
    AccessReport,
    ConfigError,
    ConfigWarning,
    Failure,
    FatalError,
    Limits,
    Message,
    Messages,
    Oversized,
    Refused,
    Retry,
    Target,
    WriteOutcome,
    option,
)

# A record batch's header and one record's framing.
_FRAMING_BYTES = 100
_LIBRDKAFKA_MAX_BYTES = 1_000_000_000
# Event Hubs closes the connection on a request over 1,046,528 bytes. The rest is room for the request's own fields.
_EVENT_HUBS_RECORD_BYTES = 1_046_528 - 1024
_EVENT_HUBS_HOST = re.compile(r"\.servicebus\.(windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)\b", re.IGNORECASE)
# librdkafka counts this age in microseconds in 32 bits. Its default, three refreshes, can overflow.
_METADATA_AGE_MILLIS = 2_100_000
_CODECS = ("gzip", "snappy", "lz4", "zstd")
_HIGHEST_LEVELS = {"gzip": 9, "lz4": 12, "zstd": 12}
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_INVALID = (KafkaError.INVALID_RECORD, KafkaError.INVALID_TIMESTAMP)


class KafkaTargetSettings(StreamTargetSettings, KafkaSettings):
    default_limits = Limits(max_batch_messages=100)
    reserved_properties = ("acks", "request.required.acks", "delivery.report.only.error", "transactional.id")

    topic_name: str = option("The topic; the broker may create it.")
    max_retries: int = option("Retries inside the client, before `retry` applies.", default=5, minimum=0, maximum=10**9)
    producer_retry_backoff_millis: int = option(
        "The wait before the client's first retry.", default=100, minimum=1, maximum=300_000
    )
    metadata_refresh_frequency_millis: int = option(
        "How often to look for new partitions and brokers; 0 turns this off.",
        default=600_000,
        minimum=0,
        maximum=3_600_000,
    )
    compression_type: str = option("`gzip`, `snappy`, `lz4` or `zstd`. By default, nothing is compressed.", default="")
    compression_level: int | None = option(
        "Up to 9 for `gzip`, and 12 for `lz4` and `zstd`. By default, or with -1, the codec's own.",
        default=None,
        minimum=-1,
    )
    compress: bool = option('The older way to write `compression_type = "snappy"`.', default=False)
    wait_for_all: bool = option(
        "Wait for all in-sync replicas. With `false`, a failed leader loses data.", default=True
    )
    idempotent: bool = option("The client's own retries make no duplicates. Implies `wait_for_all`.", default=False)
    force_sync_producer: bool = option("Send a batch's messages one by one, waiting for each.", default=False)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not self.topic_name:
            yield ConfigError("topic_name must not be empty", "topic_name")
        if self.idempotent and not self.max_retries:
            yield ConfigError("idempotent needs max_retries of 1 or more", "max_retries")
        yield from self._check_compression()

    @property
    def codec(self) -> str:
        return self.compression_type or ("snappy" if self.compress else "none")

    @property
    def max_record_bytes(self) -> int:
        """Other brokers answer that a record is too large, so only they need to know their limit."""
        is_event_hubs = self.sasl_username == "$ConnectionString" or _EVENT_HUBS_HOST.search(self.brokers)
        return _EVENT_HUBS_RECORD_BYTES if is_event_hubs else _LIBRDKAFKA_MAX_BYTES

    def limits(self) -> Limits:
        limits = super().limits()
        return replace(limits, max_message_bytes=min(limits.max_message_bytes, self.max_record_bytes))

    def client_properties(self) -> dict[str, Any]:
        level, backoff_millis = self.compression_level, self.producer_retry_backoff_millis
        return {
            "client.id": "Snowbridge",
            "partitioner": "fnv1a",  # Snowbridge's client, Sarama, does the same.
            "acks": "all" if self.wait_for_all or self.idempotent else 1,
            "enable.idempotence": self.idempotent,
            "retries": self.max_retries,
            "retry.backoff.ms": backoff_millis,
            # The next two would cut a long backoff short.
            "retry.backoff.max.ms": max(backoff_millis, 1000),
            "message.timeout.ms": max(2 * backoff_millis, 30_000),
            "compression.type": self.codec,
            "compression.level": -1 if level is None else min(level, _HIGHEST_LEVELS.get(self.codec, -1)),
            "linger.ms": 2,
            "topic.metadata.refresh.interval.ms": self.metadata_refresh_frequency_millis or -1,
            "metadata.max.age.ms": _METADATA_AGE_MILLIS,
            "message.max.bytes": self.max_record_bytes,  # This counts keys and headers, and bounds a record batch too.
        }

    def _check_compression(self) -> Iterable[ConfigError]:
        if self.compress:
            advice = "compression_type wins" if self.compression_type else 'write compression_type = "snappy"'
            yield ConfigWarning(f"compress is deprecated; {advice}", "compress")
        if self.compression_type and self.compression_type not in _CODECS:
            yield ConfigError(f"compression_type must be one of {', '.join(_CODECS)}", "compression_type")
        elif self.compression_level is not None:
            if not (highest := _HIGHEST_LEVELS.get(self.codec)):
                yield ConfigWarning("compression_level has no effect without gzip, lz4 or zstd", "compression_level")
            elif self.compression_level > highest:
                text = f"compression_level is lowered to {highest}, the highest for {self.codec}"
                yield ConfigWarning(text, "compression_level")


class KafkaTarget(Target[KafkaTargetSettings]):
    """Writes records keyed by the partition key, with attributes as headers. Keys go to Snowbridge's partitions."""

    settings_class = KafkaTargetSettings
    is_stream = True

    async def check_access(self, report: AccessReport) -> None:
        await asyncio.to_thread(KafkaConnection(self.settings).check, [self.settings.topic_name], report)
        report.unchecked.append("the right to write to the topic")

    async def open(self) -> None:
        settings = self.settings
        self._connection = KafkaConnection(settings)
        producer = await asyncio.to_thread(self._connection.open, [settings.topic_name])
        self._slots = asyncio.Semaphore(self.limits.max_concurrent_batches)
        self._one_at_a_time = asyncio.Lock()
        self._closed = threading.Event()
        self._random_keys = random_uuids()
        self._use(producer)

    async def close(self) -> None:
        self._closed.set()

    def size(self, message: Message) -> int:
        # A record that the broker then refused would stop the daemon, so a failure record is cut with room to spare.
        if self.role != "failure target":
            return len(message.data)
        return len(message.data) + _FRAMING_BYTES + len(message.partition_key().encode(errors="surrogateescape"))

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        async with self._slots:
            errors = await self._send_all(messages)
        # The broker refuses whole record batches, so the record at fault may belong to another write.
        if refused := [at for at, error in enumerate(errors) if error and error.code() in _TOO_LARGE + _INVALID]:
            async with self._writing_alone():
                for at, error in zip(refused, await self._send_all([messages[at] for at in refused]), strict=True):
                    errors[at] = error
        if self._connection.fatal_error:
            raise FatalError(self._connection.fatal_error)
        return [self._outcome(messages[at], error) if error else ACCEPTED for at, error in enumerate(errors)]

    @contextlib.asynccontextmanager
    async def _writing_alone(self) -> AsyncIterator[None]:
        """Takes every slot, since librdkafka would batch a message with those of other writes."""
        async with self._one_at_a_time, contextlib.AsyncExitStack() as slots:
            for _ in range(self.limits.max_concurrent_batches):
                await slots.enter_async_context(self._slots)
            yield

    async def _send_all(self, messages: Sequence[Message]) -> list[KafkaError | None]:
        if self.settings.force_sync_producer:
            return [(await self._send([message]))[0] for message in messages]
        return await self._send(messages)

    async def _send(self, messages: Sequence[Message]) -> list[KafkaError | None]:
        loop, done = asyncio.get_running_loop(), asyncio.Event()
        reports: dict[int, KafkaError | None] = {}
        count = len(messages)

        def report(at: int, error: KafkaError | None, _: object = None) -> None:
            reports[at] = error
            if len(reports) == count:
                loop.call_soon_threadsafe(done.set)

        producer = self._producer
        produce, topic = producer.produce, self.settings.topic_name
        batch = Messages.of(messages)
        for at, (data, extras, key) in enumerate(zip(batch.data(), batch.extras, self._random_keys, strict=False)):
            try:
                headers = list(extras.attributes.items()) if extras and extras.attributes else None
                produce(topic, data, (extras and extras.key) or key, on_delivery=partial(report, at), headers=headers)
            except BufferError:
                report(at, KafkaError(KafkaError._QUEUE_FULL))
            except KafkaException as error:
                report(at, error.args[0])
        await done.wait()
        timed_out = any(error and error.code() == KafkaError._MSG_TIMED_OUT for error in reports.values())
        if timed_out and producer is self._producer:
            # After a broker's restart, a client can go on timing out for minutes while a new one works.
            self._use(self._connection.open([]))
        return [reports[at] for at in range(count)]

    def _outcome(self, message: Message, error: KafkaError) -> WriteOutcome:
        if error.code() in _TOO_LARGE:
            note = "the Kafka topic's own limit is lower, or the key and headers take the record past it"
            return Refused(Oversized(self.limits.max_message_bytes, len(message.data), note))
        failure = Failure.at_target("Kafka did not take the record", error.str(), error.name().lstrip("_"))
        return Refused(failure) if error.code() in _INVALID else Retry(failure)

    def _use(self, producer: Any) -> None:
        self._producer = producer
        threading.Thread(target=self._serve_reports, args=(producer,), daemon=True).start()

    def _serve_reports(self, producer: Any) -> None:
        # One that was replaced still owes reports for what it holds.
        while not self._closed.is_set() and (producer is self._producer or len(producer)):
            try:
                producer.poll(0.1)
            except KafkaException as error:  # a fatal error is raised here too; the reports still follow
                self._connection.fatal_error = f"Kafka: {error.args[0].str()}"
