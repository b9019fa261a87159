"""A target's encoder in the workers. All tests but the one with real workers run on a clock that jumps."""

import asyncio

import pytest

from snowbridge_py.config.top_level import RetryRule, RetrySettings, TopLevel
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plugin import NoSettings, Transform
from tests.support.simulation import (
    SERVICES_DOWN,
    EncodingListTarget,
    ListTarget,
    Marking,
    QueueSource,
    Shouting,
    StagedListTarget,
    built_of,
)


@pytest.fixture(params=[EncodingListTarget, StagedListTarget])
def target(request):
    return request.param()


@pytest.mark.parametrize("bad", ["invalid", "raises", "kills"])
@pytest.mark.parametrize("position", [0, 2, 4])
def test_one_message_fails_alone_and_its_record_holds_it_as_it_was(simulate, target, bad, position):
    simulation = simulate({"only": ([], target)})
    texts = ["a", "b", "c", "d"]
    texts.insert(position, bad)
    simulation.source.put(texts)
    assert simulation.finish()
    assert (target.stored, simulation.failed_payloads) == (["A", "B", "C", "D"], [bad])
    assert sorted(simulation.source.acknowledged) == sorted(texts)


def test_real_workers_get_the_same_messages_again_after_a_death():
    source, target, failed = QueueSource(), EncodingListTarget(), ListTarget("failure target")
    built = built_of(TopLevel(), source, [], {"only": ([], target)}, ListTarget("filter target"), failed)
    source.put(["kills", "a"])
    source.put(None)
    assert asyncio.run(Pipeline(built).run())
    assert (target.stored, len(failed.stored), sorted(source.acknowledged)) == (["A"], 1, ["a", "kills"])


def test_a_write_whose_messages_all_fail_does_not_reach_the_target(simulate, target):
    simulation = simulate({"only": ([], target)})
    simulation.source.put(["invalid", "raises"])
    assert simulation.finish()
    assert (target.stored, simulation.failed_payloads) == ([], ["invalid", "raises"])


def test_a_message_fails_only_if_it_ends_two_fresh_workers(simulate, target):
    simulation = simulate({"only": ([], target)})
    simulation.source.put(["a"])
    simulation.wait(30)
    simulation.doomed_workers = 2
    simulation.source.put(["b"])
    assert simulation.finish()
    assert (target.stored, simulation.failed_payloads) == (["A", "B"], [])


def test_an_encoder_that_cannot_be_built_stops_the_run_and_fails_nothing(simulate):
    simulation = simulate({"only": ([], UnbuildableTarget())})
    simulation.source.put(["a", "b"])
    assert (simulation.finish(), simulation.failed_payloads, simulation.source.acknowledged) == (False, [], [])


def test_an_encoder_waits_for_its_service_without_using_attempts_or_holding_up_other_routes(simulate, target):
    SERVICES_DOWN.add("a!")
    retry = RetrySettings(transient=RetryRule(max_attempts=1, invalid_after_max=True))
    simulation = simulate({"encoded": ([], target), "other": ([], other := ListTarget())}, [Marking()], retry=retry)
    simulation.source.put(["a"])
    simulation.wait(500)
    simulation.source.put(["b"])
    simulation.wait(1)
    assert (other.stored, "a" in simulation.source.acknowledged) == (["a!", "b!"], False)
    SERVICES_DOWN.clear()
    assert simulation.finish()
    assert (sorted(target.stored), simulation.failed_payloads) == (["A!", "B!"], [])


@pytest.mark.parametrize("workers", [1, 2])
def test_a_slow_encoder_holds_up_neither_the_steps_nor_another_encoder(simulate, workers):
    slow, other = EncodingListTarget(max_batch_messages=1), EncodingListTarget()
    simulation = simulate({"slow": ([Slowing(NoSettings())], slow), "other": ([], other)}, workers=workers)
    for number in range(10):
        simulation.source.put([f"m{number}"])
        simulation.wait(1)
        assert len(other.stored) == number + 1
    assert (len(slow.stored), simulation.finish(), len(slow.stored)) == (0, True, 10)


def test_a_reload_mends_the_service_of_an_encoder_whose_target_has_no_window(simulate):
    SERVICES_DOWN.add("a")
    simulation = simulate({"only": ([], StagedListTarget())})
    simulation.source.put(["a"])
    simulation.wait(100)
    simulation.reload({"only": ([], new := ListTarget())})
    assert (simulation.finish(), new.stored) == (True, ["a"])


def test_a_reload_does_not_wait_for_a_slow_encoding_of_a_staged_target(simulate):
    simulation = simulate({"only": ([], old := StagedListTarget())})
    simulation.source.put(["slow"])
    simulation.wait(5)
    simulation.reload({"only": ([], new := ListTarget())})
    assert (simulation.finish(), old.stored, new.stored) == (True, [], ["slow"])


def test_a_step_whose_service_is_down_does_not_stall_an_encoder(simulate, target):
    SERVICES_DOWN.add("b")
    simulation = simulate({"only": ([], target)}, [Marking()])
    simulation.source.put(["a"])
    simulation.source.put(["b"])
    simulation.wait(100)
    assert (target.stored, simulation.source.acknowledged) == (["A!"], ["a"])
    SERVICES_DOWN.clear()
    assert simulation.finish()
    assert target.stored == ["A!", "B!"]


# A new worker starts in 0.25 s, so the switch finds an encoding that waits for a worker, runs, or has just ended.
@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("seconds", [0.1, 0.235, 0.245])
def test_a_reload_that_replaces_the_workers_during_an_encoding_loses_nothing(simulate, target, is_warm, seconds):
    simulation = simulate(routes := {"only": ([], target)})
    first, texts = ["warm"] * 50 if is_warm else [], [f"m{number}" for number in range(50)]
    if first:
        simulation.source.put(first)
        simulation.wait(1)
    simulation.loop.call_later(seconds, simulation.source.put, texts)
    simulation.reload(routes, [Marking()])
    assert simulation.finish()
    assert (target.stored, simulation.failed_payloads) == ([text.upper() for text in first + texts], [])
    assert (simulation.source.acknowledged, simulation.pipeline.counters.workers_replaced) == (first + texts, 0)


class Slowing(Transform):
    def apply(self, message):
        return message.with_data(message.data + b" slow")


class Unbuildable(Shouting):
    def __init__(self, settings):
        raise OSError


class UnbuildableTarget(EncodingListTarget):
    encoder = Unbuildable
