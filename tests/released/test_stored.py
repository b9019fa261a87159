"""What the release ce4845c stored must open in every later one. It wrote the files here; never change them."""

import json
from pathlib import Path

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, lines_once, wait_until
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
