"""What a reload does to the messages in flight. These tests run on a clock that jumps."""

import pytest

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.engine.reload.scheduling import STAGES
from snowbridge_py.plugin import ACCEPTED, Failure, FatalError, Retry
from tests.support.simulation import SERVICES_DOWN, ListTarget, Marking, QueueSource, StagedListTarget

NO_ANSWER = Retry(Failure.at_target("timed out"))
FOR_EVER = RetrySettings(transient=RetryRule(max_attempts=0))
TEXTS = [f"m{number}" for number in range(60)]


def ordered_target(seconds=0.01):
    target = ListTarget(max_batch_messages=5, max_concurrent_batches=1)
    target.seconds = seconds
    return target


def dead_target():
    target = ordered_target()
    target.answer = lambda texts: [NO_ANSWER] * len(texts)
    return target


def assert_all_are_acknowledged_once(simulation):
    assert simulation.finish()
    assert (sorted(simulation.source.acknowledged), simulation.failed.stored) == (sorted(TEXTS), [])


@pytest.mark.parametrize(("steps_before", "steps_after"), [(0, 1), (1, 2), (1, 0)])
def test_new_steps_keep_the_order_and_each_message_passes_one_chain(simulate, steps_before, steps_after):
    routes = {"only": ([], target := ordered_target())}
    simulation = simulate(routes, [Marking() for _ in range(steps_before)])
    for number, text in enumerate(TEXTS):
        simulation.loop.call_later(number / 50, simulation.source.put, [text])
    simulation.wait(0.4)
    simulation.reload(routes, [Marking() for _ in range(steps_after)])
    simulation.wait(5)
    assert_all_are_acknowledged_once(simulation)
    switch = [text.count("!") for text in target.stored].index(steps_after)
    before, after = [text + "!" * steps_before for text in TEXTS], [text + "!" * steps_after for text in TEXTS]
    assert switch > 0
    assert target.stored == before[:switch] + after[switch:]


def test_a_batch_that_waits_for_a_service_starts_again_in_the_new_chain(simulate):
    SERVICES_DOWN.add(TEXTS[3])
    simulation = simulate(routes := {"only": ([], target := ordered_target())}, [Marking()])
    simulation.source.put(TEXTS)
    simulation.wait(10)
    simulation.reload(routes)
    assert_all_are_acknowledged_once(simulation)
    assert target.stored == TEXTS


def test_messages_that_wait_for_a_dead_target_go_to_the_new_one_in_order(simulate):
    simulation = simulate({"only": ([], dead_target())}, retry=FOR_EVER)
    simulation.source.put(TEXTS)
    simulation.wait(100)
    assert simulation.source.acknowledged == []
    simulation.reload({"only": ([], mended := ordered_target())})
    assert_all_are_acknowledged_once(simulation)
    assert mended.stored == TEXTS


@pytest.mark.parametrize(("write_seconds", "written_by_the_old"), [(1, 5), (1000, 0)])
def test_a_write_under_way_ends_or_is_cut_off_and_repeated(simulate, write_seconds, written_by_the_old):
    simulation = simulate({"only": ([], old := ordered_target(write_seconds))})
    simulation.source.put(TEXTS)
    simulation.wait(0.5)
    simulation.reload({"only": ([], new := ordered_target())})
    assert_all_are_acknowledged_once(simulation)
    assert (old.stored, new.stored) == (TEXTS[:written_by_the_old], TEXTS[written_by_the_old:])


def test_a_new_target_gets_nothing_that_has_not_passed_its_new_steps(simulate):
    simulation = simulate({"only": ([], old := ordered_target(0.5))})
    simulation.source.put(TEXTS[:50])
    simulation.wait(0.1)
    simulation.reload({"only": ([Marking()], new := ordered_target())})
    simulation.source.put(TEXTS[50:])
    assert_all_are_acknowledged_once(simulation)
    assert (old.stored, new.stored) == (TEXTS[:50], [text + "!" for text in TEXTS[50:]])


def test_a_removed_route_first_writes_all_that_it_holds(simulate):
    staying, removed = ordered_target(), ordered_target(1)
    simulation = simulate({"staying": ([], staying), "removed": ([], removed)})
    simulation.source.put(TEXTS[:50])
    simulation.wait(0.1)
    simulation.reload({"staying": ([], staying)})
    simulation.source.put(TEXTS[50:])
    assert_all_are_acknowledged_once(simulation)
    assert (staying.stored, removed.stored) == (TEXTS, TEXTS[:50])


def test_a_staged_target_stores_its_open_window_before_it_is_replaced(simulate):
    simulation = simulate({"only": ([], old := StagedListTarget())})
    simulation.source.put(TEXTS[:50])
    simulation.wait(20)
    assert old.stored == []
    simulation.reload({"only": ([], new := StagedListTarget())})
    simulation.source.put(TEXTS[50:])
    assert_all_are_acknowledged_once(simulation)
    assert old.stored + new.stored == [text.upper() for text in TEXTS]


def test_a_reload_that_removes_a_dead_route_is_refused_and_the_route_keeps_its_messages(simulate):
    staying, dead = ordered_target(), dead_target()
    simulation = simulate({"staying": ([], staying), "dead": ([], dead)}, retry=FOR_EVER)
    simulation.source.put(TEXTS)
    simulation.wait(1)
    with pytest.raises(FatalError, match="route dead did not drain"):
        simulation.reload({"staying": ([], staying)})
    assert simulation.source.acknowledged == []
    dead.answer = lambda texts: [ACCEPTED] * len(texts)
    assert_all_are_acknowledged_once(simulation)
    assert staying.stored == dead.stored == TEXTS


@pytest.mark.parametrize("stage", range(STAGES))
@pytest.mark.parametrize("new_steps", [0, 1])
@pytest.mark.parametrize("new_target", [ordered_target, StagedListTarget])
def test_a_reload_that_another_pipeline_refuses_changes_nothing(simulate, stage, new_steps, new_target):
    stages = iter(range(STAGES))

    async def agree(new):
        if next(stages) == stage:
            raise FatalError("refused")

    simulation = simulate({"only": ([], old := new_target())})
    plan = simulation.pipeline.plan
    simulation.source.put(TEXTS[:50])
    simulation.wait(0.02)
    with pytest.raises(FatalError, match="refused"):
        simulation.reload({"only": ([Marking() for _ in range(new_steps)], new := new_target())}, agree=agree)
    simulation.source.put(TEXTS[50:])
    assert_all_are_acknowledged_once(simulation)
    assert ([text.lower() for text in old.stored], new.stored) == (TEXTS, [])
    assert simulation.pipeline.plan is plan


@pytest.mark.parametrize(("lets_others_pass", "is_quick"), [(True, True), (False, False)])
def test_a_new_source_does_not_wait_for_a_message_that_is_set_aside(simulate, lets_others_pass, is_quick):
    waits = Retry(Failure.at_target("a table is locked"), uses_an_attempt=False, lets_others_pass=lets_others_pass)
    target = ListTarget(max_concurrent_batches=4)
    target.answer = lambda texts: [waits if text == "waits" else ACCEPTED for text in texts]
    simulation = simulate(routes := {"only": ([], target)})
    (old := simulation.source).put(["waits", "passes"])
    simulation.wait(10)
    simulation.source, start = QueueSource(), simulation.loop.time()
    simulation.reload(routes)
    assert (simulation.loop.time() - start < 1, "waits" in old.acknowledged) == (is_quick, False)
    target.answer = lambda texts: [ACCEPTED] * len(texts)
    assert (simulation.finish(), target.stored) == (True, ["passes", "waits"])
