import asyncio
import gc
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.connectors.progress.positions import Positions
from snowbridge_py.plan.loading import load_config
from tests.support.aws import ENVIRONMENT

RISING = st.lists(st.integers(1, 3) | st.just(10**56), max_size=30)
ANY_WAY = st.lists(st.integers(-4, 3), max_size=30)


def histories(steps, data):
    """Yields the positions after each move, with a plain model: all that was handed out, and what is unfinished."""
    positions, handed_out, unfinished, steps = Positions(), [], [], steps.copy()
    while steps or unfinished:
        if steps and (not unfinished or data.draw(st.booleans())):
            handed_out.append(position := max(sum(handed_out[-1:]) + steps.pop(), 0))
            unfinished.append((positions.hand_out(position), position))
        else:
            finishing = data.draw(st.lists(st.sampled_from(unfinished), min_size=1, unique=True))
            positions.finish(finishing)
            unfinished = [receipt for receipt in unfinished if receipt not in finishing]
        assert positions.all_finished == (not unfinished)
        yield positions, handed_out, unfinished


@given(RISING, st.data())
def test_a_commit_reaches_exactly_the_oldest_unfinished_message(steps, data):
    for positions, handed_out, unfinished in histories(steps, data):
        last = max((one for one in handed_out if all(one < position for _, position in unfinished)), default=None)
        assert positions.resume_after == last
        assert positions.resume_at == (handed_out[0] if last is None else last + 1)


@settings(max_examples=300)
@given(ANY_WAY, st.data())
def test_repeats_and_rewinds_neither_freeze_a_commit_nor_let_it_pass_an_unfinished_message(steps, data):
    for positions, handed_out, unfinished in histories(steps, data):
        # An unfinished message is read again from just after the one before it, or from itself if the log went back.
        needs = [min(handed_out[n - 1] + 1, position) if n else position for n, position in unfinished]
        assert positions.resume_at == min([*needs, handed_out[-1] + 1])
        if (last := positions.resume_after) is not None:
            assert last in handed_out
            assert all(last < position for _, position in unfinished)
        assert unfinished or last == handed_out[-1]


def live_objects():
    gc.collect()
    return sys.getallocatedblocks()


@pytest.mark.parametrize("position_of", [lambda n: n, lambda n: n * n, lambda n: n // 2], ids=["run", "gaps", "twice"])
def test_memory_is_flat_behind_a_stuck_message(position_of):
    positions = Positions()
    stuck, before = (positions.hand_out(0), 0), live_objects()
    for start in range(1, 50_001, 100):
        receipts = [(positions.hand_out(position_of(n)), position_of(n)) for n in range(start, start + 100)]
        positions.finish(receipts[::2])
        positions.finish(receipts[1::2])
    assert live_objects() - before < 1000
    assert (positions.resume_at, positions.resume_after) == (0, None)
    positions.finish([stuck])
    assert positions.resume_after == position_of(50_000)


async def growth_behind_a_stuck_message(config, tmp_path, count, committed):
    """Holds the second message back. Returns the objects gained, and `committed()` before and after it finishes."""
    (tmp_path / "config.hcl").write_text(config)
    source = load_config(str(tmp_path / "config.hcl"), {}).source
    await source.open()
    try:
        read, stuck, before = 0, None, live_objects()
        while read < count:
            receipts = [message.receipt for message in (await source.read()).messages]
            read += len(receipts)
            if not stuck and read > 1:
                stuck = receipts.pop(len(receipts) - read + 1)
            source.ack(receipts)
        del receipts
        await asyncio.sleep(2.5)  # for a commit
        growth = live_objects() - before
        held_at = committed()
        source.ack([stuck])
        await source.stop()
    finally:
        await source.close()
    return growth, held_at, committed()


def test_kafka_keeps_nothing_for_messages_behind_a_stuck_one(mock_kafka, tmp_path):
    mock_kafka.put(topic := mock_kafka.new_topic(), [b"x"] * 50_000, partition=0)
    growth, *commits = asyncio.run(
        growth_behind_a_stuck_message(mock_kafka.source(topic), tmp_path, 50_000, lambda: mock_kafka.committed(topic))
    )
    assert commits == [1, 50_000]
    assert growth < 5000


def test_kinesis_keeps_nothing_for_messages_behind_a_stuck_one(moto, tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    stream, starts = moto.new_stream(), iter(range(0, 50_000, 10_000))

    def page(_):
        numbers = [] if (start := next(starts, None)) is None else range(start, start + 10_000)
        records = [{"SequenceNumber": str(10**55 + 7 * number), "Data": "eA=="} for number in numbers]
        return 200, json.dumps({"Records": records, "NextShardIterator": "next"}).encode()

    def committed():
        (row,) = moto.rows(stream, "checkpoints").values()
        return (int(row["SequenceNumber"]["S"]) - 10**55) / 7

    moto.faults["GetRecords"] = page
    growth, *commits = asyncio.run(
        growth_behind_a_stuck_message(moto.kinesis_source(stream), tmp_path, 50_000, committed)
    )
    assert commits == [0, 49_999]
    assert growth < 5000
