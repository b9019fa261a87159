"""Runs the real command in a scratch folder."""

import contextlib
import fcntl
import functools
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
EXECUTABLE = str(Path(sys.executable).with_name("snowbridge-py"))
DATA_ONLY = 'target {\n  use "stdout" { data_only_output = true }\n}\n'
QUICK_RETRIES = "retry {\n transient {\n delay_ms = 20\n max_attempts = 0\n }\n}\n"
FAILURE_FILE = 'failure_target {\n  use "file" { path = "failed-events.jsonl" }\n}\n'

_PORTS = range(20_000, 32_000)
_ports = itertools.cycle(_PORTS)


def block(name, plugin, options=""):
    return f'{name} {{\n  use "{plugin}" {{\n{options}\n  }}\n}}\n'


def use(name, options=""):
    return f'use "{name}" {{\n{options}\n}}\n'


HASHING = use("opensnowcat", 'filters { transform {\n salt = ""\n fields = { user_id = { strategy = "hash" } }\n} }')


def chain(*steps):
    return "transform {\n" + "\n".join(steps) + "\n}\n"


def route(name, target, *steps, extra=""):
    """`target` is a whole block."""
    return f'route "{name}" {{\n{chain(*steps) if steps else ""}{target}{extra}}}\n'


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.04)
    return result


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def own_mb(process):
    """Without the pages of libraries. The kernel drops those when they are idle, which would hide a leak."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 1e6


def read_lines(path):
    """The finished lines of a file that may not exist yet."""
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def bytes_under(folder):
    """All files' contents. A file may vanish meanwhile."""
    contents = []
    for parent, _, names in os.walk(folder):
        for path in filter(Path.is_file, (Path(parent, name) for name in names)):
            with contextlib.suppress(FileNotFoundError):
                contents.append(path.read_bytes())
    return b"".join(contents)


@dataclass
class Finished:
    status: int
    stdout: bytes
    stderr: str
    failures: list

    @property
    def lines(self):
        return self.stdout.split(b"\n")[:-1]

    @property
    def objects(self):
        return [json.loads(line) for line in self.lines]

    @property
    def errors(self):
        return [record["data"]["failure"]["errors"][0] for record in self.failures]

    @property
    def cause(self):
        """Why the run failed: the last log line's message."""
        assert self.status == 1, self.stderr
        return json.loads(re.search(r' msg=("(?:[^"\\]|\\.)*")', self.stderr.splitlines()[-1])[1])

    @property
    def totals(self):
        """The counts of the last two lines, but for `acknowledged`, which follows from the others."""
        *_, outcomes, last = ["", *self.stderr.splitlines()]
        text = outcomes + last if 'msg="Outcomes' in outcomes else last
        return {name: int(count) for name, count in re.findall(r" (?!acknowledged)(\w+)=(\d+)", text)}


class Command:
    def __init__(self, folder):
        self.folder = folder
        self._processes = []
        self.environment = {
            "PATH": os.environ["PATH"],
            "ACCEPT_LIMITED_USE_LICENSE": "yes",
            # Makes the scripted plugins known, as installing their package would.
            "PYTHONPATH": str(ROOT / "tests" / "support" / "plugins"),
        }

    def start(self, config=None, *arguments, env=None, **streams):
        """Unless redirected, its output goes to files that `finish` and `log` read."""
        environment = self.environment | (env or {})
        number = len(self._processes)
        if config is not None:
            name = f"config-{number}.hcl" if any(p.poll() is None for p in self._processes) else "config.hcl"
            (self.folder / name).write_bytes(config if isinstance(config, bytes) else config.encode())
            environment["SNOWBRIDGE_CONFIG_FILE"] = name
        out, err = self.folder / f".stdout-{number}", self.folder / f".stderr-{number}"
        with out.open("wb") as stdout, err.open("wb") as stderr:
            streams = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": stderr} | streams
            process = subprocess.Popen([EXECUTABLE, *arguments], cwd=self.folder, env=environment, **streams)
        process.out, process.log = out, err.read_text
        self._processes.append(process)
        return process

    def finish(self, process, stdin=b"", seconds=100):
        process.communicate(stdin if process.stdin else None, timeout=seconds)
        assert "Traceback" not in process.log(), process.log()
        failures = [json.loads(line) for line in read_lines(self.folder / "failed-events.jsonl")]
        return Finished(process.returncode, process.out.read_bytes(), process.log(), failures)

    def run(self, config=None, stdin=b"", *arguments, env=None):
        return self.finish(self.start(config, *arguments, env=env), stdin)

    def transform(self, steps, lines, extra="", env=None):
        """Run `lines` through these steps, with failures in a file. The run must succeed."""
        (self.folder / "failed-events.jsonl").unlink(missing_ok=True)
        target = "" if re.search(r"^target", extra, re.MULTILINE) else DATA_ONLY
        done = self.run(chain(steps) + target + FAILURE_FILE + extra, b"\n".join(lines), env=env)
        assert done.status == 0, done.stderr
        return done

    def kill_all(self):
        for process in self._processes:
            process.kill()
            process.wait()


def hcl(**options):
    """Options whose texts stay as they are, whatever HCL would make of them."""
    written = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in options.items())
    return written.replace("${", "$${").replace("%{", "%%{")


def lines_once(process, condition):
    """Stop the daemon when its output meets the condition, and return that output."""
    wait_until(lambda: condition(read_lines(process.out)) or process.poll() is not None)
    process.terminate()
    assert process.wait(60) in (0, -15), process.log()  # one that had read all its input may be exiting
    return read_lines(process.out)


def step(name, **options):
    return use(name, hcl(**options))


def free_port():
    """A port that stays free until the test uses it, however long that takes.

    The kernel hands out only higher ports by itself, and a lock on one byte of a file keeps other test processes away.
    """
    for port in itertools.islice(_ports, len(_PORTS)):
        with contextlib.suppress(OSError):
            fcntl.lockf(_port_claims(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            socket.create_server(("127.0.0.1", port)).close()
            return port
    raise AssertionError("no port is free")


@functools.cache
def _port_claims():
    return os.open(Path(tempfile.gettempdir()) / f"snowbridge-py-test-ports-{os.getuid()}", os.O_RDWR | os.O_CREAT)
