import contextlib
import shutil
import sqlite3
import subprocess
import sys

import pytest

from tests.support.command import DATA_ONLY, ROOT, block

pytestmark = pytest.mark.integration  # pip fetches its build backend


def test_a_plugin_from_another_package_is_found_checked_and_run(daemon):
    package, site = shutil.copytree(ROOT / "examples" / "plugin", daemon.folder / "plugin"), daemon.folder / "site"
    config, events = (package / "config.hcl").read_text(), (ROOT / "examples" / "events.tsv").read_bytes()
    assert 'unknown transform "sample"' in daemon.run(config).stderr
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, package], check=True
    )
    daemon.environment["PYTHONPATH"] = str(site)

    assert 'did you mean "percent"?' in daemon.run(config.replace("percent", "percnt")).stderr
    done = daemon.run(config, events)
    with contextlib.closing(sqlite3.connect(daemon.folder / "events.db")) as database:
        stored = [data for (data,) in database.execute("SELECT data FROM messages")]
    assert (done.status, len(stored) + done.totals["filtered"], 0 < len(stored) < 20) == (0, 20, True)
    assert set(stored) < set(events.splitlines())

    drain = block("source", "sqlite", 'path = "events.db"') + DATA_ONLY
    assert [daemon.run(drain).stdout.splitlines() for _ in range(2)] == [stored, []]
