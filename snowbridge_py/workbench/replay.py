"""`replay`: the payloads of failure records, as a source."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import MIB, Batch, LocalSource, Message, NoSettings
from snowbridge_py.workbench.record_parts import join_parts
from snowbridge_py.workbench.resumption import Choices, Resumption, resumption_of
from snowbridge_py.workbench.samples import LineOfFile, SameCause, read_lines
from snowbridge_py.workbench.stored_records import Replayable, read_record


@dataclass
class Survey:
    """What the files hold. It is known before anything is sent."""

    to_send: dict[Resumption, SameCause] = field(default_factory=dict)
    left_out: dict[str, SameCause] = field(default_factory=dict)  # by reason
    sent_earlier: int = 0


class RecordFiles:
    def __init__(self, paths: Sequence[str], built: Built, choices: Choices) -> None:
        self.paths, self._plan, self._choices = paths, built.plan, choices
        self._record_limit = built[built.plan.failure_target].limits.max_message_bytes

    def survey(self) -> Survey:
        survey = Survey()
        for place, record in self._records():
            found = record if isinstance(record, str) else resumption_of(record, self._plan, self._choices)
            if isinstance(found, str):
                survey.left_out.setdefault(found, SameCause(place)).count += 1
            elif found is None:
                survey.sent_earlier += 1
            else:
                survey.to_send.setdefault(found, SameCause(place)).count += 1
        return survey

    def resuming_at(self, resumption: Resumption) -> Iterator[Replayable]:
        for _, record in self._records():
            if isinstance(record, Replayable) and resumption_of(record, self._plan, self._choices) == resumption:
                yield record

    def _records(self) -> Iterator[tuple[LineOfFile, Replayable | str]]:
        limit = self._record_limit
        broken: dict[str, str] = {}
        records = ((place, read_record(line, limit)) for place, line in read_lines(self.paths, broken))
        for place, found in join_parts(records):
            yield (
                place,
                read_record(found.payload, limit) if isinstance(found, Replayable) and found.is_bad_row else found,
            )
        yield from ((LineOfFile(name, 1), problem) for name, problem in broken.items())


class ReplaySource(LocalSource[NoSettings]):
    is_stream = True  # a payload may be a packed record

    def __init__(self, records: Iterator[Replayable], on_written: Callable[[int], object]) -> None:
        super().__init__(NoSettings())
        self._records, self._on_written = records, on_written

    async def read(self) -> Batch | None:
        return await asyncio.to_thread(self._next_batch)

    def ack(self, receipts: list[None]) -> None:
        self._on_written(len(receipts))

    def _next_batch(self) -> Batch | None:
        messages, size, now = [], 0, time.time_ns()
        for record in self._records:
            # A step before the failure may have set the key. A whole chain sets it again.
            messages.append(Message(record.payload, now, now, key=None if record.as_read else record.key))
            if (size := size + len(record.payload) + 256) >= MIB:
                break
        return Batch(messages) if messages else None
