import math

import pytest

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.engine.delivery.retries import schedules


def waits(schedule):
    return map(schedule.wait_after, range(1, schedule.writes))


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


@pytest.mark.parametrize(
    ("transient", "surroundings", "writes"),
    [
        (RetryRule(), {"outlast_outages": True}, [math.inf] * 3),
        (RetryRule(), {"is_buffered": True}, [math.inf] * 3),
        (RetryRule(max_attempts=0), {}, [math.inf] * 3),
        (RetryRule(invalid_after_max=True), {}, [6, math.inf, math.inf]),
        (RetryRule(max_attempts=20), {}, [21, 21, 20]),
        (RetryRule(max_attempts=1), {}, [2, 6, 5]),
    ],
)
def test_a_throttle_or_a_setup_error_stops_the_run_no_sooner_than_a_transient_one(transient, surroundings, writes):
    assert [one.writes for one in schedules(RetrySettings(transient=transient), **surroundings).values()] == writes
