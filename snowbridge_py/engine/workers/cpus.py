"""Finds how many CPUs this process may really use."""

import contextlib
import math
import os
from pathlib import Path

# Each list of files holds a quota and a period. The first is for cgroup 2, and the second for cgroup 1.
_QUOTA_FILES = [["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]]


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # The file may be absent, or its quota may be "max".
            quota, period = (int(word) for name in names for word in (cgroup / name).read_text().split())
            if quota > 0:
                return min(count, math.ceil(quota / period))
    return count
