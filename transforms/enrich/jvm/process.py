"""Starts the JVM's process in the main process, and starts it again if it dies or hangs."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from snowbridge_py.plugin import FatalError
from snowbridge_py.support.logs import log

# Workers inherit it.
_FOLDER_VARIABLE = "SNOWBRIDGE_PY_JVM_FOLDER"
_LOOK_SECONDS = 1
# Looks are counted, and not seconds, so that a machine that was suspended ends no JVM.
_LOOKS_UNTIL_HUNG = 60


def socket_path() -> Path:
    return Path(os.environ[_FOLDER_VARIABLE], "socket")


def _last_sign_of_life() -> int:
    with contextlib.suppress(OSError):
        return socket_path().stat().st_mtime_ns
    return 0


class _Jvm:
    """All steps share it, and so do a step and the one that a reload puts in its place."""

    def __init__(self) -> None:
        self._users = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._watching: asyncio.Task[None] | None = None

    @property
    def has_ended(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def acquire(self, jars: Path) -> None:
        """Raises FatalError."""
        if not self._users and _FOLDER_VARIABLE not in os.environ:
            try:
                folder = Path(tempfile.gettempdir(), f"snowbridge-py-{uuid.uuid4().hex[:12]}")
                os.environ[_FOLDER_VARIABLE] = str(folder)
                self._start(jars)
            except OSError as error:
                os.environ.pop(_FOLDER_VARIABLE, None)
                raise FatalError(f"the JVM needs a writable temporary folder ({error.strerror}); set TMPDIR") from None
            self._watching = asyncio.create_task(self._keep_running(jars))
        self._users += 1

    async def release(self) -> None:
        self._users -= 1
        if not self._users and (process := self._process) and self._watching:
            self._watching.cancel()
            self._process = None
            process.kill()
            shutil.rmtree(os.environ.pop(_FOLDER_VARIABLE), ignore_errors=True)
            await asyncio.to_thread(process.communicate)

    def _start(self, jars: Path) -> None:
        socket_path().parent.mkdir(mode=0o700, exist_ok=True)
        socket_path().unlink(missing_ok=True)
        command = [sys.executable, "-P", "-m", f"{__package__}.server", str(socket_path()), str(jars.absolute())]
        # Java's log lines may quote a user agent.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )

    async def _keep_running(self, jars: Path) -> None:
        while True:
            problem = await self._trouble()
            log.warning(f"The JVM {problem}, and is started again")
            assert self._process
            self._process.kill()
            await asyncio.to_thread(self._process.wait)
            with contextlib.suppress(OSError):
                self._start(jars)

    async def _trouble(self) -> str:
        """Waits for it."""
        sign = silent_looks = 0
        while silent_looks < _LOOKS_UNTIL_HUNG:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._process and self.has_ended:
                return f"ended with status {self._process.returncode}"
            earlier, sign = sign, _last_sign_of_life()
            if earlier and not sign:
                return "has lost its socket, which something deleted"
            silent_looks = silent_looks + 1 if sign == earlier else 0
        return f"has shown no sign of life for {silent_looks * _LOOK_SECONDS} s"


jvm = _Jvm()
