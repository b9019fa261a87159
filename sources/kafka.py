import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from snowbridge_py.connectors.kafka import Connection, KafkaSettings
from snowbridge_py.connectors.positions import Positions
from snowbridge_py.plugin import MIB, Batch, ConfigError, ConfigWarning, FatalError, Message, Source, option
from snowbridge_py.support.logs import log

T = TypeVar("T")

_ASSIGNORS = {"range": "range", "roundrobin": "roundrobin", "sticky": "cooperative-sticky"}
_RECORDS_PER_READ = 400
_POLL_SECONDS = 0.1
# Pausing discards what was prefetched, so a short wait for room does not pause.
_PAUSE_AFTER_SECONDS = 1
_HAND_OVER_SECONDS = 20
_LAST_COMMIT_SECONDS = 2.5
_LEAVE_SECONDS = 1
_REQUEST_SECONDS = 10
# After the first three, librdkafka would skip the records that it cannot read.
_FATAL = {
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._FATAL,
    KafkaError._AUTO_OFFSET_RESET,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_SESSION_TIMEOUT,
}


class KafkaSourceSettings(KafkaSettings):
    reserved_properties = ("enable.auto.offset.store", "enable.auto.commit", "auto.commit.enable")

    topic_name: str = option("One topic, or several joined by commas.")
    consumer_name: str = option("The group id is `<consumer_name>-<topic_name>`.")
    offsets_initial: int = option(
        "Where a group without offsets starts: -2 is the oldest record, -1 the newest.", minimum=-2, maximum=-1
    )
    assignor: str = option("`range`, `roundrobin` or `sticky`.", default="range")
    preserve_key: bool = option("Keep the record's key as the partition key, in place of a random one.", default=False)

    @property
    def topics(self) -> list[str]:
        return [topic.strip() for topic in self.topic_name.split(",")]

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not all(self.topics):
            yield ConfigError("topic_name has an empty name", "topic_name")
        if self.assignor == "sticky":
            yield ConfigWarning("sticky is cooperative-sticky here; stop Snowbridge's members first", "assignor")
        elif self.assignor not in _ASSIGNORS:
            yield ConfigWarning(f"assignor is not one of {', '.join(_ASSIGNORS)}, so it is range", "assignor")


class _Claim(Positions):
    """A partition, for as long as one assignment lasts. Later acknowledgements reach a claim that nobody reads."""

    def __init__(self, topic: str, partition: int) -> None:
        super().__init__()
        self.topic, self.partition = topic, partition
        # Offsets of the next record to read: as given to librdkafka, and as the broker has confirmed it.
        self.stored: int | None = None
        self.committed: int | None = None


class KafkaSource(Source[KafkaSourceSettings]):
    """Reads topics as a member of a consumer group. Offsets are committed every second."""

    settings_class = KafkaSourceSettings
    is_divisible = True

    @property
    def awaits_acknowledgements(self) -> bool:
        return self._is_handing_over

    async def open(self) -> None:
        settings = self.settings
        # Only this thread calls the consumer. The client holds a lock during a rebalance callback, so a call from the
        # event loop would block the very writes for which that callback waits.
        self._thread = ThreadPoolExecutor(1)
        self._connection = Connection(settings)
        self._claims: dict[tuple[str, int], _Claim] = {}
        self._acknowledged = threading.Condition()  # its lock guards the claims' positions
        self._fetching: asyncio.Future[list[Message]] | None = None
        self._fetched_at = time.monotonic()
        self._may_be_paused = self._closing = self._is_handing_over = False
        properties = {
            "group.id": f"{settings.consumer_name}-{settings.topic_name}",
            "client.id": "snowplow_snowbridge",
            "auto.offset.reset": "earliest" if settings.offsets_initial == -2 else "latest",
            "partition.assignment.strategy": _ASSIGNORS.get(settings.assignor, "range"),
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 3000,
            "isolation.level": "read_uncommitted",
            # librdkafka commits only what we have stored.
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 1000,
            "on_commit": self._note_commit,
            # These bound what is prefetched.
            "queued.max.messages.kbytes": 16 * 1024,
            "fetch.max.bytes": 8 * MIB,
            "receive.message.max.bytes": 100_000_000,
            "fetch.queue.backoff.ms": 20,
        }
        self._consumer: Any = await self._in_thread(self._connection.open, Consumer, properties, settings.topics)
        self._consumer.subscribe(settings.topics, on_assign=self._claim, on_revoke=self._hand_over, on_lost=self._end)
        self._staying = asyncio.create_task(self._stay_in_group())

    async def read(self) -> Batch:
        while True:
            self._fetching = self._in_thread(self._fetch)
            try:
                await asyncio.wait([self._fetching])  # unlike await, this leaves the fetch to `stop` when cancelled
            finally:
                self._fetched_at = time.monotonic()
            fetched, self._fetching = self._fetching, None
            if messages := fetched.result():
                return Batch(messages)

    async def stop(self) -> Batch | None:
        fetching, self._fetching = self._fetching, None
        return Batch(await fetching) if fetching else None

    def ack(self, receipts: list[tuple[_Claim, int, int]]) -> None:
        by_claim: defaultdict[_Claim, list[tuple[int, int]]] = defaultdict(list)
        for claim, number, offset in receipts:
            by_claim[claim].append((number, offset))
        with self._acknowledged:
            for claim, finished in by_claim.items():
                claim.finish(finished)
            self._acknowledged.notify()

    async def close(self) -> None:
        self._staying.cancel()
        with self._acknowledged:
            self._closing = True
            self._acknowledged.notify()
        try:
            problem = await asyncio.wait_for(self._in_thread(self._commit), _LAST_COMMIT_SECONDS)
        except TimeoutError:
            problem = "the brokers do not answer"
        if problem:
            raise FatalError(f"cannot commit offsets, so some records will be read again: {problem}")
        # Leaving the group only spares the others a session timeout.
        await asyncio.wait([self._in_thread(self._consumer.close)], timeout=_LEAVE_SECONDS)

    def _in_thread(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def _stay_in_group(self) -> None:
        """A member that does not poll is expelled, and holds up the others' rebalances."""
        while True:
            await asyncio.sleep(_PAUSE_AFTER_SECONDS / 4)
            if not self._fetching and time.monotonic() - self._fetched_at > _PAUSE_AFTER_SECONDS:
                await self._in_thread(self._poll_paused)

    def _poll_paused(self) -> None:
        self._store()
        try:
            self._consumer.pause(self._consumer.assignment())
            self._may_be_paused = True
            if (record := self._consumer.poll(0)) is None:
                return
            if record.error():
                self._handle(record.error())
            else:  # from a partition that was assigned during the poll
                self._consumer.seek(TopicPartition(record.topic(), record.partition(), record.offset()))
        except KafkaException as error:
            self._connection.fatal_error = f"Kafka: {error.args[0].str()}"

    def _fetch(self) -> list[Message]:
        if self._connection.fatal_error:
            raise FatalError(self._connection.fatal_error)
        self._store()
        if self._may_be_paused:
            self._may_be_paused = False
            self._consumer.resume(self._consumer.assignment())
        # With a timeout, `consume` would hold a lone record back until the batch is full.
        records = self._consumer.consume(_RECORDS_PER_READ, 0) or [self._consumer.poll(_POLL_SECONDS)]
        with self._acknowledged:
            return self._hand_out(records)

    def _hand_out(self, records: list[Any]) -> list[Message]:
        now, preserve_key, messages = time.time_ns(), self.settings.preserve_key, []
        for record in records:
            if record is None:
                continue
            if error := record.error():
                self._handle(error)
                if self._connection.fatal_error:
                    break
            elif claim := self._claims.get((record.topic(), record.partition())):
                receipt = claim, claim.hand_out(offset := record.offset()), offset
                created_ms = record.timestamp()[1]
                key = (record.key() or b"").decode(errors="surrogateescape") or None if preserve_key else None
                created_ns = created_ms * 1_000_000 if created_ms > 0 else now
                messages.append(Message(record.value() or b"", now, created_ns, receipt, key=key))
        return messages

    def _handle(self, error: KafkaError) -> None:
        if error.code() in _FATAL:
            self._connection.fatal_error = f"Kafka: {error.str()}"
        elif error.code() != KafkaError._PARTITION_EOF:
            self._connection.warn(error)

    def _claim(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._claims |= {(p.topic, p.partition): _Claim(p.topic, p.partition) for p in partitions}
        self._may_be_paused = True  # a pause outlasts the assignment in which it was made
        if self.settings.offsets_initial == -1:
            self._pin_start(partitions)
        log.info("Kafka partitions assigned", extra={"fields": {"partitions": len(self._claims)}})

    def _pin_start(self, partitions: list[TopicPartition]) -> None:
        """Commit "the newest" at once. A restart before the first commit would otherwise skip to a newer newest."""
        consumer = self._consumer
        try:
            new = [p for p in consumer.committed(partitions, timeout=_REQUEST_SECONDS) if p.offset < 0]
            for partition in new:
                partition.offset = consumer.get_watermark_offsets(partition, timeout=_REQUEST_SECONDS)[1]
            if new:
                consumer.commit(offsets=new, asynchronous=False)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.REBALANCE_IN_PROGRESS:  # else the next assignment does it
                self._connection.fatal_error = f"cannot commit where the group starts: {error.args[0].str()}"

    def _hand_over(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Finish and commit what is in flight, so that the next owner repeats nothing."""
        claims = [claim for p in partitions if (claim := self._claims.get((p.topic, p.partition)))]
        if not self._closing:
            self._is_handing_over = True
            with self._acknowledged:
                finished = self._acknowledged.wait_for(
                    lambda: self._closing or all(claim.all_finished for claim in claims), _HAND_OVER_SECONDS
                )
            self._is_handing_over = False
            if problem := self._commit() or (not finished and "messages are still in flight"):
                log.warning(f"Some Kafka records will be read again after this rebalance: {problem}")
        self._end(consumer, partitions)

    def _end(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            self._claims.pop((partition.topic, partition.partition), None)

    def _offsets_to_commit(self) -> dict[_Claim, int]:
        with self._acknowledged:
            offsets = {claim: claim.resume_at for claim in self._claims.values()}
        return {claim: offset for claim, offset in offsets.items() if offset is not None}

    def _store(self) -> None:
        for claim, offset in self._offsets_to_commit().items():
            if offset != claim.stored:
                partitions = [TopicPartition(claim.topic, claim.partition, offset)]
                with contextlib.suppress(KafkaException):  # the partition was lost a moment ago
                    self._consumer.store_offsets(offsets=partitions)
                    # librdkafka's own commits never go below the group's offset, as they must when a log starts again.
                    if claim.committed is None or offset < max(claim.committed, claim.stored or 0):
                        self._consumer.commit(offsets=partitions, asynchronous=True)
                    claim.stored = offset

    def _note_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        for partition in () if error else partitions:
            claim = self._claims.get((partition.topic, partition.partition))
            if claim and not partition.error and partition.offset >= 0:
                claim.committed = partition.offset

    def _commit(self) -> str | None:
        """What went wrong, if anything."""
        self._store()
        partitions = [
            TopicPartition(claim.topic, claim.partition, offset)
            for claim, offset in self._offsets_to_commit().items()
            if offset != claim.committed
        ]
        if not partitions:
            return None
        try:
            errors = [partition.error for partition in self._consumer.commit(offsets=partitions, asynchronous=False)]
        except KafkaException as error:
            errors = [error.args[0]]
        return next((str(e.str()) for e in errors if e), None)
