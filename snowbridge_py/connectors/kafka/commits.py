"""Commits each partition's offset, with the note of each route's progress as its metadata."""

import contextlib
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from snowbridge_py.connectors.progress.by_route import RouteProgress
from snowbridge_py.connectors.progress.notes import Note, read_note, write_note
from snowbridge_py.connectors.progress.positions import Positions
from snowbridge_py.support.logs import log

# A broker takes 4096 bytes of metadata by default, and the client adds one.
_MOST_NOTE_BYTES = 4000
_TOO_LARGE = (KafkaError.OFFSET_METADATA_TOO_LARGE, KafkaError.INVALID_COMMIT_OFFSET_SIZE)
# A commit waits this long for the answer to the last one, or commits would pile up in librdkafka during an outage.
_ANSWER_SECONDS = 10
_NOT_STORED = KafkaError(KafkaError._FAIL, "the broker did not store the offsets")


class _Commit(NamedTuple):
    offset: int  # Kafka stores the offset of the next record to read.
    note: str


class Claim(Positions):
    """A partition, for as long as one assignment lasts. Later acknowledgements reach a claim that nobody reads."""

    def __init__(self, topic: str, partition: int) -> None:
        super().__init__()
        self.topic, self.partition = topic, partition
        self.confirmed: _Commit | None = None
        # `OffsetLags` keeps the next four. `begins_at` is negative if the group has no offset.
        self.begins_at = self.log_end = 0
        self.measured_at = 0.0
        self.lag: int | None = None
        # `epoch` is the latest record's leader epoch. The other two are of the note with which the claim began.
        self.epoch: int | None = None
        self.noted_at = self._noted_epoch = 0

    def resume(self, stored: TopicPartition) -> None:
        """Takes over the note of the group's last commit. The consumer calls this before the claim's first record."""
        self.begins_at = stored.offset
        with contextlib.suppress(UnicodeDecodeError):
            note = read_note(self._anchor(stored.offset), stored.metadata)
            if note.finished:
                self.progress = RouteProgress(note.finished)
                self.noted_at, self._noted_epoch = stored.offset, note.epoch

    def check_note(self, offset: int, epoch: int | None) -> None:
        """A log that was cut or has started again may hold other records at the offsets that the note names."""
        self.epoch = epoch
        is_newer_than_note = (epoch or 0) > self._noted_epoch
        if offset < self.noted_at or (is_newer_than_note and offset < self.progress.noted_up_to):
            self.progress, self.noted_at, self._noted_epoch = RouteProgress(), 0, 0

    def commit(self, most_note_bytes: int) -> _Commit | None:
        if (offset := self.resume_at) is None:
            return None
        note = Note(self.progress.spans_from(offset), max(self.epoch or 0, self._noted_epoch))
        return _Commit(offset, write_note(self._anchor(offset), note, most_note_bytes))

    def _anchor(self, offset: int) -> str:
        return f"{self.topic} {self.partition} {offset}"


class Commits:
    """The methods run in the consumer's thread. After a commit with notes has failed, the next has no notes."""

    def __init__(self, claims: Mapping[tuple[str, int], Claim], lock: threading.Condition, seconds: float) -> None:
        self._claims, self._lock, self._seconds = claims, lock, seconds
        self._most_note_bytes = _MOST_NOTE_BYTES
        self._leaves_notes_out = False
        self._sent_at = self._due_at = 0.0

    def send_if_due(self, consumer: Any) -> None:
        if (now := time.monotonic()) < self._due_at:
            return
        self._sent_at, self._due_at = now, now + self._seconds
        if partitions := self._unconfirmed():
            with contextlib.suppress(KafkaException):  # The next commit tries again.
                consumer.commit(offsets=partitions, asynchronous=True)
                self._due_at = now + _ANSWER_SECONDS

    def on_answer(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        self._due_at = self._sent_at + self._seconds
        self._settle(partitions, error or _first_error(partitions))

    def send_now(self, consumer: Any, seconds: float | None = None) -> str | None:
        """Waits for the answer, for at most `seconds` a request. Returns what went wrong, if anything."""
        self._leaves_notes_out = False
        while partitions := self._unconfirmed():
            try:
                error = _commit_and_wait(consumer, partitions, seconds)
            except KafkaException as exception:
                error = exception.args[0]
            self._settle(partitions, error)
            # A commit that timed out may still be stored, and a second one would then erase its notes.
            if not self._leaves_notes_out or (error and error.code() == KafkaError._TIMED_OUT):
                return str(error.str()) if error else None
        return None

    def _unconfirmed(self) -> list[TopicPartition]:
        most_note_bytes = 0 if self._leaves_notes_out else self._most_note_bytes
        self._leaves_notes_out = False
        with self._lock:
            commits = {claim: claim.commit(most_note_bytes) for claim in self._claims.values()}
        return [
            TopicPartition(claim.topic, claim.partition, *commit)
            for claim, commit in commits.items()
            if commit and commit != claim.confirmed
        ]

    def _settle(self, partitions: list[TopicPartition], error: KafkaError | None) -> None:
        longest_note = max((len(partition.metadata or "") for partition in partitions), default=0)
        self._leaves_notes_out = bool(error and longest_note)
        if error and longest_note and error.code() in _TOO_LARGE:
            self._most_note_bytes = longest_note // 2
            log.warning(f"Kafka refuses {longest_note} bytes of metadata, so a restart may repeat more records")
        for partition in partitions:
            if claim := self._claims.get((partition.topic, partition.partition)):
                claim.confirmed = None if error else _Commit(partition.offset, partition.metadata or "")


def _commit_and_wait(consumer: Any, partitions: list[TopicPartition], seconds: float | None) -> KafkaError | None:
    if seconds is None:
        return _first_error(consumer.commit(offsets=partitions, asynchronous=False))
    # A synchronous commit takes no timeout, and waits minutes for a silent broker. An asynchronous one is not answered
    # during a rebalance callback, so the offsets are read back.
    consumer.commit(offsets=partitions, asynchronous=True)
    stored = consumer.committed(partitions, timeout=seconds)
    return None if _offsets(stored) == _offsets(partitions) else _NOT_STORED


def _offsets(partitions: list[TopicPartition]) -> set[tuple[str, int, int]]:
    return {(partition.topic, partition.partition, partition.offset) for partition in partitions}


def _first_error(partitions: list[TopicPartition]) -> KafkaError | None:
    return next((partition.error for partition in partitions if partition.error), None)
