import platform
import subprocess
import sys

import pytest

from tests.support.command import ROOT

SCRIPT = """
import psutil
from snowbridge_py.support.allocator import give_back_freed_memory, keep_freed_memory
from tests.support.command import own_mb
keep_freed_memory()
before = own_mb(psutil.Process())
batches = [b"x" * 1_000_000 for _ in range(40)]
del batches
kept = own_mb(psutil.Process()) - before
give_back_freed_memory()
print(kept > 30, own_mb(psutil.Process()) - before < 5)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told")
def test_freed_memory_is_kept_until_it_is_given_back():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=ROOT) == b"True True\n"
