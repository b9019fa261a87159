import json
import re
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.entities import MAX_DEPTH
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import subset_writer, to_enriched_json, to_flat_json
from tests.support.events import NAMES, entity, line, wrap


def flat(**columns):
    return to_flat_json(Event.parse(line(**columns)))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("se_value", "007", '"007"'),
        *[("txn_id", text, expected) for text, expected in [("42", "42"), ("-3", "-3"), ("+07", "7"), ("0", "0")]],
        *[("tr_tax", text, expected) for text, expected in [("45.50", "45.5"), ("3", "3"), ("1e3", "1000")]],
        *[("br_cookies", text, "true") for text in ["1", "t", "T", "true", "True", "TRUE"]],
        *[("br_cookies", text, "false") for text in ["0", "f", "F", "false", "False", "FALSE"]],
        ("true_tstamp", "2026-01-15 09:00:00.120", '"2026-01-15T09:00:00.12Z"'),
        ("true_tstamp", "2026-01-15 09:00:00.000", '"2026-01-15T09:00:00Z"'),
        ("true_tstamp", "2026-01-15 09:00:10", '"2026-01-15T09:00:10Z"'),
        ("true_tstamp", "2024-02-29 09:00:00.123456789", '"2024-02-29T09:00:00.123456789Z"'),
    ],
)
def test_column_types(name, text, expected):
    assert flat(**{name: text}).decode() == f'{{"{name}":{expected}}}'


BAD_TIMES = ["2026-02-29 09:00:00", "2026-01-15T09:00:00Z", "2026-01-15 24:00:00", "2026-01-15 09:00:00.", "15/01/2026"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[("txn_id", text) for text in ["1_000", " 15", "1.0", "٣٣", "²²", "9" * 5000]],
        *[("geo_latitude", text) for text in ["NaN", "Infinity", "1e999", "1_0", "45,5", "0x10"]],
        ("br_cookies", "yes"),
        *[("etl_tstamp", text) for text in BAD_TIMES],
        *[("contexts", text) for text in ["{private", '["private"]', wrap(["private"]), wrap(entity("a/private", 1))]],
        ("derived_contexts", wrap([{"schema": "private", "data": {}}])),
        ("derived_contexts", wrap([entity("a/private", {}, "0-0-1")])),
        ("unstruct_event", wrap({"schema": "iglu:a/private/jsonschema/1-0-0"})),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_value_names_its_column_and_is_not_quoted(name, text):
    with pytest.raises(BadEventError, match=f"^{name} ") as caught:
        flat(**{name: text})
    assert text not in str(caught.value)
    assert "private" not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (line()[1:], "expected 131 columns, found 130"),
        (line() + b"\t\t", "expected 131 columns, found 133"),
        (line(geo_city="é").decode().encode("latin-1"), "geo_city is not UTF-8 text"),
        (line(app_id="a").decode().encode("utf-16-le"), "not UTF-8"),
        ("\t".join(NAMES).encode(), "header"),
        ("\t".join(NAMES).upper().encode(), "header"),
    ],
)
def test_lines_that_are_no_event(data, reason):
    with pytest.raises(BadEventError, match=reason):
        Event.parse(data)


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 500_000])
def test_the_depth_limit(depth):
    def nested(depth):
        return wrap([entity("a/b", 0)]).replace(":0", ":" + "[" * depth + '"[[[\\""' + "]" * depth)

    assert flat(contexts=nested(MAX_DEPTH))
    with pytest.raises(BadEventError, match=f"contexts is nested deeper than {MAX_DEPTH}"):
        flat(contexts=nested(depth))


def test_entities_keep_their_exact_values_on_one_line():
    text = wrap([entity("com.my-shop/ABTest", 0, "2-1-0")]).replace(":0", ":[12345678901234567890123,\r0.10]")
    assert flat(contexts=text) == b'{"contexts_com_my-shop_a_b_test_2":[[12345678901234567890123,0.10]]}'


def test_enriched_json():
    timings = [entity("org.w3/PerformanceTiming", {"n": 1}), entity("org.w3/PerformanceTiming", {"n": 2}, "2-0-0")]
    sign_up = entity("com.acme/sign_up", {"plan": "pro"}, "2-0-1")
    event = Event.parse(line(app_id="shop", contexts=timings, derived_contexts=[], unstruct_event=sign_up))
    assert json.loads(to_enriched_json(event)) == {
        "app_id": "shop",
        "contexts": {"org_w3_PerformanceTiming": {"version": "1-0-0", "data": [{"n": 1}, {"n": 2}]}},
        "unstruct_event": {"com_acme_sign_up": {"version": "2-0-1", "data": [{"plan": "pro"}]}},
    }


def reference(texts):
    """Flattening, as plainly as it can be written."""

    def key(prefix, uri):
        vendor, name, _, version = uri[5:].split("/")
        spaced = "".join(f"_{c}" if c.isupper() and i and name[i - 1] != "_" else c for i, c in enumerate(name))
        return f"{prefix}_{vendor.replace('.', '_')}_{spaced}_{version.split('-')[0]}".lower()

    result = {}
    for column in COLUMNS:
        if not (text := texts.get(column.name)):
            continue
        if column.type == "entities":
            for item in json.loads(text)["data"]:
                result.setdefault(key("contexts", item["schema"]), []).append(item["data"])
        elif column.type == "self_describing":
            item = json.loads(text)["data"]
            result[key("unstruct_event", item["schema"])] = item["data"]
        elif column.type == "timestamp":
            result[column.name] = (
                re.sub(r"\.?0*$", "", datetime.fromisoformat(text).isoformat("T", "microseconds")) + "Z"
            )
        else:
            convert = {"string": str, "integer": int, "float": float, "boolean": lambda text: text == "1"}
            result[column.name] = convert[column.type](text)
    return result


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\t"), max_size=8)
DATA = st.recursive(st.none() | st.integers() | TEXT, lambda d: st.lists(d) | st.dictionaries(TEXT, d), max_leaves=4)
ENTITY = st.builds(entity, st.from_regex(r"[aB.]{1,2}/[aB_-]{1,3}", fullmatch=True), DATA)
TEXTS = {
    "string": TEXT,
    "integer": st.integers().map(str),
    "float": st.floats(allow_nan=False, allow_infinity=False).map(str),
    "boolean": st.sampled_from("01"),
    "timestamp": st.datetimes().map(str),
    "entities": st.lists(ENTITY, max_size=3).map(wrap),
    "self_describing": ENTITY.map(wrap),
}


@given(st.fixed_dictionaries({}, optional={column.name: TEXTS[column.type] for column in COLUMNS}))
def test_the_fast_path_equals_the_reference(texts):
    expected = reference(texts)
    assert json.loads(flat(**texts)) == expected
    assert json.loads(subset_writer({*NAMES, *expected, "absent"})(Event.parse(line(**texts)))) == expected
