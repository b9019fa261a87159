from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.engine.delivery.batcher import Batcher
from snowbridge_py.engine.flow.acknowledgement import Token
from snowbridge_py.engine.flow.tracking import UNCHANGED, TrackedBatch
from snowbridge_py.plugin import Limits, Message, Messages


def add(batcher, sizes):
    token = Token([None] * len(sizes), None)
    messages = Messages.of([Message(bytes([size]) * size) for size in sizes])
    batcher.add(TrackedBatch(messages, token, token.whole, [UNCHANGED] * len(sizes)), sizes, now=0)


@given(st.lists(st.lists(st.integers(0, 30), min_size=1)), st.integers(1, 6), st.integers(1, 50))
def test_writes_keep_order_and_limits(arrivals, most_messages, most_bytes):
    batcher = Batcher(Limits(max_batch_messages=most_messages, max_batch_bytes=most_bytes))
    for sizes in arrivals:
        add(batcher, sizes)
    writes = [
        Messages.joined([batch.messages for batch in write.batches]).data()
        for write in iter(lambda: batcher.take(partial_too=True), None)
    ]
    assert [data for write in writes for data in write] == [
        bytes([size]) * size for sizes in arrivals for size in sizes
    ]
    assert all(len(one) <= most_messages and (sum(map(len, one)) <= most_bytes or len(one) == 1) for one in writes)
    assert batcher.queued == 0


def test_a_partial_write_waits_until_it_has_no_room_for_an_average_message():
    batcher = Batcher(Limits(max_batch_messages=9, max_batch_bytes=25))
    add(batcher, [10])
    assert batcher.take(partial_too=False) is None
    add(batcher, [10])
    assert len(batcher.take(partial_too=False)) == 2
