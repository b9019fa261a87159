import gzip
import subprocess

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, wait_until
from tests.support.journal import GATED, Journal


def test_bytes_pass_untouched(daemon):
    assert daemon.run(DATA_ONLY, b"\xef\xbb\xbfa\r\n\n\xff\x00\tb").stdout == b"a\n\xff\x00\tb\n"


def test_packed_input_is_unpacked(daemon):
    packed = gzip.compress(b"a line\n" * 300_000)
    assert daemon.run(DATA_ONLY, packed).lines == [b"a line"] * 300_000
    assert "truncated" in daemon.run(DATA_ONLY, packed[:-20]).cause


def test_a_redirected_file(daemon):
    (daemon.folder / "in").write_bytes(b"a\nb\n")
    with (daemon.folder / "in").open("rb") as file:
        assert daemon.finish(daemon.start(DATA_ONLY, stdin=file)).lines == [b"a", b"b"]


def test_an_overlong_line_is_a_size_violation_and_the_run_goes_on(daemon):
    done = daemon.run(DATA_ONLY + FAILURE_FILE, b"a\n" + b"x" * 20_000_000 + b"\nb\n")
    assert (done.status, done.lines) == (0, [b"a", b"b"])
    failure = done.failures[0]["data"]["failure"]
    assert (failure["maximumAllowedSizeBytes"], failure["actualSizeBytes"]) == (16 * 2**20, 20_000_000)


def terminated_in_a_line(daemon):
    process = daemon.start(DATA_ONLY)
    process.stdin.write(b"a\nhal")
    process.stdin.flush()
    wait_until(process.out.read_bytes)
    process.terminate()
    return process


def test_sigterm_finishes_a_half_read_line(daemon):
    process = terminated_in_a_line(daemon)
    wait_until(lambda: "Starting graceful shutdown" in process.log())
    assert daemon.finish(process, b"f\nunread\n").lines == [b"a", b"half"]


def test_a_half_line_that_never_ends_is_not_a_success(daemon):
    process = terminated_in_a_line(daemon)
    assert process.wait(60) == 1


def test_a_run_cannot_feed_on_its_own_output(daemon):
    (daemon.folder / "loop").write_bytes(b"a\n")
    with (daemon.folder / "loop").open("rb") as reading, (daemon.folder / "loop").open("ab") as writing:
        done = daemon.finish(daemon.start(DATA_ONLY, stdin=reading, stdout=writing))
    assert (done.status, (daemon.folder / "loop").read_bytes()) == (1, b"a\n")


@pytest.mark.parametrize("kind", ["file", "pipe"])
def test_a_signal_that_leaves_input_unread_is_no_success(daemon, kind):
    (daemon.folder / "in").write_bytes(b"a line\n" * 500_000)
    config = GATED + "engine { max_in_flight_messages = 1 }"
    with (daemon.folder / "in").open("rb") as file, subprocess.Popen("cat", stdin=file, stdout=subprocess.PIPE) as cat:
        with (daemon.folder / "in").open("rb") as direct:
            process = daemon.start(config, stdin=direct if kind == "file" else cat.stdout)
        wait_until(lambda: Journal(daemon.folder)["try target"])
        process.terminate()
        wait_until(lambda: "Starting graceful shutdown" in process.log())
        (daemon.folder / "open").touch()
        assert "stdin was not read to its end" in daemon.finish(process).cause
