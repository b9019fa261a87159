"""In a process of its own, since it lowers the limit on the size of files."""

import subprocess
import sys

SCRIPT = """
import contextlib, os, pathlib, resource, signal, sqlite3, sys
from snowbridge_py.engine.buffer.groups import Group
from snowbridge_py.engine.buffer.store import Store
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
store = Store(folder := pathlib.Path(sys.argv[1]), "buffer")
(folder / "pipeline-1").mkdir()
for _ in range(90):
    store.append([Group(os.urandom(100_000) + b"\\n", [100_000], [1], [1], [0], [None], "tsv")])
(folder / "buffer.sqlite").unlink()
for limit in (8_500_000, resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    with contextlib.suppress(sqlite3.Error):
        store.check_file()
print(store.repairs, len(store.read(0, 10**9)))
"""


def test_a_repair_that_runs_out_of_space_loses_nothing(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / "spool"]) == b"1 90\n"
