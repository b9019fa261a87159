import asyncio
import os
import resource

from snowbridge_py.plugin import ACCEPTED, Failure, Message, Retry
from snowbridge_py.targets.file import FileTarget, FileTargetSettings
from tests.support.command import block

TO_FILE = block("target", "file", 'path = "out"')


def write(path, *lines):
    return asyncio.run(FileTarget(FileTargetSettings(path=str(path)), "target").write(list(map(Message, lines))))


def test_an_append_never_joins_a_half_written_line(daemon):
    (daemon.folder / "out").write_bytes(b"whole\nhal")
    daemon.run(TO_FILE, b"a\n")
    daemon.run(TO_FILE, b"b\n")
    assert (daemon.folder / "out").read_bytes() == b"whole\nhal\na\nb\n"


def test_a_file_that_cannot_be_written_stops_the_start(daemon):
    done = daemon.run(block("failure_target", "file", 'path = "absent/out"'), b"a")
    assert (done.status, done.stdout) == (1, b"")
    assert "Failed to open failure target: cannot write absent/out" in done.stderr


def test_a_file_that_cannot_grow_is_not_acknowledged(daemon):
    done = daemon.finish(
        daemon.start(
            TO_FILE + "retry {\n transient { delay_ms = 1 }\n}",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        ),
        b"x" * 6000,
    )
    assert (done.status, done.totals["unacknowledged"]) == (1, 1)


def test_nothing_is_accepted_without_fsync(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    (tmp_path / "out").write_bytes(b"old\n")
    assert isinstance(write(tmp_path / "out", b"a")[0], Retry)


def test_a_message_of_two_lines_is_invalid(tmp_path):
    refused, accepted = write(tmp_path / "out", b"a\nb", b"c")
    assert (type(refused), accepted, (tmp_path / "out").read_bytes()) == (Failure, ACCEPTED, b"c\n")


def test_a_named_pipe_is_refused(daemon):
    os.mkfifo(daemon.folder / "out")
    assert "is a pipe" in daemon.run(TO_FILE, b"a").stderr
