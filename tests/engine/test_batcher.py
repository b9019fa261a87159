from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.engine.batcher import Batcher
from snowbridge_py.plugin import Limits, Message


@given(st.lists(st.lists(st.integers(0, 30))), st.integers(1, 6), st.integers(1, 50))
def test_batches_keep_order_and_limits(arrivals, most_messages, most_bytes):
    batcher = Batcher(Limits(max_batch_messages=most_messages, max_batch_bytes=most_bytes))
    for sizes in arrivals:
        batcher.add((Message(bytes(size)), size) for size in sizes)
    batches = [[len(message.data) for message in batch] for batch in iter(lambda: batcher.take(partial_too=True), [])]
    assert [size for batch in batches for size in batch] == [size for sizes in arrivals for size in sizes]
    assert all(len(batch) <= most_messages and (sum(batch) <= most_bytes or len(batch) == 1) for batch in batches)


def test_a_partial_batch_waits_until_it_has_no_room_for_an_average_message():
    batcher = Batcher(Limits(max_batch_messages=9, max_batch_bytes=25, flush_period_millis=10**9))
    batcher.add([(Message(b""), 10)])
    assert batcher.take(partial_too=False) == []
    batcher.add([(Message(b""), 10)])
    assert len(batcher.take(partial_too=False)) == 2
