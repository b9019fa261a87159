"""The Dockerfile's steps and entry point, without an engine: in a scratch prefix, then read-only and unprivileged."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.command import ROOT, read_lines, wait_until

pytestmark = [pytest.mark.integration, pytest.mark.timeout(900)]

IS_ROOT = os.geteuid() == 0


class Image:
    def __init__(self, root):
        self.folder = root
        self.root, self.environment = root, {"PATH": "/usr/bin:/bin", "ACCEPT_LIMITED_USE_LICENSE": "yes"}
        text = re.sub(r"(?<![\w/])/(opt|src|tmp)\b", rf"{root}/\1", (ROOT / "Dockerfile").read_text())
        # Root's own Python may lie where no other user can read it.
        text = text.replace("RUN python ", f"RUN {'/usr/bin/python3' if IS_ROOT else sys.executable} ")
        for word, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            if word not in ("ARG", "FROM"):
                getattr(self, f"_{word.lower()}")(rest)

    def start(self, *wrapper, **streams):
        user = ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"] if IS_ROOT else []
        command = [*wrapper, *user, *self.entry_point]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, stdin=subprocess.PIPE, **streams)

    def _workdir(self, path):
        self.folder = Path(path)
        self.folder.mkdir(exist_ok=True)

    def _copy(self, words):
        *sources, last = re.sub(r"--from=\w+ ", "", words).split()
        for source, place in ((ROOT / source, self.folder / last) for source in sources):
            if source.is_file():
                place.parent.mkdir(exist_ok=True)
                shutil.copy(source, place)
            elif source != place:
                shutil.copytree(source, place, ignore=shutil.ignore_patterns("target", "*.so"))

    def _run(self, command):
        subprocess.run(command, shell=True, cwd=self.folder, check=True, umask=0o022)

    def _env(self, setting):
        name, _, value = setting.partition("=")
        self.environment[name] = value.replace("$PATH", self.environment["PATH"])

    def _user(self, user):
        self.user = int(user.partition(":")[0])

    def _entrypoint(self, words):
        self.entry_point = json.loads(words)


@pytest.fixture(scope="module")
def image():
    with tempfile.TemporaryDirectory() as folder:
        built = Image(Path(folder))
        shutil.rmtree(built.root / "src")
        subprocess.run(["chmod", "-R", "a+rX,a-w", folder], check=True)
        yield built
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


@pytest.mark.xdist_group("image")
def test_it_runs_scripts_with_nothing_to_write_to(image):
    assert image.user != 0
    assert subprocess.check_output([*image.entry_point, "--version"]).endswith(b"accelerator on\n")
    assert list(image.root.glob("opt/*/lib/*/site-packages/hcl2/.lark_cache.bin"))
    assert image.start(stdout=subprocess.PIPE).communicate(b"hello")[0].endswith(b"Data:hello\n")

    config = Path(image.environment["SNOWBRIDGE_CONFIG_FILE"])
    config.chmod(0o644)
    config.write_text("""
        transform {
          use "js" { script = "function main(input) { input.Data = '{\\"a\\": 1}'; return input; }" }
          use "jq" { jq_command = "{b: .a}" }
        }
        failure_target {
          use "stdout" {}
        }
    """)
    assert image.start(stdout=subprocess.PIPE).communicate(b"hello")[0].endswith(b'Data:{"b":1}\n')
    config.write_text("")


@pytest.mark.xdist_group("image")
def test_every_plugin_imports_from_the_pins_alone(image):
    script = (
        "from importlib.metadata import *; print(len([e.load() for e in distribution('snowbridge-py').entry_points]))"
    )
    python = Path(image.entry_point[0]).with_name("python")
    assert int(subprocess.check_output([python, "-c", script], cwd="/")) > 20


@pytest.mark.xdist_group("image")
def test_as_the_first_process_it_obeys_sigterm(image, tmp_path):
    namespace = ["unshare", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*namespace, "true"], check=False).returncode:
        pytest.skip("this user may not make a PID namespace")
    with (tmp_path / "out").open("wb") as out, image.start(*namespace, stdout=out) as outer:
        outer.stdin.write(b"hello\n")
        outer.stdin.flush()
        wait_until(lambda: read_lines(tmp_path / "out"))
        (daemon,) = psutil.Process(outer.pid).children()
        assert re.search(r"NSpid:.*\t1\n", Path(f"/proc/{daemon.pid}/status").read_text())
        daemon.terminate()
        assert outer.wait(30) == 0
