import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from snowbridge_py.connectors.kafka.commits import Claim, Commits
from snowbridge_py.connectors.kafka.connection import KafkaConnection
from snowbridge_py.connectors.kafka.lags import OffsetLags
from snowbridge_py.connectors.kafka.settings import KafkaSettings
from snowbridge_py.connectors.progress.by_route import by_part, finish_on_routes, look_up
from snowbridge_py.connectors.progress.positions import NUMBER_AND_POSITION
from snowbridge_py.plugin import (
    MIB,
    AccessReport,
    Batch,
    ConfigError,
    ConfigWarning,
    FatalError,
    Message,
    Source,
    option,
)
from snowbridge_py.support.logs import log

T = TypeVar("T")
# A receipt holds the partition's claim, the record's number and its offset.
_Receipt = tuple[Claim, int, int]

_ASSIGNORS = {"range": "range", "roundrobin": "roundrobin", "sticky": "cooperative-sticky"}
_RECORDS_PER_READ = 400
_POLL_SECONDS = 0.1
# Pausing discards what was prefetched, so a short wait for room does not pause.
_PAUSE_AFTER_SECONDS = 1
_HAND_OVER_SECONDS = 20
_COMMIT_WAIT_SECONDS = 2.5
_LEAVE_SECONDS = 1
_REQUEST_SECONDS = 10
_PROGRESS_SECONDS = 0.2
# After one of the first three errors, librdkafka would skip the records that it cannot read.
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
    client_class = Consumer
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

    @property
    def commit_seconds(self) -> float:
        return float(self.extra_config.get("auto.commit.interval.ms", 1000)) / 1000

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not all(self.topics):
            yield ConfigError("topic_name has an empty name", "topic_name")
        if self.assignor == "sticky" and not self._is_assigned_by_broker:
            yield ConfigWarning("sticky is cooperative-sticky here; stop Snowbridge's members first", "assignor")
        elif self.assignor not in _ASSIGNORS:
            yield ConfigWarning(f"assignor is not one of {', '.join(_ASSIGNORS)}, so it is range", "assignor")

    def client_properties(self) -> dict[str, Any]:
        return self._group_properties() | {
            "group.id": f"{self.consumer_name}-{self.topic_name}",
            "client.id": "snowplow_snowbridge",
            "auto.offset.reset": "earliest" if self.offsets_initial == -2 else "latest",
            "isolation.level": "read_committed",
            # librdkafka would commit only an offset that has risen, and so never a new note or a log's new start.
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            # The remaining properties bound what is prefetched.
            "queued.max.messages.kbytes": 16 * 1024,
            "fetch.max.bytes": 8 * MIB,
            "receive.message.max.bytes": 100_000_000,
            "fetch.queue.backoff.ms": 20,
        }

    @property
    def _is_assigned_by_broker(self) -> bool:
        return self.extra_config.get("group.protocol", "").lower() == "consumer"

    def _group_properties(self) -> dict[str, Any]:
        assignor = _ASSIGNORS.get(self.assignor, "range")
        if self._is_assigned_by_broker:  # The broker then sets the timeouts too, and librdkafka refuses ours.
            return {"group.remote.assignor": "range" if assignor == "range" else "uniform"}
        return {"partition.assignment.strategy": assignor, "session.timeout.ms": 10_000, "heartbeat.interval.ms": 3000}


class KafkaSource(Source[KafkaSourceSettings]):
    """Reads topics as a member of a consumer group. Offsets are committed every second."""

    settings_class = KafkaSourceSettings
    is_divisible = keeps_route_progress = True

    def __init__(self, settings: KafkaSourceSettings) -> None:
        super().__init__(settings)
        self._claims: dict[tuple[str, int], Claim] = {}
        self._acknowledged = threading.Condition()  # The condition's lock guards the claims' positions.
        self._lags = OffsetLags(self._claims, self._acknowledged)

    def offset_lags(self) -> dict[str, dict[int, int]]:
        return self._lags.by_topic()

    @property
    def awaits_acknowledgements(self) -> bool:
        return self._is_handing_over

    async def check_access(self, report: AccessReport) -> None:
        await asyncio.to_thread(KafkaConnection(self.settings).check, self.settings.topics, report)
        report.unchecked.append("the rights to read and to join the group, since joining would move its partitions")

    async def open(self) -> None:
        settings = self.settings
        # Only this thread calls the consumer. The client holds a lock during a rebalance callback, so a call from the
        # event loop would block the very writes for which that callback waits.
        self._thread = ThreadPoolExecutor(1)
        self._connection = KafkaConnection(settings)
        self._commits = Commits(self._claims, self._acknowledged, settings.commit_seconds)
        self._fetching: asyncio.Future[list[Message]] | None = None
        self._fetched_at = time.monotonic()
        self._may_be_paused = self._closing = self._is_handing_over = False
        open_consumer = partial(self._connection.open, settings.topics, on_commit=self._commits.on_answer)
        self._consumer: Any = await self._in_thread(open_consumer)
        self._consumer.subscribe(settings.topics, on_assign=self._claim, on_revoke=self._hand_over, on_lost=self._end)
        self._staying = asyncio.create_task(self._stay_in_group())
        self._following = asyncio.create_task(self._follow_routes())

    async def read(self) -> Batch:
        while True:
            self._fetching = self._in_thread(self._fetch)
            try:
                await asyncio.wait([self._fetching])  # Unlike await, a cancelled `wait` leaves the fetch to `stop`.
            finally:
                self._fetched_at = time.monotonic()
            fetched, self._fetching = self._fetching, None
            if messages := fetched.result():
                return Batch(messages)

    async def stop(self) -> Batch | None:
        fetching, self._fetching = self._fetching, None
        return Batch(await fetching) if fetching else None

    def ack(self, receipts: list[_Receipt]) -> None:
        with self._acknowledged:
            for claim, finished in by_part(receipts, NUMBER_AND_POSITION).items():
                claim.finish(finished)
            self._acknowledged.notify()

    def finished_before(self, receipts: list[_Receipt]) -> Mapping[str, Set[int]]:
        with self._acknowledged:
            return look_up(receipts)

    async def close(self) -> None:
        self._staying.cancel()
        self._following.cancel()
        self._take_progress()
        with self._acknowledged:
            self._closing = True
            self._acknowledged.notify()
        try:
            async with asyncio.timeout(_COMMIT_WAIT_SECONDS):
                problem = await self._in_thread(self._commits.send_now, self._consumer)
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
            if not self._fetching:
                is_long_wait = time.monotonic() - self._fetched_at > _PAUSE_AFTER_SECONDS
                await self._in_thread(self._poll_paused if is_long_wait else self._commit_if_due)

    async def _follow_routes(self) -> None:
        """The consumer's thread commits, and only the event loop may ask the engine."""
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            self._take_progress()

    def _take_progress(self) -> None:
        finished = self.newly_finished()
        with self._acknowledged:
            finish_on_routes(finished, NUMBER_AND_POSITION)

    def _commit_if_due(self) -> None:
        self._commits.send_if_due(self._consumer)

    def _poll_paused(self) -> None:
        self._commit_if_due()
        try:
            self._consumer.pause(self._consumer.assignment())
            self._may_be_paused = True
            self._lags.measure_if_due(self._consumer, is_paused=True)
            if (record := self._consumer.poll(0)) is None:
                return
            if record.error():
                self._handle(record.error())
            else:  # The record is from a partition that was assigned during the poll.
                self._consumer.seek(TopicPartition(record.topic(), record.partition(), record.offset()))
        except KafkaException as error:
            self._connection.fatal_error = f"Kafka: {error.args[0].str()}"

    def _fetch(self) -> list[Message]:
        if self._connection.fatal_error:
            raise FatalError(self._connection.fatal_error)
        self._commit_if_due()
        self._lags.measure_if_due(self._consumer, is_paused=False)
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
                offset = record.offset()
                if (epoch := record.leader_epoch()) != claim.epoch or offset < claim.noted_at:
                    claim.check_note(offset, epoch)
                receipt = claim, claim.hand_out(offset), offset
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
        self._claims |= {(p.topic, p.partition): Claim(p.topic, p.partition) for p in partitions}
        if partitions:
            with contextlib.suppress(KafkaException):  # Without their notes, some records are only written again.
                for stored in self._consumer.committed(partitions, timeout=_REQUEST_SECONDS):
                    self._claims[stored.topic, stored.partition].resume(stored)
        self._may_be_paused = True  # A pause outlasts the assignment in which it was made.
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
                self._claims[partition.topic, partition.partition].begins_at = partition.offset
            if new:
                consumer.commit(offsets=new, asynchronous=False)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.REBALANCE_IN_PROGRESS:  # After a rebalance, `_claim` tries again.
                self._connection.fatal_error = f"cannot commit where the group starts: {error.args[0].str()}"

    def _hand_over(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Finish and commit what is in flight, so that the next owner repeats nothing."""
        claims = [claim for p in partitions if (claim := self._claims.get((p.topic, p.partition)))]
        if not self._closing:
            self._is_handing_over = True
            give_up_at = time.monotonic() + _HAND_OVER_SECONDS
            while not (finished := self._wait_for(claims)) and time.monotonic() < give_up_at:
                # A crash during a long wait must not repeat all that was written in it.
                self._commits.send_now(consumer, _COMMIT_WAIT_SECONDS)
            self._is_handing_over = False
            if (problem := self._commits.send_now(consumer, _COMMIT_WAIT_SECONDS)) or not finished:
                cause = problem or "messages are still in flight"
                log.warning(f"Some Kafka records will be read again after this rebalance: {cause}")
        self._end(consumer, partitions)

    def _wait_for(self, claims: list[Claim]) -> bool:
        """Waits for at most the time between two commits, and returns whether the claims' records are all finished."""
        with self._acknowledged:
            return self._acknowledged.wait_for(
                lambda: self._closing or all(claim.all_finished for claim in claims),
                min(self.settings.commit_seconds or 1, 1),
            )

    def _end(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            self._claims.pop((partition.topic, partition.partition), None)
