"""Pipes large enough for a whole batch. With the usual 64 KiB, switching between processes costs more than the work."""

import contextlib
import fcntl
import sys

PIPE_BYTES = 1024 * 1024


def enlarge_pipe(fd: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # not a pipe, or past the user's quota
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
