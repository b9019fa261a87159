"""`replay`: the payloads of failure records, as a source."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from snowbridge_py.plan.model import Built
from snowbridge_py.plan.second_look import SecondLook
from snowbridge_py.plugin import Batch, LocalSource, Message, NoSettings
from snowbridge_py.snowplow.stored_records import Replayable, read_record, stored_cause
from snowbridge_py.workbench.record_parts import join_parts
from snowbridge_py.workbench.replay_checkpoint import ReplayCheckpoint, record_key
from snowbridge_py.workbench.resumption import Resumption, resumption_of
from snowbridge_py.workbench.samples import LineOfFile, SameCause, in_batches, read_lines

_UNREADABLE = (
    "its person may have been put on the list to suppress since, and steps may have masked or moved its {}; "
    "if nobody has been listed since it failed, add --nobody-listed-since"
)


class ReplayOptions(NamedTuple):
    from_step: int | None = None
    skip_as_read: bool = False
    # A payload is sent even if it cannot be checked against today's list to suppress.
    unchecked: bool = False
    causes: frozenset[str] = frozenset()  # If any ids are given, only the records with those causes are sent.
    checkpoint: ReplayCheckpoint | None = None


class RecordFiles:
    """The constructor reads the files once, so that their content is known before anything is sent."""

    def __init__(self, paths: Sequence[str], built: Built, options: ReplayOptions) -> None:
        self.paths, self.from_step = paths, options.from_step
        self._built, self._options, self._second_look = built, options, cache(self._new_second_look)
        self._record_limit = built[built.plan.failure_target].limits.max_message_bytes
        self.to_send: Counter[Resumption] = Counter()
        self.left_out: dict[str, SameCause] = {}  # Each key is a reason.
        self.sent_earlier = self.suppressed = self.delivered_before = 0
        self.causes_found: set[str] = set()
        for (place, key), record in self._records():
            if self._was_delivered(key):
                self.delivered_before += 1
                continue
            found = record if isinstance(record, str) else self._resumption_of(record)
            if isinstance(record, Replayable) and isinstance(found, Resumption):
                if self._second_look(found).is_listed(record.payload):
                    self.suppressed += 1
                    continue
                found = self._doubt(record, found) or found
            if isinstance(found, str):
                self.left_out.setdefault(found, SameCause(place)).count += 1
            elif found is None:
                self.sent_earlier += 1
            else:
                self.to_send[found] += 1

    def resuming_at(self, resumption: Resumption) -> Iterator[Message]:
        for (_, receipt), record in self._records():
            if self._was_delivered(receipt):
                continue
            if isinstance(record, Replayable) and self._resumption_of(record) == resumption:
                if self._second_look(resumption).is_listed(record.payload) or self._doubt(record, resumption):
                    continue
                # A step before the failure may have set the key. A whole chain sets the key again.
                now, key = time.time_ns(), None if record.as_read else record.key
                yield Message(record.payload, now, now, receipt, key=key)

    def _was_delivered(self, key: bytes) -> bool:
        return bool(self._options.checkpoint and self._options.checkpoint.has(key))

    def _is_chosen(self, line: bytes) -> bool:
        """A damaged line has no known cause, so it stays in and is reported."""
        if not self._options.causes or not (stored := stored_cause(line)):
            return True
        # A daemon may have hidden the `app_id` that the record keeps, and its page then shows the second id.
        chosen = {stored.cause.id, stored.cause.without_app_id().id}.intersection(self._options.causes)
        self.causes_found |= chosen
        return bool(chosen)

    def _resumption_of(self, record: Replayable) -> Resumption | str | None:
        return resumption_of(record, self._built.plan, self.from_step, self._options.skip_as_read)

    def _new_second_look(self, resumption: Resumption) -> SecondLook:
        """A payload that the user has placed may have been through more steps than it skips now."""
        plan = self._built.plan
        way = resumption.steps(plan)
        skipped = [step for step in way if step.number < resumption.first_step]
        # The filter target gets nothing of a person whom any route suppresses.
        passed = plan.all_steps if resumption.at_filter_target else skipped
        return SecondLook(self._built, passed, way if self.from_step and skipped else skipped, way[len(skipped) :])

    def _doubt(self, record: Replayable, resumption: Resumption) -> str | None:
        field = None if self._options.unchecked else self._second_look(resumption).unreadable_field(record.payload)
        return _UNREADABLE.format(field.name) if field else None

    def _records(self) -> Iterator[tuple[tuple[LineOfFile, bytes], Replayable | str]]:
        """Yields each record with its place and its key in the checkpoint."""
        limit, needs_keys = self._record_limit, bool(self._options.checkpoint)
        broken: dict[str, str] = {}
        records = (
            ((place, record_key(place, line) if needs_keys else b""), read_record(line, limit))
            for place, line in read_lines(self.paths, broken)
            if self._is_chosen(line)
        )
        for place, found in join_parts(records):
            if isinstance(found, Replayable) and found.is_bad_row:
                found = read_record(found.payload, limit)
            yield place, found
        yield from (((LineOfFile(name, 1), b""), problem) for name, problem in broken.items())


class ReplaySource(LocalSource[NoSettings]):
    is_stream = True  # A payload may be a packed record.

    def __init__(
        self, messages: Iterator[Message], on_written: Callable[[int], object], checkpoint: ReplayCheckpoint | None
    ) -> None:
        super().__init__(NoSettings())
        self._batches, self._on_written = map(Batch, in_batches(messages)), on_written
        self._checkpoint, self._failed = checkpoint, set[bytes]()

    async def read(self) -> Batch | None:
        return await asyncio.to_thread(next, self._batches, None)

    def note_failed(self, receipts: list[bytes]) -> None:
        self._failed.update(receipts)

    def ack(self, receipts: list[bytes]) -> None:
        """A record that has failed again, on any route, is acknowledged but was not delivered."""
        if self._checkpoint:
            self._checkpoint.add([key for key in receipts if key not in self._failed])
        self._failed.difference_update(receipts)
        self._on_written(len(receipts))
