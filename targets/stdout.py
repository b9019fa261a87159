import asyncio
import os
import select
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from snowbridge_py.compat.go_time import go_time_text
from snowbridge_py.plugin import (
    ACCEPTED,
    AccessReport,
    Effects,
    FatalError,
    Limits,
    Message,
    Messages,
    Target,
    TargetSettings,
    WriteOutcome,
    option,
)
from snowbridge_py.support.pipes import enlarge_pipe

_STDOUT = 1
# One thread for every role, so that failure records never land in the middle of a line of data.
_WRITER = ThreadPoolExecutor(1)


class StdoutSettings(TargetSettings):
    default_limits = Limits(max_batch_messages=10_000, max_concurrent_batches=1)

    data_only_output: bool = option("Print only the data, without the key and times before it.", default=False)


class StdoutTarget(Target[StdoutSettings]):
    """Prints one message a line. A failed write is fatal."""

    settings_class = StdoutSettings
    takes_any_size = True

    async def check_access(self, report: AccessReport) -> None:
        report.passed.append("it needs no connection")

    async def open(self) -> None:
        enlarge_pipe(_STDOUT)

    @classmethod
    def describe(cls, settings: StdoutSettings) -> Effects:
        return Effects(files=(Path("/dev/stdout"),))

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        batch = Messages.of(messages)
        lines = batch.lines if self.settings.data_only_output else _described(batch)
        try:
            await asyncio.get_running_loop().run_in_executor(_WRITER, _write_all, lines)
        except OSError as error:
            raise FatalError(f"cannot write to stdout: {error.strerror}") from error
        return [ACCEPTED] * len(messages)


def _described(batch: Messages) -> bytes:
    columns = zip(batch.extras, batch.created_ns, batch.read_ns, batch.transformed_ns, batch.data(), strict=True)
    return b"".join(
        b"PartitionKey:%b,TimeCreated:%b,TimePulled:%b,TimeTransformed:%b,Data:%b\n"
        % ((extras and extras.key) or str(uuid.uuid4()).encode(), *(go_time_text(ns).encode() for ns in times), data)
        for extras, *times, data in columns
    )


def _write_all(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(_STDOUT, rest) :]
        except BlockingIOError:  # whoever started us may have made the pipe non-blocking
            select.select([], [_STDOUT], [])
