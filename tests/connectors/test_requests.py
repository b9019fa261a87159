import asyncio

from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.connectors.service_requests import RequestEntry, send_in_requests
from snowbridge_py.plugin import ACCEPTED, Failure, Refused

UNSENDABLE, REFUSED = Failure.at_target("unsendable"), Refused(Failure.at_target("refused"))


@given(st.lists(st.tuples(st.integers(0, 10), st.sampled_from([ACCEPTED, ACCEPTED, UNSENDABLE, REFUSED]))))
def test_each_message_is_sent_once_and_in_order_within_the_limit(messages):
    sent = []

    async def send(numbers):
        assert sum(messages[number][0] for number in numbers) <= 10
        sent.extend(numbers)
        return [messages[number][1] for number in numbers]

    prepared = [
        fate if fate is UNSENDABLE else RequestEntry(number, size) for number, (size, fate) in enumerate(messages)
    ]
    assert asyncio.run(send_in_requests(prepared, 10, send)) == [fate for _, fate in messages]
    assert sent == [number for number, (_, fate) in enumerate(messages) if fate is not UNSENDABLE]
