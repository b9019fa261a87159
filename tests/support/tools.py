"""Programs that the integration tests fetch or build once, into `.cache`."""

import fcntl
import hashlib
import subprocess

from tests.support.command import ROOT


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
