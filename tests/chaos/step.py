"""The chain of a chaos run. An event's number decides its fate."""

from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.transforms.python import FILTERED


def number_of(data):
    return int(data.split(b"\t")[7] if b"\t" in data else data)  # an enriched event has it in txn_id


def fates(number):
    """Where it must turn up."""
    if number % 20 == 7:
        return ["failed"]
    if number % 10 == 3:
        return ["filtered"]
    return ["kept", "kept twin"] if number % 20 == 0 else ["kept"]


def is_refused(number):
    """Whether the HTTP server refuses a kept event, which must then turn up as a failure."""
    return number % 2000 == 11


def main(message):
    number = number_of(message.data)
    if (fate := fates(number)) == ["failed"]:
        raise ValueError
    if fate == ["filtered"]:
        return FILTERED
    pieces = [message.copy() for _ in fate]
    for piece, name in zip(pieces, fate, strict=True):
        piece.data = b'["%b",%d]' % (name.encode(), number)
    return pieces if len(pieces) > 1 else pieces[0]


def as_event(message):
    """The smallest event that a table takes, with the message as its id."""
    texts = {
        "collector_tstamp": "2026-01-01 00:00:00",
        "event_id": message.data.decode(),
        "v_collector": "c",
        "v_etl": "e",
    }
    message.data = "\t".join(texts.get(column.name, "") for column in COLUMNS).encode()
    return message
