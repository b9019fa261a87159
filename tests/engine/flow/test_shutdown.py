import os
import signal

import pytest

from tests.support.command import chain, use, wait_until
from tests.support.journal import scripted

STUCK = scripted(["a", "filter b"], source='then = "wait"', target='gate = "open"') + chain(use("scripted"))


def start_stuck(daemon, journal, extra=""):
    process = daemon.start(STUCK + extra)
    wait_until(lambda: journal["try target"] and journal["ack"])
    process.terminate()
    wait_until(lambda: "Starting graceful shutdown" in process.log())
    return process


def test_sigterm_waits_for_the_write_and_then_commits(daemon, journal):
    process = start_stuck(daemon, journal)
    assert journal["ack"] == ["filter b"]
    (daemon.folder / "open").touch()
    assert daemon.finish(process).status == 0
    assert journal.entries[-2:] == [["ack", ["a"]], ["closed", []]]


def test_a_drain_that_times_out_commits_finished_work_and_hands_the_rest_back(daemon, journal):
    done = daemon.finish(start_stuck(daemon, journal, "engine { shutdown_timeout_seconds = 1 }"))
    assert (done.status, journal["ack"], journal.entries[-1][0]) == (0, ["filter b"], "closed")
    assert done.totals["unacknowledged"] == 1


def test_a_second_signal_exits_at_once(daemon, journal):
    process = start_stuck(daemon, journal, "engine { shutdown_timeout_seconds = 9999 }")
    process.terminate()
    assert (daemon.finish(process).status, journal["ack"]) == (1, ["filter b"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_to_the_whole_group_under_load_loses_and_repeats_nothing(daemon, journal, number):
    config = scripted(["m"], source="repeat = 100000000\nper_read = 100") + chain(use("scripted"))
    process = daemon.start(config, start_new_session=True)
    wait_until(lambda: journal["ack"])
    os.killpg(process.pid, number)
    done = daemon.finish(process)
    assert done.status == 0
    assert journal["read"] == journal["target"] == journal["ack"]
    assert "Replacing a worker" not in done.stderr
