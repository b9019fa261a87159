"""The journal fixture checks, for every test here, that nothing is acknowledged before it is written."""

import json

import pytest

from tests.support.command import chain, use, wait_until
from tests.support.journal import scripted

STEP = chain(use("scripted", 'suffix = "!"'))


def retry(retry_class, options=""):
    return f"retry {{\n {retry_class} {{\n delay_ms = 1\n {options}\n }}\n}}\n"


def answers(**by_text):
    return f"answers = {json.dumps(by_text)}\n"


def test_each_outcome_reaches_its_target(daemon, journal):
    done = daemon.run(scripted(["a", "filter b", "fail c", "d"]) + STEP)
    assert journal["target"] == ["a!", "d!"]
    assert journal["filter target"] == ["filter b"]
    assert journal.records[0]["data"]["failure"]["errors"][0] == "scripted failure: as asked"
    assert sorted(journal["ack"]) == ["a", "d", "fail c", "filter b"]
    assert (done.status, done.totals) == (0, {"read": 4, "kept": 2, "filtered": 1, "failed": 1, "unacknowledged": 0})


def test_a_filtered_message_skips_the_rest_of_the_chain(daemon, journal):
    daemon.run(scripted(["filter a"]) + chain(use("scripted"), use("scripted", 'obeys = false\nsuffix = "?"')))
    assert (journal["filter target"], journal["target"]) == (["filter a"], [])


def test_a_split_message_is_acknowledged_after_its_last_piece(daemon, journal):
    config = scripted(["split a,filter,fail,b"], filter_target='gate = "open"')
    process = daemon.start(config + chain(use("scripted"), use("scripted")))
    wait_until(lambda: journal["target"] == ["a", "b"] and journal.records)
    assert journal["ack"] == []
    (daemon.folder / "open").touch()
    assert daemon.finish(process).status == 0
    assert journal["ack"] == ["split a,filter,fail,b"]
    assert "payload is the message as read" not in journal.records[0]["data"]["failure"]["errors"]


def test_a_split_into_nothing_filters(daemon, journal):
    daemon.run(scripted(["split"]) + STEP)
    assert journal["filter target"] == journal["ack"] == ["split"]


def test_one_message_cannot_yield_without_bound(daemon, journal):
    daemon.run(scripted(["explode", "a"]) + STEP)
    assert journal["target"] == ["a!"]
    assert "too large" in journal.records[0]["data"]["failure"]["errors"][0]


@pytest.mark.parametrize("answer", ["transient", "throttle", "setup"])
def test_only_failed_messages_are_written_again(daemon, journal, answer):
    done = daemon.run(scripted(["a", "b", "c"], target=answers(b=[answer] * 2)) + retry(answer))
    assert journal.batches("try target") == [["a", "b", "c"], ["b"], ["b"]]
    assert (done.status, journal["ack"]) == (0, ["a", "c", "b"])


@pytest.mark.parametrize(("answer", "writes"), [("transient", 4), ("throttle", 4), ("setup", 3)])
def test_spent_retries_stop_the_run_and_acknowledge_nothing(daemon, journal, answer, writes):
    config = scripted(["a", "b"], source='then = "wait"', target=answers(b=[answer] * 9))
    done = daemon.run(config + retry(answer, "max_attempts = 3"))
    assert journal["try target"].count("b") == writes
    assert (done.status, journal["ack"]) == (1, ["a"])
    assert "scripted refusal" in done.stderr.splitlines()[-1]


def test_spent_retries_can_go_to_the_failure_target(daemon, journal):
    config = scripted(["a", "b"], target=answers(b=["transient"] * 9))
    done = daemon.run(config + retry("transient", "invalid_after_max = true"))
    assert (done.status, journal["ack"]) == (0, ["a", "b"])
    assert journal.records[0]["data"]["failure"]["errors"][0] == "scripted refusal: b"


def test_each_class_keeps_its_own_count(daemon, journal):
    rules = "".join(f"{name} {{\n delay_ms = 1\n max_attempts = 2\n}}\n" for name in ("transient", "throttle"))
    done = daemon.run(scripted(["a"], target=answers(a=["transient", "throttle"] * 2)) + f"retry {{\n{rules}}}")
    assert (done.status, journal["ack"]) == (0, ["a"])


def test_an_unexpected_exception_is_transient_and_its_text_is_not_logged(daemon, journal):
    done = daemon.run(scripted(["private"], target=answers(private=["raise"])) + retry("transient"))
    assert (done.status, journal["ack"]) == (0, ["private"])
    assert "ValueError" in done.stderr
    assert "private" not in done.stderr


def test_fatal_is_never_retried_nor_sent_to_the_failure_target(daemon, journal):
    config = scripted(["a", "b"], source="per_read = 1", target=answers(a=["transient", "fatal"]))
    done = daemon.run(config + retry("transient", "invalid_after_max = true"))
    assert (done.status, journal["try target"], journal["ack"], journal.records) == (1, ["a", "a"], [], [])
    assert "the sink is gone" in done.stderr.splitlines()[-1]


def test_a_message_that_the_target_forgot_is_not_delivered(daemon, journal):
    assert daemon.run(scripted(["a", "forgotten"])).status == 1
    assert journal["ack"] == []


@pytest.mark.parametrize(("answer", "record"), [("invalid", "generic_error"), ("oversized", "size_violation")])
def test_a_rejected_message_becomes_a_record(daemon, journal, answer, record):
    assert daemon.run(scripted(["a", "b"], target=answers(b=[answer]))).status == 0
    assert [found["schema"].split("/")[1] for found in journal.records] == [record]
    assert journal["ack"] == ["a", "b"]


def test_a_message_at_the_limit_passes_and_a_longer_one_is_never_tried(daemon, journal):
    limits = {"target": "batching { max_message_bytes = 4 }", "filter_target": "batching { max_message_bytes = 7 }"}
    daemon.run(scripted(["abc", "abcd", "filter x"], **limits) + STEP)
    assert (journal["try target"], journal["try filter target"]) == (["abc!"], [])
    sizes = [record["data"]["failure"] for record in journal.records]
    assert [(size["maximumAllowedSizeBytes"], size["actualSizeBytes"]) for size in sizes] == [(4, 5), (7, 8)]


@pytest.mark.parametrize(("script", "writes"), [(["transient"] * 9, 6), (["invalid"], 1), (["fatal"], 1)])
def test_a_failing_failure_target_stops_the_run(daemon, journal, script, writes):
    config = scripted(["fail a", "b"], source='then = "wait"', failure_target=answers(fail=script))
    done = daemon.run(config + STEP + retry("transient", "invalid_after_max = true"))
    assert (done.status, journal["ack"], len(journal["try failure target"])) == (1, ["b"], writes)


def test_the_failure_target_outlasts_an_outage_as_the_target_does(daemon, journal):
    config = scripted(["fail a"], failure_target=answers(fail=["transient"] * 8))
    done = daemon.run(config + STEP + retry("transient", "max_attempts = 0"))
    assert (done.status, journal["ack"]) == (0, ["fail a"])


def test_a_failing_source_stops_the_run_after_the_drain(daemon, journal):
    done = daemon.run(scripted(["a"], source='then = "fail"') + STEP)
    assert (done.status, journal["ack"]) == (1, ["a"])
    assert "the queue is gone" in done.stderr.splitlines()[-1]


def test_a_slow_target_slows_the_source(daemon, journal):
    config = scripted(["m"], source="repeat = 5000\nper_read = 10", target='gate = "open"')
    process = daemon.start(config + STEP + "engine { max_in_flight_messages = 50 }")
    wait_until(lambda: journal["try target"])
    (daemon.folder / "open").touch()
    assert daemon.finish(process).totals["kept"] == 5000
    in_flight = 0
    for kind, items in journal.entries:
        in_flight += {"read": len(items), "ack": -len(items)}.get(kind, 0)
        assert in_flight <= 50


def test_a_lone_message_does_not_wait_for_the_timer(daemon, journal):
    daemon.start(scripted(["a"], source='then = "wait"', target="batching { flush_period_millis = 9000000 }"))
    assert wait_until(lambda: journal["ack"]) == ["a"]


def test_a_partial_batch_leaves_on_the_timer_while_another_is_stuck(daemon, journal):
    target = 'gate = "never"\nbatching { max_concurrent_batches = 2 }'
    daemon.start(scripted(["a", "b", "c"], source="per_read = 2", target=target))
    wait_until(lambda: journal.batches("try target") == [["a", "b"], ["c"]])
    assert journal["ack"] == []
