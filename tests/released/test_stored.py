"""What a release stored must open in every later one. Never change the files here.

The release fa19f92 wrote those of the buffer and the backfill, and ce4845c the others.
"""

import json
import tarfile
from pathlib import Path

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, block, hcl, lines_once, wait_until
from tests.support.events import line

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["snowplow", "event_forwarding"])
def test_failure_records_are_replayed_whole(daemon, name):
    done = daemon.run(DATA_ONLY + FAILURE_FILE, b"", "replay", "--no-transforms", str(HERE / f"failures-{name}.jsonl"))
    assert done.status == 0, done.stderr
    assert done.lines == [line(app_id="é🎉", user_id="ann"), b"not an event", b"\xff\xfebinary", b"x" * 1500]


def resumed(daemon, moto, case):
    """On a stream with the three records that the release saw."""
    moto.new_tables(stream := moto.new_stream())
    moto.put(stream, [b"0", b"1", b"2"])
    tables = json.loads((HERE / "kinesis-tables.json").read_text())[case]
    for table, rows in tables.items():
        for row in rows:
            moto.dynamodb.put_item(TableName=f"{stream}_{table}", Item=row | {"LastUpdate": {"N": "1"}})
    return stream, tables["checkpoints"][0], daemon.start(moto.kinesis_source(stream) + DATA_ONLY)


def test_a_kinesis_checkpoint_is_resumed(daemon, moto):
    stream, _, process = resumed(daemon, moto, "killed")
    moto.put(stream, [b"3"])
    assert lines_once(process, bool) == [b"3"]


def test_a_start_at_latest_keeps_its_time(daemon, moto):
    _, checkpoint, _ = resumed(daemon, moto, "latest")
    call = wait_until(lambda: moto.calls("GetShardIterator"))[0]
    assert call["ShardIteratorType"] == "AT_TIMESTAMP"
    assert call["Timestamp"] == pytest.approx(int(checkpoint["LatestSince"]["N"]) / 10**9, abs=1)


def test_a_buffer_of_format_1_is_delivered_whole(daemon):
    """A stop had cut its first row, and a kill left its second in the log."""
    with tarfile.open(HERE / "buffer-killed.tar.gz") as archive:
        (daemon.folder / "spool").mkdir()
        for member in archive:
            (daemon.folder / member.name).write_bytes(archive.extractfile(member).read())
    runs = [daemon.run('buffer { path = "spool" }\n' + DATA_ONLY) for _ in range(2)]
    assert [(done.status, list(map(int, done.lines))) for done in runs] == [(0, list(range(100, 400))), (0, [])]


@pytest.mark.parametrize("shard_count", [1, 3])
def test_a_backfill_checkpoint_of_format_1_is_resumed(daemon, shard_count):
    (objects := daemon.folder / "in").mkdir()
    (objects / "a").write_bytes(b"-1\n")
    (objects / "b").write_bytes(b"".join(b"%1000d\n" % number for number in range(3000)))
    state = (HERE / "backfill-state.json").read_text().replace("<url>", str(objects))
    (folder := daemon.folder / "progress" / "shard-0-of-1").mkdir(parents=True)
    (folder / "state.json").write_text(state)
    shards = [hcl(url="in", checkpoint="progress", shard_count=shard_count, shard_index=n) for n in range(shard_count)]
    runs = [daemon.run(block("source", "archive", shard) + DATA_ONLY) for shard in shards * 2]
    (written,) = json.loads(state)["lines"].values()
    assert {done.status for done in runs} == {0}
    assert [int(line) for done in runs for line in done.lines] == list(range(written, 3000))
