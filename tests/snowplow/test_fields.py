import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.fields import Field
from tests.support.events import entities_of, entity, line, wrap


@pytest.mark.parametrize(
    "name",
    [
        "user.email",
        "com.acme.user.1-0-0.email",
        "com_acme_user_1.email",
        "com.acme.user/email",
        "contexts_com_acme_user_1.email",
        "contexts.com_acme_user.email",
        "iglu:com.acme/user.email",
        "com.acme.user.emails[0]",
        "com.acme.user.*",
        "com.acme.user..email",
        "com.acme.user.email ",
        "$.com.acme.user.email",
    ],
)
def test_spellings_that_would_match_nothing_are_refused(name):
    with pytest.raises(ValueError, match="is not a schema path"):
        Field.from_text(name)


def test_both_names_of_column_121():
    assert Field.from_text("REFR_DVCE_TSTAMP") == Field.from_text("refr_device_tstamp")


def reference(value, wanted, keys=()):
    """Mask each scalar whose keys, joined by dots, are the path or lie below it."""
    if isinstance(value, dict):
        return {key: reference(item, wanted, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [reference(item, wanted, keys) for item in value]
    covered = any(".".join(keys[:length]) == wanted for length in range(len(keys) + 1))
    return "#" if covered and value not in (None, "") else value


KEYS = st.sampled_from(["a", "b", "a.b", "b.a", "ab"])
SCALARS = st.sampled_from([None, "", "text", 0, 1.5, False])
DATA = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=12)


@given(DATA, st.lists(KEYS, min_size=1, max_size=2).map(".".join), st.sampled_from(["com.x.user", "com_x_user"]))
def test_a_path_rewrites_what_the_reference_does_and_leaves_its_input_alone(data, path, schema):
    entities = [entity("com.x/user", data), entity("com.x/users", data)]
    event, field = Event.parse(line(contexts=entities)), Field.from_text(f"{schema}.{path}")
    before = field.texts(event)
    masked = field.rewrite(event, lambda _: "#")
    assert entities_of(masked.to_tsv()) == [entity("com.x/user", reference(data, path)), entities[1]]
    assert field.texts(masked) == ["#"] * len(before)
    assert field.texts(event) == before


def test_half_a_surrogate_pair_does_not_fail_the_event():
    text = wrap([entity("a/b", {"cut": "CUT", "id": "ann"})]).replace("CUT", r"\ud83d\ud83c\udf89\\ud83d")
    masked = Field.from_text("a.b.id").rewrite(Event.parse(line(contexts=text)), lambda _: "#")
    assert entities_of(masked.to_tsv())[0]["data"] == {"cut": "\ufffd🎉\\ud83d", "id": "#"}
