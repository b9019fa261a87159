import pytest

from tests.support.journal import Journal


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path)
    yield journal
    journal.assert_acks_follow_writes()
