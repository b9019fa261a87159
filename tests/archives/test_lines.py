"""The `archive` target with lines, and what the engine does for a staged target."""

import json
import random
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.targets.archive.partitions import Partitions, Template, folder_of
from tests.chaos.proxy import Proxy
from tests.support.command import QUICK_RETRIES, block, chain, hcl, step, wait_until
from tests.support.events import line
from tests.support.journal import Journal, scripted
from tests.support.object_stores import Bucket, all_lines_in, files_in, lines_in

pytestmark = pytest.mark.slow

NAME = r"\d{4}-\d\d-\d\d-\d{6}-[0-9a-f-]{36}"


def archive(role="target", **options):
    return block(role, "archive", hcl(**{"url": "lake"} | options))


def waiting_source(*texts):
    return scripted(list(texts), source='then = "wait"').split("target {")[0]


@pytest.mark.parametrize(("compression", "ending"), [(None, "gz"), ("zstd", "zst"), ("none", "txt")])
def test_one_file_at_the_end_of_the_input(daemon, compression, ending):
    lines = [b"%d %b" % (number, b"x" * 500) for number in range(5000)]
    options = {"compression": compression} if compression else {}
    assert daemon.run(archive(filename_prefix="web_", **options), b"\n".join(lines)).totals["kept"] == 5000
    ((name, found),) = files_in(daemon.folder / "lake").items()
    assert (bool(re.fullmatch(rf"web_{NAME}\.{ending}", name)), found) == (True, lines)


def test_files_roll_by_size_and_by_the_number_of_partitions(daemon):
    rng, small = random.Random(1), {"batching": {"max_batch_messages": 10}}
    lines = [json.dumps({"app_id": str(number // 10), "x": rng.randbytes(500).hex()}).encode() for number in range(400)]
    daemon.run(archive(max_file_bytes=50_000, **small), b"\n".join(lines))
    daemon.run(archive(url="few", partition="{app_id}", max_open_partitions=2, **small), b"\n".join(lines * 2))
    assert (len(files_in(daemon.folder / "lake")), sorted(all_lines_in(daemon.folder / "lake"))) == (8, sorted(lines))
    assert len(files_in(daemon.folder / "few")) >= 80


def test_a_message_is_acknowledged_only_when_its_file_is_stored(daemon):
    journal, process = Journal(daemon.folder), daemon.start(waiting_source("a", "b") + archive(max_file_seconds=3))
    wait_until(lambda: journal["read"])
    time.sleep(1)
    assert (journal["ack"], files_in(daemon.folder / "lake")) == ([], {})
    wait_until(lambda: journal["ack"])
    assert (all_lines_in(daemon.folder / "lake"), process.poll()) == ([b"a", b"b"], None)


def test_a_stop_finishes_the_open_file(daemon):
    journal, process = Journal(daemon.folder), daemon.start(waiting_source("a") + archive())
    wait_until(lambda: journal["read"])
    process.terminate()
    assert (daemon.finish(process).status, journal["ack"], all_lines_in(daemon.folder / "lake")) == (0, ["a"], [b"a"])


def test_a_final_failure_acknowledges_nothing(daemon):
    rule = "retry {\n transient = { delay_ms = 1, invalid_after_max = true }\n}\n"
    journal, process = Journal(daemon.folder), daemon.start(waiting_source("a") + archive(max_file_seconds=2) + rule)
    wait_until(lambda: journal["read"])
    (daemon.folder / "lake").rename(daemon.folder / "gone")
    assert ("cannot write lake" in daemon.finish(process).cause, journal["ack"]) == (True, [])


def test_the_litter_of_a_crash_is_removed(daemon):
    (litter := daemon.folder / "lake" / "_temporary" / "6d3e8712-0591-4b1f-8a37-a4240d36e2ab").parent.mkdir(
        parents=True
    )
    litter.write_text("half")
    assert (daemon.run(archive()).status, litter.exists()) == (0, False)


def test_partitions_by_a_column_and_by_either_time(daemon):
    events = [line(app_id="../x", collector_tstamp="2020-01-02 03:04:05.678"), b'{"app_id": "a b"}', b"no event"]
    partition = "app={app_id}/date={yyyy}-{MM}-{dd}/{HH}"
    daemon.run(archive(partition=partition, partition_time="collector_tstamp"), b"\n".join(events))
    none = "__HIVE_DEFAULT_PARTITION__"
    assert [name.rpartition("/")[0] for name in files_in(daemon.folder / "lake")] == [
        "app=%2E.%2Fx/date=2020-01-02/03",
        f"app={none}/date={none}-{none}-{none}/{none}",
        f"app=a%20b/date={none}-{none}-{none}/{none}",
    ]
    daemon.run(archive(url="now", partition="{yyyy}/{MM}/{dd}"), events[0])
    (name,) = files_in(daemon.folder / "now")
    assert name[:10].replace("/", "-") == name[11:21] != "2020-01-02"


@given(st.text(min_size=1), st.text(min_size=1))
def test_a_value_stays_one_folder_of_its_own(first, second):
    partitions = Partitions(Template("{app_id}/{yyyy}"), BY_NAME.get("load_tstamp"))
    folders = [
        folder_of(partitions.of_line(json.dumps({"app_id": value}).encode()), "2026-1") for value in (first, second)
    ]
    assert all(re.fullmatch(r"[^._/][^/]{0,104}/2026", folder) for folder in folders)
    assert (folders[0] == folders[1]) == (first.replace("\t", " ") == second.replace("\t", " "))


def test_failure_records_lie_in_private_folders_by_schema_and_replay_reads_them(daemon):
    config = archive("failure_target") + block("target", "stdout", "data_only_output = true")
    daemon.run(chain(step("base64Decode")) + config, b"not base64\n")
    (name,) = files_in(lake := daemon.folder / "lake")
    assert name.startswith("com.snowplowanalytics.snowplow.badrows.generic_error/")
    assert ((lake / name).stat().st_mode & 0o777, lake.stat().st_mode & 0o777) == (0o600, 0o700)
    assert daemon.run(config, b"", "replay", "lake").lines == [b"not base64"]


def test_a_line_break_fails_that_message(daemon):
    done = daemon.transform(step("base64Decode"), [b"YQ==", b"YQpi"], archive())
    assert (all_lines_in(daemon.folder / "lake"), len(done.failures)) == ([b"a"], 1)


@pytest.mark.parametrize(
    ("config", "error"),
    [
        (block("source", "http", 'url = ":1"') + archive("filter_target"), 'buffer { path = "spool" }'),
        (block("source", "archive", 'url = "."') + archive(), "would read what this target writes"),
        (archive(partition="{appid}"), 'did you mean "app_id"'),
        (archive(partition="../{app_id}"), "expected folders"),
        (archive(url="http://bucket"), "expected a local folder"),
        (archive(url="s3://bucket"), "AWS_REGION"),
        (archive(schemas_path="."), 'needs format = "parquet"'),
        (archive(format="parquet"), "set schemas_path"),
        (archive(partition_time="app_id"), "must be one of load_tstamp"),
    ],
    ids=lambda text: text[-25:],
)
def test_mistakes(daemon, config, error):
    assert error in daemon.run(config, b"", "validate").stderr


def test_reaching_a_sources_cap_finishes_the_file(daemon, moto):
    moto.send(queue := moto.new_queue(), [b"%d" % number for number in range(60)])
    daemon.start(moto.use("source", "sqs", queue_name=queue, max_outstanding_messages=20) + archive())
    wait_until(lambda: len(all_lines_in(daemon.folder / "lake")) >= 43)


def test_a_sources_default_cap_rises_and_its_leases_are_renewed(daemon, fake_pubsub):
    fake_pubsub.put([b"%d" % number for number in range(3000)])
    daemon.start(fake_pubsub.source() + archive(max_file_seconds=4))
    assert list(map(len, wait_until(lambda: files_in(daemon.folder / "lake")).values())) == [3000]


def test_a_small_buffer_does_not_wait_for_the_file(daemon):
    config = 'buffer = { path = "spool", max_bytes = 100000 }\n' + archive()
    assert daemon.run(config, (b"x" * 1000 + b"\n") * 3000).totals["kept"] == 3000


def test_a_rebalance_finishes_the_file(daemon, mock_kafka):
    mock_kafka.put(topic := mock_kafka.new_topic(), [b"a"])
    first = daemon.start(mock_kafka.source(topic) + archive())
    wait_until(lambda: "partitions assigned" in first.log())
    time.sleep(2)
    daemon.start(mock_kafka.source(topic) + archive(url="other"))
    assert wait_until(lambda: all_lines_in(daemon.folder / "lake")) == [b"a"]


def test_an_outage_of_the_bucket_stores_each_file_once(daemon, moto_bucket, moto_port):
    with Proxy(moto_port) as proxy:
        bucket = Bucket(moto_port, proxy.address)
        process = daemon.start(archive(**bucket.options(), partition="{app_id}", max_file_seconds=1) + QUICK_RETRIES)
        process.stdin.write(b"first\n")
        process.stdin.flush()
        wait_until(bucket.objects)
        with proxy.down():
            process.stdin.write(b'{"app_id": "a/b c"}\n')
            process.stdin.flush()
            wait_until(lambda: "cannot be reached" in process.log())
        assert daemon.finish(process).status == 0
    found = {key.split("/")[1]: lines_in(data) for key, data in bucket.objects().items()}
    assert (len(bucket.objects()), found["a%2Fb%20c"]) == (2, [b'{"app_id": "a/b c"}'])


def test_a_bucket_that_does_not_exist_stops_the_start(daemon, moto_bucket):
    assert (
        "s3://absent/x does not exist" in daemon.run(archive(**moto_bucket.options() | {"url": "s3://absent/x"})).cause
    )


def test_a_wrong_secret_stops_the_start(daemon, minio_bucket):
    done = daemon.run(archive(**minio_bucket.options()), env={"AWS_SECRET_ACCESS_KEY": "zq-wrong"})
    assert ("SignatureDoesNotMatch" in done.cause, "zq-" in done.stderr) == (True, False)
