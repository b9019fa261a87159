"""A target that takes messages now and stores them later. These tests run on a clock that jumps."""

from itertools import pairwise

import pytest

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.plugin import Failure, Retry
from tests.support.simulation import StagedListTarget

NO_ANSWER = Retry(Failure.at_target("timed out"))


def test_messages_are_acknowledged_only_after_their_window_is_stored(simulate):
    simulation = simulate({"only": ([], target := StagedListTarget())})
    target.seconds = 100
    simulation.source.put(["a", "b"])
    simulation.wait(30)
    assert (simulation.pipeline.budgets.routes["only"].messages, target.tried_at) == (0, [])
    simulation.wait(60)
    assert (len(target.tried_at), simulation.source.acknowledged) == (1, [])
    simulation.wait(100)
    assert (target.stored, simulation.source.acknowledged) == (["A", "B"], ["a", "b"])


@pytest.mark.parametrize("answered", [False, True])
def test_a_window_is_retried_whole_on_the_schedule(simulate, answered):
    simulation = simulate({"only": ([], target := StagedListTarget())})
    target.problem = Retry(Failure.at_target("no"), answered=answered)
    simulation.source.put(["a", "b"])
    simulation.source.put(None)
    simulation.wait(10)
    assert simulation.source.acknowledged == []
    target.problem = None
    assert simulation.finish()
    assert [round(later - earlier) for earlier, later in pairwise(target.tried_at)] == [1, 2, 4, 8]
    assert (target.stored, simulation.source.acknowledged) == (["A", "B"], ["a", "b"])


@pytest.mark.parametrize("invalid_after_max", [False, True])
def test_the_run_stops_when_a_windows_attempts_are_spent(simulate, invalid_after_max):
    retry = RetrySettings(transient=RetryRule(max_attempts=2, invalid_after_max=invalid_after_max))
    simulation = simulate({"only": ([], target := StagedListTarget())}, retry=retry)
    target.problem = NO_ANSWER
    simulation.source.put(["a", "b"])
    simulation.wait(100)
    assert simulation.run.result() is False
    assert (len(target.tried_at), simulation.source.acknowledged, simulation.failed.stored) == (3, [], [])


def test_a_window_that_answers_with_anything_but_a_retry_stops_the_run(simulate):
    simulation = simulate({"only": ([], target := StagedListTarget())})
    target.problem = Failure.at_target("too late")
    simulation.source.put(["a"])
    assert (simulation.finish(), simulation.source.acknowledged) == (False, [])
