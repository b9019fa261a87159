"""`make demo` installs only a few of the dependencies, so a new import on its path would break it."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.command import ROOT

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]  # pip fetches packages


def test_the_demo_prints_masked_events_from_a_fresh_copy(tmp_path):
    shutil.copytree(
        ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "target", "*.so")
    )
    command = ["make", "--no-print-directory", "demo", f"PYTHON={sys.executable}"]
    printed = subprocess.check_output(command, cwd=tmp_path / "copy")
    assert (len([json.loads(line) for line in printed.splitlines()]), b"@example.com" in printed) == (19, False)
