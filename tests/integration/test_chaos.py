"""A short `make chaos`: every kind of fault, once, for each source."""

import pytest

from tests.chaos.feeds import FEEDS
from tests.chaos.run import run_source

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]


@pytest.mark.parametrize("source", FEEDS)
def test_no_event_is_lost(source, tmp_path):
    account = run_source(source, events=int(50_000 * FEEDS[source].share), rounds=1, seed=1, folder=tmp_path)
    assert (account.missing, account.misplaced, account.restarts >= 2) == (0, 0, True)
