"""Seeded histories of outages, bad messages, bursts and random failure. Run this file to see the rates."""

import math
import random
import sys
from collections import Counter

import pytest

from tests.support.histories import History, in_batches, run

SPAN, LONGEST_WAIT = 31, 30.2
HISTORIES, TESTED_HISTORIES, SHARES = 100_000, 10_000, 4


def made_up(seed):
    rng = random.Random(seed)
    size, slots = rng.choice([1, 1, 2, 5, 10, 50]), rng.choice([1, 2, 5, 5])
    arrivals, troubles, count, time = [], [], 0, 0.0
    for _ in range(rng.randint(1, 3)):  # Traffic comes as a burst, a stream or a trickle, and then pauses.
        length, gap = size * rng.randint(1, 60 // size + 2), rng.choice([0, 0, 0.05, 1, 5])
        arrivals += in_batches(range(count, count := count + length), size, time, gap)
        time = arrivals[-1][0] + rng.choice([0, 1, 10, 100])
    bad = {}
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        first, status = rng.randrange(count), rng.choice([400, 400, 500, 500, "invalid"])
        bad |= dict.fromkeys(range(first, min(first + rng.choice([1, 1, 1, 2, 15]), count)), status)

    def a_moment():
        """Trouble does most harm while a batch is being halved."""
        return rng.choice(arrivals)[0] + rng.choice([-0.5, 0, 0, 1]) + rng.random() * rng.choice([0.1, 1, 10])

    free_from = -math.inf
    for start in sorted(a_moment() for _ in range(rng.choice([0, 1, 1, 2]))):
        if start >= free_from:
            end = start + rng.choice([0.05, 0.5, 5, 40, 200])
            troubles.append((start, end, rng.choice([400, 400, 500, 500, 503, 429]), 1))
            free_from = end + 1
    if rng.random() < 0.4:
        start = rng.choice([0, a_moment()])
        share = rng.choice([0.02, 0.2, 0.5, 0.66, 0.8])
        troubles.append((start, start + rng.choice([5, 60, 300]), rng.choice([500, 500, 500, 503]), share))
    partial_outages = []
    if not troubles and rng.random() < 0.3:
        partial_outages.append((start := a_moment(), start + 20, set(rng.sample(range(count), count // 20))))
    history = History(arrivals, bad, troubles, partial_outages, slots, rng.choice([0.002, 0.02, 0.2]), seed=seed)
    history.most_messages = rng.choice([math.inf] * 9 + [4])
    history.sender_seconds = rng.choice([math.inf] * 5 + [3, 7.5])
    history.input_ends = history.sender_seconds == math.inf and rng.random() < 0.3
    # When all trouble is over, good traffic gives whatever evidence is missing.
    history.calm_at = max(time, *(trouble[1] for trouble in [*troubles, *partial_outages, (0, 0)])) + 320
    if not history.input_ends:
        arrivals += [(history.calm_at + at, [count + at]) for at in range(400)]
    return history


def judged(seed):
    """What happened that the rules allow only as an exception, or not at all."""
    history = made_up(seed)
    result = run(history, until=history.calm_at + 3000)
    good = [number for _, numbers in history.arrivals for number in numbers if number not in history.bad]
    good = good[: result.arrived - len(history.bad)]
    found = Counter(histories=1, requests=len(result.writes))
    kind = "with senders" if result.deadlines else "that end" if history.input_ends else "that go on"
    found[f"histories {kind}"], found[f"good messages {kind}"] = 1, len(good)
    for number in result.failed.keys() - history.bad.keys():
        if result.failed[number] >= result.deadlines.get(number, math.inf) > result.failed[number] - 3:
            found["good failed at a deadline"] += 1
        elif result.failed[number] >= result.input_ended_at:
            found["good failed at the end"] += 1
        else:
            found["WRONG: a good message failed"] += 1
    if result.stopped_at is not None:
        found["stopped at the end" if result.stopped_at >= result.input_ended_at else "WRONG: it stopped"] += 1
    elif len(result.accepted) + len(result.failed) < result.arrived:
        found["WRONG: a message was never settled"] += 1
    if not (history.troubles or history.partial_outages) and _is_held_up(history, result, good):
        found["WRONG: a good message was held up"] += 1
    for start, end, _, share in history.troubles:
        if share == 1 and _floods(history, result, start, end):
            found["WRONG: an outage got too many requests"] += 1
    return found


def _is_held_up(history, result, good):
    """A good message waits for the writes before it, for one retry, and with one slot for a span at each failure.

    A run of bad messages can take probes too, each with its wait.
    """
    failing = sum(status == 500 for status in history.bad.values())
    allowed = len(result.writes) * history.write_seconds * 1.5 + 1.1 * failing
    allowed += (SPAN + 1) * failing if history.slots == 1 else 0
    allowed += LONGEST_WAIT * len(history.bad) if len(history.bad) > 3 else 0
    arrived = {number: time for time, numbers in history.arrivals for number in numbers}
    return any(result.accepted[number] - arrived[number] > allowed for number in good if number in result.accepted)


def _floods(history, result, start, end):
    """Messages that were in trouble before the outage keep to their own rules until probing begins."""
    before = [write for write in result.writes if write.arrived < start + 2 * history.write_seconds]
    troubled = {number for write in before if write.status != 200 for number in write.numbers}
    troubled = troubled if any(write.status == 200 for write in before) else set()
    times = [w.began for w in result.writes if start <= w.arrived < end and troubled.isdisjoint(w.numbers)]
    # Two probes may share a wait, if only one of them is a new message.
    waits = 5 + (end - start) / 30
    recent_bad = sum(time < end for time in result.failed.values())
    return len(times) > 20 + 3 * recent_bad + history.slots + 2 * waits


def _assert_right(seeds):
    wrong = {seed: name for seed in seeds for name in judged(seed) if name.startswith("WRONG")}
    assert wrong == {}


def test_some_histories():
    _assert_right(range(-500, 0))


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("share", range(SHARES))
def test_many_histories(share):
    _assert_right(range(share, TESTED_HISTORIES, SHARES))


if __name__ == "__main__":
    totals, examples = Counter(), {}
    for seed in range(*map(int, sys.argv[1:] or [HISTORIES])):
        totals += (found := judged(seed))
        for name in found:
            examples.setdefault(name, []).append(seed)
    for name, count in sorted(totals.items()):
        print(f"{name}: {count:,}, in {len(examples[name]):,} histories, such as {examples[name][:4]}")
