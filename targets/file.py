import asyncio
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from snowbridge_py.connectors.access import check_writing_in
from snowbridge_py.connectors.files.appended import is_device, is_regular, locked_for_appending
from snowbridge_py.connectors.files.erasure import erase_from_file, search_file
from snowbridge_py.connectors.files.lines import NOT_ONE_LINE
from snowbridge_py.plugin import (
    ACCEPTED,
    MIB,
    AccessReport,
    ConfigError,
    Effects,
    Failure,
    FatalError,
    Findings,
    Limits,
    Message,
    Messages,
    People,
    Retry,
    Target,
    TargetSettings,
    WriteOutcome,
    option,
)
from snowbridge_py.support.folders import sync_folder


class FileTargetSettings(TargetSettings):
    default_limits = Limits(
        max_batch_messages=10_000, max_batch_bytes=64 * MIB, max_message_bytes=64 * MIB, max_concurrent_batches=1
    )

    path: str = option("The file to append to. Its folder must exist.")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not self.path:
            yield ConfigError("path must not be empty", "path")
        if self.path.lower().endswith((".gz", ".zst")):
            yield ConfigError("the file target writes plain text, so its name cannot end in .gz or .zst", "path")


class FileTarget(Target[FileTargetSettings]):
    """Appends one message a line, and acknowledges after fsync.

    As the filter or failure target it holds unmasked messages, so the file is made on first use, with mode 0600.
    """

    settings_class = FileTargetSettings
    takes_any_size = True

    @property
    def _path(self) -> Path:
        return Path(os.path.expanduser(self.settings.path))

    @classmethod
    def describe(cls, settings: FileTargetSettings) -> Effects:
        return Effects(files=(Path(os.path.expanduser(settings.path)),))

    async def check_access(self, report: AccessReport) -> None:
        self._refuse_a_pipe()
        if not self._path.exists():
            file = self._path.resolve() if self._path.is_symlink() else self._path
            check_writing_in(file.parent, report, may_be_missing=False)
        # Each write first reads the last byte of a regular file.
        elif self._path.is_dir() or not os.access(self._path, os.W_OK | (os.R_OK if self._path.is_file() else 0)):
            raise FatalError(f"cannot write {self._path}; name a file that the daemon's user may read and write")
        else:
            report.passed.append(f"{self._path} may be written")

    def _refuse_a_pipe(self) -> None:
        if self._path.is_fifo():
            raise FatalError(f"{self._path} is a pipe, not a file; use the stdout target")

    async def open(self) -> None:
        self._refuse_a_pipe()
        try:
            if self.role == "target" or self._path.exists():
                await asyncio.to_thread(self._append, b"")
            else:
                with tempfile.TemporaryFile(dir=self._path.parent):
                    pass
        except OSError as error:
            raise FatalError(f"cannot write {self._path}: {error.strerror}") from error

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        stored: WriteOutcome = ACCEPTED
        batch, broken = Messages.of(messages), set[int]()
        if (lines := batch.lines).count(b"\n") != len(batch):
            broken = {at for at, data in enumerate(batch.data()) if b"\n" in data}
            lines = batch.lines_at(at for at in range(len(batch)) if at not in broken)
        try:
            await asyncio.to_thread(self._append, lines)
        except OSError as error:
            stored = Retry(Failure.at_target(f"cannot write {self._path}: {error.strerror}"))
        return [NOT_ONE_LINE if at in broken else stored for at in range(len(batch))]

    @property
    def store_name(self) -> str | None:
        return None if is_device(self._path) else f"the file {self._path.resolve()}"

    def search(self, people: People, findings: Findings) -> None:
        if not (self._path if self.role == "target" else self._path.parent).exists():
            findings.note_missing("the file" if self.role == "target" else "its folder")
        elif not self._path.exists():
            findings.remarks.append("the file does not exist, as is usual until a message needs it")
        search_file(self._path.resolve(), people, findings)

    def erase(self, people: People, findings: Findings) -> None:
        erase_from_file(self._path.resolve(), people, findings)

    def _append(self, data: bytes) -> None:
        """Opens the file anew each time, so that it can be rotated or deleted."""
        mode = 0o666 if self.role == "target" else 0o600
        with locked_for_appending(self._path, mode) as file:
            if not is_regular(file):  # a device cannot be read back or synced
                file.write(data)
                return
            size = os.fstat(file.fileno()).st_size
            if data and size and self._last_byte(size) != b"\n":  # a crash or a full disk left half a line
                file.write(b"\n")
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not size:
            sync_folder(self._path.resolve().parent)

    def _last_byte(self, size: int) -> bytes:
        with self._path.open("rb") as file:
            return os.pread(file.fileno(), 1, size - 1)
