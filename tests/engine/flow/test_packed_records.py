import base64
import gzip
import signal

import pytest

from snowbridge_py.connectors.files.compression import zstd
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, read_lines, step, wait_until
from tests.support.events import columns_of
from tests.support.payloads import EXAMPLE_SCHEMAS, post

IN_ZSTD = bytes.fromhex("28b52ffd0060480000010100000003610962300000000000026869010000")
IN_GZIP = bytes.fromhex("1f8b08000000000000036364646060604ee44c02524c19990047bda0ca0f000000")


def framed(*payloads, version=b"\1\1"):
    return version + b"".join(len(payload).to_bytes(4) + payload for payload in payloads)


@pytest.fixture
def read(daemon):
    def read(*records, extra=""):
        source = block("source", "scripted", hcl(messages=[record.hex() for record in records], in_hex=True))
        done = daemon.run(source + chain(step("base64Encode")) + DATA_ONLY + FAILURE_FILE + extra)
        assert done.status == 0
        failed = [base64.b64decode(record["data"]["payload"]) for record in done.failures]
        return list(map(base64.b64decode, done.lines)), failed

    return read


def test_one_stream_may_mix_all_kinds(read):
    other_version, empty = zstd.compress(framed(b"v", version=b"\1\7")), gzip.compress(framed())
    assert read(IN_ZSTD, b"(plain)", IN_GZIP, other_version, empty) == (
        [b"a\tb", b"hi", b"(plain)", b"a\tb", b"hi", b"v"],
        [],
    )


def test_somebodys_own_compressed_data_passes_unchanged(read):
    own = [
        gzip.compress(b'{"a": 1}'),
        zstd.compress(b"\1\2 binary"),
        gzip.compress(b""),
        zstd.compress(b"x" * 70_000_000),
    ]
    assert read(*own) == (own, [])


def test_damage_keeps_what_came_before_it_and_fails_the_whole_record(read):
    cut, negative = gzip.compress(framed(b"a", b"lost")[:-1]), gzip.compress(b"\1\1\xff\xff\xff\xff")
    large, bomb = (zstd.compress(framed(bytes(size), b"b")) for size in (10_000_001, 70_000_000))
    records = [cut, negative, IN_GZIP[:12], large, bomb]
    assert read(*records) == ([b"a", b"b"], records)


def limit(size):
    return f"decompression {{ max_bytes_single_payload = {size} }}\n"


def test_a_payload_over_the_limit_fails_and_replays_under_a_higher_one(daemon, read):
    record = gzip.compress(framed(b"four", b"fives", b"a", b"longer"))
    assert read(record, b"not packed", extra=limit(4)) == ([b"four", b"a", b"not packed"], [record])
    (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "old")
    assert b'"maximumAllowedSizeBytes":4,"actualSizeBytes":6' in (daemon.folder / "old").read_bytes()
    assert daemon.run(DATA_ONLY + limit(6), b"", "replay", "old").lines == [b"four", b"fives", b"a", b"longer"]


def test_the_limit_can_be_raised_as_far_as_that_of_a_record(daemon):
    source = block("source", "scripted", hcl(messages=[zstd.compress(framed(b"a" * 10_000_001)).hex()], in_hex=True))
    done = daemon.run(source + block("target", "file", 'path = "out"') + FAILURE_FILE + limit(10**8))
    assert ((daemon.folder / "out").stat().st_size, done.failures) == (10_000_002, [])
    assert "still fails if it holds more than 67108864 bytes" in done.stderr
    assert "must be at least 1" in daemon.run(limit(0), b"", "validate").stderr


def test_the_limit_holds_for_the_packed_records_that_enrich_reads(daemon):
    short, long, plain = (post({"aid": name}) for name in ("a", "bb", "plain"))
    record = gzip.compress(framed(long, short, long))
    source = block("source", "scripted", hcl(messages=[record.hex(), plain.hex()], in_hex=True))
    done = daemon.run(
        source + chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + DATA_ONLY + FAILURE_FILE + limit(len(short))
    )
    assert [columns_of(one)["app_id"] for one in done.lines] == ["a", "plain"]
    (row,) = (one["data"] for one in done.failures)
    assert (base64.b64decode(row["payload"]), row["failure"]["maximumAllowedSizeBytes"]) == (record, len(short))


def test_a_reload_changes_the_limit(daemon, mock_kafka):
    config = mock_kafka.source(topic := mock_kafka.new_topic()) + DATA_ONLY + FAILURE_FILE
    mock_kafka.put(topic, [IN_GZIP])
    process = daemon.start(config + limit(2))
    assert wait_until(lambda: read_lines(process.out)) == [b"hi"]
    (daemon.folder / "config.hcl").write_text(config + limit(3))
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Reloaded the" in process.log())
    mock_kafka.put(topic, [IN_GZIP])
    wait_until(lambda: read_lines(process.out) == [b"hi", b"a\tb", b"hi"])


def test_they_stay_packed_between_streams(daemon, mock_kafka):
    source, target = mock_kafka.new_topic(), mock_kafka.new_topic()
    mock_kafka.put(source, [IN_ZSTD])
    daemon.start(mock_kafka.source(source) + mock_kafka.target(target))
    assert [record.value() for record in wait_until(lambda: list(mock_kafka.records(target)))] == [IN_ZSTD]
