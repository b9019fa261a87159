import bz2
import contextlib
import fcntl
import gzip
import lzma
import os
import pty
import termios

import pytest

from snowbridge_py.connectors.files.compression import zstd
from tests.support.command import DATA_ONLY, block, chain, read_lines, step, wait_until
from tests.support.events import line
from tests.support.journal import GATED, Journal

PACKERS = [("gz", gzip.compress), ("zst", zstd.compress)]


def reading(path):
    return block("source", "file", f'path = "{path}"')


def test_a_glob_is_read_in_name_order(daemon):
    (daemon.folder / "in" / "sub").mkdir(parents=True)
    (daemon.folder / "in" / "1.tsv").write_bytes(b"a\nno newline")
    (daemon.folder / "in" / "2.gz").write_bytes(gzip.compress(b"\xef\xbb\xbfb\r\n") + gzip.compress(b"c\n"))
    (daemon.folder / "in" / "sub" / "3.zst").write_bytes(zstd.compress(b"d\n") + zstd.compress(b"e"))
    done = daemon.run(reading("in/**") + DATA_ONLY)
    assert (done.status, done.lines) == (0, [b"a", b"no newline", b"b", b"c", b"d", b"e"])
    assert "%|" not in done.stderr


def test_a_name_that_looks_like_a_glob(daemon):
    (daemon.folder / "a[1].tsv").write_bytes(b"a")
    assert daemon.run(reading("a[1].tsv") + DATA_ONLY).lines == [b"a"]


def test_a_glob_that_matches_nothing_is_an_error(daemon):
    done = daemon.run(reading("*.tsv"))
    assert done.status == 1
    assert "no file matches *.tsv" in done.stderr


@pytest.mark.parametrize(("suffix", "pack"), PACKERS)
def test_a_truncated_archive_is_an_error_and_gives_no_half_line(daemon, suffix, pack):
    lines = [b"line %d end" % number for number in range(50_000)]
    packed = pack(b"\n".join(lines))
    (daemon.folder / f"in.{suffix}").write_bytes(packed[: int(len(packed) * 0.6)])
    done = daemon.run(reading(f"in.{suffix}") + DATA_ONLY)
    assert (done.status, bool(done.lines)) == (1, True)
    assert done.lines == lines[: len(done.lines)]
    assert f"in.{suffix} is truncated" in done.stderr


def test_the_first_bytes_decide_and_an_empty_file_is_empty(daemon):
    files = {
        "1-firehose-2026-03-04": gzip.compress(b"a\n"),
        "2.tsv": zstd.compress(b"b\n"),
        "3.gz": b"",
        "4.zst": b"",
        "5.gz": zstd.compress(b"c\n"),
        "6.gz": b"unpacked by a download",
        "7": b"\x50\x2a\x4d\x18\1\0\0\0x" + zstd.compress(b"after a skippable frame"),
        "8": b"P",
    }
    for name, content in files.items():
        (daemon.folder / name).write_bytes(content)
    done = daemon.run(reading("[1-8]*") + DATA_ONLY)
    assert (done.status, done.lines) == (0, [b"a", b"b", b"c", files["6.gz"], b"after a skippable frame", b"P"])


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("in.gz", gzip.compress(b"a")[1:], "in.gz is damaged"),
        ("in.zst", zstd.compress(b"a")[:3], "in.zst is damaged"),
        ("in", b"\x1f\x8bnot gzip at all", "in is damaged"),
        ("in", bz2.compress(b"a")[:-5] + b"wrong", "in is damaged"),
        ("in", lzma.compress(b"a"), "in is in xz format"),
        ("in", "a\n".encode("utf-16"), "in is in UTF-16 format"),
    ],
    ids=range(6),
)
def test_bytes_that_would_pass_for_lines_are_an_error(daemon, name, content, said):
    (daemon.folder / name).write_bytes(content)
    done = daemon.run(reading(name))
    assert (said in done.cause, done.stdout) == (True, b"")


@pytest.mark.parametrize(("suffix", "pack"), PACKERS)
def test_a_pipe_may_give_the_first_bytes_one_by_one(daemon, suffix, pack):
    process = daemon.start(reading("/dev/stdin") + DATA_ONLY)
    packed = pack(b"a\nb\n")
    for byte in packed[:4]:
        os.write(process.stdin.fileno(), bytes([byte]))
        wait_until(lambda: not any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))))
    assert daemon.finish(process, packed[4:]).lines == [b"a", b"b"]


def test_a_short_line_on_a_pipe_does_not_wait_for_more(daemon):
    process = daemon.start(reading("/dev/stdin") + DATA_ONLY)
    os.write(process.stdin.fileno(), b"P\n")
    assert wait_until(lambda: read_lines(process.out)) == [b"P"]


@pytest.mark.parametrize(("command", "shown"), [("fields", [b"app_id", b"user_id"]), ("try", [b'"kept": 2'])])
def test_commands_unpack_a_file_of_any_name_and_stdin(daemon, command, shown):
    (daemon.folder / "packed").write_bytes(gzip.compress(line(app_id="shop")))
    (daemon.folder / "empty.gz").touch()
    config = chain(step("spEnrichedToJson"))
    done = daemon.run(config, zstd.compress(line(user_id="ann")), command, "--json", "packed", "empty.gz", "-")
    assert (done.status, [text for text in shown if text in done.stdout]) == (0, shown)


def test_replay_unpacks_a_file_of_any_name(daemon):
    daemon.transform('use "base64Decode" {}', [b"not base64!"])
    (daemon.folder / "packed").write_bytes(gzip.compress((daemon.folder / "failed-events.jsonl").read_bytes()))
    done = daemon.run(DATA_ONLY, b"", "replay", "packed")
    assert (done.status, done.lines) == (0, [b"not base64!"])


def test_a_signal_in_the_middle_of_the_input_is_status_1(daemon):
    (daemon.folder / "1.tsv").write_bytes(b"a" + b"\n" * 100_000)
    (daemon.folder / "2.tsv").write_bytes(b"b\n")
    process = daemon.start(reading("*.tsv") + GATED + "engine { max_in_flight_messages = 1 }")
    wait_until(lambda: Journal(daemon.folder)["try target"])
    process.terminate()
    wait_until(lambda: "graceful shutdown" in process.log())
    (daemon.folder / "open").touch()
    assert "not read to their end" in daemon.finish(process).cause
    assert Journal(daemon.folder)["target"] == ["a"]


def test_a_run_cannot_feed_on_its_own_output(daemon):
    (daemon.folder / "a.tsv").write_bytes(b"a")
    done = daemon.run(reading("*.tsv") + block("target", "file", 'path = "out.tsv"'))
    assert done.status == 1
    assert "out.tsv, which this run writes" in done.stderr


def test_a_terminal_shows_progress(daemon):
    (daemon.folder / "in").write_bytes(b"a\n")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    daemon.start(reading("in"), stderr=theirs).wait()
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"100%|" in shown
