"""One message must not stop the rest, and an outage must fail nothing. These run on a clock that jumps."""

import contextlib
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.config.top_level import EngineSettings, RetryRule, RetrySettings
from snowbridge_py.plugin import ACCEPTED, Failure, LocalSource, Refused, Retry
from tests.support.simulation import ListTarget, QueueSource, Simulation

REFUSED = Retry(Failure.at_target("Transient error", code="500"), answered=True)
NO_ANSWER = Retry(Failure.at_target("timed out"))
BATCH_SIZES = st.sampled_from([1, 2, 5, 50, 300])
SLOTS = st.sampled_from([1, 5])


@contextlib.contextmanager
def running(size=50, slots=5, source=None, engine=None, **rule):
    """Its target refuses every write that holds a message which starts with "bad"."""
    target = ListTarget(max_batch_messages=size, max_concurrent_batches=slots)
    target.answer = lambda texts: [REFUSED if any(text.startswith("bad") for text in texts) else ACCEPTED] * len(texts)
    options = {"retry": RetrySettings(transient=RetryRule(**rule)), "engine": engine or EngineSettings()}
    with contextlib.closing(Simulation({"only": ([], target)}, source=source, **options)) as simulation:
        yield simulation, target
    assert target.most_at_once <= slots


def texts(count, bad=()):
    return [f"{'bad' if number in bad else 'good'} {number}" for number in range(count)]


def failed(simulation):
    return sorted(json.loads(line)["data"]["payload"] for line in simulation.failed.stored)


def assert_sorted_out(simulation, target, sent):
    assert failed(simulation) == sorted(text for text in sent if text.startswith("bad"))
    assert sorted(target.stored) == sorted(text for text in sent if text.startswith("good"))
    assert sorted(simulation.source.acknowledged) == sorted(sent)


@pytest.mark.parametrize("position", [0, 1, 24, 25, 48, 49])
def test_a_bad_message_fails_alone_wherever_it_stands_in_the_last_batch(position):
    with running() as (simulation, target):
        simulation.source.put(sent := texts(300, {250 + position}))
        assert simulation.finish()
        assert_sorted_out(simulation, target, sent)
        assert (len(target.writes) < 60, 31 < simulation.loop.time() < 34) == (True, True)


@given(st.sets(st.integers(0, 249), max_size=3), BATCH_SIZES, SLOTS, st.sampled_from([None, 0, 1]))
@settings(max_examples=60)
def test_bad_messages_fail_and_the_others_arrive_once(bad, size, slots, attempts):
    with running(size, slots, max_attempts=attempts) as (simulation, target):
        simulation.source.put(sent := texts(300, bad))
        assert simulation.finish()
        assert_sorted_out(simulation, target, sent)
        for text in failed(simulation):
            assert target.writes.count([text]) >= 3


def test_a_batch_that_is_all_bad_fails_while_other_traffic_passes():
    with running() as (simulation, target):
        simulation.source.put(sent := texts(50, range(50)))
        for number in range(200):
            simulation.source.put([f"good later {number}"])
            simulation.wait(0.5)
        assert_sorted_out(simulation, target, sent + [f"good later {number}" for number in range(200)])


@given(
    st.integers(0, 40),
    st.sets(st.integers(0, 249), max_size=2),
    BATCH_SIZES,
    SLOTS,
    st.sampled_from([REFUSED, NO_ANSWER]),
)
@settings(max_examples=60)
def test_an_outage_that_begins_at_any_write_fails_nothing(start, bad, size, slots, outcome):
    with running(size, slots, max_attempts=0) as (simulation, target):
        usual = target.answer
        target.answer = lambda batch: usual(batch) if len(target.writes) < start else [outcome] * len(batch)
        simulation.source.put(sent := texts(300, bad))
        simulation.wait(200)
        assert all(text.startswith("bad") for text in failed(simulation))
        target.answer = usual
        simulation.wait(700)
        for number in range(3):
            sent += [f"good witness {number}"]
            simulation.source.put(sent[-1:])
            simulation.wait(2)
        assert simulation.finish()
        assert_sorted_out(simulation, target, sent)


@pytest.mark.parametrize(("size", "most_writes"), [(50, 30), (5, 30), (1, 50)])
def test_an_outage_stops_the_run_without_multiplying_the_requests(size, most_writes):
    with running(size) as (simulation, target):
        target.answer = lambda batch: [REFUSED] * len(batch)
        simulation.source.put(texts(300))
        simulation.wait(60)
        assert (simulation.run.result(), failed(simulation), simulation.source.acknowledged) == (False, [], [])
        assert len(target.writes) <= most_writes  # 30 is six for each slot, as without any search


@pytest.mark.parametrize(
    ("share", "size", "slots"), [(0.2, 50, 5), (0.5, 50, 5), (0.5, 5, 1), (0.5, 1, 5), (0.66, 50, 5)]
)
def test_a_target_that_fails_at_random_fails_no_good_message(share, size, slots):
    """The risk is at the start, before the target has shown its kind, so these are many short runs."""
    rng = random.Random(0)
    for _ in range(40):
        with running(size, slots, max_attempts=0) as (simulation, target):
            target.answer = lambda batch: [REFUSED if rng.random() < share else ACCEPTED] * len(batch)
            simulation.source.put(sent := texts(20 * size))
            assert simulation.finish()
            assert_sorted_out(simulation, target, sent)


def test_a_message_that_is_refused_ten_times_while_others_pass_is_delivered():
    with running(1) as (simulation, target):
        target.answer = lambda one: [REFUSED if one == ["good 0"] and target.writes.count(one) < 10 else ACCEPTED]
        simulation.source.put(sent := texts(30))
        assert simulation.finish()
        assert_sorted_out(simulation, target, sent)


@pytest.mark.parametrize("attempts", [None, 0])
def test_a_bad_message_fails_at_a_target_that_also_fails_at_random(attempts):
    rng = random.Random(0)
    for _ in range(10):
        with running(max_attempts=attempts) as (simulation, target):
            usual = target.answer
            target.answer = lambda batch, usual=usual: [REFUSED] * len(batch) if rng.random() < 0.2 else usual(batch)
            simulation.source.put(sent := texts(4000, {2000}))
            assert simulation.finish()
            assert_sorted_out(simulation, target, sent)


def test_a_stop_does_not_wait_for_a_parked_message():
    with running() as (simulation, target):
        simulation.source.put(sent := texts(50, {3}))
        simulation.wait(5)
        simulation.pipeline.stop()
        simulation.wait(0.5)
        assert (simulation.run.result(), failed(simulation)) == (True, [])
        assert sorted(simulation.source.acknowledged) == sorted(target.stored) == sorted(set(sent) - {"bad 3"})


@pytest.mark.parametrize(("source", "is_success"), [(QueueSource, True), (lambda: LocalQueue(), False)])
def test_a_stop_that_runs_out_of_time_cuts_no_write_off_if_the_rest_comes_again(source, is_success):
    with running(1, source=source()) as (simulation, target):
        target.seconds = 4.5
        simulation.source.put(texts(100))
        simulation.wait(1)
        simulation.pipeline.stop()
        simulation.wait(25.1)
        assert (simulation.run.result(), target.at_once) == (is_success, 0 if is_success else 5)
        assert sorted(simulation.source.acknowledged) == sorted(target.stored) != []


def test_an_endless_outage_gets_ever_fewer_requests():
    with running(1, max_attempts=0) as (simulation, target):
        target.answer = lambda batch: [REFUSED] * len(batch)
        simulation.source.put(texts(300))
        simulation.wait(1800)
        before = len(target.writes)
        simulation.wait(1800)
        assert (before < 120, len(target.writes) - before < 80) == (True, True)


@pytest.mark.parametrize("outcome", [NO_ANSWER, Retry(REFUSED.failure, "throttle", answered=True)])
def test_what_is_no_refusal_causes_no_search(outcome):
    with running() as (simulation, target):
        target.answer = lambda batch: [outcome] * len(batch)
        simulation.source.put(sent := texts(10))
        assert (simulation.finish(), target.writes) == (False, [sent] * 6)


def test_one_slot_keeps_the_order_of_all_but_the_bad_message():
    with running(20, 1) as (simulation, target):
        simulation.source.put(sent := texts(100, {30}))
        assert simulation.finish()
        assert target.stored == [text for text in sent if text.startswith("good")]


@pytest.mark.parametrize("together", [True, False])
def test_parked_messages_wait_for_traffic_outside_the_slots_and_outlast_their_attempts(together):
    with running(slots=1) as (simulation, target):
        sent = texts(15, range(5))
        for batch in [sent[:5]] if together else [[text] for text in sent[:5]]:
            simulation.source.put(batch)
            simulation.wait(600)
        assert (simulation.run.done(), failed(simulation)) == (False, [])
        for text in sent[5:]:
            simulation.source.put([text])
            simulation.wait(2)
        simulation.wait(70)
        assert_sorted_out(simulation, target, sent)


def test_with_endless_attempts_any_number_of_bad_messages_leave_the_slots():
    with running(1, max_attempts=0) as (simulation, target):
        simulation.source.put(sent := texts(30, range(20)))
        simulation.wait(900)
        assert len(target.stored) == 10
        simulation.source.put(later := [f"good later {number}" for number in range(200)])
        simulation.wait(70)
        sent = sent + later
        assert_sorted_out(simulation, target, sent)


def test_the_end_of_the_input_with_no_witness_is_a_failed_run():
    with running() as (simulation, target):
        simulation.source.put(["bad"])
        assert (simulation.finish(), len(target.writes), failed(simulation)) == (False, 6, [])


def test_parked_messages_that_fill_the_budget_wait_and_the_log_names_the_way_out(caplog):
    with running(engine=EngineSettings(max_in_flight_messages=3)) as (simulation, _):
        simulation.source.put(texts(3, range(3)))
        simulation.wait(3600)
        assert (simulation.run.done(), failed(simulation)) == (False, [])
        assert 'a response rule of type "invalid"' in caplog.text


class LocalQueue(QueueSource, LocalSource):
    pass


@pytest.mark.parametrize(("source", "is_success"), [(QueueSource, True), (LocalQueue, False)])
def test_a_signal_hands_a_parked_message_back_if_the_source_will_deliver_it_again(source, is_success):
    with running(source=source()) as (simulation, _):
        simulation.source.put(["bad"])
        simulation.wait(10)
        simulation.pipeline.stop()
        simulation.wait(30)
        assert (simulation.run.result(), simulation.source.acknowledged) == (is_success, [])


@pytest.mark.parametrize("count", [1, 3, 20])
def test_invalid_after_max_needs_no_witness(count):
    with running(invalid_after_max=True) as (simulation, target):
        simulation.source.put(sent := texts(count, range(count)))
        simulation.wait(100)
        assert_sorted_out(simulation, target, sent)


@pytest.mark.parametrize("outcome", [REFUSED, Refused(REFUSED.failure, is_certain=False)])
def test_the_failure_target_parks_nothing(outcome):
    with running() as (simulation, target):
        target.answer = lambda batch: [Failure.at_target("invalid")] * len(batch)
        simulation.failed.answer = lambda batch: [outcome] * len(batch)
        simulation.source.put(texts(10))
        simulation.wait(60)
        assert (simulation.run.result(), list(map(len, simulation.failed.writes))) == (False, [10] * 6)


def test_any_target_can_have_a_rate():
    with contextlib.closing(Simulation({"only": ([], ListTarget(rate=4, max_batch_messages=1))})) as simulation:
        simulation.source.put(texts(41))
        assert (simulation.finish(), simulation.loop.time()) == (True, pytest.approx(10, abs=0.1))
