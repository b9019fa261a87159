import contextlib
import gzip
import os
import pty
import termios

import pytest

from snowbridge_py.connectors.compression import zstd
from tests.support.command import DATA_ONLY, block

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
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_truncated_archive_is_an_error_and_gives_no_half_line(daemon, suffix, pack, share):
    lines = [b"line %d end" % number for number in range(50_000)]
    packed = pack(b"\n".join(lines))
    (daemon.folder / f"in.{suffix}").write_bytes(packed[: int(len(packed) * share)])
    done = daemon.run(reading(f"in.{suffix}") + DATA_ONLY)
    assert (done.status, bool(done.lines)) == (1, bool(share))
    assert done.lines == lines[: len(done.lines)]
    assert f"in.{suffix} is truncated" in done.stderr


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_a_false_archive_is_an_error(daemon, suffix):
    (daemon.folder / f"in.{suffix}").write_bytes(b"ann@example.com")
    done = daemon.run(reading(f"in.{suffix}"))
    assert done.status == 1
    assert f"is not a .{suffix} file" in done.stderr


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
