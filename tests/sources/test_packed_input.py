"""Compression inside compression, and bytes that are no lines, for all that reads files."""

import bz2
import gzip
import io
import itertools
import lzma
import random
import tarfile
import time
import zlib

import psutil
import pytest

from snowbridge_py.connectors.files.compression import zstd
from tests.support.command import DATA_ONLY, block, chain, own_mb, step
from tests.support.events import line

FILES = block("source", "file", 'path = "in/*"')
ARCHIVE = block("source", "archive", 'url = "in"')
TEXT = b"".join(b"line %d\n" % number for number in range(500))


def packed(data, *packers):
    for packer in packers:
        data = packer.compress(data)
    return data


def in_tar(data):
    with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("events")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return whole.getvalue()


def put(daemon, contents):
    (daemon.folder / "in").mkdir()
    for number, content in enumerate(contents):
        (daemon.folder / "in" / f"{number:03}").write_bytes(content)


@pytest.mark.parametrize("source", [FILES, ARCHIVE], ids=["file", "archive"])
def test_every_nesting_of_up_to_four_layers_is_unpacked(daemon, source):
    nestings = [one for depth in range(1, 5) for one in itertools.product([gzip, zstd, bz2], repeat=depth)]
    split = b"".join(gzip.compress(bytes([byte])) for byte in zstd.compress(b"last"))
    empty = [packed(b"", bz2), packed(b"", bz2, gzip), packed(b"", gzip, gzip)]
    put(daemon, [*(packed(b"%d\n" % number, *nesting) for number, nesting in enumerate(nestings)), *empty, split])
    done = daemon.run(source + DATA_ONLY)
    assert (done.status, done.lines) == (0, [*(b"%d" % number for number in range(len(nestings))), b"last"])


REFUSED = [
    (packed(TEXT, *[gzip] * 5), "is compressed more than 4 times"),
    (gzip.compress(gzip.compress(b"no line break")[:-9]), "is truncated"),
    (gzip.compress(b"\x1f\x8bnot gzip at all"), "is damaged"),
    (packed(TEXT, lzma, gzip), "is in xz format"),
    (packed(b"PK\3\4", zstd, gzip), "is in zip format"),
    (packed(b"PAR1\x15\4", bz2), "is in Parquet format"),
    (b"Obj\1\4\x16avro.schema" + TEXT, "is in Avro format"),
    (packed(b"Obj\1\4\x16avro.schema" + TEXT, gzip), "is in Avro format"),
    (packed(TEXT.decode().encode("utf-16"), gzip), "is in UTF-16 format"),
    (TEXT.decode().encode("utf-16-le"), "holds binary data"),
    (packed(in_tar(TEXT), gzip), "holds binary data"),
    (zlib.compress(TEXT), "holds binary data"),
    (zlib.compress(b"a\n"), "holds binary data"),
    (packed(random.Random(1).randbytes(100_000), zstd), "holds binary data"),
]


@pytest.mark.parametrize("source", [FILES, ARCHIVE], ids=["file", "archive"])
def test_what_is_no_text_is_refused_by_name(daemon, source):
    put(daemon, [*(content for content, _ in REFUSED), b"good"])
    done = daemon.run(source + DATA_ONLY)
    unsaid = [number for number, (_, said) in enumerate(REFUSED) if f"in/{number:03} {said}" not in done.stderr]
    assert (done.status, unsaid, done.lines) == (1, [], [b"good"])


def test_a_bzip2_file_is_read_to_its_end_or_refused(daemon):
    first, second = bz2.compress(b"a\n" * 100_000), bz2.compress(b"b\n")
    put(daemon, [first + second, first + b"X" + second[1:], first + gzip.compress(b"b\n"), first + second[:9]])
    done = daemon.run(FILES + DATA_ONLY)
    assert (done.status, done.lines.count(b"a"), done.lines.count(b"b")) == (1, 400_000, 1)
    assert [said for said in ("001 is damaged", "002 is damaged", "003 is truncated") if said not in done.stderr] == []


def test_odd_text_is_still_text(daemon):
    texts = [
        b"\1".join([b"hive"] * 99),
        "привет, мир".encode("cp1251"),
        "\x1b[1m日本語".encode() * 999,
        line(user_id="?").replace(b"?", b"\0\xff"),
        b"ORCHID Object SEQUENCE",
    ]
    put(daemon, [*texts, *map(gzip.compress, texts)])
    done = daemon.run(FILES + DATA_ONLY)
    assert (done.status, done.lines) == (0, texts * 2)


def test_stdin_follows_the_same_rules(daemon):
    assert daemon.run(DATA_ONLY, packed(TEXT, gzip, gzip)).stdout == TEXT
    done = daemon.run(DATA_ONLY, zlib.compress(TEXT))
    assert ("stdin holds binary data" in done.cause, done.stdout) == (True, b"")


def test_try_and_replay_follow_the_same_rules(daemon):
    daemon.transform('use "base64Decode" {}', [b"not base64!"])
    records = (daemon.folder / "failed-events.jsonl").read_bytes()
    put(daemon, [packed(records, gzip, zstd), packed(line(app_id="shop"), gzip, gzip), packed(in_tar(TEXT), gzip)])
    assert daemon.run(DATA_ONLY, b"", "replay", "in/000").lines == [b"not base64!"]
    config = chain(step("spEnrichedToJson"))
    assert b'"kept": 1' in daemon.run(config, b"", "try", "--json", "in/001").stdout
    for command in ("try", "replay"):
        done = daemon.run(config, b"", command, "in/002")
        assert (done.status != 0, "in/002 holds binary data" in done.stderr + done.stdout.decode()) == (True, True)


@pytest.mark.slow
def test_a_tiny_file_that_unpacks_to_a_gigabyte_takes_little_memory(daemon):
    put(daemon, [packed(gzip.compress((b"x" * 9999 + b"\n") * 1000) * 100, gzip, zstd)])
    process, peak_mb = daemon.start(FILES + block("target", "silent")), 0
    while process.poll() is None:
        peak_mb = max(peak_mb, own_mb(psutil.Process(process.pid)))
        time.sleep(0.05)
    assert (daemon.finish(process).totals["read"], peak_mb < 300) == (100_000, True)


@pytest.mark.parametrize("source", [FILES, ARCHIVE], ids=["file", "archive"])
def test_packed_data_after_lines_is_refused_and_the_lines_are_delivered(daemon, source):
    lines = TEXT * 50
    joined = [gzip.compress(lines) + packed(TEXT, gzip, gzip), lines + gzip.compress(TEXT), TEXT + lzma.compress(TEXT)]
    put(daemon, joined)
    done = daemon.run(source + DATA_ONLY)
    assert (done.status, done.stdout) == (1, lines * 2 + TEXT)
    assert [f"in/{number:03} goes on with binary data" in done.stderr for number in range(3)] == [True] * 3


def test_packed_data_after_lines_ends_stdin(daemon):
    done = daemon.run(DATA_ONLY, TEXT * 50 + gzip.compress(TEXT))
    assert ("stdin goes on with binary data" in done.cause, done.stdout) == (True, TEXT * 50)
