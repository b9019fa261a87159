import json
import time

import pytest

from tests.support.aws import TABLE_KEYS, error
from tests.support.command import DATA_ONLY, lines_once, read_lines, wait_until
from tests.support.journal import GATED, Journal

FIRST = "shardId-000000000000"
NULL = {"NULL": True}


def numbered(count, start=0):
    return [b"%d" % number for number in range(start, start + count)]


def updated(seconds_ago):
    return {"LastUpdate": {"N": str(time.time_ns() - seconds_ago * 10**9)}, "LastUpdateRFC": {"S": "some day"}}


def put_row(aws, table, **attributes):
    typed = {name: {"S": value} if isinstance(value, str) else value for name, value in attributes.items()}
    aws.dynamodb.put_item(TableName=table, Item=typed)


@pytest.fixture
def stream(moto):
    name = moto.new_stream()
    moto.new_tables(name)
    return name


def test_it_resumes_from_tables_as_snowbridge_leaves_them(daemon, moto, stream):
    numbers = moto.put(stream, numbered(10))
    stale = {"OwnerID": "killed", "OwnerName": "old", "Finished": NULL, "FinishedRFC": NULL, **updated(6)}
    put_row(moto, f"{stream}_checkpoints", Shard=FIRST, SequenceNumber=numbers[6], **stale)
    put_row(moto, f"{stream}_clients", ID="a-killed", Name="old", **updated(7))
    put_row(moto, f"{stream}_clients", ID="a-ancient", Name="old", **updated(49 * 3600))
    put_row(moto, f"{stream}_metadata", Key="Leader", ID="a-killed", Name="old", **updated(6))
    put_row(moto, f"{stream}_metadata", Key="ShardCache", ShardIDs={"L": [{"S": FIRST}]}, **updated(100))
    process = daemon.start(moto.kinesis_source(stream, client_name="new", create_tables=False) + DATA_ONLY)
    wait_until(lambda: read_lines(process.out) and "a-ancient" not in moto.rows(stream, "clients"))

    held, client = moto.rows(stream, "checkpoints")[FIRST], moto.rows(stream, "clients")["new"]
    assert held["OwnerID"] == held["OwnerName"] == client["Name"] == moto.rows(stream, "metadata")["Leader"]["ID"]
    assert abs(int(client["LastUpdate"]["N"]) - time.time_ns()) < 60 * 10**9
    assert time.strptime(client["LastUpdateRFC"]["S"], "%a, %d %b %Y %H:%M:%S +0000")
    assert lines_once(process, bool) == [b"7", b"8", b"9"]
    row = moto.rows(stream, "checkpoints")[FIRST]
    assert row.keys() == {"Shard", "SequenceNumber", "LastUpdate", "LastUpdateRFC", "Finished", "FinishedRFC"}
    assert (row["SequenceNumber"], row["Finished"]) == ({"S": numbers[9]}, NULL)
    assert (list(moto.rows(stream, "clients")), moto.rows(stream, "metadata")["Leader"].get("ID")) == (
        ["a-killed"],
        None,
    )


def test_it_takes_only_its_share_and_no_live_lease(daemon, moto):
    stream = moto.new_stream(shards=4)
    moto.new_tables(stream)
    ids = [shard["ShardId"] for shard in moto.shards(stream)]
    put_row(moto, f"{stream}_clients", ID="A", **updated(-3600))
    put_row(moto, f"{stream}_checkpoints", Shard=ids[1], OwnerID="a", **updated(-3600))
    put_row(moto, f"{stream}_checkpoints", Shard=ids[3], OwnerID=NULL, SequenceNumber="", **updated(0))
    daemon.start(moto.kinesis_source(stream, client_name="a"))
    wait_until(lambda: len(moto.calls("GetRecords")) > 3)
    assert {call["ShardId"] for call in moto.calls("GetShardIterator")} == {ids[3]}
    assert {call["Key"]["Shard"]["S"] for call in moto.calls("UpdateItem")} == {ids[3]}
    assert {key: row.get("ShardIDs") for key, row in moto.rows(stream, "metadata").items()} == {
        "ShardCache": {"L": [{"S": shard} for shard in ids]}
    }


def test_it_only_reads_while_it_waits_for_a_shard_and_claims_it_once_it_is_free(daemon, moto, stream):
    moto.put(stream, [b"one"])
    put_row(moto, f"{stream}_checkpoints", Shard=FIRST, OwnerID="other", **updated(-3600))
    process = daemon.start(moto.kinesis_source(stream) + DATA_ONLY)
    wait_until(lambda: sum("Shard" in call["Key"] for call in moto.calls("GetItem")) > 2)
    assert moto.calls("UpdateItem") == []
    put_row(moto, f"{stream}_checkpoints", Shard=FIRST, **updated(0))
    assert lines_once(process, bool) == [b"one"]


def test_it_writes_nothing_more_to_a_shard_that_was_taken(daemon, moto, stream):
    moto.put(stream, [b"held"])
    process = daemon.start(moto.kinesis_source(stream) + GATED)
    wait_until(lambda: Journal(daemon.folder)["try target"])
    put_row(moto, f"{stream}_checkpoints", Shard=FIRST, OwnerID="other", **updated(-3600))
    taken = moto.rows(stream, "checkpoints")
    (daemon.folder / "open").touch()
    wait_until(lambda: "has taken a Kinesis shard" in process.log())
    process.terminate()
    assert (process.wait(), moto.rows(stream, "checkpoints")) == (0, taken)


def test_a_stalled_target_keeps_the_lease_and_survives_an_expired_iterator(daemon, moto, stream):
    moto.put(stream, numbered(6))
    config = moto.kinesis_source(stream, get_records_limit=2) + GATED + "engine { max_in_flight_messages = 1 }"
    daemon.start(config)
    wait_until(lambda: len(moto.calls("GetRecords")) == 2)
    renewals = set()
    wait_until(lambda: renewals.add(moto.rows(stream, "checkpoints")[FIRST]["LastUpdate"]["N"]) or len(renewals) > 1)
    assert len(moto.calls("GetRecords")) == 2
    faults = [
        error("ExpiredIteratorException"),
        error("ProvisionedThroughputExceededException"),
        error("X", status=503),
    ]
    moto.faults["GetRecords"] = lambda _: faults and faults.pop()
    (daemon.folder / "open").touch()
    wait_until(lambda: "5" in Journal(daemon.folder)["target"])
    assert (Journal(daemon.folder)["target"], faults) == (list("012345"), [])


def test_latest_is_pinned_so_that_a_restart_skips_nothing(daemon, moto, stream):
    moto.put(stream, [b"older"])
    put_row(moto, f"{stream}_checkpoints", Shard=FIRST, SequenceNumber="LATEST")
    process = daemon.start(moto.kinesis_source(stream) + DATA_ONLY)
    assert lines_once(process, lambda _: moto.calls("GetRecords")) == []
    moto.put(stream, [b"while it was down"])
    assert lines_once(daemon.start(moto.kinesis_source(stream) + DATA_ONLY), bool) == [b"while it was down"]
    assert "LatestSince" not in moto.rows(stream, "checkpoints")[FIRST]


def test_start_timestamp_keys_times_and_turns(daemon, moto):
    stream = moto.new_stream(shards=3)
    moto.put(stream, [b"older"])
    time.sleep(0.01)
    start = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(now := time.time())) + f"{now % 1:.4f}"[1:]
    moto.put(stream, numbered(20), key=lambda value: f"k{value.decode()}")
    config = moto.kinesis_source(stream, start_timestamp=start, preserve_key=True, max_concurrent_shards=1)
    lines = lines_once(daemon.start(config), lambda lines: len(lines) >= 20)
    assert sorted(line.split(b",")[0] for line in lines) == sorted(b"PartitionKey:k" + value for value in numbered(20))
    assert all(f"TimeCreated:{start[:10]}".encode() in line for line in lines)


def test_lists_are_read_to_their_last_page(daemon, moto):
    stream = moto.new_stream(shards=2)
    pages = [
        {"Shards": [shard], "NextToken": token} for shard, token in zip(moto.shards(stream), ["t", None], strict=True)
    ]
    moto.faults["ListShards"] = lambda r: (200, json.dumps(pages[json.loads(r.body) == {"NextToken": "t"}]).encode())
    moto.faults["Scan"] = lambda r: moto.forward(r, json.dumps(json.loads(r.body) | {"Limit": 1}))
    moto.new_tables(stream)
    for name in ("a", "b", "z"):
        put_row(moto, f"{stream}_clients", ID=name, **updated(-3600 if name == "b" else 100))
    daemon.start(moto.kinesis_source(stream, client_name="c"))
    assert wait_until(lambda: moto.calls("GetShardIterator"))[0]["ShardId"] == "shardId-000000000001"


def test_missing_tables_are_named_with_their_keys(daemon, moto):
    stream = moto.new_stream()
    cause = daemon.run(moto.kinesis_source(stream, create_tables=False)).cause
    assert all(f'"{stream}_{suffix}" (string hash key "{key}")' in cause for suffix, key in TABLE_KEYS.items())
    moto.new_tables(stream, {"clients": "id"})
    assert f'"{stream}_clients" needs the string hash key "ID"' in daemon.run(moto.kinesis_source(stream)).cause


def test_access_that_is_withdrawn_ends_the_run(daemon, moto, stream):
    moto.faults["GetRecords"] = lambda _: error("AccessDeniedException")
    assert f'the Kinesis stream "{stream}" denies access' in daemon.run(moto.kinesis_source(stream)).cause
    assert "OwnerID" not in moto.rows(stream, "checkpoints")[FIRST]


def test_a_lapsed_lease_stops_the_reading_until_it_is_renewed(daemon, moto, stream):
    process = daemon.start(moto.kinesis_source(stream) + DATA_ONLY)
    wait_until(lambda: moto.calls("GetRecords"))
    moto.faults["UpdateItem"] = lambda _: error("ProvisionedThroughputExceededException")
    time.sleep(6)
    moto.put(stream, [b"one"])
    time.sleep(1)
    assert read_lines(process.out) == []
    moto.faults.clear()
    assert lines_once(process, bool) == [b"one"]


def test_a_failed_start_leaves_no_client_row(daemon, moto, stream):
    moto.faults["Scan"] = lambda _: error("AccessDeniedException")
    assert "denies access (Scan" in daemon.run(moto.kinesis_source(stream)).cause
    assert moto.rows(stream, "clients") == {}
