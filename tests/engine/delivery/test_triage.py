"""One history for each rule. Each constant of the rules has a test here that fails without it."""

import math

import pytest

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.engine.delivery.retries import schedules
from snowbridge_py.engine.delivery.triage import Triage
from snowbridge_py.plugin import ACCEPTED, Failure, Retry
from tests.support.histories import ANSWERS, History, in_batches, run

FOR_EVER = math.inf


def trickle(count, start=0.0, gap=1.0, first=0):
    return in_batches(range(first, first + count), 1, start, gap)


def times_of(result, number):
    return [write.began for write in result.writes if number in write.numbers]


def test_a_certain_refusal_needs_no_witness_and_no_wait():
    result = run(History(in_batches(range(200), 50), dict.fromkeys(range(200), "invalid"), is_buffered=False))
    assert (len(result.failed), max(result.failed.values()) < 3, result.stopped_at) == (200, True, None)


def test_a_refused_message_fails_as_soon_as_it_has_a_witness():
    result = run(History([(0, [0]), (0.5, [1]), (100, [2]), (200.5, [3])], {0: 400, 2: 400}))
    assert (0.5 < result.failed[0] < 1, 200.5 < result.failed[2] < 200.6) == (True, True)


def test_a_target_that_refuses_at_random_shows_that_before_it_can_fail_a_message():
    for seed in range(100):
        assert run(History(trickle(200), troubles=[(0, FOR_EVER, 400, 0.5)], seed=seed)).failed == {}


def test_a_precedent_spares_the_next_bad_message_those_refusals_for_ten_minutes():
    result = run(
        History([*trickle(2), *trickle(2, 590, first=2), *trickle(2, 1200, first=4)], {0: 400, 2: 400, 4: 400})
    )
    assert [len(times_of(result, number)) > 10 for number in (0, 2, 4)] == [True, False, True]


def test_a_stream_of_mostly_bad_messages_is_no_outage_but_an_outage_after_it_is_seen():
    bad = dict.fromkeys(set(range(100, 2000)) - set(range(0, 2000, 8)), 400)
    result = run(History([*in_batches(range(2000), 10), (60, [2000])], bad), until=100)
    assert (len(result.failed), max(result.accepted[number] for number in range(0, 2000, 8)) < 40) == (len(bad), True)
    result = run(History([*in_batches(range(6000), 10), *trickle(999, 100, 0, 6000)], bad, [(99, 999, 400, 1)]), 900)
    assert sum(write.began > 99 for write in result.writes) < 60


def test_many_parked_messages_keep_to_the_schedule():
    bad = dict.fromkeys(range(0, 100, 2), 500)
    result = run(History(trickle(110, gap=0), bad, [(0.1, 0.3, 500, 0.5)], input_ends=True))
    assert (len(result.failed), len(result.writes) < 50 * 25) == (50, True)


def test_with_one_slot_only_the_probe_is_out_of_order_after_an_outage():
    result = run(History(in_batches(range(1000), 50), troubles=[(0, 2, 400, 1)], slots=1))
    assert list(result.accepted)[1:] == sorted(list(result.accepted)[1:])


def test_an_outage_in_the_middle_of_a_request_fails_none_of_it():
    triage = Triage(schedules(RetrySettings()), 5, lambda _: 3)
    for number in range(3):
        triage.add([number])
    assert not any(settle_next(triage, status, now) for status, now in [(200, 0), *[(500, 0)] * 2, *[(500, 3)] * 2])


def test_a_message_that_fails_has_the_span_even_if_all_others_pass():
    result = run(History(trickle(100, gap=0.1), {0: 500}))
    assert (31 < result.failed[0] < 31.5, len(times_of(result, 0)) < 20) == (True, True)


def test_the_span_begins_anew_after_an_outage():
    shard = [(200, 225, {0})]
    history = History([(0, [0]), *trickle(300, 200, 0.1, 1)], troubles=[(0, 200, 500, 1)], partial_outages=shard)
    assert run(history).failed == {}


@pytest.mark.parametrize(("witnesses", "has_failed"), [(2, False), (3, True)])
def test_without_further_traffic_three_witnesses_and_many_failures_are_enough(witnesses, has_failed):
    result = run(History(trickle(1 + witnesses), {0: 500}), until=3600)
    assert (0 in result.failed, len(times_of(result, 0)) > 30) == (has_failed, True)


def test_without_further_traffic_a_slow_target_must_still_fail_it_thirty_times():
    result = run(History(trickle(4, gap=10), {0: 500}, write_seconds=3))
    assert sum(time > result.accepted[3] for time in times_of(result, 0)) >= 30


def test_a_failure_by_chance_asks_for_more_witnesses():
    chance = [(0.9, 1.1, 500, 1)]
    assert run(History(trickle(8), {0: 500}, chance), until=3600).failed == {}
    assert 0 in run(History(trickle(20), {0: 500}, chance), until=3600).failed


@pytest.mark.parametrize(("later", "least_seconds", "most_seconds"), [(500, 31, 33), (620, 0, 2)])
def test_after_an_outage_of_refusals_they_are_distrusted_for_ten_minutes(later, least_seconds, most_seconds):
    result = run(History([(0, [0]), *trickle(60, later, first=1)], {1: 400}, [(0, 2, 400, 1)]))
    assert least_seconds < result.failed[1] - later < most_seconds


def test_a_refusal_that_is_distrusted_keeps_to_the_schedule():
    result = run(History([(0, [0]), (10, [1]), (11, [2])], {1: 400}, [(0, 2, 400, 1)]), until=300)
    assert len(times_of(result, 1)) < 20


def test_an_outage_during_a_halving_fails_nothing():
    for start in range(1, 30):
        history = History(in_batches(range(100), 50), {3: 400}, [(start / 100, FOR_EVER, 400, 1)])
        assert run(history, until=900).failed.keys() <= {3}


def with_a_precedent(slots=5):
    triage = Triage(schedules(RetrySettings()), slots, lambda _: FOR_EVER)
    triage.add(["bad", "good"])
    while part := triage.next_write(0):
        triage.settle(part, [ANSWERS[400 if "bad" in part.messages else 200]] * len(part), 0)
    assert not triage.waiting.parked
    return triage


def test_a_witness_does_not_outlast_a_wait_in_which_another_outage_may_begin():
    triage = with_a_precedent(slots=2)
    for text in ("unlucky", "witness", "throttled"):
        triage.add([text])
    assert settle_next(triage, 400, 0) == []
    witness, throttled = triage.next_write(0), triage.next_write(0)
    triage.settle(witness, [ACCEPTED], 0)
    triage.settle(throttled, [ANSWERS[429]], 0)
    assert settle_next(triage, 400, 5) == []


def test_the_refusals_that_prove_the_first_bad_messages_are_no_outage():
    result = run(History(trickle(6), dict.fromkeys(range(5), 400)))
    assert (len(result.failed), max(result.failed.values()) < 5.5) == (5, True)


@pytest.mark.parametrize("status", [400, 500, 503])
@pytest.mark.parametrize("size", [1, 50])
def test_an_outage_gets_one_request_for_each_wait_and_then_stops_the_run(status, size):
    result = run(History(in_batches(range(1000), size), troubles=[(0, FOR_EVER, status, 1)], is_buffered=False))
    assert (len(result.writes) <= 30, 31 < result.stopped_at < 34, result.failed) == (True, True, {})


def test_an_outage_with_invalid_after_max_fails_what_was_tried_and_nothing_else():
    rule = RetryRule(invalid_after_max=True)
    result = run(History(in_batches(range(5000), 50), troubles=[(0, 40, 500, 1)], rule=rule))
    tried = {number for write in result.writes if write.began < 35 for number in write.numbers}
    assert (min(result.failed.values()) > 31, len(result.failed) > 500, len(result.accepted) > 3000) == (True,) * 3
    assert result.failed.keys() <= tried


def test_probes_find_good_messages_between_runs_of_bad_ones():
    bad = dict.fromkeys(set(range(1000)) - set(range(850, 900)), 400)
    assert min(run(History(in_batches(range(1000), 50), bad), until=300).accepted.values()) < 10


def test_old_parked_messages_do_not_delay_a_new_one():
    result = run(History([*trickle(5, gap=0), (3000.5, [5])], dict.fromkeys(range(5), 500), is_buffered=False), 4000)
    assert (result.accepted[5] < 3001, result.stopped_at) == (True, None)


def test_parked_messages_take_at_most_every_other_write():
    bad = dict.fromkeys(range(0, 200, 2), 500)
    result = run(History(trickle(400, gap=0), bad, slots=2), until=100)
    assert sum(write.began < max(result.accepted.values()) for write in result.writes) <= 2 * 400


@pytest.mark.parametrize(("seconds", "is_in_order"), [(30, True), (40, False)])
def test_with_one_slot_nothing_overtakes_a_failing_message_within_the_span(seconds, is_in_order):
    result = run(History(in_batches(range(100), 10), partial_outages=[(0, seconds, {15})], slots=1))
    assert (list(result.accepted) == list(range(100))) == is_in_order


def test_writes_shrink_to_what_the_target_takes_and_grow_when_the_limit_has_gone():
    result = run(history := History(in_batches(range(20_000), 50), most_messages=20))
    assert len(result.writes) < 1.35 * 20_000 / history.most_messages
    result = run(History(in_batches(range(20_000), 50), troubles=[(0, 0.01, 400, 1)]))
    assert (len(result.writes[20].numbers), len(result.writes[-1].numbers)) == (25, 50)


@pytest.mark.parametrize(
    ("bad", "failed", "stops"),
    [({9: 400}, {9}, False), ({8: 400, 9: 400}, set(), True), ({9: 500}, set(), True), ({8: 500}, {8}, False)],
)
def test_the_end_of_an_input(bad, failed, stops):
    result = run(History(trickle(10), bad, input_ends=True))
    assert (set(result.failed), result.stopped_at is not None) == (failed, stops)


def test_a_job_that_was_told_to_retry_for_ever_does_so():
    rule = RetryRule(max_attempts=0)
    result = run(History(trickle(3), troubles=[(0, 900, 500, 1)], rule=rule, input_ends=True))
    assert len(result.accepted) == 3


def test_a_sender_whose_message_has_no_witness_is_left_to_try_again():
    assert run(History([(0, [0, 1])], troubles=[(0, 60, 500, 1)], sender_seconds=3)).failed == {}


def test_a_long_delay_leaves_a_sender_time_for_the_halving():
    result = run(History([(0, [0, 1, 2])], {1: 500}, sender_seconds=3, rule=RetryRule(delay_ms=60_000)))
    assert 3 <= result.failed[1] < 3.1


def test_a_request_whose_other_messages_were_accepted_before_it_succeeds_too():
    triage = Triage(schedules(RetrySettings()), 5, lambda _: 3)
    triage.add(["good"])
    triage.add(["bad"])
    assert [len(settle_next(triage, status, now)) for status, now in [(200, 0), (500, 0), (500, 3)]] == [0, 0, 1]


def test_a_message_that_is_singled_out_outlasts_an_outage_in_which_another_fails_too():
    result = run(History(trickle(5), partial_outages=[(0, 4, {0})], troubles=[(3.5, 200, 500, 1)]))
    assert result.failed == {}


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(("ending", "seconds"), [({"sender_seconds": 3}, 3.5), ({"input_ends": True}, 34)])
def test_the_witness_of_their_batch_is_enough_for_a_few_last_messages_but_not_in_an_outage(status, ending, seconds):
    result = run(History([(0, list(range(50)))], dict.fromkeys(range(46, 50), status), **ending))
    assert (len(result.failed), max(result.failed.values()) < seconds) == (4, True)
    result = run(History([(0, list(range(50)))], dict.fromkeys(range(25, 50), status), **ending), until=100)
    assert (result.failed, len(result.writes) < 4 * 25) == ({}, True)


@pytest.mark.parametrize("status", [400, 500])
def test_a_short_run_of_bad_messages_does_not_stop_a_job(status):
    for first in range(0, 400, 7):
        bad = dict.fromkeys(range(first, first + 15), status)
        assert run(History(in_batches(range(500), 50), bad, input_ends=True)).failed.keys() == bad.keys()


def test_refused_messages_at_the_end_of_an_input_fail_without_a_wait():
    result = run(History([(0, list(range(50)))], {48: 400, 49: 400}, input_ends=True))
    assert (len(result.failed), max(result.failed.values()) < 0.9) == (2, True)


def test_the_end_of_an_input_wakes_a_refused_message_that_has_long_been_parked():
    result = run(History([(0, list(range(4))), (17, [4])], {2: 400, 3: 400, 4: "invalid"}, input_ends=True))
    assert (len(result.failed), max(result.failed.values()) < 18) == (3, True)


def test_the_retests_before_a_senders_deadline_are_no_outage():
    result = run(History([(0, list(range(50)))], dict.fromkeys(range(44, 50), 500), sender_seconds=7.5))
    assert (len(result.failed), max(result.failed.values()) < 8) == (6, True)


def test_a_refused_batch_that_is_accepted_after_all_ends_a_precedent():
    triage = with_a_precedent()
    for batch in (["one", "two"], ["unlucky"], ["witness"]):
        triage.add(batch)
    assert not any(settle_next(triage, status, 0) for status in (400, 200, 200, 400, 200, 400))


def test_at_the_end_of_an_input_a_message_with_one_witness_is_tried_many_times():
    assert len(times_of(run(History(trickle(2), {0: 500}, input_ends=True)), 0)) > 30


@pytest.mark.parametrize("without_a_witness", [0, 8])
def test_messages_that_only_wait_for_their_span_all_fail_when_the_traffic_has_stopped(without_a_witness):
    bad = dict.fromkeys([*range(0, 200, 5), *range(1000, 1000 + without_a_witness)], 500)
    arrivals = [*trickle(1000, gap=0), *trickle(without_a_witness, 20, 0, 1000)]
    result = run(History(arrivals, bad, troubles=[(3, 3.1, 500, 1)]), until=70)
    assert (len(result.failed), max(result.failed.values()) < 34) == (40, True)


def test_an_outage_of_refusals_teaches_no_size():
    result = run(History(in_batches(range(2000), 50), troubles=[(0, 5, 400, 1)]))
    assert len(result.writes) < 100


def settle_next(triage, status, now):
    part = triage.next_write(now)
    return triage.settle(part, [ANSWERS[status]] * len(part), now).failed


def test_a_refusal_is_forgotten_after_another_answer():
    triage = with_a_precedent()
    triage.add(["unlucky", "other"])
    assert [settle_next(triage, status, 0) for status in (400, 500, 200, 400)] == [[]] * 4


def test_a_write_that_is_accepted_meanwhile_wakes_a_message_at_once():
    triage = Triage(schedules(RetrySettings()), 5, lambda _: FOR_EVER)
    triage.add(["bad"])
    triage.add(["good"])
    slow = triage.next_write(0)
    settle_next(triage, 200, 0)
    triage.settle(slow, [ANSWERS[500]], 0)
    assert triage.next_write(0) is slow


def test_each_message_of_a_write_has_its_own_outcome():
    triage, named = Triage(schedules(RetrySettings()), 5, lambda _: FOR_EVER), Failure.at_target("named")
    triage.add(["stored", "named", "other", "another", "throttled"])
    outcomes = [ACCEPTED, named, ANSWERS[400], ANSWERS[400], ANSWERS[429]]
    assert triage.settle(triage.next_write(0), outcomes, 0).failed == [("named", named)]
    assert (triage.next_write(0).messages, triage.next_write(9)) == (["other", "another"], None)
    assert triage.next_write(11).messages == ["throttled"]


LACKS_A_COLUMN = Retry(Failure.at_target("a column is missing"), "setup", lets_others_pass=True)


def test_messages_that_let_others_pass_take_no_slot_and_are_retried_in_full_writes():
    triage = Triage(schedules(RetrySettings()), 2, lambda _: FOR_EVER, fit_one_write=lambda some: len(some) <= 40)
    for number in range(100):
        triage.add([number])
        triage.settle(triage.next_write(0), [LACKS_A_COLUMN], 0)
    assert (triage.is_probing, triage.has_only_parked, triage.next_write(19)) == (False, False, None)
    writes = []
    while part := triage.next_write(21):
        writes.append(list(part.messages))
        triage.settle(part, [ACCEPTED] * len(part), 21)
    assert writes == [list(range(40)), list(range(40, 80)), list(range(80, 100))]


def test_with_one_slot_no_message_lets_others_pass():
    triage = Triage(schedules(RetrySettings()), 1, lambda _: FOR_EVER)
    triage.add(["first"])
    triage.add(["second"])
    triage.settle(triage.next_write(0), [LACKS_A_COLUMN], 0)
    assert (triage.next_write(19), triage.next_write(21).messages) == (None, ["first"])
