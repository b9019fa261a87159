"""Workers that die under the steps. These tests run on a clock that jumps."""

import pytest

from tests.support.simulation import ListTarget, Marking


@pytest.mark.parametrize("deaths", [1, 2, 3])
def test_workers_that_are_killed_cost_no_message_and_keep_the_order(simulate, deaths):
    simulation = simulate({"only": ([], target := ListTarget(max_concurrent_batches=1))}, [Marking()])
    simulation.doomed_workers = deaths
    simulation.source.put(["a", "b"])
    simulation.source.put(["c"])
    assert simulation.finish()
    assert (target.stored, simulation.failed_payloads) == (["a!", "b!", "c!"], [])
    assert simulation.pipeline.counters.workers_replaced == deaths


def test_a_message_that_kills_its_workers_fails_alone(simulate):
    simulation = simulate({"only": ([], target := ListTarget(max_concurrent_batches=1))}, [Marking()])
    simulation.source.put(texts := ["a", "step kills", "b"])
    assert simulation.finish()
    assert (target.stored, simulation.failed_payloads) == (["a!", "b!"], ["step kills"])
    assert sorted(simulation.source.acknowledged) == sorted(texts)
