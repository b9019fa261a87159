"""The main process's handle on one worker process."""

import asyncio
import contextlib
import copy
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import ValidationError

from snowbridge_py.config.top_level import EngineSettings
from snowbridge_py.engine.workers import frames
from snowbridge_py.engine.workers.recipes import ChainRecipe
from snowbridge_py.engine.workers.shared_memory import SharedMemory, new_shared_file
from snowbridge_py.plugin import MIB
from snowbridge_py.support import framing
from snowbridge_py.support.pipes import enlarge_pipe
from snowbridge_py.support.progress import BEATS, MESSAGE, NO_STEP, STEP
from snowbridge_py.support.signals import HANDLED_SIGNALS
from snowbridge_py.support.time_limit import TIMED_OUT

_CHECK_SECONDS = 0.2
# The timers of `time_limit` send these signals to end a worker whose program cannot be interrupted.
_TIMER_SIGNALS = (signal.SIGPROF, signal.SIGALRM)


class WorkerDiedError(Exception):
    def __init__(self, cause: str, call: frames.Call | None = None, *, is_the_batchs_doing: bool = False) -> None:
        super().__init__(cause)
        self.call = call
        self.is_the_batchs_doing = is_the_batchs_doing or cause == TIMED_OUT


class Worker:
    def __init__(self, limits: EngineSettings) -> None:
        self._limits = limits
        self.killed_for: str | None = None
        self._memory_checked = time.monotonic()
        self._shared = SharedMemory(shared_file := new_shared_file())
        self._shared.progress[STEP] = NO_STEP
        # A thread uses the pipes, since a few large blocking calls cost less than the event loop's many small calls.
        self._thread = ThreadPoolExecutor(1)
        their_read, our_write = os.pipe()
        our_read, their_write = os.pipe()
        enlarge_pipe(our_write)
        enlarge_pipe(our_read)
        self._requests, self._replies = open(our_write, "wb"), open(our_read, "rb")  # noqa: SIM115
        theirs = (their_read, their_write, shared_file)
        arguments = map(str, (*theirs, os.getpid()))
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "snowbridge_py.engine.workers.worker_main", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a script prints must not end up among the data.
                pass_fds=theirs,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
            for descriptor in theirs:
                os.close(descriptor)

    @property
    def beats(self) -> int:
        return self._shared.progress[BEATS]

    def cpu_seconds(self) -> float:
        import psutil  # A short run never needs this module.

        with contextlib.suppress(psutil.Error):
            # The sum includes the programs that the worker ran.
            return sum(psutil.Process(self._process.pid).cpu_times()[:4])
        return 0

    async def start(self, recipe: ChainRecipe) -> None:
        """Raises WorkerDiedError."""
        # The recipe is pickled apart, since the worker needs the path before it can import the steps.
        if isinstance(reply := await self._ask(pickle.dumps((sys.path, pickle.dumps(recipe))), []), frames.CannotStart):
            raise WorkerDiedError(reply.reason)

    async def run(self, request: frames.Request | frames.Encode | frames.Resume, timeouts: list[float]) -> frames.Reply:
        """Raises WorkerDiedError. `timeouts` has the seconds for which each step may make no progress."""
        if not isinstance(request, frames.Resume):
            request = copy.copy(request)  # `put` empties the request, which the caller may send again.
            self._shared.put([request])
        reply = await self._ask(frames.encode(request), timeouts)
        if isinstance(reply, frames.BatchBroke) and not isinstance(request, frames.Encode):
            raise WorkerDiedError(f"a step's batch ended in {reply.reason}", is_the_batchs_doing=True)
        if isinstance(reply, frames.Result):
            self._shared.take(reply.outputs())
        # A slow leak makes no batch slow, so the memory is checked between batches too.
        if time.monotonic() - self._memory_checked > _CHECK_SECONDS:
            self._check_memory()
        return reply

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._thread.submit(self._close_pipes)  # The thread first ends any exchange that still uses the pipes.
        self._thread.shutdown(wait=False)

    def _close_pipes(self) -> None:
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                pipe.close()

    async def _ask(self, body: bytes, timeouts: list[float]) -> frames.Reply:
        answer = asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, body)
        progress, beats, checks_without_beat = self._shared.progress, self.beats, 0
        try:
            while not (await asyncio.wait([answer], timeout=_CHECK_SECONDS))[0]:
                self._check_memory()
                # Checks are counted, and not seconds, so that a machine that was suspended blames no step.
                beats_before, beats = beats, self.beats
                checks_without_beat = checks_without_beat + 1 if beats == beats_before else 0
                if (step := progress[STEP]) != NO_STEP and checks_without_beat * _CHECK_SECONDS > timeouts[step]:
                    self._end(TIMED_OUT)
        finally:
            answer.cancel()
        if (reply := answer.result()) is None:
            call = None if progress[STEP] == NO_STEP else (progress[STEP], progress[MESSAGE])
            raise WorkerDiedError(self._cause_of_death(), call)
        return reply

    def _exchange(self, body: bytes) -> frames.Reply | None:
        try:
            framing.send(self._requests, body)
            reply: frames.Reply = frames.decode_reply(framing.receive(self._replies))
        except (EOFError, OSError, ValidationError) as error:
            if isinstance(error, ValidationError):
                self.killed_for = "a step gave headers, attributes or a failure that are not text"
            self._process.kill()
            self._process.wait()
            return None
        return reply

    def _check_memory(self) -> None:
        import psutil  # A short run never needs this module.

        self._memory_checked = time.monotonic()
        with contextlib.suppress(psutil.Error):
            if psutil.Process(self._process.pid).memory_info().rss > self._limits.max_worker_memory_mb * MIB:
                self._end(f"the worker used more than {self._limits.max_worker_memory_mb} MB of memory")

    def _end(self, cause: str) -> None:
        self.killed_for = cause
        self._process.kill()

    def _cause_of_death(self) -> str:
        status = self._process.returncode
        if self.killed_for:
            return self.killed_for
        if -status in _TIMER_SIGNALS:
            return TIMED_OUT
        return f"the worker ended with signal {-status}" if status < 0 else f"the worker ended with status {status}"
