from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.connectors.positions import Positions


@given(st.sets(st.integers(0, 50)).flatmap(lambda offsets: st.permutations(list(offsets))))
def test_the_position_is_the_last_before_the_oldest_unfinished(finishing):
    positions, committed = Positions(), None
    for offset in sorted(finishing):
        positions.hand_out(offset)
    for done, offset in enumerate(finishing, 1):
        if (moved := positions.finish([offset])) is not None:
            assert committed is None or moved > committed
            committed = moved
        oldest = min(finishing[done:], default=51)
        assert committed == max((offset for offset in finishing if offset < oldest), default=None)
    assert positions.all_finished
