"""A short `make chaos`: every kind of fault, once, for each source. The runs with pipelines take too long."""

import pytest

from tests.chaos.databases import run_database
from tests.chaos.feeds import FEEDS
from tests.chaos.lake import run_lake
from tests.chaos.run import run_source
from tests.chaos.stores import STORES

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]


@pytest.mark.parametrize("source", [name for name, feed in FEEDS.items() if feed.pipelines == 1])
def test_no_event_is_lost(source, tmp_path):
    events = int(50_000 * FEEDS[source].share)
    # Other tests keep the machine busy, so a commit gets longer here.
    account = run_source(source, events=events, rounds=1, seed=1, folder=tmp_path, commit_seconds=3)
    assert (account.is_clean, account.restarts >= 2) == (True, True), account


def test_a_table_has_one_row_for_each_event_after_compact(tmp_path):
    account = run_lake(events=2000, rounds=1, seed=1, folder=tmp_path)
    assert (account.missing, account.wrong, account.repeats_after_compact) == (0, 0, 0), account
    assert (account.repeats_before_compact > 0, account.restarts >= 4) == (True, True), account


@pytest.mark.parametrize("database", STORES)
def test_a_database_has_one_row_for_each_event_and_entity(database, tmp_path):
    account = run_database(database, events=2000, rounds=1, seed=1, folder=tmp_path)
    assert (account.missing, account.extra, account.failed, account.restarts >= 3) == (0, 0, 0, True), account
