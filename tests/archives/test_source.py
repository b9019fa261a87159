import bz2
import gzip
import json
import os
import pty
import random
import termios

import pytest

from snowbridge_py.connectors.files.compression import zstd
from tests.support.command import DATA_ONLY, block, hcl, wait_until
from tests.support.journal import Journal
from tests.support.object_stores import AZURE_KEY, new_container, serve_azurite

pytestmark = pytest.mark.slow


def source(**options):
    return block("source", "archive", hcl(**{"url": "in"} | options))


@pytest.fixture
def put(daemon):
    def put(objects):
        for key, data in objects.items():
            (path := daemon.folder / "in" / key).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    return put


def test_the_layouts_that_a_backfill_meets_are_read_in_key_order(daemon, put):
    put(
        {
            "run=2026-01-03-10-00-00/part-1.csv": b"f\n",
            "run=2026-01-03-10-00-00/_SUCCESS": b"marker",
            "run=2026-01-03-10-00-00/_temporary/part-2": b"unfinished",
            "run=2026-01-03-10-00-00_$folder$": b"marker",
            "2026/01/02/03/output-2026-01-02T03:00:00.000Z-pane-0.txt.bz2": bz2.compress(b"d"),
            "2026/01/02/03/stream-1-2026-01-02-03-04-05-id": zstd.compress(b"e\n"),
            "2026-01-01-235959-id.gz": gzip.compress(b"a\nb") + gzip.compress(b"c\n"),
            "_upkeep/journal.json": b"{}",
            "empty.gz": b"",
        }
    )

    def read(**options):
        return daemon.run(source(**options) + DATA_ONLY).stdout.split()

    assert read() == [b"a", b"bc", b"d", b"e", b"f"]
    assert (read(from_date="2026-01-02", to_date="2026-01-02"), read(glob="2026/**/*.bz2")) == ([b"d", b"e"], [b"d"])
    assert (read(glob="*"), read(url="in/2026-01-01-235959-id.gz")) == ([b"a", b"bc"], [b"a", b"bc"])
    assert "no object in in matches *.tsv" in daemon.run(source(glob="*.tsv")).cause


@pytest.mark.parametrize("config", [source(checkpoint="progress"), block("source", "file", 'path = "in/*"')])
def test_a_broken_object_is_named_and_the_others_go_on(daemon, put, config):
    rng = random.Random(1)
    lines = [rng.randbytes(50).hex().encode() for _ in range(3000)]
    put({"1.gz": gzip.compress(b"\n".join(lines))[:-5000], "2": b"PK\3\4", "3": b"last"})
    done = daemon.run(config + DATA_ONLY)
    assert ("in/1.gz is truncated, and 1 more" in done.cause, "in/2 is in zip format" in done.stderr) == (True, True)
    assert (len(done.lines) > 2000, done.lines) == (True, [*lines[: len(done.lines) - 1], b"last"])


def test_a_killed_run_goes_on_inside_its_object_and_later_reads_only_new_ones(daemon, put):
    numbers = [str(number) for number in range(400_000)]
    put({"b": gzip.compress("\n".join(numbers).encode())})
    config, state = source(checkpoint="progress"), daemon.folder / "progress" / "shard-0-of-1" / "state.json"
    holding = hcl(gate="never", gate_for="300000", batching={"max_batch_messages": 10_000})
    process = daemon.start(config + block("target", "scripted", holding))
    wait_until(lambda: state.exists() and json.loads(state.read_text())["lines"])
    process.kill()
    process.wait()
    first = Journal(daemon.folder)["target"]
    rest = daemon.run(config + DATA_ONLY).stdout.decode().split()
    assert (0 < int(rest[0]) <= len(first), rest) == (True, numbers[int(rest[0]) :])
    put({"a": b"sorts before", "c": b"sorts after"})
    assert [daemon.run(config + DATA_ONLY).lines for _ in range(2)] == [[b"sorts before", b"sorts after"], []]


def test_machines_share_many_objects_and_each_remembers_its_own(daemon, put):
    put({f"{number:04}": b"%d" % number for number in range(5000)})
    configs = [source(checkpoint="progress", shard_count=2, shard_index=index) + DATA_ONLY for index in range(2)]
    shares = [daemon.run(config).lines for config in configs]
    assert (sorted(map(int, shares[0] + shares[1])), min(map(len, shares)) > 2000) == (list(range(5000)), True)
    assert (daemon.run(configs[0]).lines, len(list(daemon.folder.glob("progress/*/done-*")))) == ([], 2)


def test_checkpoints_that_it_must_not_use(daemon, put):
    put({"a": b"a", "other/b": b"b"})
    daemon.run(source(checkpoint="progress"))
    assert "name another for" in daemon.run(source(url="in/other", checkpoint="progress")).cause
    state = daemon.folder / "progress" / "shard-0-of-1" / "state.json"
    for text, error in [('{"format": 3}', "has format 3, which needs a newer"), ("{", "is damaged")]:
        state.write_text(text)
        assert error in daemon.run(source(checkpoint="progress")).cause


def test_a_terminal_shows_progress(daemon, put):
    put({"a": b"line\n" * 200_000})
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    assert daemon.start(source() + block("target", "silent"), stderr=theirs).wait() == 0
    assert b"100%" in os.read(ours, 65536)


def round_trip(daemon, options, env=None):
    """An object of several ranges, and a checkpoint beside it."""
    rng = random.Random(1)
    lines = [rng.randbytes(500).hex().encode() for _ in range(3000)]
    assert daemon.run(block("target", "archive", hcl(**options)), b"\n".join(lines), env=env).status == 0
    config = source(**options, checkpoint=options["url"] + "-progress") + DATA_ONLY
    runs = [daemon.run(config, env=env) for _ in range(2)]
    assert [(done.status, done.lines) for done in runs] == [(0, lines), (0, [])]


def test_s3(daemon, minio_bucket):
    round_trip(daemon, minio_bucket.options())


def test_gcs(daemon, minio_bucket):
    round_trip(daemon, minio_bucket.gcs_options("events", daemon.folder))


@pytest.mark.integration
@pytest.mark.timeout(600)
def test_azure(daemon):
    with serve_azurite() as port:
        options = {
            "url": "az://events/a",
            "azure_account": "shop",
            "custom_azure_endpoint": new_container(port, "events"),
        }
        round_trip(daemon, options, {"AZURE_STORAGE_ACCOUNT_KEY": AZURE_KEY})


def test_replay_reads_a_url(daemon, moto_bucket):
    config = block("failure_target", "archive", hcl(**moto_bucket.options("failed"))) + DATA_ONLY
    daemon.run(config + block("transform", "base64Decode"), b"not base64")
    environment = {"AWS_REGION": "eu-west-1", "AWS_ENDPOINT_URL": moto_bucket.endpoint}
    (key,) = moto_bucket.objects("failed")
    for url in (f"s3://{moto_bucket.name}/failed/", f"s3://{moto_bucket.name}/{key}"):
        assert daemon.run(config, b"", "replay", url, env=environment).lines == [b"not base64"]
