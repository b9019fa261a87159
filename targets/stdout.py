import asyncio
import os
import select
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from snowbridge_py.compat.go_time import go_time_text
from snowbridge_py.plugin import ACCEPTED, FatalError, Limits, Message, Target, TargetSettings, WriteOutcome, option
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

    async def open(self) -> None:
        enlarge_pipe(_STDOUT)

    def local_files(self) -> Sequence[Path]:
        return [Path("/dev/stdout")]

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        lines = [m.data for m in messages] if self.settings.data_only_output else list(map(_described, messages))
        try:
            await asyncio.get_running_loop().run_in_executor(_WRITER, _write_all, b"\n".join([*lines, b""]))
        except OSError as error:
            raise FatalError(f"cannot write to stdout: {error.strerror}") from error
        return [ACCEPTED] * len(messages)


def _described(message: Message) -> bytes:
    return (
        f"PartitionKey:{message.partition_key()},TimeCreated:{go_time_text(message.created_ns)},"
        f"TimePulled:{go_time_text(message.read_ns)},TimeTransformed:{go_time_text(message.transformed_ns)},Data:"
    ).encode(errors="surrogateescape") + message.data


def _write_all(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(_STDOUT, rest) :]
        except BlockingIOError:  # whoever started us may have made the pipe non-blocking
            select.select([], [_STDOUT], [])
