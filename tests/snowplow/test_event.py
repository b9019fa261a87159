from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.event import Event

INDEXES = st.integers(0, 130) | st.sampled_from([0, 51, 52, 121, 122, 130])


@given(st.lists(st.dictionaries(INDEXES, st.text("aé"), max_size=2) | INDEXES, max_size=6), st.booleans())
def test_an_event_behaves_as_a_list_of_texts_whether_or_not_it_is_split(actions, split):
    texts = [f"é{index}" for index in range(131)]
    event = Event.parse("\t".join(texts).encode(), split=split)
    for action in actions:
        if isinstance(action, int):
            assert event.text(COLUMNS[action]) == texts[action]
            continue
        before, event = event, event.with_texts(action)
        assert before.to_tsv().decode().split("\t") == texts
        texts = [action.get(index, text) for index, text in enumerate(texts)]
    assert event.to_tsv().decode().split("\t") == event.plain_texts() == texts
