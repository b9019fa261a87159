"""Events of the last hour, which every vendor takes, from 50 visitors at a time. Its argument is their number."""

import random
import sys
from datetime import UTC, datetime, timedelta

from benchmarks.make_events import COLUMNS, make_event

_USER = COLUMNS.index("user_id")
_OF_A_VISITOR = [COLUMNS.index(name) for name in ("user_id", "domain_userid", "user_ipaddress", "useragent")]


def write_events(count: int, visitors_at_a_time: int, events_in_a_visit: int) -> None:
    """Every visitor has a `user_id`, since Braze takes no other event."""
    rng, start, visitors = random.Random(1), datetime.now(UTC) - timedelta(hours=1), dict[int, list[str]]()
    for number in range(count):
        texts = make_event(rng, start + timedelta(hours=number / count)).split("\t")
        texts[_USER] = f"customer-{number}"
        seat = rng.randrange(visitors_at_a_time)
        if seat not in visitors or not rng.randrange(events_in_a_visit):
            visitors[seat] = texts
        for index in _OF_A_VISITOR:
            texts[index] = visitors[seat][index]
        sys.stdout.buffer.write("\t".join(texts).encode() + b"\n")


if __name__ == "__main__":
    write_events(int(sys.argv[1]), visitors_at_a_time=50, events_in_a_visit=30)
