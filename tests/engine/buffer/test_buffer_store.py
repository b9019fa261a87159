"""Each in a process of its own, since one lowers the limit on the size of files and the other measures memory."""

import subprocess
import sys

from tests.support.command import ROOT

REPAIR = """
import contextlib, os, pathlib, resource, signal, sqlite3, sys
from snowbridge_py.engine.buffer.stored_messages import StoredMessages
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.store import BufferStore
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
store = BufferStore(folder := pathlib.Path(sys.argv[1]), "buffer", Space(10**10))
(folder / "pipeline-1").mkdir()
for _ in range(90):
    store.append([StoredMessages(os.urandom(100_000) + b"\\n", [100_000], [1], [1], [0], [None], "tsv")])
(folder / "buffer.sqlite").unlink()
for limit in (8_500_000, resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    with contextlib.suppress(sqlite3.Error):
        store.check_file()
print(store.repairs, len(store.read(0, 10**9)))
"""
DELETES = """
import pathlib, psutil, sys
from snowbridge_py.engine.buffer.stored_messages import StoredMessages
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.store import BufferStore
from tests.support.command import own_mb
store, used = BufferStore(pathlib.Path(sys.argv[1]), "buffer", Space(10**10)), []
for _ in range(50):
    store.delete(store.append([StoredMessages(b"a\\n", [1], [1], [1], [0], [None], "tsv")] * 3000))
    used.append(own_mb(psutil.Process()))
print(len(store.read(0, 10**9)), used[-1] - used[5])
"""


def test_a_repair_that_runs_out_of_space_loses_nothing(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", REPAIR, tmp_path / "spool"]) == b"1 90\n"


def test_deleting_many_rows_at_once_leaves_no_memory_behind(tmp_path):
    rows, grown_mb = subprocess.check_output([sys.executable, "-c", DELETES, tmp_path / "spool"], cwd=ROOT).split()
    assert (int(rows), float(grown_mb) < 4) == (0, True), grown_mb
