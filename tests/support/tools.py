"""Programs that the integration tests fetch or build once, into `.cache`."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import socket
import subprocess

import pytest

from tests.support.command import EXECUTABLE, ROOT, wait_until


def cached(name, recipe, command):
    """The folder that `command(folder)` fills. It is made again when `recipe`, a bytes value, changes."""
    folder = ROOT / ".cache" / f"{name}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    folder.parent.mkdir(exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run in several processes
        if not folder.exists():
            part = folder.with_suffix(".part")
            part.mkdir(exist_ok=True)
            subprocess.run(command(part), check=True)
            part.rename(folder)
    return folder


def npm_packages(name, *packages):
    install = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund", *packages]
    return cached(name, " ".join(packages).encode(), lambda folder: [*install, "--prefix", folder]) / "node_modules"


def go_program(source):
    recipe = b"".join(path.read_bytes() for path in sorted(source.iterdir()))
    build = ["go", "build", "-C", source, "-buildvcs=false", "-o"]
    return cached(source.name, recipe, lambda folder: [*build, folder / "program"]) / "program"


def conda_program(name, package):
    """The one that is installed, or else conda-forge's."""
    if program := shutil.which(name):
        return program
    if not shutil.which("micromamba"):
        assert not os.environ.get("CI"), f"CI needs {name} or micromamba"
        pytest.skip(f"neither {name} nor micromamba is installed")
    install = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", package, "--prefix"]
    return cached(name, package.encode(), lambda part: [*install, part / "env"]) / "env" / "bin" / name


def yauaa_jars():
    pins = (ROOT / "snowbridge_py" / "compat" / "jars.tsv").read_bytes()
    return cached("jars", pins, lambda folder: [EXECUTABLE, "fetch-jars", "--into", folder])


@contextlib.contextmanager
def listening(command, port, user=None, **environment):
    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | environment, user=user, **quiet) as process:
        try:
            wait_until(is_up)
            yield port
        finally:
            process.kill()
