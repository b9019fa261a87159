"""A core file would hold the salt and whole events."""

import ctypes
import resource
import sys
from pathlib import Path

_PR_SET_DUMPABLE = 4


def forbid_core_files() -> None:
    """Each process must call it, since the second part does not pass to the programs that it starts."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Linux ignores that limit when it pipes a core to a program. Being undumpable also shuts out profilers, so it
    # is kept for this case.
    if sys.platform == "linux" and _cores_are_handed_on():
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def _cores_are_handed_on() -> bool:
    try:
        return Path("/proc/sys/kernel/core_pattern").read_bytes().startswith((b"|", b"@"))
    except OSError:
        return True
