"""The program of a worker process. Arguments: the pipe to read, the pipe to write, the shelf, the main process's id."""

import ctypes
import gc
import os
import pickle
import signal
import sys
from typing import IO

from snowbridge_py.engine import wire
from snowbridge_py.engine.chain import run_chain
from snowbridge_py.engine.shelf import Shelf
from snowbridge_py.engine.signals import STOP_SIGNALS
from snowbridge_py.plugin import ConfigError, RetryLaterError
from snowbridge_py.support.allocator import keep_freed_memory
from snowbridge_py.support.core_files import forbid_core_files
from snowbridge_py.support.errors import describe_safely

_PR_SET_PDEATHSIG = 1


def _serve(requests: IO[bytes], replies: IO[bytes], shelf: Shelf) -> None:
    def reply(frame: wire.Reply) -> None:
        wire.send(replies, wire.encode(frame))

    # A batch makes many short-lived containers and few cycles, so frequent collections are wasted.
    gc.set_threshold(50_000)
    sys.path[:], recipes = pickle.loads(wire.receive(requests))
    try:
        steps = [step_class(settings) for step_class, settings in pickle.loads(recipes)]
    except Exception as error:
        reply(wire.CannotStart(str(error) if isinstance(error, ConfigError) else describe_safely(error)))
        return
    gc.freeze()
    keep_freed_memory()
    reply(wire.Ready())
    while True:
        request = wire.decode_request(wire.receive(requests))
        request.data = shelf.take(request.data)
        try:
            result = run_chain(steps, request, lambda place: reply(wire.Entering(place)))
            result.kept.data = shelf.put(result.kept.data)
            reply(result)
        except RetryLaterError as error:
            reply(wire.ServiceDown(str(error)))


def _be_no_worker(*pipes: int) -> None:
    """In a script's fork, which would otherwise hide our death by holding the pipes open."""
    with open(os.devnull, "wb") as nowhere:
        for pipe in pipes:
            os.dup2(nowhere.fileno(), pipe, inheritable=False)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def _main() -> None:
    forbid_core_files()
    read_fd, write_fd, shelf_fd, main_process = map(int, sys.argv[1:])
    # The main process decides when we stop. It blocked these until now, since a supervisor may signal a whole group.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to the programs that a script runs
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if sys.platform == "linux":  # a closed pipe ends us too, but not in the middle of a user's endless loop
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != main_process:
        return
    for fd in (read_fd, write_fd, shelf_fd):
        os.set_inheritable(fd, False)
    os.register_at_fork(after_in_child=lambda: _be_no_worker(read_fd, write_fd))
    try:
        _serve(open(read_fd, "rb"), open(write_fd, "wb"), Shelf(shelf_fd))  # noqa: SIM115
    finally:
        os._exit(1)  # without a traceback, whose text could quote a message


if __name__ == "__main__":
    _main()
