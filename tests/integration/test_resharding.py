import time
from collections import defaultdict

from tests.support.command import FAILURE_FILE, block, chain, hcl, read_lines, step, wait_until

KEYS = 40
# So that a parent still has unread records when its children appear.
SLOW_READS = {"get_records_limit": 10, "read_throttle_delay_ms": 200}


def test_three_replicas_lose_and_reorder_nothing_through_a_split_a_merge_and_a_kill(daemon, kinesalite):
    stream, sent = kinesalite.new_stream(shards=4), []

    def put(rounds):
        for _ in range(rounds):
            values = [b"%d %d" % (key, len(sent) // KEYS) for key in range(KEYS)]
            kinesalite.put(stream, values, key=lambda value: value.split()[0].decode())
            sent.extend(values)

    def delivered():
        return read_lines(daemon.folder / "out")

    def owners():
        return {row.get("OwnerID", {}).get("S") for row in kinesalite.rows(stream, "checkpoints").values()}

    kinesalite.new_tables(stream)
    (daemon.folder / "slow.py").write_text("import time\ndef main(message):\n    time.sleep(0.005)\n    return message")
    rest = chain(step("python", script_path="slow.py")) + FAILURE_FILE
    rest += block("target", "file", hcl(path="out", batching={"max_concurrent_batches": 1}))
    replicas = {
        name: daemon.start(kinesalite.kinesis_source(stream, client_name=name, **SLOW_READS) + rest) for name in "abc"
    }
    wait_until(lambda: owners() == set("abc"))

    ids = [shard["ShardId"] for shard in kinesalite.shards(stream)]
    put(30)
    kinesalite.kinesis.split_shard(StreamName=stream, ShardToSplit=ids[0], NewStartingHashKey=str(2**125))
    kinesalite.wait_until_active(stream)
    put(10)
    kinesalite.kinesis.merge_shards(StreamName=stream, ShardToMerge=ids[2], AdjacentShardToMerge=ids[3])
    kinesalite.wait_until_active(stream)
    put(10)
    wait_until(lambda: len(delivered()) > 300)
    replicas.pop("a").kill()  # the leader, and the owner of two parents
    for _ in range(10):
        put(1)
        time.sleep(0.2)
    wait_until(lambda: set(delivered()) == set(sent), 120)

    first_deliveries = defaultdict(list)
    for key, number in map(bytes.split, dict.fromkeys(delivered())):
        first_deliveries[key].append(int(number))
    assert list(first_deliveries.values()) == [list(range(60))] * KEYS
    wait_until(lambda: len(kinesalite.rows(stream, "metadata")["ShardCache"]["ShardIDs"]["L"]) == 4)
    assert {shard for shard, row in kinesalite.rows(stream, "checkpoints").items() if "Finished" in row} == {
        ids[0],
        *ids[2:],
    }
    for replica in replicas.values():
        replica.terminate()
    assert [replica.wait() for replica in replicas.values()] == [0, 0]


def test_a_replica_that_joins_or_leaves_repeats_nothing(daemon, kinesalite):
    stream, values = kinesalite.new_stream(shards=2), [b"%d" % number for number in range(1500)]
    kinesalite.put(stream, values, key=bytes.decode)
    config = kinesalite.kinesis_source(stream, **SLOW_READS) + block("target", "file", hcl(path="out"))
    first = daemon.start(config)
    wait_until(lambda: read_lines(daemon.folder / "out"))
    second = daemon.start(config)
    wait_until(lambda: "shard claimed" in second.log())
    first.terminate()
    wait_until(lambda: set(read_lines(daemon.folder / "out")) == set(values), 90)
    assert (first.wait(), len(read_lines(daemon.folder / "out"))) == (0, len(values))
