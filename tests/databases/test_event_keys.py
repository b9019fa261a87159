import uuid

from snowbridge_py.connectors.tables.event_keys import event_key, first_of_each
from snowbridge_py.snowplow.columns import COLUMNS
from tests.support.events import shared

NUMBERED = [str(column.index) for column in COLUMNS]


def test_the_key_of_a_known_event_never_changes():
    texts = shared("corpus/sample.tsv").read_text().split("\n")[0].split("\t")
    assert str(uuid.UUID(event_key(texts))) == "531a6de3-02cb-2f1c-e982-5e1a5443f5e4"


def test_the_columns_that_count_never_change():
    assert event_key(NUMBERED) == "7ccbd1a0599778b3e7b8bac3084d0083"
    changed = ([*NUMBERED[:at], "other", *NUMBERED[at + 1 :]] for at in range(len(COLUMNS)))
    assert sum(event_key(texts) != event_key(NUMBERED) for texts in changed) == 108


def test_the_first_of_equal_keys_stays():
    assert list(first_of_each("babcab").items()) == [("b", 0), ("a", 1), ("c", 3)]
