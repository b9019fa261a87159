"""The program of a worker. Its arguments are the pipes to read and write, the shared memory and the parent's id."""

import ctypes
import gc
import os
import pickle
import signal
import sys
from typing import IO

from snowbridge_py.engine.workers import frames
from snowbridge_py.engine.workers.calls import BatchBrokeError
from snowbridge_py.engine.workers.chain import Chain
from snowbridge_py.engine.workers.encoding import encode
from snowbridge_py.engine.workers.shared_memory import SharedMemory
from snowbridge_py.plugin import ConfigError
from snowbridge_py.support import framing
from snowbridge_py.support.allocator import keep_freed_memory
from snowbridge_py.support.core_files import forbid_core_files
from snowbridge_py.support.errors import StopRunError, describe_safely
from snowbridge_py.support.progress import progress
from snowbridge_py.support.signals import HANDLED_SIGNALS, ignore_signals

_PR_SET_PDEATHSIG = 1


def _serve(requests: IO[bytes], replies: IO[bytes], shared: SharedMemory) -> None:
    def reply(frame: frames.Reply) -> None:
        framing.send(replies, frames.encode(frame))

    # A batch makes many short-lived containers and few cycles, so frequent collections are wasted.
    gc.set_threshold(50_000)
    progress.cells = shared.progress
    sys.path[:], recipe = pickle.loads(framing.receive(requests))
    try:
        chain = Chain(pickle.loads(recipe))
    except Exception as error:
        reply(frames.CannotStart(str(error) if isinstance(error, ConfigError) else describe_safely(error)))
        return
    gc.freeze()
    keep_freed_memory()
    reply(frames.Ready())
    while True:
        request = frames.decode_request(framing.receive(requests))
        if isinstance(request, frames.Encode):
            shared.take([request])
            reply(encode(request))
            continue
        if isinstance(request, frames.Request):
            shared.take([request])
            running = chain.run(request)
        try:
            reply(frames.ServiceDown(next(running)))
        except StopIteration as end:
            shared.put(end.value.outputs())
            reply(end.value)
        except BatchBrokeError as error:
            reply(frames.BatchBroke(str(error)))
        except StopRunError as error:
            reply(frames.StopRun(str(error)))


def _be_no_worker(*pipes: int) -> None:
    """Let go of the pipes in a script's fork, which would otherwise hide the worker's death by holding them open."""
    with open(os.devnull, "wb") as nowhere:
        for pipe in pipes:
            os.dup2(nowhere.fileno(), pipe, inheritable=False)
    for number in HANDLED_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def _main() -> None:
    forbid_core_files()
    read_fd, write_fd, shared_fd, main_process = map(int, sys.argv[1:])
    ignore_signals()
    if sys.platform == "linux":  # A closed pipe ends a worker too, but not in the middle of a user's endless loop.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != main_process:
        return
    for fd in (read_fd, write_fd, shared_fd):
        os.set_inheritable(fd, False)
    os.register_at_fork(after_in_child=lambda: _be_no_worker(read_fd, write_fd))
    try:
        _serve(open(read_fd, "rb"), open(write_fd, "wb"), SharedMemory(shared_fd))  # noqa: SIM115
    finally:
        os._exit(1)  # No traceback is printed, since its text could quote a message.


if __name__ == "__main__":
    _main()
