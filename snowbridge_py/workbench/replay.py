"""`replay`: the payloads of failure records, as a source."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import Batch, LocalSource, Message, NoSettings
from snowbridge_py.workbench.record_parts import join_parts
from snowbridge_py.workbench.resumption import Resumption, resumption_of
from snowbridge_py.workbench.samples import LineOfFile, SameCause, in_batches, read_lines
from snowbridge_py.workbench.stored_records import Replayable, read_record


class RecordFiles:
    """The constructor reads the files once, so that their content is known before anything is sent."""

    def __init__(self, paths: Sequence[str], built: Built, from_step: int | None, skip_as_read: bool) -> None:
        self.paths, self.from_step = paths, from_step
        self._resumption_of = partial(resumption_of, plan=built.plan, from_step=from_step, skip_as_read=skip_as_read)
        self._record_limit = built[built.plan.failure_target].limits.max_message_bytes
        self.to_send: Counter[Resumption] = Counter()
        self.left_out: dict[str, SameCause] = {}  # Each key is a reason.
        self.sent_earlier = 0
        for place, record in self._records():
            found = record if isinstance(record, str) else self._resumption_of(record)
            if isinstance(found, str):
                self.left_out.setdefault(found, SameCause(place)).count += 1
            elif found is None:
                self.sent_earlier += 1
            else:
                self.to_send[found] += 1

    def resuming_at(self, resumption: Resumption) -> Iterator[Message]:
        for _, record in self._records():
            if isinstance(record, Replayable) and self._resumption_of(record) == resumption:
                # A step before the failure may have set the key. A whole chain sets the key again.
                now, key = time.time_ns(), None if record.as_read else record.key
                yield Message(record.payload, now, now, key=key)

    def _records(self) -> Iterator[tuple[LineOfFile, Replayable | str]]:
        limit = self._record_limit
        broken: dict[str, str] = {}
        records = ((place, read_record(line, limit)) for place, line in read_lines(self.paths, broken))
        for place, found in join_parts(records):
            if isinstance(found, Replayable) and found.is_bad_row:
                found = read_record(found.payload, limit)
            yield place, found
        yield from ((LineOfFile(name, 1), problem) for name, problem in broken.items())


class ReplaySource(LocalSource[NoSettings]):
    is_stream = True  # A payload may be a packed record.

    def __init__(self, messages: Iterator[Message], on_written: Callable[[int], object]) -> None:
        super().__init__(NoSettings())
        self._batches, self._on_written = map(Batch, in_batches(messages)), on_written

    async def read(self) -> Batch | None:
        return await asyncio.to_thread(next, self._batches, None)

    def ack(self, receipts: list[None]) -> None:
        self._on_written(len(receipts))
