"""An earlier commit of this project, as a contender."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.command import ROOT


def install_commit(commit: str, cache: Path) -> str:
    """Returns its executable."""
    full = subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    environment = cache / f"commit-{full[:12]}"
    executable = environment / "bin" / "snowbridge-py"
    if not executable.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                ["tar", "-xC", folder], input=subprocess.check_output(["git", "archive", full], cwd=ROOT), check=True
            )
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, environment], check=True)
            subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", environment, folder], check=True)
        # The first parse builds a cache, which must not be measured.
        command = [executable, "validate", "--config", ROOT / "examples" / "first-try.hcl"]
        subprocess.run(command, env=os.environ | {"PII_SALT": "pepper"}, capture_output=True, check=True)
    return str(executable)
