"""Runs `Triage` against a made-up target on a simulated clock, through a history that a seed decides."""

import heapq
import itertools
import math
import random
from collections import deque
from dataclasses import dataclass, field

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.engine.delivery.retries import schedules
from snowbridge_py.engine.delivery.triage import Triage
from snowbridge_py.plugin import ACCEPTED, Failure, Refused, Retry

_FAILURE = Failure.at_target("no")
ANSWERS = {
    200: ACCEPTED,
    400: Refused(_FAILURE, is_certain=False),
    429: Retry(_FAILURE, "throttle"),
    500: Retry(_FAILURE, answered=True),
    503: Retry(_FAILURE),
    "invalid": Refused(_FAILURE),
}


@dataclass
class History:
    """`arrivals` has a time and some numbers for each batch. `bad` has the status that a number always gets."""

    arrivals: list
    bad: dict = field(default_factory=dict)
    # Each has a start, an end, a status, and the share of writes that get it.
    troubles: list = field(default_factory=list)
    # Each has a start, an end, and the numbers that get 500 meanwhile.
    partial_outages: list = field(default_factory=list)
    slots: int = 5
    write_seconds: float = 0.02
    most_messages: float = math.inf
    sender_seconds: float = math.inf
    input_ends: bool = False
    rule: RetryRule = field(default_factory=RetryRule)
    is_buffered: bool = True
    seed: int = 0
    # From this time on, the history ends as soon as all that has arrived is settled.
    calm_at: float = math.inf


@dataclass
class Write:
    began: float
    arrived: float
    numbers: list
    status: object


@dataclass
class Result:
    # These two have the time for each number.
    accepted: dict = field(default_factory=dict)
    failed: dict = field(default_factory=dict)
    writes: list = field(default_factory=list)
    arrived: int = 0
    stopped_at: float | None = None
    input_ended_at: float = math.inf
    deadlines: dict = field(default_factory=dict)


def in_batches(numbers, size, start=0.0, gap=0.0):
    numbers = list(numbers)
    return [(start + at // size * gap, numbers[at : at + size]) for at in range(0, len(numbers), size)]


def run(history, until=math.inf):
    """It ends at that time, or when nothing is left to do."""
    rng, result, now = random.Random(history.seed), Result(), 0.0
    random.seed(history.seed)  # The jitter of the schedule decides the order of writes.

    def deadline_of(numbers):
        deadline = result.deadlines.get(numbers[-1], math.inf)
        return deadline if now < deadline + history.sender_seconds / 3 else math.inf

    retries = schedules(RetrySettings(transient=history.rule), is_buffered=history.is_buffered)
    triage = Triage(retries, history.slots, deadline_of)
    coming, batches, under_way, order = deque(history.arrivals), deque(), [], itertools.count()
    while now <= until:
        while coming and coming[0][0] <= now:
            batches.append(numbers := coming.popleft()[1])
            result.arrived += len(numbers)
            if history.sender_seconds < math.inf:
                result.deadlines |= dict.fromkeys(numbers, now + history.sender_seconds + numbers[0] * 1e-9)
        while True:
            while batches and triage.wants_more(now):
                triage.add(batches.popleft())
            if history.input_ends and not (coming or batches):
                triage.end_input()
                result.input_ended_at = min(result.input_ended_at, now)
            if not (part := triage.next_write(now)):
                break
            seconds = history.write_seconds * (0.5 + rng.random())
            arrived = now + seconds * rng.random()
            write = Write(now, arrived, part.messages, _status(history, part.messages, arrived, rng))
            result.writes.append(write)
            heapq.heappush(under_way, (now + seconds, next(order), part, write))
        assert len(under_way) <= history.slots
        if result.arrived == len(result.accepted) + len(result.failed) and (not coming or now >= history.calm_at):
            break
        now = min([triage.next_time(now), *(events[0][0] for events in (coming, under_way) if events)])
        assert now < math.inf, "messages are left, and nothing will ever happen"
        if under_way and under_way[0][0] <= now:
            _, _, part, write = heapq.heappop(under_way)
            settled = triage.settle(part, [ANSWERS[write.status]] * len(write.numbers), now)
            for numbers, times in [
                (write.numbers if write.status == 200 else (), result.accepted),
                ([number for number, _ in settled.failed], result.failed),
            ]:
                for number in numbers:
                    assert number not in result.accepted
                    assert number not in result.failed
                    times[number] = now
            if settled.must_stop:
                result.stopped_at = now
                break
    return result


def _status(history, numbers, now, rng):
    for start, end, status, share in history.troubles:
        if start <= now < end and rng.random() < share:
            return status
    if len(numbers) > history.most_messages:
        return 400
    for start, end, unlucky in history.partial_outages:
        if start <= now < end and not unlucky.isdisjoint(numbers):
            return 500
    return next(filter(None, map(history.bad.get, numbers)), 200)
