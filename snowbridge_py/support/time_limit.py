"""Time limits on users' programs. Their process may be ended as a last resort."""

import contextlib
import faulthandler
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

TIMED_OUT = "runtime deadline exceeded"

_CHECK_SECONDS = 0.05
_GRACE_SECONDS = 1.5


def end_worker_after_cpu(seconds: float) -> None:
    """Zero disarms. The signal's default action ends the process, so this works inside any native call."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


@contextlib.contextmanager
def exit_after(seconds: float, text: str) -> Iterator[None]:
    """If the block takes longer, the process prints the text and ends with status 1.

    Another thread than the main one works beside a flow, which must go on. So it has no limit.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def end() -> None:
        os.write(2, f"{text}\n".encode())
        os._exit(1)

    timer = threading.Timer(seconds, end)
    timer.start()
    # Native code that keeps the interpreter's lock would keep that thread from running, but not this one.
    with open(os.devnull, "wb") as nowhere:
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=nowhere)
        try:
            yield
        finally:
            timer.cancel()
            faulthandler.cancel_dump_traceback_later()


class TimeLimit:
    """Enter it for each message. Past the limit, `interrupt` is called from another thread, at most once.

    If the program then goes on regardless, the worker is ended.
    """

    def __init__(self, seconds: float, interrupt: Callable[[], None], *, count_waiting: bool) -> None:
        self._seconds = seconds
        self._interrupt = interrupt
        self._clock = time.monotonic if count_waiting else time.process_time
        self._timer = signal.ITIMER_REAL if count_waiting else signal.ITIMER_PROF
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None
        self._deadline = 0.0
        self.running = False
        self.expired = False

    def __enter__(self) -> None:
        if not self._watcher:
            self._watcher = threading.Thread(target=self._watch, daemon=True)
            self._watcher.start()
        signal.setitimer(self._timer, self._seconds + _GRACE_SECONDS)
        self._deadline, self.expired = self._clock() + self._seconds, False
        self.running = True

    def __exit__(self, *_: object) -> None:
        with self._lock:  # so that an interruption cannot hit the next message
            self.running = False
        signal.setitimer(self._timer, 0)
        self.expired = self.expired or self._clock() > self._deadline

    def _watch(self) -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            with self._lock:
                if self.running and not self.expired and self._clock() > self._deadline:
                    self.expired = True
                    self._interrupt()
