"""The main process's handle on one worker process."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import ValidationError
from msgspec.structs import replace

from snowbridge_py.engine import wire
from snowbridge_py.engine.shelf import Shelf, new_shelf_file
from snowbridge_py.engine.signals import STOP_SIGNALS
from snowbridge_py.plugin import MIB
from snowbridge_py.support.pipes import enlarge_pipe
from snowbridge_py.support.time_limit import TIMED_OUT

_MEMORY_CHECK_SECONDS = 0.2
# From the timers of `time_limit`, which end a worker whose program cannot be interrupted.
_TIMER_SIGNALS = (signal.SIGPROF, signal.SIGALRM)


class WorkerDiedError(Exception):
    def __init__(self, cause: str, place: wire.Place | None) -> None:
        super().__init__(cause)
        self.place = place
        self.timed_out = cause == TIMED_OUT


class Worker:
    def __init__(self, max_memory_mb: int) -> None:
        self._max_memory_mb = max_memory_mb
        self.killed_for: str | None = None
        self._memory_checked = time.monotonic()
        self._place: wire.Place | None = None
        self._shelf = Shelf(shelf_file := new_shelf_file())
        # Pipes are used from a thread: a few large blocking calls cost less than the event loop's many small ones.
        self._thread = ThreadPoolExecutor(1)
        their_read, our_write = os.pipe()
        our_read, their_write = os.pipe()
        enlarge_pipe(our_write)
        enlarge_pipe(our_read)
        self._requests, self._replies = open(our_write, "wb"), open(our_read, "rb")  # noqa: SIM115
        theirs = (their_read, their_write, shelf_file)
        arguments = map(str, (*theirs, os.getpid()))
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "snowbridge_py.engine.worker_main", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=2,  # a script's prints must not end up among the data
                pass_fds=theirs,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
            for descriptor in theirs:
                os.close(descriptor)

    async def run(self, request: wire.Request) -> wire.Reply:
        """Raises WorkerDiedError."""
        reply = await self.ask(wire.encode(replace(request, data=self._shelf.put(request.data))))
        if isinstance(reply, wire.Result):
            reply.kept.data = self._shelf.take(reply.kept.data)
        if time.monotonic() - self._memory_checked > _MEMORY_CHECK_SECONDS:  # a slow leak makes no batch slow
            self._check_memory()
        return reply

    async def ask(self, body: bytes) -> wire.Reply:
        """Raises WorkerDiedError."""
        answer = asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, body)
        try:
            while not (await asyncio.wait([answer], timeout=_MEMORY_CHECK_SECONDS))[0]:
                self._check_memory()
        finally:
            answer.cancel()
        if (reply := answer.result()) is None:
            raise WorkerDiedError(self._cause_of_death(), self._place)
        return reply

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._shelf.close()
        self._thread.submit(self._close_pipes)  # after any exchange that is still using them
        self._thread.shutdown(wait=False)

    def _close_pipes(self) -> None:
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                pipe.close()

    def _exchange(self, body: bytes) -> wire.Reply | None:
        self._place = None
        try:
            wire.send(self._requests, body)
            while isinstance(reply := wire.decode_reply(wire.receive(self._replies)), wire.Entering):
                self._place = reply.place
        except (EOFError, OSError, ValidationError) as error:
            if isinstance(error, ValidationError):
                self.killed_for = "a step gave headers, attributes or a failure that are not text"
            self._process.kill()
            self._process.wait()
            return None
        return reply

    def _check_memory(self) -> None:
        import psutil  # a short run never needs it

        self._memory_checked = time.monotonic()
        with contextlib.suppress(psutil.Error):
            if psutil.Process(self._process.pid).memory_info().rss > self._max_memory_mb * MIB:
                self.killed_for = f"the worker used more than {self._max_memory_mb} MB of memory"
                self._process.kill()

    def _cause_of_death(self) -> str:
        status = self._process.returncode
        if self.killed_for:
            return self.killed_for
        if -status in _TIMER_SIGNALS:
            return TIMED_OUT
        return f"the worker ended with signal {-status}" if status < 0 else f"the worker ended with status {status}"
