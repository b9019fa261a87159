"""The `packing` block of the targets that write to a stream."""

import asyncio
import gzip
from random import Random
from types import SimpleNamespace

import pytest

from snowbridge_py.connectors.files.compression import zstd
from snowbridge_py.connectors.packed_records import pack, unpack
from snowbridge_py.connectors.packing_settings import Packing
from snowbridge_py.engine.delivery.packing import write_packed
from snowbridge_py.plugin import ACCEPTED, Failure, Limits, Message, Refused, Retry
from tests.support.command import block, hcl

FAILURE = Failure.at_target("as the test asks")


def written(messages, limit=10**6, outcome_of=lambda record: ACCEPTED):
    records = []

    async def write(given):
        records.extend(given)
        return list(map(outcome_of, given))

    limits = Limits(max_batch_messages=100, max_message_bytes=limit)
    target = SimpleNamespace(limits=limits, size=lambda message: len(message.data), write=write)
    return asyncio.run(write_packed(target, messages, Packing())), records


@pytest.mark.parametrize(("compression", "decompress"), [("zstd", zstd.decompress), ("gzip", gzip.decompress)])
def test_kafka_gets_a_record_in_snowplows_framing(daemon, mock_kafka, compression, decompress):
    topic = mock_kafka.new_topic()
    assert daemon.run(mock_kafka.target(topic, packing={"type": compression}), b"a\tb\nhi\n").totals["kept"] == 2
    (record,) = mock_kafka.records(topic)
    assert decompress(record.value()) == bytes.fromhex("01 01 00 00 00 03 61 09 62 00 00 00 02 68 69")


def test_kinesis_gets_fewer_records_than_messages(daemon, moto):
    stream, lines = moto.new_stream(), [b"line %d" % number for number in range(1200)]
    target = moto.use("target", "kinesis", stream_name=stream, packing={"level": 3})
    assert daemon.run(target, b"\n".join(lines)).totals["kept"] == len(lines)
    records = [record["Data"] for record in moto.records(stream)]
    assert (sorted(one for data in records for one in unpack(data).payloads), len(records) < 10) == (
        sorted(lines),
        True,
    )


def test_a_level_that_gzip_lacks_is_refused(daemon):
    options = hcl(brokers="127.0.0.1:1", topic_name="t", packing={"type": "gzip", "level": 10})
    assert "at most 9" in daemon.run(block("target", "kafka", options), b"", "validate").stderr


@pytest.mark.parametrize("seed", range(20))
def test_records_hold_every_message_with_its_key_and_attributes_in_order_and_within_the_limit(seed):
    chance, limit = Random(seed), 4000
    messages = [
        Message(
            chance.choice([b"%d" % at + chance.randbytes(chance.randrange(3900)), b"", pack([b"%d" % at], "gzip", 1)]),
            key=chance.choice([None, None, "a"]),
            attributes=chance.choice([None, None, None, {"x": "1"}]),
        )
        for at in range(60)
    ]
    outcomes, records = written(messages, limit)

    def as_read(some, key):
        return [(data, one.attributes) for one in some if one.key == key for data in unpack(one.data).payloads]

    assert [as_read(records, key) for key in (None, "a")] == [as_read(messages, key) for key in (None, "a")]
    assert (outcomes, max(len(one.data) for one in records) <= limit, len(records) < 60) == (
        [ACCEPTED] * 60,
        True,
        True,
    )


def test_a_message_shares_the_outcome_of_its_record_but_fails_only_alone():
    by_key = {"fine": ACCEPTED, "later": Retry(FAILURE), "many": FAILURE, "one": FAILURE}
    messages = [Message(b"x", key=key) for key in ("fine", "later", "many", "one", "many", "later", "fine")]
    outcomes, _ = written(messages, outcome_of=lambda record: by_key[record.key])
    assert outcomes == [ACCEPTED, Retry(FAILURE), Refused(FAILURE), FAILURE, Refused(FAILURE), Retry(FAILURE), ACCEPTED]
