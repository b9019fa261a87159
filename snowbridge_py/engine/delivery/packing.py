"""Writes a batch as Snowplow's packed records, and gives each message the outcome of its record."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.connectors.packed_records import MAX_PAYLOADS, is_compressed, pack
from snowbridge_py.connectors.packing_settings import Packing
from snowbridge_py.plugin import Failure, Message, Oversized, Refused, Target, WriteOutcome
from snowbridge_py.snowplow.sizes import MAX_PAYLOAD_BYTES

# Some services count a key and their own framing against a record's limit.
_MARGIN_BYTES = 1024


async def write_packed(target: Target[Any], given: Sequence[Message], packing: Packing) -> list[WriteOutcome]:
    messages, limit = list(given), target.limits.max_message_bytes - _MARGIN_BYTES

    def records_of(run: list[int]) -> Iterator[tuple[Message, list[int]]]:
        """Readers take plain records too, so a message that cannot be packed goes as it is."""
        first, payloads = messages[run[0]], [messages[at].data for at in run]
        if sum(map(len, payloads)) <= MAX_PAYLOAD_BYTES and len(run) <= MAX_PAYLOADS and not is_compressed(first.data):
            record = first.with_data(pack(payloads, packing.type, packing.level))
            if target.size(record) <= limit:
                yield record, run
                return
        if len(run) == 1:
            yield first, run
        else:
            yield from records_of(run[: len(run) // 2])
            yield from records_of(run[len(run) // 2 :])

    records = await asyncio.to_thread(lambda: [record for run in _runs(messages) for record in records_of(run)])
    outcomes: dict[int, WriteOutcome] = {}
    for (_, run), outcome in zip(records, await target.write([record for record, _ in records]), strict=True):
        # The engine halves what is refused, so only a message that is at fault fails.
        if isinstance(outcome, Failure | Oversized) and len(run) > 1:
            outcome = Refused(outcome)
        outcomes |= dict.fromkeys(run, outcome)
    return [outcomes[at] for at in range(len(messages))]


def _runs(messages: list[Message]) -> list[list[int]]:
    """The positions of messages that may share a record. Those of one key keep their order."""
    runs: list[list[int]] = []
    newest: dict[str | None, list[int]] = {}
    for at, message in enumerate(messages):
        run = newest.get(message.key)
        if run and _may_share(messages[run[0]], message):
            run.append(at)
        else:
            newest[message.key] = [at]
            runs.append(newest[message.key])
    return runs


def _may_share(first: Message, other: Message) -> bool:
    """A reader unpacks only once, so a record that is packed already stays alone."""
    return first.attributes == other.attributes and not (is_compressed(first.data) or is_compressed(other.data))
