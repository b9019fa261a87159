"""Runs one command on a file of events, and measures every process that it starts."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import psutil

from snowbridge_py.support.pipes import PIPE_BYTES, enlarge_pipe

_PR_SET_CHILD_SUBREAPER = 36
_SAMPLE_EVERY = 200
ENVIRONMENT = os.environ | {"ACCEPT_LIMITED_USE_LICENSE": "yes", "SNOWBRIDGE_CONFIG_FILE": "", "PYTHONUNBUFFERED": ""}


@dataclass
class Measurement:
    seconds: float = 0
    cpu_seconds: float = 0
    main_cpu_seconds: float = 0
    peak_mb: float = 0
    lines: int = 0
    samples: list[bytes] = field(default_factory=list)  # lines from all along the output
    log: str = ""
    events: int = 0

    @property
    def rate(self) -> float:
        """Events for each CPU-second."""
        return self.events / self.cpu_seconds

    @property
    def speed(self) -> float:
        """Events for each second."""
        return self.events / self.seconds


def measure(command: list[str], events: Path, repeats: int, finished: Callable[[], bool] | None) -> Measurement:
    """Feeds the file `repeats` times through a pipe, and counts the lines that come out of another.

    A command that has a source of its own gets no file, and is stopped once it has `finished`.
    """
    if sys.platform == "linux":  # orphans then become our children, so that their CPU time is counted
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    result = Measurement()
    log = tempfile.TemporaryFile("w+")  # noqa: SIM115
    start = time.perf_counter()
    process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=ENVIRONMENT)
    enlarge_pipe(process.stdin.fileno())
    enlarge_pipe(process.stdout.fileno())
    ended, family = threading.Event(), set()
    threads = [
        threading.Thread(target=_stop_when, args=(finished, process, ended))
        if finished
        else threading.Thread(target=_feed, args=(events, repeats, process.stdin)),
        threading.Thread(target=_watch, args=(process, result, ended, family)),
    ]
    for thread in threads:
        thread.start()
    _drain(process.stdout.fileno(), result)
    ended.set()
    for thread in threads:
        thread.join()
    with contextlib.suppress(psutil.Error):
        result.main_cpu_seconds = sum(process.cpu_times()[:2])
    statuses = []
    for member in [process, *family - {process}]:
        with contextlib.suppress(ChildProcessError):  # the main process waited for it, and so counts its time
            _, status, usage = os.wait4(member.pid, 0)
            result.cpu_seconds += usage.ru_utime + usage.ru_stime
            statuses.append(os.waitstatus_to_exitcode(status))
    result.seconds = time.perf_counter() - start
    with log:
        log.seek(0)
        result.log = log.read()
    if statuses[0]:
        raise SystemExit(f"{command} ended with status {statuses[0]}:\n{result.log}")
    return result


def _drain(pipe: int, result: Measurement) -> None:
    """Cheaply, since it shares the cores with what is measured."""
    buffer, starts_whole = bytearray(PIPE_BYTES), True
    while size := os.readv(pipe, [buffer]):
        start = 0
        while (end := buffer.find(10, start, size)) >= 0:
            if (start or starts_whole) and result.lines >= _SAMPLE_EVERY * len(result.samples):
                result.samples.append(bytes(buffer[start:end]))
            result.lines += 1
            start = end + 1
        starts_whole = start == size


def _stop_when(finished: Callable[[], bool], process: psutil.Process, ended: threading.Event) -> None:
    while not ended.wait(0.5):
        if finished():
            process.terminate()
            return


def _feed(events: Path, repeats: int, pipe: IO[bytes]) -> None:
    with pipe, contextlib.suppress(BrokenPipeError):
        for _ in range(repeats):
            with events.open("rb") as file:
                if sys.platform == "linux":  # no copy, so that feeding takes little from what is measured
                    while os.sendfile(pipe.fileno(), file.fileno(), None, PIPE_BYTES):
                        pass
                else:
                    shutil.copyfileobj(file, pipe)
                    pipe.flush()


def _watch(process: psutil.Process, result: Measurement, ended: threading.Event, family: set[psutil.Process]) -> None:
    while not ended.wait(0.25):
        with contextlib.suppress(psutil.Error):
            alive = [process, *process.children(recursive=True)]
            family.update(alive)
            result.peak_mb = max(result.peak_mb, sum(member.memory_info().rss for member in alive) / 1e6)
