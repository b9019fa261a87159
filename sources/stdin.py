import asyncio
import contextlib
import fcntl
import os
import termios
from collections.abc import Iterator, Sequence
from pathlib import Path

from snowbridge_py.connectors.files.lines import READ_BYTES, LineSplitter, batches_in
from snowbridge_py.connectors.files.signatures import length_of_text, may_be_no_text, refusal_of_the_rest
from snowbridge_py.plugin import AccessReport, Batch, FatalError, LocalSource, NoSettings
from snowbridge_py.support.pipes import enlarge_pipe

_STDIN = 0
_FINISH_LINE_SECONDS = 1


class StdinSource(LocalSource[NoSettings]):
    """Reads one message a line until the input ends, unpacking gzip and zstd. It keeps no position."""

    def __init__(self, settings: NoSettings) -> None:
        super().__init__(settings)
        self._lines = LineSplitter()
        self._has_begun = self._ended = self._has_text_ended = False
        self._packed: Iterator[Batch] | None = None

    async def check_access(self, report: AccessReport) -> None:
        report.passed.append("it needs no connection")

    async def open(self) -> None:
        enlarge_pipe(_STDIN)

    def local_files(self) -> Sequence[Path]:
        return [Path("/dev/stdin")]

    async def read(self) -> Batch | None:
        if self._packed:
            batch = await asyncio.to_thread(next, self._packed, None)
            self._ended = batch is None
            return batch
        return None if self._ended else await self._read(READ_BYTES)

    async def stop(self) -> Batch | None:
        """Finish a line that is half read, byte by byte, so that the next reader starts at a whole one."""
        batch = None
        try:
            async with asyncio.timeout(_FINISH_LINE_SECONDS):
                while self._lines.in_line:
                    batch = await self._read(1)
                    await asyncio.sleep(0)
        except TimeoutError:
            raise FatalError("stopped in the middle of a line of stdin, which is not delivered") from None
        return batch

    async def close(self) -> None:
        # A pipe that is open and empty has lost nothing, and is how a stream usually stands when it is stopped.
        if not self._ended and (self._packed or _has_unread_input()):
            raise FatalError("stdin was not read to its end")

    async def _read(self, size: int) -> Batch:
        if self._has_text_ended:
            raise refusal_of_the_rest("stdin")
        await _readable()
        try:
            chunk = os.read(_STDIN, size)
        except OSError as error:
            raise FatalError(f"cannot read stdin: {error.strerror}") from error
        if not self._has_begun and may_be_no_text(chunk):
            self._packed = _unpacked(chunk)
            return Batch([])
        self._has_begun, self._ended = True, not chunk
        text = chunk[: length_of_text(chunk)]
        self._has_text_ended = len(text) < len(chunk)
        return self._lines.feed(text) if chunk else self._lines.finish()


def _unpacked(start: bytes) -> Iterator[Batch]:
    from snowbridge_py.connectors.files.compression import STDIN, open_stored, unpacked  # Packed input is rare.

    with open_stored(STDIN) as stored, unpacked("stdin", stored, start) as (stream, is_packed):
        yield from batches_in(stream, is_packed=is_packed)


def _has_unread_input() -> bool:
    with contextlib.suppress(OSError):  # Some devices cannot say how much input waits.
        return any(fcntl.ioctl(_STDIN, termios.FIONREAD, bytes(4)))
    return False


async def _readable() -> None:
    """Waiting here, and not in a thread, means that a cancelled read has taken nothing from the pipe."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    try:
        loop.add_reader(_STDIN, ready.set)
    except OSError:  # A regular file cannot be polled, and is always ready.
        return
    try:
        await ready.wait()
    finally:
        loop.remove_reader(_STDIN)
