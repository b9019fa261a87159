"""However a document is spelt, the value that a rule names never comes out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.plugin import Failure, Message
from tests.support.command import step
from tests.support.events import line

PLANTED = "90210551"
OTHER_SCHEMA = '"iglu:a/b/jsonschema/1-0-0"'
SPACE = st.sampled_from(["", "", " "])


@st.composite
def spelt(draw, text, *, in_any_case):
    letters = [draw(st.sampled_from([one, one, one.upper()])) if in_any_case else one for one in text]
    return "".join(draw(st.sampled_from([one, one, one, f"\\u{ord(one):04x}"])) for one in letters)


@st.composite
def an_object(draw, members, decoys, *, keys_in_any_case=False):
    """Each decoy repeats a key with a harmless value, before or after the real one."""
    pairs = [(draw(spelt(key, in_any_case=keys_in_any_case)), value) for key, value in members.items()]
    for key, value in draw(st.lists(st.sampled_from(decoys), max_size=2)) if draw(st.integers(0, 2)) == 0 else ():
        pairs.append((draw(spelt(key, in_any_case=draw(st.booleans()))), value))
    texts = [f'{draw(SPACE)}"{key}"{draw(SPACE)}:{value}' for key, value in draw(st.permutations(pairs))]
    return "{" + ",".join(texts) + "}"


@st.composite
def events(draw):
    value = draw(st.sampled_from([PLANTED, f'"{PLANTED}"', f'["{PLANTED}"]']))
    members = {"email": value, "note": r'"\u0022\u0022"'}
    data = draw(an_object(members, [("email", "null"), ("email", '""')], keys_in_any_case=True))
    uri = f'"iglu:{draw(spelt("com.acme/user", in_any_case=True))}/jsonschema/1-0-0"'
    one = draw(an_object({"schema": uri, "data": data}, [("schema", OTHER_SCHEMA), ("data", "{}")]))
    column = draw(st.sampled_from(["contexts", "derived_contexts", "unstruct_event"]))
    harmless = f'{{"schema":{OTHER_SCHEMA},"data":1}}'
    inner, decoy = (one, harmless) if column == "unstruct_event" else (f"[{one}]", "[]")
    return line(**{column: draw(an_object({"schema": OTHER_SCHEMA, "data": inner}, [("data", decoy)]))})


@pytest.mark.parametrize("output_format", ["tsv", "json"])
def test_the_planted_value_never_comes_out(build, output_format):
    rules = {"transform": {"fields": {"com.acme.user.email": {"strategy": "redact"}}}}
    masking, passed = build(step("opensnowcat", output_format=output_format, filters=rules)), []

    @settings(max_examples=150)
    @given(events())
    def check(event):
        (outcome,) = masking.apply_batch([Message(event)])
        if not isinstance(outcome, Failure):
            assert PLANTED.encode() not in outcome.data
            passed.append(outcome)

    check()
    assert len(passed) > 30
