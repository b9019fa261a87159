import asyncio

from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.connectors.service_requests import Entry, RefusedError, send_in_requests
from snowbridge_py.plugin import ACCEPTED, Failure

UNSENDABLE, REFUSED = Failure.at_target("unsendable"), Failure.at_target("refused")


@given(st.lists(st.tuples(st.integers(0, 10), st.sampled_from([ACCEPTED, ACCEPTED, UNSENDABLE, REFUSED]))))
def test_each_good_message_is_stored_once_and_in_order_within_the_limit(messages):
    stored = []

    async def send(numbers):
        assert sum(messages[number][0] for number in numbers) <= 10
        if any(messages[number][1] is REFUSED for number in numbers):
            raise RefusedError(REFUSED)
        stored.extend(numbers)
        return [ACCEPTED] * len(numbers)

    prepared = [fate if fate is UNSENDABLE else Entry(number, size) for number, (size, fate) in enumerate(messages)]
    assert asyncio.run(send_in_requests(prepared, 10, send)) == [fate for _, fate in messages]
    assert stored == [number for number, (_, fate) in enumerate(messages) if fate is ACCEPTED]
