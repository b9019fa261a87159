import itertools

import pytest

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.engine.retries import schedules


def waits(schedule):
    return itertools.takewhile(lambda wait: wait is not None, map(schedule.wait_after, itertools.count(1)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("transient", [1, 2, 4, 8, 16]), ("throttle", [10, 10, 20, 40, 80]), ("setup", [20, 40, 80, 160])],
)
def test_default_waits(name, expected):
    assert list(waits(schedules(RetrySettings())[name])) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("delay_ms", "longest"), [(1000, 300), (400_000, 400)])
def test_endless_retries_have_a_longest_wait(delay_ms, longest):
    schedule = schedules(RetrySettings(transient=RetryRule(delay_ms=delay_ms, max_attempts=0)))["transient"]
    assert schedule.wait_after(10**6) == pytest.approx(longest, abs=0.1)
