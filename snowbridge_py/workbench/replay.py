"""`replay`: the payloads of failure records, as a source."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from snowbridge_py.plugin import MIB, Batch, Message, NoSettings, Source
from snowbridge_py.workbench.record_parts import join_parts
from snowbridge_py.workbench.samples import Group, Place, read_lines
from snowbridge_py.workbench.stored_records import Replayable, read_record


@dataclass
class Survey:
    """What the files hold. It is known before anything is sent."""

    as_read: int = 0
    changed: Group | None = None
    left_out: dict[str, Group] = field(default_factory=dict)  # by reason


class RecordFiles:
    def __init__(self, paths: Sequence[str], failure_limit: int) -> None:
        self._paths, self._failure_limit = paths, failure_limit

    def __iter__(self) -> Iterator[tuple[Place, Replayable | str]]:
        return join_parts((place, read_record(line, self._failure_limit)) for place, line in read_lines(self._paths))

    def survey(self) -> Survey:
        survey = Survey()
        for place, found in self:
            if isinstance(found, str):
                survey.left_out.setdefault(found, Group(place)).count += 1
            elif found.as_read:
                survey.as_read += 1
            else:
                survey.changed = survey.changed or Group(place)
                survey.changed.count += 1
        return survey


class ReplaySource(Source[NoSettings]):
    """Yields the payloads that are as they were read, or else the others."""

    def __init__(self, files: RecordFiles, *, as_read: bool, on_written: Callable[[int], object]) -> None:
        super().__init__(NoSettings())
        self.yields_originals = as_read
        self._records = (one for _, one in files if isinstance(one, Replayable) and one.as_read == as_read)
        self._on_written = on_written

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
