from datetime import UTC, datetime

from tests.support.command import block
from tests.support.journal import scripted


def test_a_failed_acknowledgement_is_the_sources_and_is_not_counted(daemon):
    done = daemon.run(scripted(["cannot commit", "bad"], target='answers = { bad = ["invalid"] }'))
    assert (done.status, done.totals["unacknowledged"], "timed out" in done.stderr) == (1, 1, False)
    assert "The source failed to acknowledge: the offsets are gone" in done.stderr.splitlines()[-1]


def test_messages_without_times_get_that_of_the_read(daemon, journal):
    before = datetime.now(UTC).replace(microsecond=0)
    daemon.run(scripted(["bad"], target='answers = { bad = ["invalid"] }'))
    assert datetime.fromisoformat(journal.records[0]["data"]["failure"]["timestamp"]) >= before


def test_a_target_without_target_settings_is_a_config_error(daemon):
    done = daemon.run(block("target", "plain", ""))
    assert (done.status, "extends TargetSettings" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
