import base64
import gzip

import pytest

from snowbridge_py.connectors.files.compression import zstd
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, step, wait_until

IN_ZSTD = bytes.fromhex("28b52ffd0060480000010100000003610962300000000000026869010000")
IN_GZIP = bytes.fromhex("1f8b08000000000000036364646060604ee44c02524c19990047bda0ca0f000000")


def framed(*payloads, version=b"\1\1"):
    return version + b"".join(len(payload).to_bytes(4) + payload for payload in payloads)


@pytest.fixture
def read(daemon):
    def read(*records):
        source = block("source", "scripted", hcl(messages=[record.hex() for record in records], in_hex=True))
        done = daemon.run(source + chain(step("base64Encode")) + DATA_ONLY + FAILURE_FILE)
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


def test_they_stay_packed_between_streams(daemon, mock_kafka):
    source, target = mock_kafka.new_topic(), mock_kafka.new_topic()
    mock_kafka.put(source, [IN_ZSTD])
    daemon.start(mock_kafka.source(source) + mock_kafka.target(target))
    assert [record.value() for record in wait_until(lambda: list(mock_kafka.records(target)))] == [IN_ZSTD]
